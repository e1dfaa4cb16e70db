"""Trained source models: from a person's FC to one prediction for each source phenotype."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import (
    count_parcels,
    normalize,
    read_normalized,
    row_blocks,
)
from mmm_lib.data.parcel_order import align_to
from mmm_lib.models.network_weights import Linear, NetworkWeights
from mmm_lib.storage import PathLike

STACKING_METHODS = ("stacking", "dataset_stacking", "multilayer")


@dataclass(frozen=True, eq=False)
class CohortModels:
    """What one source cohort contributes; every model has one output a phenotype.

    `ridge` and `network` read normalised FC. `second_layer` reads the normalised base
    predictions (networks, then ridges) of all earlier tiers.
    """

    name: str
    tier: int
    phenotypes: tuple[str, ...]
    ridge: Linear
    network: NetworkWeights | None = None
    second_layer: Linear | None = None
    n_people: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class SourceModel:
    """Source models of any number of tiers. They hold weights, and nobody's scan.

    Attributes
    ----------
    cohorts : tuple of CohortModels
        In the order of their tiers.
    parcels : tuple of str or None
        Parcel names, where the training data had them.
    mean_fc : ndarray of shape (n_edges,) or None
        The mean normalised FC of the training people, to check new data against.
    simulated : bool
        Whether any training cohort was simulated.
    normalize_second_layer : bool
        False only to imitate the authors' released inference code.
    validation_r : dict
        For each output, where known, its r on source people held out during tuning.
    notes : dict
        How the models were made, as JSON values.
    """

    cohorts: tuple[CohortModels, ...]
    parcels: tuple[str, ...] | None = None
    mean_fc: np.ndarray | None = None
    simulated: bool = False
    normalize_second_layer: bool = True
    validation_r: dict[str, float] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        names = ", ".join(cohort.name for cohort in self.cohorts)
        return (
            f"SourceModel({'simulated ' * self.simulated}{names}: "
            f"{self.n_parcels} parcels, {len(self.feature_names())} outputs)"
        )

    def __sklearn_clone__(self) -> "SourceModel":
        return self  # immutable, and too large to copy for every fold

    @property
    def n_edges(self) -> int:
        return len(self.cohorts[0].ridge.weight)

    @property
    def n_parcels(self) -> int:
        return count_parcels(self.n_edges)

    @property
    def network(self) -> NetworkWeights | None:
        """The network of the first cohort, which `transfer` fine-tunes."""
        return self.cohorts[0].network

    def feature_names(self, method: str = "multilayer") -> list[str]:
        """The columns of `transform`, each ``cohort/model/phenotype``.

        Without a network, `stacking` takes the first tier's ridge predictions in its place.
        """
        if method not in STACKING_METHODS:
            raise ValueError(f"Expected a method among {STACKING_METHODS}; got {method!r}.")
        cohorts, kinds = self.cohorts, ["network", "ridge", "second_layer"]
        if method == "dataset_stacking":
            kinds = kinds[:2]
        elif method == "stacking":
            cohorts = tuple(cohort for cohort in cohorts if cohort.tier == 0)
            kinds = ["ridge" if self.network is None else "network"]
        return [
            f"{cohort.name}/{kind}/{phenotype}"
            for kind in kinds
            for cohort in cohorts
            if getattr(cohort, kind) is not None
            for phenotype in cohort.phenotypes
        ]

    def align(self, fc: ArrayLike | Cohort) -> np.ndarray:
        """FC of shape (n_people, n_edges) in the models' parcel order, or an error."""
        return align_to(fc, self).edges

    def transform(self, fc: ArrayLike | Cohort, method: str = "multilayer") -> pd.DataFrame:
        """Predict every source phenotype, in standard deviations of its source cohort.

        Parameters
        ----------
        fc : Cohort, or array of shape (n_people, n_edges) or (n_people, n_parcels, n_parcels)
        method : {"stacking", "dataset_stacking", "multilayer"}

        Returns
        -------
        DataFrame of shape (n_people, n_features)
        """
        wanted = self.feature_names(method)
        index = fc.phenotypes.index if isinstance(fc, Cohort) else None
        values = self.predict_aligned(self.align(fc))
        return pd.DataFrame(values, index=index, columns=self.feature_names())[wanted]

    def predict_aligned(self, edges: np.ndarray) -> np.ndarray:
        """The `multilayer` features, as an array, of FC that `align` has returned."""
        blocks = [self._predict(read_normalized(edges, rows)) for rows in row_blocks(edges)]
        return np.vstack(blocks)

    def _predict(self, unit_fc: np.ndarray) -> np.ndarray:
        base = [(c.tier, c.network(unit_fc)) for c in self.cohorts if c.network is not None]
        base += [(c.tier, c.ridge(unit_fc)) for c in self.cohorts]
        outputs = [values for _, values in base]
        for cohort in self.cohorts:
            if cohort.second_layer is not None:
                inputs = np.hstack([values for tier, values in base if tier < cohort.tier])
                inputs = normalize(inputs) if self.normalize_second_layer else inputs
                outputs.append(cohort.second_layer(inputs))
        return np.hstack(outputs, dtype=np.float64)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``sources.json`` and ``sources.safetensors`` into a new or empty folder."""
        from mmm_lib.models.sources.files import save_sources

        save_sources(self, folder, overwrite=overwrite)

    @staticmethod
    def load(folder: PathLike) -> "SourceModel":
        """Read a folder that `save` wrote. No code in it is ever run."""
        from mmm_lib.models.sources.files import load_sources

        return load_sources(folder)
