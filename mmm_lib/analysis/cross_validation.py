"""Cross-validation: in each fold the covariates first, and then a method on what they leave.

The phenotype and its permutations are columns of one array, so that they share each fold's fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import delayed

from mmm_lib.analysis.design import Design, Fold
from mmm_lib.evaluation.metrics import pearson_r
from mmm_lib.models.features import Features
from mmm_lib.models.method import Fit, Sample
from mmm_lib.models.methods import get_method
from mmm_lib.threads import blas_limit, blas_threads, threads_for
from mmm_lib.workers import local_workers, run_tasks

COVARIATES = "covariates"


class Prediction(NamedTuple):
    """For some scans and every outcome: `baseline` + `added` is the prediction.

    The baseline is the covariates' fit; for the covariates alone, it is the training mean.
    """

    baseline: np.ndarray
    added: np.ndarray

    def of_phenotype(self) -> "Prediction":
        return Prediction(self.baseline[:, :1].copy(), self.added[:, :1].copy())


class Training:
    """What one fold learns from: its training rows of `outcomes`, (n_scans, n_outcomes)."""

    def __init__(self, design: Design, fold: Fold, outcomes: np.ndarray) -> None:
        train, known = fold.train, outcomes[fold.train]
        self.design, self.fold = design, fold
        self.regression = design.covariates.select(train).regression(design.people[train])
        self.covariates = self.regression.fit(known, shrink=True)
        self.baseline = self.covariates.predict(design.covariates)
        self.sample = Sample(
            design.rows[train],
            known - self.baseline[train],
            design.people[train],
            fold.seed,
            groups=design.groups[train],
            like=[design.like] * outcomes.shape[1],
        )

    @staticmethod
    def on_everyone(design: Design, seed: int) -> "Training":
        """For the final model, which is one more fold that tests nobody."""
        scans = np.arange(len(design.rows))
        return Training(design, Fold(0, 0, scans, scans[:0], seed), design.phenotype[:, None])

    def fit(self, method: str, features: Features) -> Fit:
        (fit,) = get_method(method).fit(features, [self.sample])
        return fit

    def predict(self, fit: Fit, features: Features, scans: np.ndarray) -> Prediction:
        added = fit.predict(features.subset(self.design.rows[scans]))
        return Prediction(self.baseline[scans], added)

    def covariates_alone(self, outcomes: np.ndarray) -> Prediction:
        """For the test scans, from the training rows of any `outcomes`."""
        known, test = outcomes[self.fold.train], self.design.covariates.select(self.fold.test)
        mean = known.mean(axis=0)
        added = self.regression.fit(known, shrink=True).predict(test) - mean
        return Prediction(np.broadcast_to(mean, added.shape), added)


def predict_fold(
    design: Design, features: Features, methods: Sequence[str], fold: Fold, outcomes: np.ndarray
) -> dict[str, Prediction]:
    """Each method's predictions of every scan, from the fold's training rows of `outcomes`."""
    training, scans = Training(design, fold, outcomes), np.arange(len(design.rows))
    with threads_for(len(fold.train)):
        return {m: training.predict(training.fit(m, features), features, scans) for m in methods}


class CrossValidation(NamedTuple):
    """The results of every fold, for each method and for any covariates alone.

    Attributes
    ----------
    r : dict of ndarray of shape (n_outcomes,)
        Within each test fold, averaged by their sizes.
    held_out : dict of list of Prediction
        For each fold, of the first outcome in its test scans.
    fits : list of Prediction
        For each fold, the first method's, of the first outcome in all scans.
    """

    r: dict[str, np.ndarray]
    held_out: dict[str, list[Prediction]]
    fits: list[Prediction]


def cross_validate(
    design: Design,
    features: Features,
    methods: Sequence[str],
    folds: Sequence[Fold],
    outcomes: np.ndarray,
    for_covariates: np.ndarray | None = None,
) -> CrossValidation:
    """Fit and test every method in every fold, on each column of `outcomes`.

    The covariates alone get the columns `for_covariates`, if their test has its own permutations.
    """
    both = outcomes, outcomes if for_covariates is None else for_covariates
    tasks = [delayed(_one_fold)(design, features, methods, fold, *both) for fold in folds]
    with blas_limit(blas_threads() // local_workers()), threads_for(len(design.rows)):
        parts = list(run_tasks(tasks, "Cross-validating", n_jobs=None))
    sizes = [design.count(fold.test) for fold in folds]
    names = parts[0].r
    return CrossValidation(
        {name: np.average([part.r[name] for part in parts], 0, sizes) for name in names},
        {name: [part.held_out[name][0] for part in parts] for name in names},
        [fit for part in parts for fit in part.fits],
    )


def _one_fold(
    design: Design,
    features: Features,
    methods: Sequence[str],
    fold: Fold,
    outcomes: np.ndarray,
    for_covariates: np.ndarray,
) -> CrossValidation:
    training, test = Training(design, fold, outcomes), fold.test
    predictions, truths = {}, dict.fromkeys(methods, outcomes[test])
    fits: list[Prediction] = []
    for method in methods:
        fit = training.fit(method, features)
        predictions[method] = training.predict(fit, features, test)
        if not fits:
            everyone = np.arange(len(design.rows))
            fits = [training.predict(fit.of_first(), features, everyone).of_phenotype()]
    if design.covariates.levels:
        predictions[COVARIATES] = training.covariates_alone(for_covariates)
        truths[COVARIATES] = for_covariates[test]
    weights = design.weights[test]
    return CrossValidation(
        {n: pearson_r(truths[n] - p.baseline, p.added, weights) for n, p in predictions.items()},
        {name: [prediction.of_phenotype()] for name, prediction in predictions.items()},
        fits,
    )
