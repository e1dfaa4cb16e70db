"""The `bayesian` stacker: Gaussian-process regressions, averaged by their marginal likelihood.

Each says ``y ~ Normal(intercept, noise * (I + strength * kernel))``. Its kernel is one of
`MIXTURES` of the source predictions' kernel and log-FC's, and its strength is one of `STRENGTHS`.
The intercept and the noise integrate out exactly, so one decomposition a mixture serves every
strength and phenotype.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.linalg import helmert
from scipy.special import softmax

from mmm_lib.models.sources.model import SourceModel

# Sources alone, both, FC alone. FC counts for more because most of its variance is no signal.
MIXTURES = np.array([[1.0, 0.0], [1.0, 8.0], [0.0, 16.0]])
STRENGTHS = 0.02 * 2.0 ** np.arange(9)
STRENGTH_PRIOR = 1 / (1 + STRENGTHS**2)
HALF_TRUSTED_PEOPLE = 2000
MAX_TRUST = 0.9
SHARE_OF_BOTH = 0.8  # of the probability that is not on the sources alone


def trust(n_people: float) -> float:
    """From 0 to 1: a guess at how much of FC's signal a model learns from so many people."""
    return 1 / (1 + HALF_TRUSTED_PEOPLE / n_people)


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed before any target phenotype is seen.

    Attributes
    ----------
    feature_scales : ndarray of shape (n_features,)
        The relative size expected of each source prediction's weight.
    mixtures : ndarray of shape (3,)
        The probability of each of `MIXTURES`.
    """

    feature_scales: np.ndarray
    mixtures: np.ndarray

    @staticmethod
    def of(sources: SourceModel | None) -> "Prior":
        """Trust sources by the people they were trained on. Unknown sizes count as large."""
        if sources is None:
            return Prior(np.empty(0), np.array([0.0, 0.0, 1.0]))
        sizes = [cohort.n_people or np.inf for cohort in sources.cohorts]
        people = {
            name: size
            for cohort, size in zip(sources.cohorts, sizes, strict=True)
            for name in SourceModel((cohort,)).feature_names()
        }
        scales = np.sqrt([trust(people[name]) for name in sources.feature_names()])
        alone = MAX_TRUST * trust(sum(sizes))
        both = SHARE_OF_BOTH * (1 - alone)
        return Prior(scales, np.array([alone, both, 1 - alone - both]))


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit that predicts ``features @ feature_weights + fc_kernel @ dual + intercept``.

    The last axis of every array is the phenotype. A new person's error is taken to be Student's t
    with `scale` and `dof`. `probabilities` has a row a mixture and a column a strength.
    """

    feature_weights: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray
    scale: np.ndarray
    dof: int
    probabilities: np.ndarray

    def predict(self, features: np.ndarray, fc_kernel: np.ndarray) -> np.ndarray:
        """From new people's features and their (n_new, n_rows) kernel with the training rows."""
        return features @ self.feature_weights + fc_kernel @ self.dual + self.intercept


def solve_bayesian(
    features: np.ndarray,
    fc_kernel: np.ndarray,
    phenotypes: np.ndarray,
    people: np.ndarray,
    prior: Prior,
) -> Posterior:
    """Average over mixtures and strengths, for each phenotype apart.

    Parameters
    ----------
    features : ndarray of shape (n_rows, n_features)
    fc_kernel : ndarray of shape (n_rows, n_rows)
    phenotypes : ndarray of shape (n_rows, n_phenotypes)
    people : ndarray of shape (n_rows,)
        Rows with equal values are averaged, so that a second scan is not a second person.
    prior : Prior
    """
    distinct, person = np.unique(people, return_inverse=True)
    average = (person == np.arange(len(distinct))[:, None]) / np.bincount(person)[:, None]
    contrasts = helmert(len(distinct)) @ average  # what an intercept cannot fit
    dof = len(contrasts)
    x = contrasts @ features * prior.feature_scales
    y = contrasts @ (phenotypes - phenotypes[0])

    kernels = np.array([x @ x.T, contrasts @ fc_kernel @ contrasts.T])
    variances = np.trace(kernels, axis1=1, axis2=2) / dof
    possible = prior.mixtures > 0
    gains = MIXTURES[possible] / np.where(variances > 1e-12, variances, np.inf)
    eigenvalues, vectors = np.linalg.eigh(np.tensordot(gains, kernels, 1))

    # Axes from here on: mixture, strength or component, component or phenotype.
    inverse = 1 / (1 + STRENGTHS[:, None] * np.maximum(eigenvalues, 0)[:, None])
    rotated = vectors.mT @ y
    misfit = np.maximum(inverse @ rotated**2, np.finfo(float).tiny)
    log_evidence = (np.log(inverse).sum(axis=2, keepdims=True) - dof * np.log(misfit)) / 2
    log_prior = np.log(np.outer(prior.mixtures[possible], STRENGTH_PRIOR))[..., None]
    weights = softmax(log_evidence + log_prior, axis=(0, 1))

    duals = vectors @ ((STRENGTHS[:, None] * inverse).mT @ weights * rotated)
    on_sources, on_fc = np.tensordot(gains.T, duals, 1)
    feature_weights, dual = (x * prior.feature_scales).T @ on_sources, contrasts.T @ on_fc
    residuals = phenotypes - features @ feature_weights - fc_kernel @ dual
    of_people = average @ residuals

    # A left-out person's predictive variance, at the training people's mean precision. Where a
    # person has several rows, a single row also strays from their average.
    left_out = misfit / dof * len(distinct) / inverse.sum(axis=2, keepdims=True)
    within = np.square(residuals - of_people[person]).mean(axis=0)
    scale = np.sqrt((weights * left_out).sum(axis=(0, 1)) + within)
    probabilities = np.zeros((len(MIXTURES), *weights.shape[1:]))
    probabilities[possible] = weights
    return Posterior(feature_weights, dual, of_people.mean(axis=0), scale, dof, probabilities)


def half_width(scale: np.ndarray | float, dof: float | None, coverage: float) -> np.ndarray:
    """How far on each side of a prediction an interval reaches."""
    if not 0 < coverage < 1:
        raise ValueError(f"Expected a coverage between 0 and 1, such as 0.9; got {coverage!r}.")
    return scale * stats.t.ppf((1 + coverage) / 2, dof)
