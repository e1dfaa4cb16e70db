"""Held-out probabilities of a two-valued phenotype, and the curves that judge them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from mmm_lib.analysis.cross_validation import Prediction
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.two_valued import calibrate, probability, roc_curve

Refit = Callable[[Fold, np.ndarray], Prediction]
INNER_FOLDS = 4
MIN_GROUPS = 6
PEOPLE_A_BIN, MAX_BINS = 25, 8
ROC_POINTS = 201


def held_out_probabilities(
    design: Design, folds: Sequence[Fold], fits: Sequence[Prediction], refit: Refit
) -> pd.DataFrame:
    """Each scan's `probability` of the positive class, in the first repeat.

    A fold's logistic curve is fitted to a cross-validation of its training people alone.
    `class_share` is the share of the positive class among those people.
    """
    positive, outcome = design.phenotype == design.phenotype.max(), design.phenotype[:, None]
    first = [(fold, fit) for fold, fit in zip(folds, fits, strict=True) if fold.repeat == 0]
    outer = np.full(len(positive), -1)
    for fold, _ in first:
        outer[fold.test] = fold.number
    inner_fits: dict[bytes, np.ndarray] = {}  # two outer folds share the fit that lacks both
    tables = []
    for fold, fit in first:
        inner = np.empty(len(positive))
        for test in _inner_tests(design, fold.train, outer):
            train = fold.train[~np.isin(design.groups[fold.train], design.groups[test])]
            if (key := train.tobytes()) not in inner_fits:
                inner_fits[key] = _whole(refit(fold._replace(train=train, test=test), outcome))
            inner[test] = inner_fits[key][test]
        known = positive[fold.train], inner[fold.train], design.weights[fold.train]
        columns = {
            "positive": positive[fold.test],
            "probability": probability(_whole(fit)[fold.test], calibrate(*known)),
            "class_share": np.average(known[0], weights=known[2]),
            "weight": design.weights[fold.test],
        }
        tables.append(pd.DataFrame(columns, index=design.rows[fold.test]))
    return pd.concat(tables).sort_index()


def _whole(fit: Prediction) -> np.ndarray:
    return (fit.baseline + fit.added)[:, 0]


def _inner_tests(design: Design, train: np.ndarray, outer: np.ndarray) -> list[np.ndarray]:
    """The other outer folds, so that a held-out site's curve is learnt from held-out sites too.

    Where that would leave too little to train on, the groups are dealt out in turn.
    """
    parts = np.unique(outer[train], return_inverse=True)[1] % INNER_FOLDS
    groups = design.groups[train]
    if min(len(set(groups) - set(groups[parts == part])) for part in set(parts)) < MIN_GROUPS:
        parts = np.unique(groups, return_inverse=True)[1] % INNER_FOLDS
    return [train[parts == part] for part in np.unique(parts)]


def brier_scores(table: pd.DataFrame) -> dict[str, float]:
    """The mean squared error of the probabilities, and of always giving the class share."""
    return {
        score: float(np.average((table[guess] - table["positive"]) ** 2, weights=table["weight"]))
        for score, guess in {"brier": "probability", "brier_share": "class_share"}.items()
    }


def reliability(table: pd.DataFrame) -> pd.DataFrame:
    """People in bins of equal size: the mean probability, and the share who are positive.

    `low` and `high` are Wilson's 95% interval of that share.
    """
    n_bins = int(np.clip(table["weight"].sum() // PEOPLE_A_BIN, 2, MAX_BINS))
    ranked = table.sort_values("probability", kind="stable")
    totals = ranked[["probability", "positive"]].astype(float).assign(n=1.0)
    totals = totals.mul(ranked["weight"].to_numpy(), axis=0)
    bins = totals.groupby(np.arange(len(ranked)) * n_bins // len(ranked)).sum()
    n, share, z = bins["n"], bins["positive"] / bins["n"], 1.96
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    columns = {"n": n, "probability": bins["probability"] / n, "observed": share}
    return pd.DataFrame(columns | {"low": centre - reach, "high": centre + reach})


def mean_roc(tests: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> pd.Series:
    """The true positive rate at each false positive rate, averaged over test sets by their size.

    Each test set is (positive, predictions, weights). Those with one class have no curve.
    """
    grid = np.linspace(0, 1, ROC_POINTS)
    scored = [test for test in tests if test[0].any() and not test[0].all()]
    if not scored:
        return pd.Series(np.nan, grid)
    curves = [np.interp(grid, *roc_curve(*test)) for test in scored]
    return pd.Series(np.average(curves, axis=0, weights=[test[2].sum() for test in scored]), grid)
