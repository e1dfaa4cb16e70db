"""Who has one phenotype, and folds that keep people and their groups whole."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmm_lib.analysis.covariates import Covariates

MIN_TEST_PEOPLE = 3


@dataclass(frozen=True, eq=False)
class Design:
    """The scans that have one phenotype. Every array has a row a scan.

    Attributes
    ----------
    rows : ndarray
        The scans' positions in a `Features`.
    phenotype : ndarray
    people, groups, sites : ndarray of int
        A group is a family, or one person; it never lies on both sides of a split.
    covariates : Covariates
    like : str or None
        The source phenotype that it was declared to match.
    """

    rows: np.ndarray
    phenotype: np.ndarray
    people: np.ndarray
    groups: np.ndarray
    sites: np.ndarray
    covariates: Covariates
    like: str | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        """Each scan's share of its person, so that everyone counts once in a score."""
        return 1 / np.bincount(self.people)[self.people]

    @cached_property
    def two_valued(self) -> bool:
        return len(np.unique(self.phenotype)) == 2

    def count(self, scans: np.ndarray | slice = slice(None)) -> int:
        """The number of people among some scans."""
        return len(np.unique(self.people[scans]))


class Fold(NamedTuple):
    """Positions in a `Design`, and the seed of the fit's own inner folds."""

    repeat: int
    number: int
    train: np.ndarray
    test: np.ndarray
    seed: int


def repeated_folds(
    design: Design, n_folds: int, repeats: int, seed: int, *, stratify: bool = False
) -> list[Fold]:
    """Deal the groups out in random order, balancing their sizes and sites.

    The folds do not depend on the phenotype unless `stratify` balances its two values in place
    of the sites.
    """
    _, first, group, sizes = np.unique(
        design.groups, return_index=True, return_inverse=True, return_counts=True
    )
    strata = [design.sites[first], -sizes]
    if stratify:
        # Balancing the classes within sites would copy each site's share into the test folds.
        strata = [-sizes, np.bincount(group, design.phenotype == design.phenotype.max()) / sizes]
    folds = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, 0, repeat])
        place = np.lexsort([rng.random(len(first)), *strata]).argsort()
        held_out = (place % n_folds)[group]
        for number, inner_seed in enumerate(rng.integers(2**31, size=n_folds).tolist()):
            train, test = np.flatnonzero(held_out != number), np.flatnonzero(held_out == number)
            folds.append(Fold(repeat, number, train, test, inner_seed))
    return folds


def site_folds(design: Design, seed: int) -> list[Fold]:
    """Hold out each site that is large enough to score. Relatives elsewhere leave the training."""
    folds: list[Fold] = []
    for site in np.unique(design.sites):
        test = np.flatnonzero(design.sites == site)
        if design.count(test) >= MIN_TEST_PEOPLE:
            train = np.flatnonzero(~np.isin(design.groups, design.groups[test]))
            folds.append(Fold(0, len(folds), train, test, seed))
    return folds
