"""The `bayesian` stacker: Gaussian-process regressions, averaged by their marginal likelihood.

Each says ``y ~ Normal(intercept + slope * sd(y) * match, noise * (I + strength * kernel))``.
Its kernel is a mixture of three: the source predictions', the sources' geometry's and log-FC's.
Its strength is one of `STRENGTHS`. Its slope is 0, or one of `SLOPES` if a match was declared.
The intercept and the noise integrate out exactly, so one decomposition per mixture serves every
strength, slope and phenotype.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import special

from mmm_lib.models.ridge_solver import sum_of_squares
from mmm_lib.models.sources.model import SourceModel

# The rows are: sources alone, both, FC alone. FC counts for more as most of it is no signal.
MIXTURES = np.array([[1.0, 0.0], [1.0, 8.0], [0.0, 16.0]])  # the paper's sources, log-FC
POOLED_MIXTURES = np.array([[1.0, 0, 0], [1.5, 0.5, 4], [0, 0, 16]])  # sources, geometry, log-FC
WEAK_VARIANCE = 0.7  # pooled predictions whose variances sum to less than this fade out
STRENGTHS = 0.02 * 2.0 ** np.arange(9)
STRENGTH_PRIOR = 1 / (1 + STRENGTHS**2)
HALF_TRUSTED_PEOPLE = 2000
MAX_TRUST = 0.9
SHARE_OF_BOTH = 0.8  # of the probability that is not on the sources alone

# A declared match is of no use, partly right, right, or the wrong way round.
SLOPES = np.array([0.0, 0.5, 1.0, -1.0])
SLOPE_PRIOR = np.array([0.17, 0.2, 0.6, 0.03])
STRENGTH_PRIOR_WITH_MATCH = STRENGTH_PRIOR / STRENGTHS  # a match leaves less to explain

Terms = list[tuple[np.ndarray, np.ndarray]]


def trust(n_people: float) -> float:
    """From 0 to 1: a guess at how much of FC's signal a model learns from so many people."""
    return 1 / (1 + HALF_TRUSTED_PEOPLE / n_people)


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed before any target phenotype is seen.

    Attributes
    ----------
    feature_scales : ndarray of shape (n_predictions,)
        The relative size expected of each source prediction's weight. Features beyond these are
        scores on the sources' geometry.
    mixtures : ndarray of shape (3,)
        The probability of each mixture.
    pooled : bool
        Whether the predictions are those of pooled models, which keep their own scale.
    """

    feature_scales: np.ndarray
    mixtures: np.ndarray
    pooled: bool = False

    @property
    def shares(self) -> np.ndarray:
        """A row for each mixture: its shares of source predictions, geometry and log-FC."""
        return POOLED_MIXTURES if self.pooled else np.insert(MIXTURES, 1, 0, axis=1)

    @staticmethod
    def of(sources: SourceModel | None) -> "Prior":
        """Trust sources by the people they were trained on. Unknown sizes count as large."""
        if sources is None:
            return Prior(np.empty(0), np.array([0.0, 0.0, 1.0]))
        sizes = [cohort.n_people or np.inf for cohort in sources.cohorts]
        if sources.pooled is not None:
            alone = MAX_TRUST * trust(sum(sizes)) ** 2
            # With a geometry, "both" stays near FC alone when the predictions are useless.
            both = 1 - alone if sources.pooled.n_components else (1 - alone) / 2
            mixtures = np.array([alone, both, 1 - alone - both])
            return Prior(np.ones(len(sources.pooled.names)), mixtures, pooled=True)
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
    """A fit that predicts ``[features, fc_kernel] @ weights + intercept``.

    The weights are the sum of ``basis @ coefficients`` over `terms`. They are left in that form,
    as forming them for a thousand permutations would cost more than predicting a few people.

    The last axis of every other array is the phenotype. A new person's error is Student's t with
    `scale` and `dof`. `probabilities` has a row for each mixture and a column for each strength.
    `match_probability` is that of a positive slope, and NaN where no match was declared.
    """

    terms: Terms
    intercept: np.ndarray
    scale: np.ndarray
    dof: int
    probabilities: np.ndarray
    match_probability: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return reduce(np.add, (basis @ coefficients for basis, coefficients in self.terms))

    def predict(self, features: np.ndarray, fc_kernel: np.ndarray) -> np.ndarray:
        """From new people's features and their (n_new, n_rows) kernel with the training rows."""
        return _weighted(np.hstack([features, fc_kernel]), self.terms) + self.intercept


