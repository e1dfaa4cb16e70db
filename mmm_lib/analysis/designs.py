"""From a cohort's columns to a design for each phenotype, or the reason that there is none."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mmm_lib.analysis.covariates import Covariates, unusual
from mmm_lib.analysis.design import MIN_TEST_PEOPLE, Design, site_folds
from mmm_lib.analysis.inputs import categories, column, column_names, covariate_table
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.targets import Target
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.likeness import alike_pairs
from mmm_lib.data.people import join_groups
from mmm_lib.data.scores import holds_numbers
from mmm_lib.models.method import MIN_PEOPLE

MIN_STUDY = 15
MIN_GROUPS = 10
COPY_SHARE = 0.999
DOMINANT_SHARE = 0.9
UNKNOWN = "unknown"


def design_study(
    cohort: Cohort, targets: Sequence[Target], plan: Plan, by_default: Collection[str]
) -> dict[str, Design]:
    """Each target's design, once it has passed every check."""
    if plan.leave_site_out and not plan.site:
        raise ValueError(
            "--leave-site-out needs a column of two sites or more. Name it with --site."
        )
    covariates = plan_covariates(cohort, plan, by_default)
    designs = {}
    for target in targets:
        design = make_design(cohort, target.values, covariates, plan.groups, plan.site, target.like)
        check_design(target.name, design, plan, cohort.phenotypes.index)
        designs[target.name] = design
    return designs


def join_alike(cohort: Cohort, plan: Plan, log_fc_kernel: np.ndarray) -> tuple[Cohort, int]:
    """The cohort with the repeat visits that only the scans show, and how many pairs those are."""
    pairs = alike_pairs(log_fc_kernel, _together(cohort, plan.groups))
    if not len(pairs):
        return cohort, 0
    return replace(cohort, groups=join_groups([cohort.people], pairs)), len(pairs)


def _together(cohort: Cohort, groups: str | None) -> np.ndarray:
    if not groups:
        return cohort.people
    return join_groups([cohort.people, categories(column(cohort, groups)).to_numpy()])


def plan_covariates(cohort: Cohort, plan: Plan, by_default: Collection[str] = ()) -> pd.DataFrame:
    """The covariates that a plan names, the site among them.

    Nobody is left out for lacking one that was only used `by_default`.
    """
    is_number = {
        name: holds_numbers(cells := column(cohort, name)) and cells.dtype != "category"
        for name in column_names(cohort, plan.covariates)
    }
    sites = [plan.site] if plan.site else []
    is_number |= dict.fromkeys(column_names(cohort, [*plan.categorical, *sites]), False)
    table = covariate_table(cohort, is_number)
    for name in is_number.keys() & by_default:
        table[name] = table[name].fillna(table[name].median() if is_number[name] else UNKNOWN)
    return table


def make_design(
    cohort: Cohort,
    values: np.ndarray,
    covariates: pd.DataFrame,
    groups: str | None,
    site: str | None,
    like: str | None = None,
) -> Design:
    """The design of the scans that have `values` and every covariate."""
    rows = np.flatnonzero(~np.isnan(values) & covariates.notna().all(axis=1).to_numpy())
    together = _together(cohort, groups)
    sites = pd.factorize(categories(cohort.column(site)))[0] if site else np.zeros_like(together)
    return Design(
        rows,
        values[rows],
        cohort.people[rows],
        together[rows],
        sites[rows],
        Covariates.of(covariates.iloc[rows]),
        like,
    )


def check_design(name: str, design: Design, plan: Plan, ids: pd.Index) -> None:
    """Refuse a phenotype that folds cannot score, or whose model would expose someone."""
    n_people, needed = design.count(), max(MIN_STUDY, MIN_TEST_PEOPLE * plan.folds)
    if n_people < needed:
        having = f"{name!r} and every covariate" if design.covariates.levels else repr(name)
        remedy = "Add people, lower --folds" if needed > MIN_STUDY else "Add people"
        raise ValueError(
            f"Too few people: expected at least {needed} with a scan and {having}; got {n_people}. "
            f"{remedy}, or leave out sparse columns."
        )
    n_groups, needed = len(np.unique(design.groups)), max(MIN_GROUPS, 2 * plan.folds)
    if n_groups < needed:
        raise ValueError(
            f"Expected at least {needed} groups in {plan.groups!r} with {name!r}; got {n_groups}. "
            "--groups is for families; for a few large clusters, use --site. If these are neither, "
            "give --groups none."
        )
    differing = len(np.unique(design.groups[unusual(design.phenotype)]))
    needed = MIN_PEOPLE
    if design.two_valued:
        needed = max(needed, plan.folds)
        sides = (design.phenotype == value for value in np.unique(design.phenotype))
        differing = min(len(np.unique(design.groups[side])) for side in sides)
    if differing < needed:
        raise ValueError(
            f"Expected {name!r} to vary: at least {needed} unrelated people must differ from its "
            f"commonest value, and {differing} do. Add such people, or choose another target."
        )
    squares = design.weights * np.square(design.phenotype - design.phenotype.mean())
    shares = np.bincount(design.people, squares)[design.people] / squares.sum()
    if shares.max() > DOMINANT_SHARE:
        raise ValueError(
            f"ID {ids[design.rows[shares.argmax()]]} alone makes {shares.max():.0%} of the "
            f"variance of {name!r}, so a model would be that person's scan. Correct the value, or "
            "transform the column, as with a logarithm."
        )
    _check_covariates(name, design, plan.site)
    if plan.leave_site_out:
        _check_sites(name, design)


def _check_covariates(name: str, design: Design, site: str | None) -> None:
    levels, phenotype = design.covariates.levels, design.phenotype[:, None]
    # However small the sites are, people are still shuffled only within them.
    widths = {key: width for key, width in design.covariates.terms().items() if key != site}
    if sum(widths.values()) > design.count() / 3:
        widest = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"Expected at most {design.count() // 3} covariate terms for the {design.count()} "
            f"people with {name!r}; got {sum(widths.values())}, of which {widest!r} has "
            f"{widths[widest]}. Leave some out or merge categories; for families, use --groups."
        )

    def is_copy(covariates: Covariates) -> bool:
        return (
            covariates.residuals(phenotype, design.people).var()
            <= (1 - COPY_SHARE) * phenotype.var()
        )

    if is_copy(design.covariates):
        alone = [key for key in levels if is_copy(design.covariates.only(key))]
        if alone == [site]:
            raise ValueError(
                f"The site column {site!r} is the target {name!r}, or tells it exactly, so no "
                "analysis can separate them. Choose another target. If that column holds no "
                "sites, give --site none."
            )
        what = (
            f"The covariate {alone[0]!r} is the target {name!r}, or a copy of it"
            if alone
            else f"The covariates {', '.join(map(repr, levels))} add up to the target {name!r}"
        )
        remedy = "it" if alone else "one"
        raise ValueError(
            f"{what}, so nothing is left to predict. Remove {remedy} from --covariates; for one "
            "that was used by default, give --ignore and its name."
        )


def _check_sites(name: str, design: Design) -> None:
    folds = site_folds(design, seed=0)
    if len(folds) < 2 or min(len(np.unique(design.groups[f.train])) for f in folds) < MIN_GROUPS:
        raise ValueError(
            f"To leave a site out, {name!r} needs two sites of {MIN_TEST_PEOPLE} people or more, "
            f"and {MIN_GROUPS} unrelated people outside each. Run without --leave-site-out."
        )
