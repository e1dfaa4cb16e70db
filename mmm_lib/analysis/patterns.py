"""Haufe importance in one study: what covaries with the prediction, and how steadily."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmm_lib.analysis.computed import PhenotypeResult
from mmm_lib.analysis.design import Fold, repeated_folds
from mmm_lib.analysis.probabilities import Refit
from mmm_lib.data.connectivity import count_parcels, normalize, project
from mmm_lib.evaluation.importance import haufe

SPLIT_HALVES = 10
# By Spearman and Brown, the whole study's map then has a reliability of 0.4.
STABLE_SPLIT_HALF_R = 0.25


class Maps(NamedTuple):
    """Importance with a row a fit: on everyone, on each fold, and on pairs of disjoint halves."""

    everyone: np.ndarray
    folds: np.ndarray
    halves: np.ndarray

    def table(self) -> pd.DataFrame:
        """A row a feature: its importance, and its spread and sign over the folds."""
        importance = self.everyone[0]
        return pd.DataFrame(
            {
                "importance": importance,
                "fold_sd": self.folds.std(axis=0),
                "same_sign": np.mean(np.sign(self.folds) == np.sign(importance), axis=0),
            }
        )

    def stability(self) -> dict[str, float]:
        """The mean r of a fold's map with everyone's, and between two halves' maps."""
        with_everyone = project(self.folds, normalize(self.everyone[0]))
        pairs = zip(self.halves[::2], self.halves[1::2], strict=True)
        between = [normalize(first) @ normalize(second) for first, second in pairs]
        return {"fold_r": float(np.mean(with_everyone)), "split_half_r": float(np.mean(between))}


@dataclass(frozen=True, eq=False)
class Fits:
    """What the method adds for each scan of the cohort, a column a fit, in the order of `Maps`.

    `weights` is 0 for the scans that a fit was not trained on.
    """

    added: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(result: PhenotypeResult, refit: Refit, n_scans: int, seed: int) -> "Fits":
        design, outcome = result.design, result.design.phenotype[:, None]
        whole = everyone(len(design.rows), seed)
        halves = repeated_folds(design, 2, SPLIT_HALVES, seed, stratify=design.two_valued)
        folds = [whole, *result.folds, *halves]
        fits = [refit(whole, outcome), *result.fits, *(refit(half, outcome) for half in halves)]
        added, weights = np.zeros((2, n_scans, len(folds)))
        for column, (fold, fit) in enumerate(zip(folds, fits, strict=True)):
            added[design.rows[fold.train], column] = fit.added[fold.train, 0]
            weights[design.rows[fold.train], column] = design.weights[fold.train]
        return Fits(added, weights)

    def maps(self, features: np.ndarray) -> Maps:
        """The importance of each column of `features`, of shape (n_scans, n_features)."""
        importance = haufe(features, self.added, self.weights).T
        return Maps(*np.split(importance, [1, -2 * SPLIT_HALVES]))


def everyone(n_scans: int, seed: int) -> Fold:
    """The fold of the final model."""
    scans = np.arange(n_scans)
    return Fold(0, 0, scans, scans[:0], seed)


def parcel_means(edges: np.ndarray) -> np.ndarray:
    """For each row of edges, the mean over each parcel's edges."""
    n_parcels = count_parcels(edges.shape[1])
    sums = np.zeros((len(edges), n_parcels))
    for parcel in range(1, n_parcels):  # its edges with the earlier parcels lie together
        own = edges[:, parcel * (parcel - 1) // 2 :][:, :parcel]
        sums[:, parcel] += own.sum(axis=1, dtype=float)
        sums[:, :parcel] += own
    return sums / (n_parcels - 1)
