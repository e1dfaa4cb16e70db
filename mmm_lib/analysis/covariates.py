"""Regression on covariates. A category has an effect, and a number has a smooth curve."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

# An effect estimated from fewer people would be little more than their own scores.
MIN_PEOPLE_PER_EFFECT = 3
PEOPLE_PER_CURVE_TERM = 6
PEOPLE_PER_TERM = 3
LEAST_KNOT_GAP = 0.08  # of the range of the central 80%
# A curve that other covariates explain to 99.5%, as sites often do scan length, is not told apart
# from them: the little that is left would give both huge effects, which cancel only in training.
ENTANGLED = 0.07
BEND_DOUBT = 2  # bends vanish unless they explain this many times what noise would

Levels = Mapping[str, tuple[str, ...] | None]
Knots = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class CovariateFit:
    """A fit that predicts ``columns @ effects + intercept``, for each phenotype.

    A number with `knots` is a natural cubic spline through them, and is flat beyond the first and
    the last. Its effects are the curve's heights at the later knots, above the first.
    A number without knots has one effect, its slope.
    """

    effects: np.ndarray
    intercept: np.ndarray
    knots: Knots = field(default_factory=dict)

    def predict(self, covariates: "Covariates") -> np.ndarray:
        return covariates.columns(self.knots) @ self.effects + self.intercept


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
        """The fewest numbers that a fit needs for each covariate."""
        return {n: 1 if c is None else max(len(c) - 1, 0) for n, c in self.levels.items()}

    def only(self, name: str) -> "Covariates":
        return Covariates(dict(self._parts())[name], {name: self.levels[name]})

    def columns(self, knots: Knots) -> np.ndarray:
        """`values`, with a spline's columns in place of each number that has knots."""
        parts = [
            _spline(cells[:, 0], knots[name]) if name in knots else cells
            for name, cells in self._parts()
        ]
        return np.hstack([self.values[:, :0], *parts])

    def fit(
        self, phenotypes: np.ndarray, people: np.ndarray, *, shrink: bool = False
    ) -> CovariateFit:
        """Fit phenotypes of shape (n_rows, n_phenotypes). With no covariates, that is the mean.

        To predict other people, `shrink` each curve towards its straight line, as far as noise
        could have made its bends.
        """
        knots = self._knots(people)
        columns = self.columns(knots)
        centre, mean = columns.mean(axis=0), phenotypes.mean(axis=0)
        centred, y = columns - centre, phenotypes - mean
        lines, categories, bends = self._bases(knots, people)

        # Each basis leads to orthonormal columns: the straight fit, and what each curve adds to it.
        straight = np.hstack([_whitened(centred, lines), _whitened(centred, categories)])
        bases = [_whitened(centred, straight, least=ENTANGLED)]
        for curve in bends:
            earlier, own = np.hstack(bases), _whitened(centred, curve)
            added = own - earlier @ ((centred @ earlier).T @ (centred @ own))
            bases.append(_whitened(centred, added, least=ENTANGLED))
        parts = [(centred @ basis).T @ y for basis in bases]

        if shrink and bends:
            squares = [np.square(part).sum(axis=0) for part in parts]
            dof = max(1, len(np.unique(people)) - 1 - sum(map(len, parts)))
            noise = (np.square(y).sum(axis=0) - sum(squares)).clip(0) / dof
            for part, square in zip(parts[1:], squares[1:], strict=True):
                by_chance = BEND_DOUBT * len(part) * noise
                part *= (1 - by_chance / np.where(square > 0, square, 1)).clip(0)
        effects = np.hstack(bases) @ np.vstack(parts)
        return CovariateFit(effects, mean - centre @ effects, knots)

    def residuals(self, phenotypes: np.ndarray, people: np.ndarray) -> np.ndarray:
        """What a fit on all these rows leaves of them."""
        return phenotypes - self.fit(phenotypes, people).predict(self)

    def _parts(self) -> Iterator[tuple[str, np.ndarray]]:
        start = 0
        for name, categories in self.levels.items():
            width = 1 if categories is None else len(categories)
            yield name, self.values[:, start : start + width]
            start += width

    def _knots(self, people: np.ndarray) -> Knots:
        """For each number that enough people differ in. More people afford more knots."""
        numbers = {
            name: cells[:, 0]
            for name, cells in self._parts()
            if self.levels[name] is None
            and len(np.unique(people[unusual(cells[:, 0])])) >= MIN_PEOPLE_PER_EFFECT
        }
        if not numbers:
            return {}
        n_people = len(np.unique(people))
        other_terms = sum(self.terms().values()) - len(numbers)
        spare = min(n_people // PEOPLE_PER_CURVE_TERM, n_people // PEOPLE_PER_TERM - other_terms)
        n_terms = int(np.clip(spare // len(numbers), 1, math.ceil(n_people**0.25)))
        return {name: _place_knots(values, people, n_terms) for name, values in numbers.items()}

    def _bases(
        self, knots: Knots, people: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """From coefficients to effects: of straight lines, of categories, and of each curve."""
        lines, categories, owners = [np.empty((0, 0))], [np.empty((0, 0))], []
        for name, cells in self._parts():
            width = len(knots[name]) - 1 if name in knots else cells.shape[1]
            line = contrasts = np.empty((width, 0))
            if name in knots:
                line = (np.array(knots[name][1:]) - knots[name][0])[:, None] / np.ptp(knots[name])
            elif self.levels[name] is not None:
                contrasts = _contrasts(cells, people)
            lines.append(line)
            categories.append(contrasts)
            owners += [name] * width
        curved = [name for name in knots if len(knots[name]) > 2]
        curves = [np.eye(len(owners))[:, np.array(owners) == name] for name in curved]
        return block_diag(*lines), block_diag(*categories), curves


def _whitened(columns: np.ndarray, basis: np.ndarray, least: float = 1e-8) -> np.ndarray:
    """A basis for the same effects, in which the columns are orthonormal."""
    if not basis.any():
        return basis[:, :0]
    _, sizes, directions = np.linalg.svd(columns @ basis, full_matrices=False)
    kept = sizes > least
    return basis @ directions[kept].T / sizes[kept]


def _contrasts(members: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Rare and unseen categories stay at the average effect, 0."""
    sizes = np.array([len(np.unique(people[member > 0])) for member in members.T])
    common = sizes >= MIN_PEOPLE_PER_EFFECT
    if common.sum() < 2:
        return np.zeros((len(common), len(common)))
    counts = members.sum(axis=0) * common
    return np.diag(common) - np.outer(common, counts / counts.sum())


def _place_knots(values: np.ndarray, people: np.ndarray, n_terms: int) -> tuple[float, ...]:
    """The range of the values, and between its ends their quantiles."""
    ordered = np.sort(values)

    def at(share: float) -> float:
        return float(ordered[round(share * (len(ordered) - 1))])

    low, high = at(0), at(1)
    # A bend fitted between two close knots would swing far out between distant ones.
    least_gap = LEAST_KNOT_GAP * (at(0.9) - at(0.1))
    knots = [low]
    for knot in (at(place / n_terms) for place in range(1, n_terms)):
        sides = (values >= knots[-1]) & (values < knot), values > knot
        enough = all(len(np.unique(people[side])) >= MIN_PEOPLE_PER_EFFECT for side in sides)
        if enough and min(knot - knots[-1], high - knot) >= least_gap:
            knots.append(knot)
    return (*knots, high)


def _spline(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """A column for each knot but the first: the curve that is 1 there and 0 at the others."""
    low, high = knots[0], knots[-1]
    x = (np.concatenate([knots, np.clip(values, low, high)])[:, None] - low) / (high - low)
    inner = x[: len(knots) - 1, 0]
    cubics = np.maximum(x - inner, 0) ** 3 / (1 - inner)
    basis = np.hstack([x, cubics[:, :-1] - cubics[:, -1:]])  # straight at both ends, and 0 at low
    return basis[len(knots) :] @ np.linalg.inv(basis[1 : len(knots)])


def unusual(values: np.ndarray) -> np.ndarray:
    """True where a value is not the commonest one."""
    distinct, counts = np.unique(values, return_counts=True)
    return values != distinct[counts.argmax()]
