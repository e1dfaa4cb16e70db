"""Exact kernel ridge for many phenotypes and lambdas, from one decomposition of the kernel.

With ``H = (kernel + lambda I)^-1``, the dual coefficients are ``H y``, and the residuals that a
model fitted without fold ``f`` leaves on that fold are ``inv(H[f, f]) @ (H y)[f]``. So neither a
lambda nor a fold needs a refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import helmert

# The grids of the authors' replication code.
WIDE_GRID = (
    *(1e-5, 1e-4, 0.001, 0.004, 0.007, 0.01, 0.04, 0.07, 0.1, 0.4, 0.7),
    *(1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 10.0, 15.0, 20.0),
)
STACKER_GRID = (5.0, 10.0, 15.0, 20.0)

Scoring = Literal["r2", "squared_error"]


@dataclass(frozen=True, eq=False)
class KernelFit:
    """A fit that predicts ``kernel @ dual + intercept``, a column a phenotype."""

    dual: np.ndarray
    intercept: np.ndarray
    alpha: np.ndarray
    cv_scores: np.ndarray

    def predict(self, kernel: np.ndarray) -> np.ndarray:
        """Predict from the (n_new, n_people) kernel between new and training people."""
        return kernel @ self.dual + self.intercept


def solve_kernel_ridge(
    kernel: np.ndarray,
    phenotypes: np.ndarray,
    alphas: ArrayLike,
    folds: Sequence[np.ndarray],
    *,
    fit_intercept: bool = False,
    scoring: Scoring = "r2",
) -> KernelFit:
    """Choose each phenotype's lambda by cross-validation, and fit on everyone.

    Parameters
    ----------
    kernel : ndarray of shape (n_people, n_people)
    phenotypes : ndarray of shape (n_people, n_phenotypes)
    alphas : array of shape (n_alphas,)
        The lambdas to try. Among equal scores the first wins.
    folds : sequence of ndarray
        The held-out positions of each fold.
    fit_intercept : bool
        Add an unpenalised intercept, refitted in every fold.
    scoring : {"r2", "squared_error"}
        Mean R-squared over folds, or pooled squared error. As in scikit-learn, a fold whose values
        are all equal scores an R-squared of 0. Where every fold is so, squared error decides.
    """
    alphas = np.asarray(alphas, dtype=float)
    if fit_intercept:
        contrasts = helmert(len(kernel))  # an orthonormal basis of what an intercept cannot fit
        eigenvalues, vectors = np.linalg.eigh(contrasts @ kernel @ contrasts.T)
        vectors = contrasts.T @ vectors
    else:
        eigenvalues, vectors = np.linalg.eigh(kernel)
    inverse = 1 / (np.maximum(eigenvalues, 0) + alphas[:, None])
    rotated = vectors.T @ phenotypes

    errors = np.zeros((len(alphas), phenotypes.shape[1]))
    r_squared = np.zeros_like(errors)
    varies = np.zeros(phenotypes.shape[1], dtype=bool)
    for fold in folds:
        rows = (vectors[fold] * inverse[:, None, :]).reshape(-1, len(eigenvalues))
        blocks = (rows @ vectors[fold].T).reshape(len(alphas), len(fold), -1)
        duals = (rows @ rotated).reshape(len(alphas), len(fold), -1)
        residuals = np.linalg.inv(blocks) @ duals
        error = np.einsum("aft,aft->at", residuals, residuals)
        errors += error
        if scoring == "r2":
            held_out = phenotypes[fold]
            usable = (held_out != held_out[0]).any(axis=0)
            total = np.square(held_out - held_out.mean(axis=0)).sum(axis=0)
            r_squared += usable * (1 - error / np.where(usable, total, 1))
            varies |= usable

    scores = np.where(varies, r_squared / len(folds), -errors / sum(map(len, folds)))
    best = scores.argmax(axis=0)
    dual = vectors @ (inverse[best].T * rotated)
    intercept = np.zeros(phenotypes.shape[1])
    if fit_intercept:
        intercept = phenotypes.mean(axis=0) - kernel.mean(axis=0) @ dual
    return KernelFit(dual, intercept, alphas[best], scores)
