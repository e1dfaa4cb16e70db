import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

import mmm_lib as mmm
from mmm_lib.models.ridge_solver import WIDE_GRID


def problem(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.integers(10, 40), rng.integers(6, 80)
    rows = rng.normal(size=(n + 7, width)) + rng.normal(size=width)
    y = rows[:n] @ rng.normal(size=(width, 3)) * [0, 0.2, 3] + rng.normal(size=(n, 3)) + 2
    return rows[:n], y, rows[n:]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cv", [5, KFold(4, shuffle=True, random_state=1)])
def test_equals_grid_search(seed, cv):
    x, y, new = problem(seed)
    grid = WIDE_GRID[::3]
    ours = mmm.KernelRidgeCV(grid, cv=cv).fit(x, y)
    for column in range(3):
        search = GridSearchCV(KernelRidge(), {"alpha": grid}, cv=cv)
        search.fit(mmm.normalize(x), y[:, column])
        assert ours.alpha_[column] == search.best_params_["alpha"]
        scores = search.cv_results_["mean_test_score"]
        np.testing.assert_allclose(ours.cv_scores_[:, column], scores, rtol=1e-6)
        expected = search.predict(mmm.normalize(new))
        np.testing.assert_allclose(ours.predict(new)[:, column], expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_intercept_and_pooled_error_equal_refitting_ridge(seed):
    x, y, new = problem(seed)
    x[1], grid = x[0], WIDE_GRID[::3]  # a copy, as in the bootstrap, makes the kernel singular
    unit = mmm.normalize(x)
    ours = mmm.KernelRidgeCV(grid, fit_intercept=True, scoring="squared_error").fit(x, y)
    errors = [np.mean((cross_val_predict(Ridge(a), unit, y, cv=5) - y) ** 2, axis=0) for a in grid]
    np.testing.assert_allclose(-ours.cv_scores_, errors, rtol=1e-5)
    best = Ridge(np.take(grid, np.argmin(errors, axis=0))).fit(unit, y)
    np.testing.assert_allclose(ours.predict(new), best.predict(mmm.normalize(new)), atol=1e-6)


def test_folds_without_variation_and_partial_splits_follow_grid_search():
    x, y, _ = problem(0)
    y = (y[:, 2] > np.quantile(y[:, 2], 0.8)).astype(float)
    for cv in (KFold(len(y) // 2), ShuffleSplit(3, test_size=0.4, random_state=0)):
        search = GridSearchCV(KernelRidge(), {"alpha": [0.1, 5]}, cv=cv).fit(mmm.normalize(x), y)
        ours = mmm.KernelRidgeCV([0.1, 5], cv=cv).fit(x, y)
        np.testing.assert_allclose(ours.cv_scores_, search.cv_results_["mean_test_score"])


def test_leave_one_out_is_scored_by_squared_error():
    x, y, _ = problem(1)
    by_default = mmm.KernelRidgeCV(cv=LeaveOneOut()).fit(x, y)
    asked = mmm.KernelRidgeCV(cv=LeaveOneOut(), scoring="squared_error").fit(x, y)
    np.testing.assert_array_equal(by_default.cv_scores_, asked.cv_scores_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alphas": [0, 1]}, "positive"),
        ({"alphas": []}, "positive"),
        ({"scoring": "mae"}, "scoring"),
        ({"cv": TimeSeriesSplit(2)}, "everyone not held out"),
    ],
)
def test_bad_settings(settings, message):
    x, y, _ = problem(0)
    with pytest.raises(ValueError, match=message):
        mmm.KernelRidgeCV(**settings).fit(x, y)


@parametrize_with_checks([mmm.KernelRidgeCV()])
def test_estimator_contract(estimator, check):
    check(estimator)
