from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import mmm_lib as mmm
from mmm_lib.models import bayesian
from mmm_lib.models.bayesian import STRENGTH_PRIOR, STRENGTHS, Prior, solve_bayesian


def problem(seed, n_people=None):
    rng = np.random.default_rng(seed)
    n, n_features = n_people or rng.integers(5, 20), rng.choice([1, 2, 4, 12, 30])
    features = 2 + rng.standard_normal((n + 6, n_features))
    fc = mmm.normalize(rng.standard_normal(45) + rng.standard_normal((n + 6, 45)))
    y = 50 + rng.random(3) * features[:n, :1] + rng.standard_normal((n, 3))
    pooled = bool(seed % 2)
    n_predictions = rng.integers(1, n_features + 1) if pooled else n_features
    prior = Prior(rng.random(n_predictions), rng.dirichlet(np.ones(3)), pooled)
    return features, fc @ fc.T, y, prior


def kriging(covariance, y, train, new):
    """A Gaussian process with an unknown mean: its prediction, and its variance over the noise."""
    inverse, ones = np.linalg.inv(covariance[np.ix_(train, train)]), np.ones(len(train))
    mean = ones @ inverse @ y[train] / (ones @ inverse @ ones)
    towards = covariance[np.ix_(new, train)]
    variance = covariance[new, new] - np.diag(towards @ inverse @ towards.T)
    variance += (1 - towards @ inverse @ ones) ** 2 / (ones @ inverse @ ones)
    return mean + towards @ inverse @ (y[train] - mean), variance


def slow_bayesian(features, fc_kernel, y, prior, match):
    """Every hypothesis in turn, with dense inverses and a refit for each person left out."""
    n = len(y)
    train, new, ones = np.arange(n), np.arange(n, len(features)), np.ones(n)
    x, geometry = np.split(features, [len(prior.feature_scales)], axis=1)
    kernels = []
    floors = [bayesian.WEAK_VARIANCE if prior.pooled else 0, 0, 0]
    raw = [x * prior.feature_scales**2 @ x.T, geometry @ geometry.T, fc_kernel]
    for kernel, floor in zip(raw, floors, strict=True):
        among = kernel[:n, :n]
        variance = (np.trace(among) - among.sum() / n) / (n - 1) + floor
        kernels.append(kernel / variance if variance else kernel)
    shares = [(a, 0, b) for a, b in bayesian.MIXTURES]
    shares = bayesian.POOLED_MIXTURES if prior.pooled else shares
    slopes = list(zip(bayesian.SLOPES, bayesian.SLOPE_PRIOR, strict=True))
    matched = features @ match * y.std(ddof=1) / max(1, (features @ match)[:n].std(ddof=1))

    found = []
    for i, j in product(range(3), range(len(STRENGTHS))):
        covariance = np.eye(len(features)) + STRENGTHS[j] * np.tensordot(shares[i], kernels, 1)
        inverse = np.linalg.inv(covariance[:n, :n])
        left_out = [kriging(covariance, y, np.delete(train, one), [one])[1] for one in train]
        for slope, p_slope in slopes if match.any() else [(0, 1)]:
            p_strengths = STRENGTH_PRIOR / STRENGTHS if slope else STRENGTH_PRIOR
            rest = y - slope * matched[:n]
            residual = rest - ones @ inverse @ rest / (ones @ inverse @ ones)
            misfit = residual @ inverse @ residual
            evidence = (np.linalg.det(inverse) / (ones @ inverse @ ones) / misfit ** (n - 1)) ** 0.5
            weight = prior.mixtures[i] * p_slope * p_strengths[j] / p_strengths.sum() * evidence
            prediction = slope * matched[n:] + kriging(covariance, rest, train, new)[0]
            variance = misfit / (n - 1) / np.mean(1 / np.array(left_out))
            found.append((weight, prediction, variance, slope))
    weights, predictions, variances, slope = map(np.array, zip(*found, strict=True))
    weights /= weights.sum()
    held = weights[slope > 0].sum() if match.any() else np.nan
    probabilities = weights.reshape(3, len(STRENGTHS), -1).sum(axis=2)
    return weights @ predictions, (weights @ variances) ** 0.5, probabilities, held


