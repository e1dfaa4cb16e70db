"""The paper's two scores. Arrays have a row a test person and, optionally, a column a phenotype."""

import numpy as np
from numpy.typing import ArrayLike


def pearson_r(truth: ArrayLike, predictions: ArrayLike) -> np.ndarray:
    """Pearson's correlation; 0 where either side is constant.

    >>> float(pearson_r([1, 2, 3], [5, 5, 5]))
    0.0
    """
    sides = [np.asarray(values, dtype=float) for values in (truth, predictions)]
    a, b = (values - values[0] for values in sides)  # exact zeros for a constant
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    scale = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
    return (a * b).sum(axis=0) / np.where(scale > 0, scale, 1)


def cod(truth: ArrayLike, predictions: ArrayLike, training_mean: ArrayLike) -> np.ndarray:
    """The share of squared error saved against predicting the mean of the *training* people.

    scikit-learn's ``r2_score`` compares with the test people's own mean, which no model knows.

    >>> float(cod([1, 2, 3], [0, 0, 0], training_mean=0))
    0.0
    """
    values = np.asarray(truth, dtype=float)
    errors = np.square(values - np.asarray(predictions)).sum(axis=0)
    return 1 - errors / np.square(values - np.asarray(training_mean)).sum(axis=0)
