"""The data of an `Analysis`, from which its words and figures are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.computed import MatchResult
from mmm_lib.analysis.details import Details
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.study_model import StudyModel
from mmm_lib.data.account import Account


@dataclass(frozen=True, eq=False)
class Context:
    """What the report says of a run, beyond its tables. Only `left_out` names anyone."""

    study: dict[str, Any]
    by_default: dict[str, str]
    overlap_checked: bool
    matches: dict[str, MatchResult]
    notes: list[str]
    left_out: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`Analysis` describes these attributes."""

    plan: Plan
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    predictions: pd.DataFrame
    probabilities: pd.DataFrame
    importance: dict[str, pd.DataFrame]
    permuted_r: dict[str, np.ndarray]
    model: StudyModel
    record: dict[str, Any]
    account: Account | None
    details: dict[str, Details]
    context: Context

    @property
    def has_coordinates(self) -> bool:
        """Whether enough is known of the atlas for `plot_brain`."""
        return bool(self.importance_of(next(iter(self.details)))["parcels"]["x"].count() > 1)

    def importance_of(self, phenotype: str) -> dict[str, pd.DataFrame]:
        """One phenotype's rows of each table of `importance`."""
        name = self._details(phenotype).name
        return {kind: rows[rows["phenotype"] == name] for kind, rows in self.importance.items()}

    def _details(self, phenotype: str) -> Details:
        if phenotype not in self.details:
            raise ValueError(f"Expected a phenotype among {list(self.details)}; got {phenotype!r}.")
        return self.details[phenotype]