def _weighted(inputs: np.ndarray, terms: Terms) -> np.ndarray:
    return reduce(np.add, (np.linalg.multi_dot([inputs, *term]) for term in terms))


def solve_bayesian(
    features: np.ndarray,
    fc_kernel: np.ndarray,
    phenotypes: np.ndarray,
    people: np.ndarray,
    prior: Prior,
    matches: np.ndarray | None = None,
) -> Posterior:
    """Average over mixtures, strengths and slopes, for each phenotype apart.

    Parameters
    ----------
    features : ndarray of shape (n_rows, n_features)
    fc_kernel : ndarray of shape (n_rows, n_rows)
    phenotypes : ndarray of shape (n_rows, n_phenotypes)
    people : ndarray of shape (n_rows,)
        Rows with equal values are averaged, so that a second scan is not a second person.
    prior : Prior
    matches : ndarray of shape (n_features, n_phenotypes), optional
        Each phenotype's declared match, as weights on the features. All 0 where there is none.
    """
    rows = _People(people)
    dof = rows.count - 1
    x, y = rows.centred(features), rows.centred(phenotypes - phenotypes[0])
    kernel = rows.centred(rows.centred(fc_kernel).T)
    declared, slopes, match = np.full(y.shape[1], False), SLOPES[:1], None
    if matches is not None and matches.any():
        declared, slopes, used = np.count_nonzero(matches, axis=0) > 0, SLOPES, matches.any(axis=1)
        match = x[:, used] @ matches[used]
        # A prediction in standard deviations cannot rightly vary by more than one.
        size = y.std(axis=0, ddof=1) / np.maximum(match.std(axis=0, ddof=1), 1)
        matches, match = matches * size, match * size

    possible = np.flatnonzero(prior.mixtures)
    predictions, geometry = np.split(x, [len(prior.feature_scales)], axis=1)
    parts = predictions * prior.feature_scales, geometry, kernel
    gains = _gains(*parts, prior)[possible]
    fits = [_Mixture(*_decomposed(*parts, gain), y, match) for gain in gains]

    # Axes: mixture, slope, strength, phenotype.
    log_prior = np.log(prior.mixtures[possible])[:, None, None, None] + _log_prior(slopes, declared)
    weights = special.softmax([fit.log_evidence for fit in fits] + log_prior, axis=(0, 1, 2))
    terms = []
    for fit, weight, gain in zip(fits, weights, gains, strict=True):
        scaled = np.hstack([gain[0] * prior.feature_scales**2 * predictions, gain[1] * geometry])
        basis = np.vstack([scaled.T @ fit.vectors, gain[2] * rows.spread(fit.vectors)])
        terms.append((basis, fit.rotated_dual(weight)))
    inputs = np.hstack([features, fc_kernel])
    if matches is not None and match is not None:
        basis = np.arange(inputs.shape[1])[:, None] == np.flatnonzero(used)
        terms.append((basis, matches[used] * (slopes @ weights.sum(axis=(0, 2)))))
    intercept = rows.mean(phenotypes) - _weighted(rows.mean(inputs), terms)

    within = 0.0
    if rows.count < len(people):  # a single row also strays from its person's average
        residuals = phenotypes - _weighted(inputs, terms)
        within = np.square(residuals - rows.average(residuals)[rows.person]).mean(axis=0)
    left_out = (weights * [fit.left_out_variance for fit in fits]).sum(axis=(0, 1, 2))
    probabilities = np.zeros((len(prior.mixtures), *weights.shape[2:]))
    probabilities[possible] = weights.sum(axis=1)
    held = np.where(declared, weights[:, slopes > 0].sum(axis=(0, 1, 2)), np.nan)
    scale = np.sqrt(left_out + within)
    return Posterior(terms, intercept, scale, dof, probabilities, held)


