"""One phenotype's predictions for people that the model never saw, from `analyze` or `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from mmm_lib.analysis.cross_validation import Prediction
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.evaluation.metrics import pearson_r


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every array has a row a scan. The last four have a column for each repeat.

    Attributes
    ----------
    rows : ndarray
        The scans' positions in the cohort.
    people, weights, observed : ndarray
    predicted, baseline : ndarray
        The whole prediction, and the covariates' part of it.
    left, added : ndarray
        What the covariates leave of the phenotype, and what connectivity says of that.
    """

    rows: np.ndarray
    people: np.ndarray
    weights: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray
    left: np.ndarray
    added: np.ndarray

    @staticmethod
    def of_folds(design: Design, folds: Sequence[Fold], fits: Sequence[Prediction]) -> "HeldOut":
        """From a cross-validation. Scans that were only trained on are left out."""
        baseline, added = np.full((2, len(design.rows), folds[-1].repeat + 1), np.nan)
        for fold, fit in zip(folds, fits, strict=True):
            baseline[fold.test, fold.repeat] = fit.baseline[fold.test, 0]
            added[fold.test, fold.repeat] = fit.added[fold.test, 0]
        scans = design.rows, design.people, design.weights, design.phenotype
        left = design.phenotype[:, None] - baseline
        everyone = HeldOut(*scans, baseline + added, baseline, left, added)
        return everyone.select(~np.isnan(added[:, 0]))

    @staticmethod
    def of_new_cohort(design: Design, predicted: np.ndarray, baseline: np.ndarray) -> "HeldOut":
        """From a saved model. The covariates are fitted anew, as their effects may differ here."""
        both = np.column_stack([design.phenotype, predicted - baseline])
        left, added = np.hsplit(design.covariates.residuals(both, design.people), 2)
        scans = design.rows, design.people, design.weights, design.phenotype
        return HeldOut(*scans, predicted[:, None], baseline[:, None], left, added)

    @property
    def n_people(self) -> int:
        return len(np.unique(self.people))

    def select(self, scans: np.ndarray) -> "HeldOut":
        return HeldOut(*(getattr(self, field.name)[scans] for field in fields(self)))

    def mean(self, values: np.ndarray) -> float:
        """The mean over people, and then over repeats."""
        return float(np.average(values, axis=0, weights=self.weights).mean())

    def r(self, first: np.ndarray, second: np.ndarray) -> float:
        """The correlation over people of two arrays with a column a repeat, averaged."""
        return float(pearson_r(first, second, self.weights).mean())
