"""Cross-validation of one phenotype: covariates first, then a method on what they leave.

Scores are taken within each test fold. Pooling the folds would not do: a fold with high values
leaves a low training mean, so a model that knows nothing would get a negative r.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.two_valued import class_scores
from mmm_lib.models.methods import BAYESIAN_METHODS, Sample, Views, fit_and_predict

COVARIATES = "covariates"
SCORES = ("r", "cod", "r_total", "cod_total", "auc", "balanced_accuracy")


class Prediction(NamedTuple):
    """For every scan of a design and every outcome: `baseline` + `added` is the prediction.

    The baseline is the covariates' fit; for the method `covariates`, it is the training mean.
    """

    baseline: np.ndarray
    added: np.ndarray


def fitted_together(design: Design, method: str) -> np.ndarray:
    """The `people` of a method's `Sample`.

    Inner folds must keep relatives together. `bayesian` has none, and averages such rows.
    """
    return design.people if method in BAYESIAN_METHODS else design.groups


def predict_fold(
    design: Design, views: Views, methods: Sequence[str], fold: Fold, outcomes: np.ndarray
) -> dict[str, Prediction]:
    """Fit each method on the fold's training rows of `outcomes`, (n_scans, n_outcomes)."""
    train, known = fold.train, outcomes[fold.train]
    fit = design.covariates.select(train).fit(known, design.people[train])
    baseline = fit.predict(design.covariates)
    predictions = {}
    for method in methods:
        if method == COVARIATES:
            mean = np.broadcast_to(known.mean(axis=0), baseline.shape)
            predictions[method] = Prediction(mean, baseline - mean)
            continue
        together = fitted_together(design, method)[train]
        sample = Sample(design.rows[train], known - baseline[train], together, fold.seed)
        (added,) = fit_and_predict(method, views, [sample])
        predictions[method] = Prediction(baseline, added[design.rows])
    return predictions


def weighted_r(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pearson's r between matching columns, with weighted rows; 0 where either is constant."""
    share = weights / weights.sum()
    a, b = first - first[0], second - second[0]
    a, b = a - share @ a, b - share @ b
    scale = np.sqrt((share @ a**2) * (share @ b**2))
    return share @ (a * b) / np.where(scale > 0, scale, 1)


def fold_scores(
    design: Design, folds: Sequence[Fold], predictions: Sequence[Prediction]
) -> pd.DataFrame:
    """A row a fold, with `SCORES` for one method's predictions of the phenotype.

    `r` and `cod` score the added part against what the baseline leaves; the others score the
    whole prediction. The folds' `cod`, weighted by `n_test`, average to the pooled COD.
    """
    records = []
    for fold, prediction in zip(folds, predictions, strict=True):
        truth, weights = design.phenotype[fold.test], design.weights[fold.test]
        baseline, added = (part[fold.test, 0] for part in prediction)
        mean = design.phenotype[fold.train].mean()
        record = {
            "repeat": fold.repeat,
            "fold": fold.number,
            "n_train": design.count(fold.train),
            "n_test": design.count(fold.test),
            "r": float(weighted_r(truth - baseline, added, weights)),
            "r_total": float(weighted_r(truth, baseline + added, weights)),
        }
        for name, guess in {"error": baseline + added, "left": baseline, "spread": mean}.items():
            record[name] = np.average(np.square(truth - guess), weights=weights)
        if design.two_valued:
            positive = truth == design.phenotype.max()
            record |= class_scores(positive, baseline + added, mean, weights)
        records.append(record)
    table = pd.DataFrame(records)
    for name, reference in {"cod": "left", "cod_total": "spread"}.items():
        saved = table[reference] - table["error"]
        table[name] = saved / np.average(table[reference], weights=table["n_test"])
    return table.reindex(columns=["repeat", "fold", "n_train", "n_test", *SCORES, "error"])


class Estimate(NamedTuple):
    """A mean over folds, its 95% interval, and the two-sided p that it is 0."""

    mean: float
    low: float
    high: float
    p: float


def corrected_estimate(values: pd.Series, folds: pd.DataFrame) -> Estimate:
    """The corrected resampled t of Nadeau and Bengio (2003), for scores or paired differences.

    Training sets overlap, so the variance of the mean is ``(1 / n_folds + n_test / n_train)``
    times that of a fold: more repeats cannot shrink it to zero.
    """
    known = values.notna().to_numpy()
    scores, sizes = values.to_numpy()[known], folds["n_test"].to_numpy()[known]
    if len(scores) < 2:
        return Estimate(float(scores[0]) if len(scores) else np.nan, np.nan, np.nan, np.nan)
    mean, dof = float(np.average(scores, weights=sizes)), len(scores) - 1
    variance = np.average(np.square(scores - mean), weights=sizes) * len(scores) / dof
    error = np.sqrt(variance * (1 / len(scores) + folds["n_test"].sum() / folds["n_train"].sum()))
    if error == 0:
        return Estimate(mean, mean, mean, float(mean == 0))
    reach = float(stats.t.ppf(0.975, dof) * error)
    return Estimate(mean, mean - reach, mean + reach, float(2 * stats.t.sf(abs(mean) / error, dof)))
