"""The analysis of one phenotype: its tables and its final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mmm_lib.analysis.cross_validation import (
    COVARIATES,
    SCORES,
    Prediction,
    corrected_estimate,
    fitted_together,
    fold_scores,
    predict_fold,
)
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.designs import plan_folds
from mmm_lib.analysis.permutation import permuted_r, widening
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.study_model import PhenotypeModel
from mmm_lib.models.meta_matching import MetaMatching
from mmm_lib.models.methods import Views
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.progress import progress


@dataclass(frozen=True, eq=False)
class Scans:
    """Everything about a study that involves no phenotype, computed once."""

    ids: pd.Index
    edges: np.ndarray
    sources: SourceModel | None
    views: Views


def cross_validate(
    scans: Scans, design: Design, methods: Sequence[str], folds: Sequence[Fold]
) -> tuple[pd.DataFrame, pd.DataFrame, list[Prediction]]:
    """The scores of every method in every fold, and every held-out prediction."""
    outcome = design.phenotype[:, None]
    fits = [
        predict_fold(design, scans.views, methods, fold, outcome)
        for fold in progress(folds, "Cross-validating")
    ]
    tested = np.concatenate([fold.test for fold in folds])
    sizes = [len(fold.test) for fold in folds]
    scores, predictions = [], []
    for method in methods:
        fitted = [fit[method] for fit in fits]
        scores.append(fold_scores(design, folds, fitted).assign(method=method))
        held_out = [np.hstack(fit)[fold.test] for fit, fold in zip(fitted, folds, strict=True)]
        baseline, added = np.vstack(held_out).T
        columns = {
            "method": method,
            "id": scans.ids[design.rows[tested]],
            "person": design.people[tested],
            "group": design.groups[tested],
            "repeat": np.repeat([fold.repeat for fold in folds], sizes),
            "fold": np.repeat([fold.number for fold in folds], sizes),
            "observed": design.phenotype[tested],
            "predicted": baseline + added,
            "baseline": baseline,
        }
        predictions.append(pd.DataFrame(columns))
    table = pd.concat(scores, ignore_index=True)
    table = table[["method", *table.columns[:-1]]]
    return table, pd.concat(predictions, ignore_index=True), [fit[methods[0]] for fit in fits]


def permute(
    name: str, design: Design, views: Views, methods: Sequence[str], plan: Plan, seed: int
) -> dict[str, np.ndarray]:
    """Each method's test statistic, and then that of each permutation."""
    # Folds stratified on the true labels would favour them over permuted ones.
    folds = plan_folds(name, design, plan, seed, stratify=False)
    return permuted_r(design, views, methods, folds, plan.permutations, seed)


def summarize(
    scores: pd.DataFrame, design: Design, statistics: dict[str, np.ndarray]
) -> pd.DataFrame:
    """A row a method: each score with its interval. `statistics` are those of `permute`, if any."""
    records = []
    for method, folds in scores.groupby("method", sort=False):
        record = {"method": method, "n": design.count(), "n_scans": len(design.rows)}
        factor = widening(corrected_estimate(folds["r"], folds), statistics.get(method))
        for score in SCORES:
            mean, *ends, _ = corrected_estimate(folds[score], folds)
            floor = {"r": -1, "cod": -np.inf}.get(score.removesuffix("_total"), 0)
            low, high = np.clip(mean + factor * (np.array(ends) - mean), floor, 1)
            record |= {score: mean, f"{score}_low": low, f"{score}_high": high}
        records.append(record)
    return pd.DataFrame(records)


def compare(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Paired differences of each method from every later one, on the same folds."""
    tables = {m: folds.reset_index() for m, folds in scores.groupby("method", sort=False)}
    records = []
    for place, (method, first) in enumerate(tables.items()):
        for against, second in list(tables.items())[place + 1 :]:
            suffix = "_total" * (against == COVARIATES)
            for score in [f"r{suffix}", f"cod{suffix}", *["auc"] * design.two_valued]:
                estimate = corrected_estimate(first[score] - second[score], first)
                records.append((method, against, score, *estimate))
    names = ["method", "against", "score", "difference", "low", "high", "p"]
    return pd.DataFrame(records, columns=names)


def final_model(
    scans: Scans,
    design: Design,
    method: str,
    scores: pd.DataFrame,
    classes: dict[str, float] | None,
    seed: int,
) -> PhenotypeModel:
    """Fit on everyone. Intervals take the cross-validated error, so they allow for covariates."""
    covariates = design.covariates.fit(design.phenotype[:, None], design.people)
    baseline = covariates.predict(design.covariates)[:, 0]
    left = design.phenotype - baseline
    estimator = MetaMatching(scans.sources, method=method, random_state=seed)
    estimator.fit(scans.edges[design.rows], left, groups=fitted_together(design, method))
    folds = scores[scores["method"] == method]
    linear = replace(
        estimator.model_,
        interval_scale=float(np.average(folds["error"], weights=folds["n_test"]) ** 0.5),
        interval_dof=design.count() - 1.0,
    )
    mean, spread = float(design.phenotype.mean()), float(baseline.std())
    return PhenotypeModel(
        design.covariates.levels, covariates, linear, mean, spread, design.count(), classes
    )
