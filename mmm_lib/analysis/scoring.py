"""The scores of held-out predictions.

They are taken within each test fold. Pooling the folds would not do: a fold with high values
leaves a low training mean, so a model that knows nothing would get a negative r.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.cross_validation import Prediction
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.two_valued import CLASS_SCORES, class_scores

SCORES = ("r", "cod", "r_total", "cod_total", *CLASS_SCORES, "mae")
# Each COD compares the squared error with that of a simpler prediction.
COD_AGAINST = {"cod": "baseline_error", "cod_total": "mean_error"}
RESAMPLES = 2000


def fold_scores(
    design: Design, folds: Sequence[Fold], held_out: Sequence[Prediction]
) -> pd.DataFrame:
    """A row for each fold, with `SCORES` and the squared `error` of one method's predictions.

    `r` and `cod` score the added part against what the baseline leaves; the others score the
    whole prediction. The folds' `cod`, weighted by `n_test`, average to the pooled COD.
    """
    table = pd.DataFrame(
        {
            "repeat": fold.repeat,
            "fold": fold.number,
            "n_train": design.count(fold.train),
            "n_test": design.count(fold.test),
            **_measures(design, fold, prediction, design.weights[fold.test]),
        }
        for fold, prediction in zip(folds, held_out, strict=True)
    )
    for name, simpler in COD_AGAINST.items():
        saved = table[simpler] - table["error"]
        table[name] = saved / np.average(table[simpler], weights=table["n_test"])
    return table.reindex(columns=["repeat", "fold", "n_train", "n_test", *SCORES, "error"])


def resampled_scores(
    design: Design, folds: Sequence[Fold], held_out: Sequence[Prediction], seed: int
) -> pd.DataFrame:
    """The mean `SCORES` of held-out sites, with a row for each resample of sites and people.

    Sites are drawn with replacement. Within a site each group gets a random weight (Rubin 1981),
    so that no class ever goes missing. The same seed gives every method the same resamples.
    """
    rng = np.random.default_rng([seed, 2])
    measures = []
    for fold, prediction in zip(folds, held_out, strict=True):
        group = pd.factorize(design.groups[fold.test])[0]
        luck = rng.exponential(size=(RESAMPLES, group.max() + 1))[:, group]
        measures.append(_measures(design, fold, prediction, design.weights[fold.test] * luck))
    sites = rng.integers(len(folds), size=(RESAMPLES, len(folds)))
    within = rng.integers(RESAMPLES, size=sites.shape)
    sizes = np.array([design.count(fold.test) for fold in folds])[sites]
    table = pd.DataFrame()
    for name in measures[0]:
        values = np.ma.masked_invalid(np.array([site[name] for site in measures])[sites, within])
        table[name] = np.ma.filled(np.ma.average(values, axis=1, weights=sizes), np.nan)
    for name, simpler in COD_AGAINST.items():
        table[name] = 1 - table["error"] / table[simpler]
    return table.reindex(columns=SCORES)


def _measures(
    design: Design, fold: Fold, prediction: Prediction, weights: np.ndarray
) -> dict[str, Any]:
    """Numbers for `weights` of shape (n_test,), and arrays for (n_resamples, n_test)."""
    truth, shares = design.phenotype[fold.test], weights / weights.sum(axis=-1, keepdims=True)
    baseline, added = (part[:, 0] for part in prediction)
    predicted, mean = baseline + added, design.phenotype[fold.train].mean()
    measures = {
        "r": _reweighted_r(truth - baseline, added, shares),
        "r_total": _reweighted_r(truth, predicted, shares),
        "error": shares @ np.square(truth - predicted),
        "baseline_error": shares @ np.square(truth - baseline),
        "mean_error": shares @ np.square(truth - mean),
    }
    if design.two_valued:
        return measures | class_scores(truth == design.phenotype.max(), predicted, mean, weights)
    return measures | {"mae": shares @ np.abs(truth - predicted)}


def _reweighted_r(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`pearson_r` of one pair under many weightings, from its moments."""
    a, b = first - first[0], second - second[0]

    def covariance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return shares @ (x * y) - (shares @ x) * (shares @ y)

    scale = np.sqrt(covariance(a, a) * covariance(b, b))
    return covariance(a, b) / np.where(scale > 0, scale, 1)
