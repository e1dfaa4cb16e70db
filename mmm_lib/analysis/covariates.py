"""Least squares on covariates, which are numbers or categories."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

# An effect estimated from fewer people would be little more than their own scores.
MIN_PEOPLE_AN_EFFECT = 3

Levels = Mapping[str, tuple[str, ...] | None]


@dataclass(frozen=True, eq=False)
class CovariateFit:
    """A fit that predicts ``values @ effects + intercept``, a column a phenotype."""

    effects: np.ndarray
    intercept: np.ndarray

    def predict(self, covariates: "Covariates") -> np.ndarray:
        return covariates.values @ self.effects + self.intercept


@dataclass(frozen=True, eq=False)
class Covariates:
    """A column of `values` for each number, and a 0/1 column for each category.

    `levels` gives each covariate's categories, or None for a number.
    """

    values: np.ndarray
    levels: Levels

    @staticmethod
    def of(table: pd.DataFrame, levels: Levels | None = None) -> "Covariates":
        """From columns of floats and of text. A category outside `levels` has no effect."""
        if levels is None:
            levels = {
                str(name): None if cells.dtype.kind == "f" else tuple(sorted(set(cells)))
                for name, cells in table.items()
            }
        columns = [np.empty((len(table), 0))]
        for name, categories in levels.items():
            cells = table[name].to_numpy(dtype=float if categories is None else object)[:, None]
            columns.append(cells if categories is None else cells == np.array(categories, object))
        return Covariates(np.hstack(columns), levels)

    def select(self, rows: np.ndarray) -> "Covariates":
        return replace(self, values=self.values[rows])

    def terms(self) -> dict[str, int]:
        """How many numbers a fit needs for each covariate."""
        return {n: 1 if c is None else max(len(c) - 1, 0) for n, c in self.levels.items()}

    def only(self, name: str) -> "Covariates":
        span, _ = list(self._spans())[list(self.levels).index(name)]
        return Covariates(self.values[:, span], {name: self.levels[name]})

    def _spans(self) -> Iterator[tuple[slice, bool]]:
        start = 0
        for categories in self.levels.values():
            width = 1 if categories is None else len(categories)
            yield slice(start, start + width), categories is None
            start += width

    def _basis(self, people: np.ndarray) -> np.ndarray:
        """From coefficients to effects. Rare and unseen categories stay at the average, 0."""
        basis = np.zeros(2 * [self.values.shape[1]])
        for span, is_number in self._spans():
            cells = self.values[:, span]
            if is_number:
                if len(np.unique(people[unusual(cells[:, 0])])) >= MIN_PEOPLE_AN_EFFECT:
                    basis[span, span] = 1 / cells.std()
                continue
            sizes = np.array([len(np.unique(people[member > 0])) for member in cells.T])
            common = sizes >= MIN_PEOPLE_AN_EFFECT
            if common.sum() > 1:
                counts = cells.sum(axis=0) * common
                basis[span, span] = np.diag(common) - np.outer(common, counts / counts.sum())
        return basis

    def fit(self, phenotypes: np.ndarray, people: np.ndarray) -> CovariateFit:
        """Fit phenotypes of shape (n_rows, n_phenotypes). With no covariates, that is the mean."""
        basis, centre = self._basis(people), self.values.mean(axis=0)
        mean = phenotypes.mean(axis=0)
        inverse = np.linalg.pinv((self.values - centre) @ basis, rtol=1e-9)
        effects = basis @ inverse @ (phenotypes - mean)
        return CovariateFit(effects, mean - centre @ effects)

    def residuals(self, phenotypes: np.ndarray, people: np.ndarray) -> np.ndarray:
        """What a fit on all these rows leaves of them."""
        return phenotypes - self.fit(phenotypes, people).predict(self)


def unusual(values: np.ndarray) -> np.ndarray:
    """True where a value is not the commonest one."""
    distinct, counts = np.unique(values, return_counts=True)
    return values != distinct[counts.argmax()]
