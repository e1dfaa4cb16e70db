"""A permutation test of the whole cross-validation. Each permutation is one more outcome column."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import lgamma

import numpy as np

from mmm_lib.analysis.cross_validation import COVARIATES, Estimate, predict_fold, weighted_r
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.models.methods import Views
from mmm_lib.progress import progress

COLUMNS_AT_ONCE = 1024
TIE = 1e-10


def exchangeable_blocks(design: Design) -> list[np.ndarray]:
    """Arrays of shape (n_groups, n_scans), whose rows may swap places.

    Two groups may swap if they have the same people's worth of scans at the same sites.
    """
    members: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for scan in np.argsort(design.sites, kind="stable"):
        members[design.groups[scan]][design.people[scan]].append(scan)

    def shape(scans: list[int]) -> tuple[int, ...]:
        return tuple(design.sites[scans])

    alike = defaultdict(list)
    for group in members.values():
        people = sorted(group.values(), key=shape)
        alike[tuple(map(shape, people))].append(np.concatenate(people))
    return [np.array(groups) for groups in alike.values()]


def log_arrangements(design: Design) -> float:
    """The natural logarithm of the number of distinct permutations."""
    return sum(lgamma(len(groups) + 1) for groups in exchangeable_blocks(design))


def shuffles(design: Design, permutations: int, seed: int) -> Iterator[np.ndarray]:
    """Orders of the scans, in arrays of shape (n_scans, n_orders). The very first is unshuffled.

    Phenotypes that the same people have get the same orders, as `family_wise_p` wants.
    """
    blocks, rng = exchangeable_blocks(design), np.random.default_rng([seed, 1])
    for start in range(0, permutations + 1, COLUMNS_AT_ONCE):
        count = min(COLUMNS_AT_ONCE, permutations + 1 - start)
        orders = np.empty((count, len(design.rows)), np.intp)
        for groups in blocks:
            orders[:, groups] = groups[rng.random((count, len(groups))).argsort(axis=1)]
        if start == 0:
            orders[0] = np.arange(len(design.rows))
        yield orders.T


def permuted_r(
    design: Design,
    views: Views,
    methods: Sequence[str],
    folds: Sequence[Fold],
    permutations: int,
    seed: int,
) -> dict[str, np.ndarray]:
    """Each method's cross-validated r for the phenotype, and then for each permutation of it.

    What the covariates explain stays in place, and the rest is shuffled (Freedman and Lane 1983).
    To test the covariates themselves, the phenotype is shuffled, across sites too.
    The folds must not depend on the phenotype.
    """
    phenotype = design.phenotype[:, None]
    residuals = design.covariates.residuals(phenotype, design.people)
    tests = [(design, [method for method in methods if method != COVARIATES], residuals)]
    if COVARIATES in methods:
        tests.append((replace(design, sites=np.zeros_like(design.sites)), [COVARIATES], phenotype))
    parts = defaultdict(list)
    for blocks, tested, moving in tests:
        for orders in shuffles(blocks, permutations, seed):
            outcomes = phenotype - moving + moving[orders, 0]
            for method, r in _mean_r(design, views, tested, folds, outcomes).items():
                parts[method].append(r)
    return {method: np.concatenate(parts[method]) for method in methods}


def _mean_r(
    design: Design,
    views: Views,
    methods: Sequence[str],
    folds: Sequence[Fold],
    outcomes: np.ndarray,
) -> dict[str, np.ndarray]:
    means = {method: np.zeros(outcomes.shape[1]) for method in methods}
    total = sum(design.count(fold.test) for fold in folds)
    for fold in progress(folds, "Permuting"):
        test = fold.test
        for method, fit in predict_fold(design, views, methods, fold, outcomes).items():
            left = outcomes[test] - fit.baseline[test]
            r = weighted_r(left, fit.added[test], design.weights[test])
            means[method] += r * design.count(test) / total
    return means


def p_value(statistics: np.ndarray) -> float:
    """The share of all statistics that reach the first, which is the observed one."""
    return float(np.mean(statistics >= statistics[0] - TIE))


def widening(r: Estimate, statistics: np.ndarray | None) -> float:
    """The factor, 1 or more, that makes an interval as wide as the permutations say it must be.

    With little signal, cross-validated r varies more between studies than the folds suggest: a
    chance likeness of two people helps once when each is held out. The spread of r shrinks
    with ``1 - r**2``.
    """
    if statistics is None or not r.high > r.mean:
        return 1.0
    return max(1.0, 1.96 * float(statistics[1:].std()) * (1 - r.mean**2) / (r.high - r.mean))


def family_wise_p(statistics: np.ndarray) -> np.ndarray:
    """Westfall and Young's step-down p for each row of (n_phenotypes, 1 + n_permutations).

    Rows are standardised first, so that a phenotype with few people does not set the maximum.
    """
    spread = statistics.std(axis=1, keepdims=True)
    z = (statistics - statistics.mean(axis=1, keepdims=True)) / np.where(spread > TIE, spread, 1)
    order = np.argsort(-z[:, 0], kind="stable")
    largest = np.maximum.accumulate(z[order[::-1]])[::-1]
    corrected = np.empty(len(z))
    corrected[order] = np.maximum.accumulate([p_value(row) for row in largest])
    return corrected
