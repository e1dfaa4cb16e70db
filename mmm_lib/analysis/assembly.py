"""From the statistics of a study to an `Analysis`, with importance and a record of the run."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mmm_lib.analysis.background import Background, find_background
from mmm_lib.analysis.computed import Computed, PhenotypeResult
from mmm_lib.analysis.cross_validation import COVARIATES, Prediction, predict_fold
from mmm_lib.analysis.design import Design, Fold
from mmm_lib.analysis.details import Details, stacked
from mmm_lib.analysis.findings import Context
from mmm_lib.analysis.held_out import HeldOut
from mmm_lib.analysis.importance import Inputs, importance_tables
from mmm_lib.analysis.probabilities import Refit, brier_scores, held_out_probabilities, mean_roc
from mmm_lib.analysis.record import describe_run
from mmm_lib.analysis.results import Analysis
from mmm_lib.analysis.roles import site_column
from mmm_lib.analysis.study_facts import study_facts
from mmm_lib.analysis.study_model import StudyModel
from mmm_lib.analysis.two_valued import calibrate
from mmm_lib.data.account import some
from mmm_lib.data.atlas import N_CORTICAL, N_PARCELS, Atlas, layout, networks_of
from mmm_lib.data.parcel_order import order_in_data
from mmm_lib.models.features import source_outputs
from mmm_lib.models.methods import get_method
from mmm_lib.models.stacker_inputs import prediction_names, stacker_inputs

NUMBERED = "numbered parcels"


def assemble(computed: Computed) -> Analysis:
    cohort, results = computed.cohort, computed.phenotypes
    ids = cohort.phenotypes.index
    declared = list(next(iter(results.values())).design.covariates.levels)
    background = find_background(cohort, computed.plan.site or site_column(cohort), declared)
    atlas = _atlas(computed)
    inputs = Inputs.of(computed.edges, atlas, _source_outputs(computed))
    details = {}
    importance: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, result in results.items():
        refit = partial(_refit, computed, result.design)
        details[name] = _details(name, result, background, computed.methods[0], refit)
        for kind, table in importance_tables(computed, result, inputs, refit).items():
            importance[kind][name] = table
    analysed = np.unique(np.concatenate([result.design.rows for result in results.values()]))
    notes = list(computed.notes)
    if atlas.name == NUMBERED and atlas.networks:
        notes.append("Networks are those of Schaefer's atlas, in the order that the data show.")
    context = Context(
        study_facts(cohort, atlas, list(details.values()), analysed),
        computed.by_default,
        computed.overlap_checked,
        {name: result.match for name, result in results.items() if result.match},
        notes,
        [note for name in results for note in _left_out(results[name], details[name], ids)],
    )
    return Analysis(
        plan=computed.plan,
        summary=_with_brier(computed.summary, details),
        comparisons=computed.comparisons,
        folds=computed.folds,
        predictions=computed.predictions,
        probabilities=_probabilities(details, ids),
        importance={kind: stacked(parts) for kind, parts in importance.items()},
        permuted_r={n: y.permuted_r for n, y in details.items() if y.permuted_r is not None},
        model=_calibrated(computed.model, details),
        record=describe_run(computed),
        account=cohort.account,
        details=details,
        context=context,
    )


def _refit(computed: Computed, design: Design, fold: Fold, outcomes: np.ndarray) -> Prediction:
    method = computed.methods[0]
    return predict_fold(design, computed.features, [method], fold, outcomes)[method]


def _atlas(computed: Computed) -> Atlas:
    """What is known of the parcels, in the order of `computed.edges`."""
    cohort, names, sources = computed.cohort, computed.parcels, computed.sources
    if cohort.atlas is not None and computed.edges is cohort.fc:
        return cohort.atlas
    for known in (cohort.atlas, sources and sources.scan_atlas):
        if known and (places := known.find(names or known.parcels)) is not None:
            return known.select(places)
    if names is not None:
        return Atlas.of_names("named parcels", names, networks_of(names, len(names)))
    networks = None
    if cohort.n_parcels in (N_CORTICAL, N_PARCELS) and (order := order_in_data(computed.edges)):
        networks = [network for _, network, _ in layout(order)]
        networks += ["Subcortical"] * (cohort.n_parcels - N_CORTICAL)
    numbers = [str(number + 1) for number in range(cohort.n_parcels)]
    return Atlas.of_names(NUMBERED, numbers, networks)


def _source_outputs(computed: Computed) -> pd.DataFrame | None:
    """The source predictions that the main method reads; or the paper's, if it reads none."""
    sources, features = computed.sources, computed.features
    if sources is None:
        return None
    if get_method(computed.methods[0]).source_view is stacker_inputs:
        names = prediction_names(sources)
        return pd.DataFrame(features.values(stacker_inputs)[:, : len(names)], columns=names)
    return pd.DataFrame(features.values(source_outputs), columns=sources.feature_names())


