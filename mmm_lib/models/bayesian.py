"""The `bayesian` stacker: Gaussian-process regressions, averaged by their marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

SIGNAL_SHARES = np.array([0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8])
SOURCE_SHARES = (0.0, 0.5, 0.9, 1.0)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A fit that predicts ``features @ feature_weights + fc_kernel @ dual + intercept``."""

    feature_weights: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray
    scale: np.ndarray
    dof: int

    def predict(self, features: np.ndarray, fc_kernel: np.ndarray) -> np.ndarray:
        return features @ self.feature_weights + fc_kernel @ self.dual + self.intercept


def solve_bayesian(
    features: np.ndarray, fc_kernel: np.ndarray, phenotypes: np.ndarray, people: np.ndarray
) -> Posterior:
    person = np.unique(people, return_inverse=True)[1]
    average = np.eye(person.max() + 1)[:, person]
    average /= average.sum(axis=1, keepdims=True)
    contrasts = helmert(len(average)) @ average
    dof = len(contrasts)
    x, y = contrasts @ features, contrasts @ phenotypes
    kernels = np.array([x @ x.T, contrasts @ fc_kernel @ contrasts.T])
    sizes = np.trace(kernels, axis1=1, axis2=2) / dof
    shares = np.array(SOURCE_SHARES if features.shape[1] else [0.0])
    gains = np.c_[shares, 1 - shares] / np.where(sizes > 1e-12, sizes, np.inf)
    eigenvalues, vectors = np.linalg.eigh(np.tensordot(gains, kernels, 1))
    signal = SIGNAL_SHARES[:, None]
    inverse = 1 / (signal * np.maximum(eigenvalues, 0)[:, None] + 1 - signal)
    rotated = vectors.transpose(0, 2, 1) @ y
    misfit = np.maximum(inverse @ rotated**2, 1e-300)
    evidence = (np.log(inverse).sum(axis=2, keepdims=True) - dof * np.log(misfit)) / 2
    weights = softmax(evidence, axis=(0, 1))
    duals = vectors @ ((signal * inverse).transpose(0, 2, 1) @ weights * rotated)
    on_sources, on_fc = np.tensordot(gains.T, duals, 1)
    feature_weights, dual = x.T @ on_sources, contrasts.T @ on_fc
    centre = average.mean(axis=0)
    intercept = (
        centre @ phenotypes - centre @ features @ feature_weights - centre @ fc_kernel @ dual
    )
    variance = (weights * misfit / inverse.sum(axis=2, keepdims=True)).sum(axis=(0, 1))
    return Posterior(feature_weights, dual, intercept, np.sqrt(variance * (1 + 1 / dof)), dof)
