"""Each route of the solver against refitting scikit-learn's Ridge in every fold."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import mmm_lib as mmm
from mmm_lib.models.ridge_solver import STACKER_GRID, WIDE_GRID, solve_kernel_ridge, solve_ridge
from mmm_lib.models.splits import shuffled_folds


def problem(seed, n, width, columns):
    rng = np.random.default_rng(seed)
    people = rng.integers(n, size=n) if seed % 2 else np.arange(n)  # copies, as in the bootstrap
    x = mmm.normalize(rng.normal(size=(n, width)) + rng.normal(size=width))[people]
    y = x @ rng.normal(size=(width, columns)) * rng.uniform(0, 4, columns)
    return x, y + rng.normal(size=(n, columns))[people], shuffled_folds(people, rng)


def refitted(x, y, alphas, folds, intercept):
    errors = np.zeros((len(alphas), y.shape[1]))
    for error, alpha in zip(errors, alphas, strict=True):
        for fold in folds:
            rest = np.delete(np.arange(len(x)), fold)
            model = Ridge(alpha, fit_intercept=intercept).fit(x[rest], y[rest])
            predicted = model.predict(x[fold]).reshape(len(fold), -1)
            error += np.square(predicted - y[fold]).sum(axis=0) / len(x)
    return errors


@pytest.mark.parametrize(
    ("seed", "n", "width"), [(0, 7, 30), (1, 70, 9), (2, 151, 40), (3, 33, 90)]
)
@pytest.mark.parametrize("on_features", [False, True])
def test_the_routes_for_few_lambdas_equal_refitting(seed, n, width, on_features):
    x, y, folds = problem(seed, n, width, 3)
    solve, given = (solve_ridge, x) if on_features else (solve_kernel_ridge, x @ x.T)
    fit = solve(given, y, STACKER_GRID, folds, scoring="squared_error")
    np.testing.assert_allclose(-fit.cv_scores, refitted(x, y, STACKER_GRID, folds, False))
    expected = Ridge(fit.alpha, fit_intercept=False).fit(x, y).predict(x)
    np.testing.assert_allclose(fit.predict(x @ x.T), expected, atol=1e-10)


@pytest.mark.parametrize("n", [23, 92, 342])
@pytest.mark.parametrize("columns", [1, 4, 100])
@pytest.mark.parametrize("intercept", [False, True])
def test_folds_of_any_size_and_order_equal_refitting(n, columns, intercept):
    x, y, folds = problem(n + columns, n, 15, columns)
    folds = [np.random.default_rng(n).permutation(fold) for fold in folds]
    fit = solve_kernel_ridge(
        x @ x.T, y, (0.5, 5), folds, fit_intercept=intercept, scoring="squared_error"
    )
    errors = refitted(x, y, (0.5, 5), folds, intercept)
    in_float32 = intercept and columns == 100
    np.testing.assert_allclose(-fit.cv_scores, errors, rtol=1e-4 if in_float32 else 1e-9)


@pytest.mark.parametrize(("seed", "n", "width"), [(0, 40, 300), (1, 40, 300), (2, 60, 20)])
def test_many_columns_choose_lambdas_as_refitting_does(seed, n, width):
    x, y, folds = problem(seed, n, width, 120)
    fit = solve_kernel_ridge(
        x @ x.T, y, WIDE_GRID, folds, fit_intercept=True, scoring="squared_error"
    )
    errors = refitted(x, y, WIDE_GRID, folds, True)
    np.testing.assert_allclose(-fit.cv_scores, errors, rtol=1e-4)
    chosen = errors[np.searchsorted(WIDE_GRID, fit.alpha), np.arange(120)]
    np.testing.assert_allclose(chosen, errors.min(axis=0), rtol=1e-5)
    expected = Ridge(fit.alpha).fit(x, y).predict(x)
    np.testing.assert_allclose(fit.predict(x @ x.T), expected, atol=1e-7)
