"""Everything that `analyze` computed, as it is handed over to be explained and reported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.cross_validation import Prediction
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.study_model import PhenotypeModel, StudyModel
from mmm_lib.data.cohort import Cohort
from mmm_lib.models.features import Features
from mmm_lib.models.sources.model import SourceModel


@dataclass(frozen=True, eq=False)
class MatchResult:
    """What became of a match that was declared for a phenotype.

    Attributes
    ----------
    like : str
        The source phenotype, with a leading minus if it was expected to go the other way.
    probability : float
        The final model's belief in the match.
    overruled : bool
    r, r_low, r_high, p : float
        The signed source prediction against the phenotype, given the covariates, with no fitting.
    """

    like: str
    probability: float
    overruled: bool
    r: float
    r_low: float
    r_high: float
    p: float


@dataclass(frozen=True, eq=False)
class PhenotypeResult:
    """The analysis of one phenotype.

    Attributes
    ----------
    design : Design
    folds : list of Fold
    fits : list of Prediction
        For each fold, the main method's predictions of every scan of the design.
    permuted : dict of ndarray
        For each method, the test statistic and then that of each permutation. Empty if untested.
    classes : dict or None
        The labels of a two-valued phenotype and their numbers. The positive class is the last.
    fold_scores, predictions : DataFrame
        Each method's scores in each fold, and each held-out prediction.
    summary, comparisons : DataFrame
        Each method's scores with their intervals, and the paired differences between methods.
    model : PhenotypeModel
    match : MatchResult or None
    """

    design: Design
    folds: list[Fold]
    fits: list[Prediction]
    permuted: dict[str, np.ndarray]
    classes: dict[str, float] | None
    fold_scores: pd.DataFrame
    predictions: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    model: PhenotypeModel
    match: MatchResult | None


@dataclass(frozen=True, eq=False)
class Computed:
    """The statistics of one study, and what they were computed from.

    Attributes
    ----------
    edges : ndarray of shape (n_scans, n_edges)
        The cohort's connectivity, in the parcel order of `parcels`.
    plan : Plan
        As it was carried out: its site, groups and covariates include those of `by_default`.
    by_default : dict
        The columns that were used without being named, each as "site", "scanner", "family" or
        "frames". A "scanner" is a further column of sites, used as a categorical covariate.
    methods : list of str
        The main method first.
    notes : list of str
        They name nobody.
    """

    cohort: Cohort
    edges: np.ndarray
    parcels: Sequence[str] | None
    features: Features
    sources: SourceModel | None
    overlap_checked: bool
    plan: Plan
    by_default: dict[str, str]
    reading: dict[str, Any]
    seed: int
    methods: list[str]
    phenotypes: dict[str, PhenotypeResult]
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    predictions: pd.DataFrame
    model: StudyModel
    notes: list[str]
