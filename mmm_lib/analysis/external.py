"""Scores of a finished model on a second cohort."""

import numpy as np
from scipy import stats

from mmm_lib.analysis.cross_validation import weighted_r
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.permutation import p_value, shuffles
from mmm_lib.analysis.two_valued import class_scores

EXTERNAL_SCORES = (
    *("n", "r", "cod", "p", "r_low", "r_high", "r_total", "cod_total"),
    *("coverage", "auc", "balanced_accuracy"),
)
PERMUTATIONS = 9999


def external_scores(
    design: Design,
    predicted: np.ndarray,
    baseline: np.ndarray,
    training_mean: float,
    reach: float,
    positive: float | None,
    seed: int,
) -> dict[str, float]:
    """`EXTERNAL_SCORES`, for intervals of half-width `reach` or for the class `positive`.

    `r` is a partial correlation, with the covariates fitted anew: their effects may differ here,
    and connectivity would otherwise get the credit for the difference.
    """
    truth, weights = design.phenotype, design.weights

    def left_of(values: np.ndarray) -> np.ndarray:
        return design.covariates.residuals(values, design.people)

    def error(guess: np.ndarray | float) -> float:
        return float(np.average(np.square(truth - guess), weights=weights))

    left, added = left_of(truth[:, None])[:, 0], left_of((predicted - baseline)[:, None])
    orders = shuffles(design, PERMUTATIONS, seed)
    permuted = np.concatenate([weighted_r(left_of(left[o]), added, weights) for o in orders])
    dof = len(np.unique(design.groups)) - sum(design.covariates.terms().values()) - 3
    margin = stats.norm.ppf(0.975) / dof**0.5 if dof > 0 else np.inf
    z = np.arctanh(np.clip(permuted[0], -0.999999, 0.999999))
    scores = {
        "n": design.count(),
        "r": permuted[0],
        "cod": 1 - error(predicted) / error(baseline),
        "p": p_value(permuted),
        "r_low": np.tanh(z - margin),
        "r_high": np.tanh(z + margin),
        "r_total": float(weighted_r(truth, predicted, weights)),
        "cod_total": 1 - error(predicted) / error(training_mean),
    }
    if positive is not None:
        return scores | class_scores(truth == positive, predicted, training_mean, weights)
    return scores | {"coverage": np.average(np.abs(truth - predicted) <= reach, weights=weights)}
