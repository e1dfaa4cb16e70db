"""Haufe importance, and how well K people recover that of a whole cohort (Figure 7)."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mmm_lib.evaluation.draws import Draw
from mmm_lib.evaluation.kshot import Protocol
from mmm_lib.models.methods import Sample, fc_kernel, fit_kernel_method
from mmm_lib.models.splits import missing_patterns


def haufe(features: ArrayLike, predictions: ArrayLike) -> np.ndarray:
    """The covariance of each feature with the predictions, over the people a model was fitted on.

    Parameters
    ----------
    features : array of shape (n_people, n_features)
    predictions : array of shape (n_people,) or (n_people, n_phenotypes)
    """
    predicted = np.asarray(predictions, dtype=float)
    return np.asarray(features).T @ (predicted - predicted.mean(axis=0)) / (len(predicted) - 1)


def importance_agreement(
    protocol: Protocol, k: int, repeats: int, seed: int, n_jobs: int | None = None
) -> pd.DataFrame:
    """Correlate each fit's edge importance with that of kernel ridge on the whole cohort.

    Importance is a weighted sum of people's normalised FC, so the correlation of two maps follows
    from the kernel alone and no map is ever formed.

    Returns
    -------
    DataFrame with the columns ``target method k repeat phenotype agreement``
    """
    kernel, phenotypes = fc_kernel(protocol.edges), protocol.scores.to_numpy()
    weights = np.zeros_like(phenotypes)
    for observed, columns in missing_patterns(phenotypes):
        rows = np.flatnonzero(observed)
        among = kernel[np.ix_(rows, rows)]
        everyone = Sample(rows, phenotypes[np.ix_(rows, columns)], rows, seed)
        fitted = fit_kernel_method("krr", among, everyone).predict(among)
        weights[np.ix_(rows, columns)] = fitted - fitted.mean(axis=0)
    along_reference = kernel @ weights
    along_reference /= np.sqrt((weights * along_reference).sum(axis=0))
    measure = partial(_agreement, kernel, along_reference)
    return protocol.run(k, repeats, seed, measure=measure, n_jobs=n_jobs)


def _agreement(
    kernel: np.ndarray, along_reference: np.ndarray, draw: Draw, _: np.ndarray, fitted: np.ndarray
) -> dict[str, np.ndarray]:
    weights = fitted[draw.train] - fitted[draw.train].mean(axis=0)
    length = np.sqrt((weights * (kernel[np.ix_(draw.train, draw.train)] @ weights)).sum(axis=0))
    overlap = (weights * along_reference[np.ix_(draw.train, draw.columns)]).sum(axis=0)
    return {"agreement": overlap / np.where(length > 0, length, 1)}
