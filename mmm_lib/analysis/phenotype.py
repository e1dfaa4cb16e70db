"""The analysis of one phenotype: its test, its tables and its final model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from mmm_lib.analysis.computed import MatchResult, PhenotypeResult
from mmm_lib.analysis.cross_validation import (
    CrossValidation,
    Prediction,
    Training,
    cross_validate,
)
from mmm_lib.analysis.design import Design, Fold, repeated_folds, site_folds
from mmm_lib.analysis.intervals import Accuracy, compare, summarize
from mmm_lib.analysis.partial import partial_r
from mmm_lib.analysis.permutation import null_outcomes, p_value, shuffled_phenotype
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.scoring import fold_scores, resampled_scores
from mmm_lib.analysis.study_model import PhenotypeModel
from mmm_lib.models.features import Features
from mmm_lib.models.linear_model import LinearModel
from mmm_lib.models.matches import matched_prediction, overruled
from mmm_lib.models.method import Fit, for_workers
from mmm_lib.models.methods import get_method


@dataclass(frozen=True, eq=False)
class Procedure:
    """What is done to every phenotype of a study. The first of `methods` is the main one."""

    features: Features
    methods: Sequence[str]
    plan: Plan
    seed: int

    @cached_property
    def kernels(self) -> Features:
        return for_workers(self.features, [get_method(name) for name in self.methods])

    def folds(self, design: Design, *, blind: bool = False) -> list[Fold]:
        """Two classes are balanced over the folds, unless these must be `blind` to them."""
        if self.plan.leave_site_out:
            return site_folds(design, self.seed)
        stratify = design.two_valued and not blind
        return repeated_folds(
            design, self.plan.folds, self.plan.repeats, self.seed, stratify=stratify
        )

    def run(
        self, design: Design, ids: pd.Index, classes: dict[str, float] | None
    ) -> PhenotypeResult:
        folds = self.folds(design)
        validated, permuted = self.validate_and_test(design, folds)
        accuracies = self.accuracies(design, folds, validated.held_out)
        scores = pd.concat(
            {key: found.folds for key, found in accuracies.items()}, names=["method"]
        )
        training = Training.on_everyone(design, self.seed)
        fit = training.fit(self.methods[0], self.features)
        return PhenotypeResult(
            design=design,
            folds=folds,
            fits=validated.fits,
            permuted=permuted,
            classes=classes,
            fold_scores=scores.reset_index(0).drop(columns="error"),
            predictions=_prediction_table(design, folds, validated.held_out, ids),
            summary=summarize(accuracies, design, permuted),
            comparisons=compare(accuracies, design),
            model=self._final_model(training, fit, accuracies[self.methods[0]].folds, classes),
            match=self._match(design, fit),
        )

    def validate_and_test(
        self, design: Design, folds: Sequence[Fold]
    ) -> tuple[CrossValidation, dict[str, np.ndarray]]:
        """The cross-validation; and each method's r for the phenotype and its permutations."""
        validate = partial(cross_validate, design, self.kernels, self.methods)
        phenotype, count = design.phenotype[:, None], self.plan.permutations
        if not count:
            return validate(folds, phenotype), {}
        # Folds stratified on the true labels would favour them over permuted ones.
        stratified = design.two_valued and not self.plan.leave_site_out
        blind = self.folds(design, blind=True) if stratified else folds

        nulls = [null_outcomes(design, count, self.seed)]
        if design.covariates.levels:
            nulls.append(shuffled_phenotype(design, count, self.seed))
        batches = zip(*nulls, strict=True)
        first = validate(blind, *next(batches))
        parts = [first.r, *(validate(blind, *batch).r for batch in batches)]
        permuted = {key: np.concatenate([r[key] for r in parts]) for key in first.r}
        return validate(folds, phenotype) if stratified else first, permuted

    def accuracies(
        self, design: Design, folds: Sequence[Fold], held_out: Mapping[str, list[Prediction]]
    ) -> dict[str, Accuracy]:
        by_site = self.plan.leave_site_out
        return {
            method: Accuracy(
                fold_scores(design, folds, predictions),
                resampled_scores(design, folds, predictions, self.seed) if by_site else None,
            )
            for method, predictions in held_out.items()
        }

    def _final_model(
        self, training: Training, fit: Fit, scores: pd.DataFrame, classes: dict[str, float] | None
    ) -> PhenotypeModel:
        design, linear = training.design, fit.export(self.features)
        assert isinstance(linear, LinearModel)
        # The cross-validated error allows for the covariates, which the method's own does not.
        error = float(np.average(scores["error"], weights=scores["n_test"]))
        return PhenotypeModel(
            design.covariates.levels,
            training.covariates,
            replace(linear, interval_scale=error**0.5, interval_dof=design.count() - 1.0),
            float(design.phenotype.mean()),
            float(training.baseline.std()),
            design.count(),
            classes,
        )

    def _match(self, design: Design, fit: Fit) -> MatchResult | None:
        if design.like is None:
            return None
        probability = float(fit.details()["match_probability"])
        unfitted = matched_prediction(self.features, design.like)[design.rows]
        r, low, high, permuted = partial_r(design, unfitted, self.plan.permutations, self.seed)
        p = p_value(permuted) if self.plan.permutations else np.nan
        return MatchResult(design.like, probability, overruled(probability), r, low, high, p)


def _prediction_table(
    design: Design, folds: Sequence[Fold], held_out: Mapping[str, list[Prediction]], ids: pd.Index
) -> pd.DataFrame:
    tested = np.concatenate([fold.test for fold in folds])
    sizes = [len(fold.test) for fold in folds]
    who = {
        "id": ids[design.rows[tested]],
        "person": design.people[tested],
        "group": design.groups[tested],
        "repeat": np.repeat([fold.repeat for fold in folds], sizes),
        "fold": np.repeat([fold.number for fold in folds], sizes),
        "observed": design.phenotype[tested],
    }
    tables = []
    for method, predictions in held_out.items():
        baseline, added = np.vstack([np.hstack(prediction) for prediction in predictions]).T
        columns = {"method": method, **who, "predicted": baseline + added, "baseline": baseline}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
