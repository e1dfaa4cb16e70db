"""Who trains and who is tested in each repeat of the K-shot protocol."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mmm_lib.models.method import MIN_PEOPLE, Sample
from mmm_lib.models.splits import missing_patterns

MIN_TEST_PEOPLE = 3
MAX_REDRAWS = 200
MAX_SHARED_VALUE = 0.8


@dataclass(frozen=True, eq=False)
class Draw:
    """K training rows, shared by the phenotypes in `columns`; others who have them are `test`."""

    repeat: int
    columns: np.ndarray
    train: np.ndarray
    test: np.ndarray
    seed: int

    def sample(self, phenotypes: np.ndarray, like: Sequence[str | None] = ()) -> Sample:
        """All that a method learns of the phenotypes: those of the K people, and any matches."""
        values = phenotypes[np.ix_(self.train, self.columns)]
        matches = [like[column] for column in self.columns] if like else []
        return Sample(self.train, values, people=self.train, seed=self.seed, like=matches)


def check_k(phenotypes: pd.DataFrame, k: int) -> None:
    if not isinstance(k, int | np.integer) or k < MIN_PEOPLE:
        raise ValueError(f"Expected K to be a whole number of at least {MIN_PEOPLE}; got {k!r}.")
    counts = phenotypes.count()
    if counts.min() < k + MIN_TEST_PEOPLE:
        raise ValueError(
            f"K = {k} needs {k + MIN_TEST_PEOPLE} people, to leave some for testing; "
            f"{counts.idxmin()!r} has {counts.min()}. Use a smaller K, or leave that phenotype out."
        )
    if constant := list(phenotypes.columns[phenotypes.nunique() < 2]):
        raise ValueError(f"Expected phenotypes that vary; {constant} are constant. Leave them out.")


def _too_alike(values: np.ndarray) -> np.ndarray:
    # A value held by more than half of the people is their median.
    middle = np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
    return (values == middle).mean(axis=0) >= MAX_SHARED_VALUE


def make_draws(
    phenotypes: pd.DataFrame, k: int, repeats: int, seed: int, bootstrap: bool = False
) -> list[Draw]:
    """Draws for every phenotype and repeat; with `bootstrap`, people are drawn with replacement.

    A draw depends on the seed, K, the repeat and who has the phenotype, and not on the method or
    on other phenotypes. It is made again if 80% of the K share one value. A phenotype for which
    that keeps happening is skipped at this K, with a warning.
    """
    check_k(phenotypes, k)
    values = phenotypes.to_numpy()
    draws, skipped = [], np.zeros(values.shape[1], dtype=bool)
    for observed, columns in missing_patterns(values):
        eligible = np.flatnonzero(observed)
        pattern = zlib.crc32(observed.tobytes())
        for repeat in range(repeats):
            rng = np.random.default_rng([seed, k, repeat, bootstrap, pattern])
            waiting = columns[~skipped[columns]]
            for _ in range(MAX_REDRAWS):
                if not len(waiting):
                    break
                train = rng.choice(eligible, k, replace=bootstrap)
                inner_seed = int(rng.integers(2**62))
                again = _too_alike(values[np.ix_(train, waiting)]) | (len(set(train)) < MIN_PEOPLE)
                if not again.all():
                    test = np.delete(eligible, eligible.searchsorted(train))
                    draws.append(Draw(repeat, waiting[~again], train, test, inner_seed))
                waiting = waiting[again]
            skipped[waiting] = True
    if not skipped.any():
        return draws
    cause = (
        f"At K = {k}, {list(phenotypes.columns[skipped])} cannot be drawn: in {MAX_REDRAWS} tries, "
        f"{MAX_SHARED_VALUE:.0%} of the K people always shared one value."
    )
    if skipped.all():
        raise ValueError(f"{cause} Use phenotypes that vary more.")
    warnings.warn(f"{cause} They are skipped.", stacklevel=2)
    kept = (replace(draw, columns=draw.columns[~skipped[draw.columns]]) for draw in draws)
    return [draw for draw in kept if len(draw.columns)]
