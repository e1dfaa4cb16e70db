"""A cohort: people's connectivity beside their phenotypes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from mmm_lib.data.connectivity import as_edges, count_parcels


@dataclass(eq=False, repr=False)
class Cohort:
    """Connectivity and phenotypes, one row a scan.

    Parameters
    ----------
    name : str
    fc : ndarray of shape (n_people, n_edges) or (n_people, n_parcels, n_parcels)
        Pearson's r. Kept as (n_people, n_edges); a memory-mapped file stays on disk.
    phenotypes : DataFrame of shape (n_people, n_phenotypes)
        Indexed by ID, in the order of `fc`. NaN marks a missing value.
    parcels : sequence of str, optional
        Parcel names, in the order of the matrices.
    simulated : bool
        Whether results from this cohort must be labelled simulated.
    """

    name: str
    fc: np.ndarray
    phenotypes: pd.DataFrame
    _: KW_ONLY
    parcels: Sequence[str] | None = None
    simulated: bool = False

    def __post_init__(self) -> None:
        self.fc = as_edges(self.fc)
        n_parcels = count_parcels(self.fc.shape[1])
        if not isinstance(self.phenotypes, pd.DataFrame):
            raise ValueError(
                f"Expected phenotypes to be a DataFrame; got {type(self.phenotypes).__name__}. "
                "Wrap it with pandas.DataFrame, a named column a phenotype."
            )
        if len(self.phenotypes) != len(self.fc):
            raise ValueError(
                f"{self.name}: fc has {len(self.fc)} people and phenotypes has "
                f"{len(self.phenotypes)} rows. Give one row a person, in the same order."
            )
        if self.parcels is not None and len(self.parcels) != n_parcels:
            raise ValueError(
                f"{self.name}: fc has {n_parcels} parcels and {len(self.parcels)} are named. "
                "Give one name a parcel."
            )

    def __len__(self) -> int:
        return len(self.fc)

    def __repr__(self) -> str:
        return (
            f"Cohort({self.name!r}: {len(self)} {'simulated ' * self.simulated}people, "
            f"{self.n_parcels} parcels, {self.phenotypes.shape[1]} phenotypes)"
        )

    @property
    def n_parcels(self) -> int:
        return count_parcels(self.fc.shape[1])

    @property
    def people(self) -> np.ndarray:
        """An integer for each row; rows with the same one must stay on one side of any split."""
        return pd.factorize(self.phenotypes.index, use_na_sentinel=False)[0]

    def scores(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Phenotypes as floats that are safe to fit; by default, every numeric column."""
        table = self.phenotypes
        chosen = table.select_dtypes(["number", "bool"]) if columns is None else table[[*columns]]
        return chosen.astype(float)

    def select(
        self, rows: np.ndarray | slice = slice(None), columns: Sequence[str] | None = None
    ) -> "Cohort":
        """The cohort of some rows (a mask, positions or a slice) and some phenotypes."""
        table = self.phenotypes if columns is None else self.phenotypes[[*columns]]
        fc = self.fc if isinstance(rows, slice) and rows == slice(None) else self.fc[rows]
        return replace(self, fc=fc, phenotypes=table.iloc[rows])
