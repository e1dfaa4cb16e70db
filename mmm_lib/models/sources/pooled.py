"""The source models that `bayesian` prefers: ridges on log-FC, with a cohort's sites pooled.

They differ from the paper's in three ways. They read log-FC. They learn only what tells the people
of one site apart. And their outputs keep their own scale, so a model that predicts nothing hardly
varies, and drops out of the stacker.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import release_pages, row_blocks
from mmm_lib.data.scores import find_column
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.sources import geometry
from mmm_lib.models.sources.within_site import fit_within_site
from mmm_lib.progress import progress
from mmm_lib.storage import PathLike

EDGES_A_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class PooledModels:
    """A ridge for each source phenotype, and the directions in which source people differ most.

    Attributes
    ----------
    names : tuple of str
        Each output as ``cohort/phenotype``.
    weight : ndarray of shape (n_edges, n_outputs)
    bias : ndarray of shape (n_outputs,)
        An output is in standard deviations of its phenotype within a site.
    geometry : ndarray of shape (n_edges, n_components)
        Principal components of log-FC, of unit length. Small sources have none.
    n_people : ndarray of shape (n_outputs,)
        The people at sites where the phenotype varies.
    validation_r : ndarray of shape (n_outputs,)
        r within site, on people held out of training.
    held_out_sites : boolean ndarray of shape (n_outputs,)
        Whether those people were whole sites, which takes five of them.
    """

    names: tuple[str, ...]
    weight: np.ndarray
    bias: np.ndarray
    geometry: np.ndarray
    n_people: np.ndarray
    validation_r: np.ndarray
    held_out_sites: np.ndarray

    def __post_init__(self) -> None:
        shapes = {name: values.shape for name, values in self.arrays().items()}
        expected: dict[str, tuple[int, ...]] = dict.fromkeys(shapes, (len(self.names),))
        expected["weight"] = (*self.weight.shape[:1], len(self.names))
        expected["geometry"] = (*self.weight.shape[:1], *self.geometry.shape[-1:])
        if shapes != expected:
            raise ValueError(f"Expected pooled models of the shapes {expected}; got {shapes}.")

    @property
    def n_components(self) -> int:
        return self.geometry.shape[1]

    def predict(self, logs: np.ndarray) -> np.ndarray:
        """The outputs, then the component scores, from log-FC in the sources' atlas."""
        parts = [logs @ self.weight + self.bias, logs @ self.geometry.astype(np.float32)]
        return np.hstack(parts, dtype=np.float64)

    def select(self, names: Sequence[str]) -> "PooledModels":
        """Some of the outputs, with the same geometry."""
        kept = [self.names.index(name) for name in names]
        arrays = {name: values[..., kept] for name, values in self._of_outputs().items()}
        return PooledModels(tuple(names), geometry=self.geometry, **arrays)

    def _of_outputs(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self.arrays().items() if name != "geometry"}

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything but `names`."""
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @staticmethod
    def from_arrays(names: Sequence[str], arrays: Mapping[str, np.ndarray]) -> "PooledModels":
        return PooledModels(tuple(names), *(arrays[f.name] for f in fields(PooledModels)[1:]))


def fit_pooled(
    cohorts: Sequence[Cohort],
    site: str | None = None,
    *,
    n_components: int = geometry.N_COMPONENTS,
    scratch: PathLike | None = None,
    device: str = "cpu",
) -> PooledModels:
    """Train on each person's first scan. Nothing in it is random.

    Parameters
    ----------
    cohorts : list of Cohort
        In one atlas and parcel order. Each gets its own ridges, and all share the geometry.
    site : str, optional
        The column that names each person's site. A cohort without it is one site.
    n_components : int
        The most that the geometry may have.
    scratch : path, optional
        Where log-FC waits on disk, at two bytes for each edge of each person.
    device : str
    """
    names, fits, samples = [], [], []
    step = -(-sum(map(len, cohorts)) // geometry.MAX_PEOPLE)
    for cohort in cohorts:
        first = np.sort(np.unique(cohort.people, return_index=True)[1])
        sites, phenotypes = _sites_and_phenotypes(cohort, site)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            logs = _log_fc_on_disk(cohort, first, Path(folder) / "log_fc.npy")
            fits.append(fit_within_site(logs, phenotypes.to_numpy()[first], sites[first], device))
            samples.append(geometry.within_site(logs[::step], sites[first][::step]))
            del logs
        names += [f"{cohort.name}/{name}" for name in phenotypes]
    arrays = {name: np.concatenate([fit[name] for fit in fits], axis=-1) for name in fits[0]}
    components = geometry.shared_components(np.vstack(samples), n_components)
    return PooledModels(tuple(names), geometry=components, **arrays)


def _sites_and_phenotypes(cohort: Cohort, site: str | None) -> tuple[np.ndarray, pd.DataFrame]:
    """A number for each row's site, where unknown sites count as one; and the other columns."""
    table = cohort.phenotypes
    if site is None or site.casefold() not in (str(name).casefold() for name in table):
        return np.zeros(len(cohort), int), cohort.scores()
    column = find_column(table.columns, site)
    others = cohort.select(columns=[name for name in table if name != column])
    return pd.factorize(table[column], use_na_sentinel=False)[0], others.scores()


def _log_fc_on_disk(cohort: Cohort, rows: np.ndarray, file: Path) -> np.ndarray:
    shape = (len(rows), cohort.fc.shape[1])
    blocks = list(row_blocks(cohort.fc[: len(rows)], EDGES_A_BLOCK))
    with file.open("wb") as stream:
        for block in progress(blocks, f"Log-FC of {cohort.name}"):
            stream.write(log_fc(cohort.fc[rows[block]]).astype(np.float16).data)
            release_pages(cohort.fc)
    return np.memmap(file, np.float16, "r", shape=shape)
