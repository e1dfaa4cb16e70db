"""The paper's two scores. Arrays have a row a test person and, optionally, a column a phenotype."""

import numpy as np
from numpy.typing import ArrayLike


def pearson_r(
    truth: ArrayLike, predictions: ArrayLike, weights: np.ndarray | None = None
) -> np.ndarray:
    """Pearson's correlation, with `weights` on the rows if given; 0 where either side is constant.

    >>> float(pearson_r([1, 2, 3], [5, 5, 5]))
    0.0
    """
    sides = [np.asarray(values, dtype=float) for values in (truth, predictions)]
    a, b = (values - values[0] for values in sides)  # exact zeros for a constant
    share = _shares(len(a), weights)
    a, b = a - share @ a, b - share @ b
    scale = np.sqrt((share @ (a * a)) * (share @ (b * b)))
    return share @ (a * b) / np.where(scale > 0, scale, 1)


def cod(
    truth: ArrayLike,
    predictions: ArrayLike,
    training_mean: ArrayLike,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The share of squared error saved against predicting the mean of the *training* people.

    scikit-learn's ``r2_score`` compares with the test people's own mean, which no model knows.

    >>> float(cod([1, 2, 3], [0, 0, 0], training_mean=0))
    0.0
    """
    values = np.asarray(truth, dtype=float)
    share = _shares(len(values), weights)
    errors = share @ np.square(values - np.asarray(predictions))
    return 1 - errors / (share @ np.square(values - np.asarray(training_mean)))


def _shares(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