class _People:
    """Moves values between rows and the people that they belong to."""

    def __init__(self, people: np.ndarray) -> None:
        _, person, self.sizes = np.unique(people, return_inverse=True, return_counts=True)
        self.count = len(self.sizes)
        self.person = np.arange(self.count) if self.count == len(people) else person

    def average(self, values: np.ndarray) -> np.ndarray:
        """A row for each person."""
        if self.count == len(values):
            return values
        sums = np.add.reduceat(values[np.argsort(self.person)], np.cumsum(self.sizes) - self.sizes)
        return sums / self.sizes[:, None]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over people, however many rows each has."""
        return 1 / (self.count * self.sizes[self.person]) @ values

    def centred(self, values: np.ndarray) -> np.ndarray:
        """What an intercept cannot fit."""
        averages = self.average(values)
        return averages - averages.mean(axis=0)

    def spread(self, duals: np.ndarray) -> np.ndarray:
        """The transpose of `centred`."""
        centred = duals - duals.mean(axis=0)
        if self.count == len(self.person):
            return centred
        return (centred / self.sizes[:, None])[self.person]


def _gains(
    predictions: np.ndarray, geometry: np.ndarray, kernel: np.ndarray, prior: Prior
) -> np.ndarray:
    """A row for each mixture: its factors on the kernels of these three, which are centred."""
    traces = np.array([np.square(predictions).sum(), np.square(geometry).sum(), np.trace(kernel)])
    variances = traces / (len(kernel) - 1)
    if prior.pooled:
        variances[0] += WEAK_VARIANCE
    return prior.shares / np.where(variances > 1e-12, variances, np.inf)


def _decomposed(
    predictions: np.ndarray, geometry: np.ndarray, kernel: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and vectors of one mixture's kernel. Those of value 0 may be missing."""
    parts = zip((predictions, geometry), np.sqrt(gains[:2]), strict=True)
    root = np.hstack([part * size if size else part[:, :0] for part, size in parts])
    if gains[2] == 0 and root.shape[1] < len(root) / 2:
        vectors, singular, _ = np.linalg.svd(root, full_matrices=False)
        return singular**2, vectors
    return np.linalg.eigh(root @ root.T + gains[2] * kernel)


def _log_prior(slopes: np.ndarray, declared: np.ndarray) -> np.ndarray:
    """Of each slope and strength, for each phenotype."""
    strengths = np.where(slopes[:, None] == 0, STRENGTH_PRIOR, STRENGTH_PRIOR_WITH_MATCH)
    joint = strengths / strengths.sum(axis=1, keepdims=True) * SLOPE_PRIOR[: len(slopes), None]
    return np.where((slopes == 0)[:, None, None] | declared, np.log(joint)[..., None], -np.inf)


class _Mixture:
    """One kernel's regressions, with the axes slope, strength and phenotype."""

    def __init__(
        self, eigenvalues: np.ndarray, vectors: np.ndarray, y: np.ndarray, match: np.ndarray | None
    ) -> None:
        self.vectors, self.inverse = vectors, 1 / (1 + np.outer(STRENGTHS, eigenvalues.clip(0)))
        fitted, dof = 1 - self.inverse, len(y) - 1

        # The misfit of ``y - slope * match`` is a quadratic in the slope.
        self.y, self.match = vectors.T @ y, None
        misfit = (sum_of_squares(y) - fitted @ self.y**2)[None]
        if match is not None:
            self.match, slopes = vectors.T @ match, SLOPES[:, None, None]
            cross = np.vecdot(y.T, match.T) - fitted @ (self.y * self.match)
            square = sum_of_squares(match) - fitted @ self.match**2
            misfit = misfit + slopes * (slopes * square - 2 * cross)
        misfit = np.maximum(misfit, np.finfo(float).tiny)
        self.log_evidence = (np.log(self.inverse).sum(axis=1)[:, None] - dof * np.log(misfit)) / 2
        # A left-out person's predictive variance, at the training people's mean precision.
        self.left_out_variance = misfit / dof * len(y) / (dof - fitted.sum(axis=1))[:, None]

    def rotated_dual(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of the regressions' duals, on `vectors`."""
        shrinkage = (STRENGTHS[:, None] * self.inverse).T
        rotated = shrinkage @ weights.sum(axis=0) * self.y
        if self.match is not None:
            rotated -= shrinkage @ np.tensordot(SLOPES, weights, 1) * self.match
        return rotated


def half_width(scale: np.ndarray | float, dof: float | None, coverage: float) -> np.ndarray:
    """How far on each side of a prediction an interval reaches."""
    if not 0 < coverage < 1:
        raise ValueError(f"Expected a coverage between 0 and 1, such as 0.9; got {coverage!r}.")
    return scale * special.stdtrit(dof, (1 + coverage) / 2)