def _details(
    name: str, result: PhenotypeResult, background: Background, method: str, refit: Refit
) -> Details:
    design, folds, fits = result.design, result.folds, result.fits
    held_out, declared = HeldOut.of_folds(design, folds, fits), list(design.covariates.levels)
    details = Details(
        name, held_out, background, declared, result.classes, result.permuted.get(method)
    )
    if not result.classes:
        return details
    positive = design.phenotype == design.phenotype.max()
    predictions = {COVARIATES: [fit.baseline for fit in fits]} if declared else {}
    predictions[method] = [fit.baseline + fit.added for fit in fits]
    curves = {
        label: mean_roc(
            (positive[fold.test], values[fold.test, 0], design.weights[fold.test])
            for fold, values in zip(folds, of_folds, strict=True)
        )
        for label, of_folds in predictions.items()
    }
    probabilities = held_out_probabilities(design, folds, fits, refit)
    return replace(details, roc=pd.DataFrame(curves), probabilities=probabilities)


def _left_out(result: PhenotypeResult, details: Details, ids: pd.Index) -> list[str]:
    rows, notes = result.design.rows, []
    if len(lacking := ids.delete(rows)):
        notes.append(f"left out {len(lacking)} scans that lack it or a covariate: {some(lacking)}")
    if len(untested := ids[np.setdiff1d(rows, details.held_out.rows)]):
        notes.append(f"sites too small to score were only trained on: {some(untested)}")
    return [f"{details.name}: {note}." for note in notes]


def _with_brier(summary: pd.DataFrame, details: dict[str, Details]) -> pd.DataFrame:
    summary = summary.assign(brier=np.nan, brier_share=np.nan)
    for row, name in summary["phenotype"].drop_duplicates().items():
        if (probabilities := details[name].probabilities) is not None:
            scores = brier_scores(probabilities)
            summary.loc[row, list(scores)] = list(scores.values())
    return summary


def _probabilities(details: dict[str, Details], ids: pd.Index) -> pd.DataFrame:
    columns = ["phenotype", "id", "positive", "probability", "class_share"]
    tables = {
        name: found.probabilities.assign(id=ids[found.probabilities.index])
        for name, found in details.items()
        if found.probabilities is not None
    }
    return stacked(tables)[columns] if tables else pd.DataFrame(columns=columns)


def _calibrated(model: StudyModel, details: dict[str, Details]) -> StudyModel:
    """The model with a logistic curve for each two-valued phenotype, from every repeat."""
    phenotypes = dict(model.phenotypes)
    for name, found in details.items():
        if found.classes:
            here, repeats = found.held_out, found.held_out.predicted.shape[1]
            positive = np.repeat(here.observed == max(found.classes.values()), repeats)
            weights = np.repeat(here.weights / repeats, repeats)
            curve = calibrate(positive, here.predicted.ravel(), weights)
            phenotypes[name] = replace(phenotypes[name], calibration=curve)
    return replace(model, phenotypes=phenotypes)
