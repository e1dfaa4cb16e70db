"""The accuracy of predictions that were not fitted to these people, given the covariates."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mmm_lib.analysis.design import Design
from mmm_lib.analysis.permutation import null_outcomes
from mmm_lib.evaluation.metrics import pearson_r


class PartialR(NamedTuple):
    """A partial correlation with Fisher's 95% interval. `permuted` starts with r itself."""

    r: float
    low: float
    high: float
    permuted: np.ndarray


def partial_r(design: Design, predicted: np.ndarray, permutations: int, seed: int) -> PartialR:
    """Between the phenotype and a prediction for each scan of the design."""
    covariates, people = design.covariates, design.people
    fit = covariates.fit((predicted - predicted[0])[:, None], people)
    left = (predicted - predicted[0])[:, None] - fit.predict(covariates)
    permuted = np.concatenate(
        [
            pearson_r(covariates.residuals(outcomes, people), left, design.weights)
            for outcomes in null_outcomes(design, permutations, seed)
        ]
    )
    bends = sum(len(knots) - 2 for knots in fit.knots.values())
    dof = len(np.unique(design.groups)) - sum(covariates.terms().values()) - bends - 3
    margin = special.ndtri(0.975) / dof**0.5 if dof > 0 else np.inf
    z = np.arctanh(np.clip(permuted[0], -0.999999, 0.999999))
    low, high = np.tanh([z - margin, z + margin]).tolist()
    return PartialR(float(permuted[0]), low, high, permuted)
