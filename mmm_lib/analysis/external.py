"""Scores of a finished model on a second cohort."""

import numpy as np

from mmm_lib.analysis.design import Design
from mmm_lib.analysis.partial import partial_r
from mmm_lib.analysis.permutation import p_value
from mmm_lib.analysis.study_model import PhenotypeModel
from mmm_lib.analysis.two_valued import CLASS_SCORES, class_scores
from mmm_lib.evaluation.metrics import pearson_r

EXTERNAL_SCORES = (
    *("n", "r", "cod", "p", "r_low", "r_high", "r_total", "cod_total", "coverage"),
    *CLASS_SCORES,
    "mae",
)
PERMUTATIONS = 9999


def external_scores(
    design: Design,
    predicted: np.ndarray,
    baseline: np.ndarray,
    fitted: PhenotypeModel,
    coverage: float,
    seed: int,
) -> tuple[dict[str, float], np.ndarray]:
    """`EXTERNAL_SCORES`; and `r` followed by that of each permutation.

    `r` is a partial correlation, with the covariates fitted anew: their effects may differ here,
    and connectivity would otherwise get the credit for the difference. With several sites, `cod`
    and the class scores are also within site.
    """
    truth, weights = design.phenotype, design.weights
    sites = np.unique(design.sites, return_inverse=True)[1]

    def error(guess: np.ndarray | float, within_site: bool = False) -> float:
        errors = truth - guess
        if within_site and sites.any():
            errors -= (np.bincount(sites, weights * errors) / np.bincount(sites, weights))[sites]
        return float(np.average(np.square(errors), weights=weights))

    partial = partial_r(design, predicted - baseline, PERMUTATIONS, seed)
    permuted = partial.permuted
    scores = {
        "n": design.count(),
        "r": partial.r,
        "cod": 1 - error(predicted, within_site=True) / error(baseline, within_site=True),
        "p": p_value(permuted),
        "r_low": partial.low,
        "r_high": partial.high,
        "r_total": float(pearson_r(truth, predicted, weights)),
        "cod_total": 1 - error(predicted) / error(fitted.mean),
    }
    if fitted.classes:
        positive = truth == max(fitted.classes.values())
        return scores | _class_scores(positive, predicted, fitted.mean, weights, sites), permuted
    missed, reach = np.abs(truth - predicted), fitted.connectivity.half_width(coverage)
    scores["coverage"] = np.average(missed <= reach, weights=weights)
    scores["mae"] = np.average(missed, weights=weights)
    return scores, permuted


def _class_scores(
    positive: np.ndarray,
    predicted: np.ndarray,
    threshold: float,
    weights: np.ndarray,
    sites: np.ndarray,
) -> dict[str, float]:
    """The sites' scores, averaged with Mantel and Haenszel's weights. A site needs both classes."""
    cases, controls = (np.bincount(sites, weights * side) for side in (positive, ~positive))
    shares = cases * controls / (cases + controls)
    if not shares.any():
        return {}
    at_site = weights * (sites == np.flatnonzero(shares)[:, None])
    found = class_scores(positive, predicted, threshold, at_site)
    return {name: np.average(each, weights=shares[shares > 0]) for name, each in found.items()}
