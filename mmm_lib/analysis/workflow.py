"""`analyze`: the one function behind ``mmm analyze`` and the chapter "Your own study"."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from mmm_lib.analysis import phenotype
from mmm_lib.analysis.assembly import assemble
from mmm_lib.analysis.computed import Computed, PhenotypeResult
from mmm_lib.analysis.cross_validation import COVARIATES
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.designs import check_design, make_design, plan_covariates, plan_folds
from mmm_lib.analysis.inputs import column_names, labels, open_cohort
from mmm_lib.analysis.permutation import family_wise_p, log_arrangements, p_value
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.results import MARKER, Analysis
from mmm_lib.analysis.study_model import StudyModel, coarse_mean
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.parcel_order import align_to
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.models.methods import WITHOUT_SOURCES, Views
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.models.splits import seed_of
from mmm_lib.progress import progress
from mmm_lib.storage import PathLike, check_output_folder

FIRST_COLUMNS = ["phenotype", "method", "n", "r", "cod", "p", "p_corrected"]
FEW_ARRANGEMENTS = 100
SMALL_STUDY = 500


def analyze(
    fc: PathLike | Cohort,
    phenotypes: PathLike | None = None,
    target: str | Sequence[str] = (),
    sources: PathLike | SourceModel | None = None,
    out: PathLike | None = None,
    *,
    random_state: int | None = 0,
    overwrite: bool = False,
    **options: Any,
) -> Analysis:
    """Cross-validate, test and interpret predictions in one study, and fit a final model.

    Parameters
    ----------
    fc, phenotypes : path
        As for `read_cohort`; or a Cohort alone.
    target : str or list of str
        The columns to predict.
    sources : path or SourceModel, optional
        Without source models, only the baselines run.
    out : path, optional
        A new folder for the tables, figures, report and model.
    random_state : int
    overwrite : bool
        Replace earlier results in `out`.
    **options
        ``covariates``, ``categorical``, ``groups``, ``site``, ``leave_site_out``, ``where``,
        ``method``, ``folds``, ``repeats``, ``permutations`` and ``simulated``, as on the command
        line; and the options of `read_cohort`.

    Returns
    -------
    Analysis
        Print it for the findings; its `summary` has a row for each phenotype and method.
    """
    of_reader = ReadOptions.model_fields.keys() - {"where"}
    reading = {name: options.pop(name) for name in list(options) if name in of_reader}
    plan, seed = _checked_plan(options, sources is not None), seed_of(random_state)
    if out is not None:
        check_output_folder(Path(out).expanduser(), overwrite=overwrite, marker=MARKER)
    if sources is not None and not isinstance(sources, SourceModel):
        sources = SourceModel.load(Path(sources).expanduser())
    cohort = open_cohort(fc, phenotypes, plan.where, **reading)
    if plan.simulated:
        cohort = replace(cohort, simulated=True)

    names = column_names(cohort, [target] if isinstance(target, str) else target)
    if not names:
        raise ValueError("Expected a column to predict; got none. Name one with --target.")
    values, covariates = cohort.scores(names), plan_covariates(cohort, plan)
    designs, folds = {}, {}
    for name in names:
        design = make_design(cohort, values[name].to_numpy(), covariates, plan.groups, plan.site)
        check_design(name, design, plan, cohort.phenotypes.index)
        designs[name] = design
        folds[name] = plan_folds(name, design, plan, seed, stratify=design.two_valued)

    default = ["krr"] if sources is None else ["bayesian", "multilayer", "krr", "bayesian_fc"]
    methods = list(dict.fromkeys([plan.method or default[0], *default]))
    scans, parcels, notes = _prepare(cohort, sources, methods)
    methods += [COVARIATES] * bool(covariates.shape[1])
    for name, design in designs.items():
        if log_arrangements(design) < math.log(FEW_ARRANGEMENTS):
            notes.append(f"{name}: so few groups match in size and site that p cannot be small.")

    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    statistics, models, results = {}, {}, {}
    # Threads only slow down the many small products of a small study.
    with threadpool_limits(1 if len(cohort) < SMALL_STUDY else None, user_api="blas"):
        for name in progress(names, "Phenotypes"):
            design = designs[name]
            scores, predictions, fits = phenotype.cross_validate(
                scans, design, methods, folds[name]
            )
            tested = {}
            if plan.permutations:
                tested = phenotype.permute(name, design, scans.views, methods, plan, seed)
                statistics[name] = tested
            found = {
                "folds": scores.drop(columns="error"),
                "predictions": predictions,
                "summary": phenotype.summarize(scores, design, tested),
                "comparisons": phenotype.compare(scores, design),
            }
            for kind, table in found.items():
                tables[kind][name] = table
            classes = _classes(cohort.column(name), design)
            model = phenotype.final_model(scans, design, methods[0], scores, classes, seed)
            models[name] = model
            results[name] = PhenotypeResult(design, folds[name], fits, tested, classes)

    joined = {
        kind: pd.concat(parts, names=["phenotype"]).reset_index(0).reset_index(drop=True)
        for kind, parts in tables.items()
    }
    invented_names = sources is not None and sources.simulated and not cohort.simulated
    study_model = StudyModel(
        models,
        sources,
        str(cohort.column(plan.site).name) if plan.site else None,
        cohort.n_parcels,
        None if parcels is None or (invented_names and cohort.parcels is None) else tuple(parcels),
        coarse_mean(scans.edges),
        cohort.simulated,
    )
    computed = Computed(
        cohort=cohort,
        edges=scans.edges,
        parcels=parcels,
        features=scans.views,
        sources=sources,
        overlap_checked=False,
        plan=plan,
        by_default={},
        reading=reading,
        seed=seed,
        methods=methods,
        phenotypes=results,
        summary=_with_p(joined["summary"], statistics),
        comparisons=joined["comparisons"],
        folds=joined["folds"],
        predictions=joined["predictions"],
        model=study_model,
        notes=notes,
    )
    analysis = assemble(computed)
    if out is not None:
        analysis.save(out, overwrite=overwrite)
    return analysis


def _checked_plan(options: dict[str, Any], has_sources: bool) -> Plan:
    try:
        plan = Plan(**options)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"Cannot use the option {first['loc'][0]}={first['input']!r}: {first['msg']}. "
            "`mmm analyze --help` lists the options."
        ) from None
    if plan.leave_site_out and not plan.site:
        raise ValueError("--leave-site-out needs the column of sites. Name it with --site.")
    if not has_sources and plan.method not in (None, *WITHOUT_SOURCES):
        raise ValueError(f"The method {plan.method!r} needs source models. Give --sources.")
    return plan


def _prepare(
    cohort: Cohort, sources: SourceModel | None, methods: Sequence[str]
) -> tuple[phenotype.Scans, Sequence[str] | None, list[str]]:
    edges, parcels = cohort.fc, cohort.parcels
    checks: list[str] = []
    if sources is not None:
        edges, checks = align_to(cohort, sources)
        parcels = sources.parcels or parcels
    views = Views.of(edges, sources, methods)
    return phenotype.Scans(cohort.phenotypes.index, edges, sources, views), parcels, checks


def _classes(cells: pd.Series, design: Design) -> dict[str, float] | None:
    if not design.two_valued:
        return None
    numbers, first = np.unique(design.phenotype, return_index=True)
    return dict(zip(labels(cells).iloc[design.rows[first]], numbers.tolist(), strict=True))


def _with_p(summary: pd.DataFrame, statistics: dict[str, dict[str, np.ndarray]]) -> pd.DataFrame:
    summary = summary.assign(p=np.nan, p_corrected=np.nan)
    for method in summary["method"].unique() if statistics else []:
        rows = np.array([tested[method] for tested in statistics.values()])
        chosen = summary["method"] == method
        summary.loc[chosen, "p"] = [p_value(row) for row in rows]
        summary.loc[chosen, "p_corrected"] = family_wise_p(rows)
    return summary[[*FIRST_COLUMNS, *summary.columns.drop(FIRST_COLUMNS)]]