@pytest.mark.parametrize("seed", range(12))
def test_equals_the_slow_computation(seed):
    features, kernel, y, prior = problem(seed)
    if seed == 0:
        prior = replace(prior, mixtures=Prior.of(None).mixtures)
    n = len(y)
    matches = np.zeros((features.shape[1], 3))
    if seed > 3:
        matches[0] = [0.5, -3, 0]  # the second varies too much, and the third declares nothing
    fit = solve_bayesian(features[:n], kernel[:n, :n], y, np.arange(n), prior, matches)
    fast = fit.predict(features[n:], kernel[n:, :n]), fit.scale, fit.probabilities
    for column in range(y.shape[1]):
        slow = slow_bayesian(features, kernel, y[:, column], prior, matches[:, column])
        for values, expected in zip([*fast, fit.match_probability], slow, strict=True):
            np.testing.assert_allclose(values[..., column], expected, atol=1e-8)


def fit_rows(rows, features, kernel, y, prior):
    matches = np.eye(features.shape[1], 3)
    fit = solve_bayesian(features[rows], kernel[np.ix_(rows, rows)], y, rows, prior, matches)
    return fit.predict(features, kernel[:, rows]), fit.scale, fit.dof


def test_a_copy_of_a_scan_is_no_new_evidence():
    features, kernel, y, prior = problem(0, 12)
    once, again = np.arange(12), np.r_[7, 3, 3, np.arange(12)]
    expected = fit_rows(once, features, kernel, y, prior)
    for a, b in zip(fit_rows(again, features, kernel, y[again], prior), expected, strict=True):
        np.testing.assert_allclose(a, b)


def test_scores_that_differ_between_a_persons_scans_widen_the_interval():
    features, kernel, y, prior = problem(1, 12)
    rows = np.tile(np.arange(12), 2)
    predictions, scale, _ = fit_rows(rows, features, kernel, np.vstack([y - 2, y + 2]), prior)
    steady, steady_scale, _ = fit_rows(rows, features, kernel, y[rows], prior)
    np.testing.assert_allclose(predictions, steady)
    np.testing.assert_allclose(scale**2, steady_scale**2 + 4)


@pytest.mark.filterwarnings("error")
def test_constant_inputs_give_the_mean():
    features, kernel, y, prior = problem(2, 10)
    rows = np.arange(10)
    same_scans, _, _ = fit_rows(rows, 0 * features + 3, 0 * kernel + 1, y, prior)
    np.testing.assert_allclose(same_scans, np.tile(y.mean(axis=0), (16, 1)))
    same_scores, _, _ = fit_rows(rows, features, kernel, 0 * y + 7, prior)
    np.testing.assert_allclose(same_scores, 7)


def test_the_prior_trusts_larger_sources_more(small_sources):
    prior = Prior.of(replace(small_sources, pooled=None))
    scale = dict(zip(small_sources.feature_names(), prior.feature_scales, strict=True))
    by_cohort = [
        {value for name, value in scale.items() if name.startswith(cohort.name)}
        for cohort in small_sources.cohorts
    ]
    sizes = np.array([1500, 300, 150, 120])
    np.testing.assert_allclose([value for (value,) in by_cohort], (sizes / (sizes + 2000)) ** 0.5)
    assert prior.mixtures.sum() == pytest.approx(1)


def test_sources_of_unknown_size_and_accuracy_count_as_large(small_sources, small_target):
    cohorts = tuple(replace(cohort, n_people=None) for cohort in small_sources.cohorts)
    released = replace(small_sources, cohorts=cohorts, validation_r={}, pooled=None)
    np.testing.assert_allclose(Prior.of(released).mixtures, [0.9, 0.08, 0.02])
    assert mmm.kshot(small_target, released, ["bayesian"], [50], 3)["r"].mean() > 0.1


def test_sources_without_a_geometry_leave_room_for_fc_alone(small_sources):
    assert Prior.of(small_sources).mixtures[2] == 0
    mixtures = Prior.of(small_sources.without("GSP")).mixtures
    assert mixtures[1] == pytest.approx(mixtures[2]) and mixtures.sum() == pytest.approx(1)
