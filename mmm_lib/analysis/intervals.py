"""Intervals for each method's scores, and paired comparisons between methods."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from mmm_lib.analysis.cross_validation import COVARIATES
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.scoring import SCORES

BOUNDS = {
    **dict.fromkeys(["r", "r_total"], (-1.0, 1.0)),
    **dict.fromkeys(["cod", "cod_total"], (-np.inf, 1.0)),
    "mae": (0.0, np.inf),
}
# Counting each pair of people twice at most doubles a variance. Beyond that, the folds' r agreed
# by chance, which says nothing about the other scores.
MOST_WIDENING = 2**0.5


class Estimate(NamedTuple):
    """A mean over folds, its 95% interval, and the two-sided p that it is 0."""

    mean: float
    low: float
    high: float
    p: float


class Accuracy(NamedTuple):
    """One method's scores in each fold and, where the folds are sites, in each resample."""

    folds: pd.DataFrame
    resamples: pd.DataFrame | None

    def estimate(self, score: str, minus: "Accuracy | None" = None) -> Estimate:
        """Of a score, or of its paired difference from another method's."""
        values = self.folds[score] if minus is None else self.folds[score] - minus.folds[score]
        corrected = corrected_estimate(values, self.folds)
        if self.resamples is None:
            return corrected
        resampled = self.resamples[score]
        if minus is not None and minus.resamples is not None:
            resampled = resampled - minus.resamples[score]
        return resampled_estimate(corrected.mean, resampled.dropna().to_numpy())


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
    reach = float(special.stdtrit(dof, 0.975) * error)
    return Estimate(
        mean, mean - reach, mean + reach, float(2 * special.stdtr(dof, -abs(mean) / error))
    )


def resampled_estimate(mean: float, resampled: np.ndarray) -> Estimate:
    """The central 95% of the resampled means, and twice their share on the far side of 0."""
    if not len(resampled):
        return Estimate(mean, np.nan, np.nan, np.nan)
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    beyond = min(np.sum(resampled <= 0), np.sum(resampled >= 0))
    p = min(1.0, float(2 * (beyond + 1) / (len(resampled) + 1)))
    return Estimate(mean, min(low, mean), max(high, mean), p)


def widening(r: Estimate, statistics: np.ndarray | None) -> float:
    """The factor, 1 or more, that makes r's interval as wide as the permutations say it must be.

    With little signal, cross-validated r varies more between studies than the folds suggest: a
    chance likeness of two people helps once when each is held out. The spread of r shrinks
    with ``1 - r**2``.
    """
    if statistics is None or not r.high > r.low:
        return 1.0
    needed = 1.96 * float(statistics[1:].std()) * (1 - r.mean**2)
    return max(1.0, 2 * needed / (r.high - r.low))


def summarize(
    accuracies: Mapping[str, Accuracy], design: Design, permuted: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """A row for each method: each score with its interval."""
    records = []
    for method, accuracy in accuracies.items():
        record = {"method": method, "n": design.count(), "n_scans": len(design.rows)}
        of_r = widening(accuracy.estimate("r"), permuted.get(method))
        factors = dict.fromkeys(SCORES, min(of_r, MOST_WIDENING)) | {"r": of_r}
        if not design.covariates.levels:
            factors["r_total"] = of_r  # it is the same number
        for score, factor in factors.items():
            mean, *ends, _ = accuracy.estimate(score)
            low, high = np.clip(mean + factor * (np.array(ends) - mean), *BOUNDS.get(score, (0, 1)))
            record |= {score: mean, f"{score}_low": low, f"{score}_high": high}
        records.append(record)
    return pd.DataFrame(records)


def compare(accuracies: Mapping[str, Accuracy], design: Design) -> pd.DataFrame:
    """Paired differences of each method from every later one, on the same folds."""
    records = []
    for method, against in combinations(accuracies, 2):
        scores = ["r_total", "cod_total"] if against == COVARIATES else ["r", "cod"]
        if design.two_valued:
            scores.append("auc")
        for score in scores:
            estimate = accuracies[method].estimate(score, minus=accuracies[against])
            records.append((method, against, score, *estimate))
    names = ["method", "against", "score", "difference", "low", "high", "p"]
    return pd.DataFrame(records, columns=names)
