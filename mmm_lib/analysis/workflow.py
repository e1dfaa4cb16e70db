"""`analyze`: the one function behind ``mmm analyze`` and the chapter "Your own study"."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.assembly import assemble
from mmm_lib.analysis.computed import Computed, PhenotypeResult
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.designs import design_study, join_alike
from mmm_lib.analysis.inputs import open_cohort
from mmm_lib.analysis.permutation import family_wise_p, log_arrangements, p_value
from mmm_lib.analysis.phenotype import Procedure
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.results import MARKER, Analysis
from mmm_lib.analysis.roles import with_defaults
from mmm_lib.analysis.study_model import StudyModel
from mmm_lib.analysis.targets import read_targets
from mmm_lib.analysis.workers import shared_cores
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.parcel_order import align_to, check_atlas
from mmm_lib.models.features import Features, log_fc_edges
from mmm_lib.models.methods import METHODS, check_match
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.models.splits import seed_of
from mmm_lib.storage import PathLike, check_output_folder

WITH_SOURCES = ("bayesian", "multilayer", "krr", "bayesian_fc")
WITHOUT_SOURCES = ("bayesian_fc", "krr")
FIRST_COLUMNS = ["phenotype", "method", "n", "r", "cod", "p", "p_corrected"]
FEW_ARRANGEMENTS = 100
ALIKE = (
    "{} pairs of scans under different IDs are so alike that each was taken for one person. To say "
    "who is who, name a column with --person-column."
)

Names = str | Sequence[str]

log = logging.getLogger(__name__)


def analyze(
    fc: PathLike | Cohort,
    phenotypes: PathLike | None = None,
    target: Names = (),
    sources: PathLike | SourceModel | None = None,
    out: PathLike | None = None,
    *,
    covariates: Names = (),
    categorical: Names = (),
    groups: str | None = None,
    site: str | None = None,
    ignore: Names = (),
    leave_site_out: bool = False,
    where: Names = (),
    method: str | None = None,
    like: Names | Mapping[str, str] = (),
    positive: Names | Mapping[str, object] = (),
    ordered: Names = (),
    folds: int = 5,
    repeats: int = 20,
    permutations: int = 1000,
    simulated: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Analysis:
    """Cross-validate, test and interpret predictions in one study, and fit a final model.

    Parameters
    ----------
    fc, phenotypes : path
        As for `read_cohort`; or a Cohort alone.
    target : str or list of str
        The columns to predict: numbers, or two classes.
    sources : path, "open" or SourceModel, optional
        Without source models, only the methods that need none run.
    out : path, optional
        A new folder for the tables, figures, report and model.
    covariates : str or list of str
        Columns to adjust for: numbers as smooth curves, and text as categories. The number of
        frames is added where it is known and differs between scans.
    categorical : str or list of str
        More covariates, whose numbers stand for categories.
    groups : str, optional
        A column of families, which share a fold. By default, one that is plainly named so.
        "none" uses none.
    site : str, optional
        A column of sites, to adjust for and shuffle within. By default, one that is plainly named
        so. "none" uses none.
    ignore : str or list of str
        Columns that are not the site, scanner, family or frame count that their names suggest.
    leave_site_out : bool
        Hold out each site, in place of random folds.
    where : str or list of str
        Keep only the rows that meet each condition, such as "site=A,B" or "mean_fd<0.2".
    method : str, optional
        The method to interpret and save. By default "bayesian", or "bayesian_fc" without sources.
    like : dict or str
        The source phenotype that a target resembles, declared before any result is seen, as in
        ``{"iq": "ABIDE/FIQ"}``. "-ABIDE/FIQ" expects it to go the other way.
    positive : dict or str
        The positive class of a two-valued target, as in ``{"dx": "autism"}``.
    ordered : str or list of str
        Targets whose few whole numbers are ordered, and so are no codes for categories.
    folds, repeats : int
        Of the cross-validation.
    permutations : int
        0 skips the test.
    simulated : bool
        Label the results as coming from simulated data.
    random_state : int
    n_jobs : int, optional
        How many folds are fitted at once, through joblib. By default, one per core, up to 8.
    overwrite : bool
        Replace earlier results in `out`.
    **reading
        The options of `read_cohort`, such as ``atlas`` and ``missing``.

    Returns
    -------
    Analysis
        Print it for the findings; its `summary` has a row for each phenotype and method.

    Examples
    --------
    >>> import mmm_lib as mmm
    >>> from mmm_lib.data.simulator import Population
    >>> cohort = Population(20).cohort("HCP-YA", n_people=40, n_phenotypes=1)
    >>> analysis = mmm.analyze(cohort, target=cohort.phenotypes.columns[0], repeats=1)
    >>> analysis.summary["method"].tolist()
    ['bayesian_fc', 'krr']
    """
    plan = Plan.checked(
        covariates=covariates,
        categorical=categorical,
        groups=groups,
        site=site,
        ignore=ignore,
        leave_site_out=leave_site_out,
        where=where,
        method=method,
        like=like,
        positive=positive,
        ordered=ordered,
        folds=folds,
        repeats=repeats,
        permutations=permutations,
        simulated=simulated,
    )
    seed = seed_of(random_state)
    if out is not None:
        given = [fc, phenotypes, sources, *reading.values()]
        inputs = [path for path in given if isinstance(path, str | os.PathLike)]
        check_output_folder(out, overwrite=overwrite, marker=MARKER, inputs=inputs)
    if sources is not None and not isinstance(sources, SourceModel):
        sources = SourceModel.load(sources)
    methods = _methods(plan, sources)
    cohort = open_cohort(fc, phenotypes, plan.where, **reading)
    if plan.simulated:
        cohort = replace(cohort, simulated=True)

    with shared_cores(n_jobs, len(cohort)):
        computed = compute(cohort, target, sources, methods, plan, reading, seed)
        log.info("Mapping importance.")
        analysis = assemble(computed)
    if out is not None:
        log.info("Drawing the report.")
        analysis.save(out, overwrite=overwrite)
    return analysis


def compute(
    cohort: Cohort,
    target: Names,
    sources: SourceModel | None,
    methods: list[str],
    plan: Plan,
    reading: dict[str, Any],
    seed: int,
) -> Computed:
    """Make every check first, and then the statistics of each phenotype."""
    targets = read_targets(cohort, target, plan, sources)
    plan, by_default = with_defaults(cohort, plan, [each.name for each in targets])
    designs = design_study(cohort, targets, plan, by_default)
    parcels = cohort.parcels
    if sources is None:
        edges, notes, unchecked = cohort.fc, check_atlas(cohort), []
    else:
        sources = sources.for_cohort(cohort)
        edges, notes = align_to(cohort, sources)
        unchecked = sources.refuse_overlap(edges, cohort.phenotypes)
        parcels = sources.parcels or parcels
    notes += unchecked

    log.info("Analysing %d scans of %d parcels.", len(cohort), cohort.n_parcels)
    for name, role in by_default.items():
        log.info("Using %r as the %s column.", name, role)
    procedure = Procedure(Features(edges, sources), methods, plan, seed)
    if not reading.get("person_column"):
        cohort, n_pairs = join_alike(cohort, plan, procedure.features.kernel(log_fc_edges))
        if n_pairs:
            notes.append(ALIKE.format(n_pairs))
            designs = design_study(cohort, targets, plan, by_default)
    notes += _design_notes(designs)
    results = {}
    for each in targets:
        design = designs[each.name]
        log.info("Cross-validating %s in %d people.", each.name, design.count())
        classes = each.classes(design.rows)
        results[each.name] = procedure.run(design, cohort.phenotypes.index, classes)

    def joined(table: str) -> pd.DataFrame:
        parts = {name: getattr(result, table) for name, result in results.items()}
        return pd.concat(parts, names=["phenotype"]).reset_index(0).reset_index(drop=True)

    model = StudyModel.of(
        {name: result.model for name, result in results.items()},
        cohort=cohort,
        edges=edges,
        trained=np.concatenate([design.rows for design in designs.values()]),
        sources=sources,
        site=plan.site,
        parcels=parcels,
    )
    summary = _with_p(joined("summary"), results)
    return Computed(
        cohort=cohort,
        edges=edges,
        parcels=parcels,
        features=procedure.features,
        sources=sources,
        overlap_checked=sources is not None and not unchecked,
        plan=plan,
        by_default=by_default,
        reading=reading,
        seed=seed,
        methods=summary["method"].unique().tolist(),
        phenotypes=results,
        summary=summary,
        comparisons=joined("comparisons"),
        folds=joined("fold_scores"),
        predictions=joined("predictions"),
        model=model,
        notes=notes,
    )


def _methods(plan: Plan, sources: SourceModel | None) -> list[str]:
    """The chosen method, and then those that are always shown beside it."""
    shown = WITHOUT_SOURCES if sources is None else WITH_SOURCES
    savable = {name: method for name, method in METHODS.items() if method.savable}
    main = savable.get(plan.method or shown[0])
    if main is None:
        raise ValueError(
            f"Expected a method that can be saved as weights; got {plan.method!r}. Give --method "
            f"one of {', '.join(savable)}."
        )
    if sources is None and (main.reads_sources or plan.like):
        needing = "--like" if plan.like else f"The method {main.name!r}"
        raise ValueError(f"{needing} needs source models. Give --sources open, or their folder.")
    main.check(sources)
    if plan.like:
        check_match([main], sources)
    return [main.name, *(name for name in shown if name != main.name and _can_run(name, sources))]


def _can_run(method: str, sources: SourceModel | None) -> bool:
    try:
        METHODS[method].check(sources)
    except ValueError:
        return False
    return True


def _design_notes(designs: Mapping[str, Design]) -> Iterator[str]:
    for name, design in designs.items():
        if log_arrangements(design) < math.log(FEW_ARRANGEMENTS):
            yield f"{name}: so few groups match in size and site that p cannot be small."


def _with_p(summary: pd.DataFrame, results: Mapping[str, PhenotypeResult]) -> pd.DataFrame:
    summary = summary.assign(p=np.nan, p_corrected=np.nan)
    for method in next(iter(results.values())).permuted:
        rows = np.array([result.permuted[method] for result in results.values()])
        chosen = summary["method"] == method
        summary.loc[chosen, "p"] = [p_value(row) for row in rows]
        summary.loc[chosen, "p_corrected"] = family_wise_p(rows)
    return summary[[*FIRST_COLUMNS, *summary.columns.drop(FIRST_COLUMNS)]]
