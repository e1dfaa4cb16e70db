"""Haufe importance in one study: what covaries with the prediction, and how steadily."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmm_lib.analysis.cross_validation import predict_fold
from mmm_lib.analysis.design import Design, Fold, repeated_folds
from mmm_lib.data.connectivity import row_blocks
from mmm_lib.evaluation.metrics import pearson_r
from mmm_lib.models.features import Features

SPLIT_HALVES = 10


class Fits(NamedTuple):
    """Arrays with a row a fit: on everyone, on each fold, and on pairs of disjoint halves."""

    everyone: np.ndarray
    folds: np.ndarray
    halves: np.ndarray

    def table(self) -> pd.DataFrame:
        """A row a column: its importance, and its spread and sign over the folds."""
        importance = self.everyone[0]
        return pd.DataFrame(
            {
                "importance": importance,
                "fold_sd": self.folds.std(axis=0),
                "same_sign": np.mean(np.sign(self.folds) == np.sign(importance), axis=0),
            }
        )

    def stability(self) -> dict[str, float]:
        """The mean r of a fold's pattern with everyone's, and between two halves' patterns."""
        with_everyone = [pearson_r(fold, self.everyone[0]) for fold in self.folds]
        between = [
            pearson_r(*pair) for pair in zip(self.halves[::2], self.halves[1::2], strict=True)
        ]
        return {"fold_r": float(np.mean(with_everyone)), "split_half_r": float(np.mean(between))}


def scan_weights(
    design: Design, views: Features, method: str, folds: Sequence[Fold], seed: int
) -> Fits:
    """Weights on the scans in view, whose product with a feature is its Haufe importance.

    That is the feature's covariance with what the method adds, over the fit's training people.
    """

    def weights_of(fits: Sequence[Fold]) -> np.ndarray:
        weights = np.zeros((len(fits), len(views)))
        for row, fit in zip(weights, fits, strict=True):
            predictions = predict_fold(design, views, [method], fit, design.phenotype[:, None])
            added, share = predictions[method].added[fit.train, 0], design.weights[fit.train]
            share = share / share.sum()
            row[design.rows[fit.train]] = share * (added - share @ added)
        return weights

    scans = np.arange(len(design.rows))
    halves = repeated_folds(design, 2, SPLIT_HALVES, seed, stratify=design.two_valued)
    return Fits(*map(weights_of, ([Fold(0, 0, scans, scans[:0], seed)], folds, halves)))


def patterns(weights: Fits, features: np.ndarray) -> Fits:
    """Each fit's importance of each column of `features`, (n_scans, n_features). NaN is 0."""
    totals = Fits(*(np.zeros((len(part), features.shape[1]), np.float32) for part in weights))
    for rows in row_blocks(features):
        block = np.nan_to_num(features[rows].astype(np.float32), copy=False)
        for total, part in zip(totals, weights, strict=True):
            total += part[:, rows].astype(np.float32) @ block
    return totals


def network_patterns(edges: Fits, networks: Sequence[str]) -> tuple[pd.DataFrame, Fits]:
    """The pairs of networks, and the mean importance of the edges between each pair."""
    codes, names = pd.factorize(pd.Series(networks))
    ends = np.sort(codes[np.array(np.tril_indices(len(codes), -1))], axis=0)
    pairs, block, sizes = np.unique(
        ends[1] * len(names) + ends[0], return_inverse=True, return_counts=True
    )
    labels = {"network_a": names[pairs // len(names)], "network_b": names[pairs % len(names)]}
    means = (np.array([np.bincount(block, fit) / sizes for fit in part]) for part in edges)
    return pd.DataFrame(labels | {"n_edges": sizes}), Fits(*means)
