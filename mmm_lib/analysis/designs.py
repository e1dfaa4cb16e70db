"""From a cohort's columns to a design for each phenotype, or the reason that there is none."""

import numpy as np
import pandas as pd

from mmm_lib.analysis.covariates import Covariates, unusual
from mmm_lib.analysis.design import MIN_TEST_PEOPLE, Design, Fold, repeated_folds, site_folds
from mmm_lib.analysis.inputs import categories, column, column_names, covariate_table
from mmm_lib.analysis.plan import Plan
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.people import join_groups
from mmm_lib.data.scores import holds_numbers
from mmm_lib.models.methods import MIN_PEOPLE

MIN_STUDY = 15
MIN_GROUPS = 10
COPY_SHARE = 0.999
DOMINANT_SHARE = 0.9


def plan_covariates(cohort: Cohort, plan: Plan) -> pd.DataFrame:
    """The covariates that a plan names, the site among them."""
    named = column_names(cohort, plan.covariates)
    is_number = {
        name: holds_numbers(cells := cohort.column(name)) and cells.dtype != "category"
        for name in named
    }
    sites = [plan.site] if plan.site else []
    is_number |= dict.fromkeys(column_names(cohort, [*plan.categorical, *sites]), False)
    return covariate_table(cohort, is_number)


def make_design(
    cohort: Cohort,
    values: np.ndarray,
    covariates: pd.DataFrame,
    groups: str | None,
    site: str | None,
) -> Design:
    """The design of the scans that have `values` and every covariate."""
    rows = np.flatnonzero(~np.isnan(values) & covariates.notna().all(axis=1).to_numpy())
    together = cohort.people
    if groups:
        together = join_groups([together, categories(column(cohort, groups)).to_numpy()])
    sites = pd.factorize(categories(cohort.column(site)))[0] if site else np.zeros_like(together)
    return Design(
        rows,
        values[rows],
        cohort.people[rows],
        together[rows],
        sites[rows],
        Covariates.of(covariates.iloc[rows]),
    )


def check_design(name: str, design: Design, plan: Plan, ids: pd.Index) -> None:
    """Refuse a phenotype that folds cannot score, or whose model would expose someone."""
    n_people, needed = design.count(), max(MIN_STUDY, MIN_TEST_PEOPLE * plan.folds)
    if n_people < needed:
        having = f"{name!r}{' and every covariate' * bool(design.covariates.levels)}"
        raise ValueError(
            f"Too few people: expected at least {needed} with a scan and {having}; got {n_people}. "
            f"Add people{', lower --folds' * (needed > MIN_STUDY)}, or leave out sparse columns."
        )
    n_groups, needed = len(np.unique(design.groups)), max(MIN_GROUPS, 2 * plan.folds)
    if n_groups < needed:
        raise ValueError(
            f"Expected at least {needed} groups in {plan.groups!r} with {name!r}; got {n_groups}. "
            "--groups is for families; for a few large clusters, use --site."
        )
    differing = len(np.unique(design.groups[unusual(design.phenotype)]))
    if design.two_valued:
        sides = (design.phenotype == value for value in np.unique(design.phenotype))
        differing = min(len(np.unique(design.groups[side])) for side in sides)
    if differing < (needed := max(MIN_PEOPLE, plan.folds * design.two_valued)):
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
    _check_covariates(name, design)


def _check_covariates(name: str, design: Design) -> None:
    levels, phenotype = design.covariates.levels, design.phenotype[:, None]
    widths = design.covariates.terms()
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
        what = (
            f"The covariate {alone[0]!r} is the target {name!r}, or a copy of it"
            if alone
            else f"The covariates {', '.join(map(repr, levels))} add up to the target {name!r}"
        )
        remedy = "it" if alone else "one"
        raise ValueError(
            f"{what}, so nothing is left to predict. Remove {remedy} from --covariates or --site."
        )


def plan_folds(name: str, design: Design, plan: Plan, seed: int, *, stratify: bool) -> list[Fold]:
    if not plan.leave_site_out:
        return repeated_folds(design, plan.folds, plan.repeats, seed, stratify=stratify)
    folds = site_folds(design, seed)
    if len(folds) < 2 or min(len(np.unique(design.groups[f.train])) for f in folds) < MIN_GROUPS:
        raise ValueError(
            f"To leave a site out, {name!r} needs two sites of {MIN_TEST_PEOPLE} people or more, "
            f"and {MIN_GROUPS} unrelated people outside each. Run without --leave-site-out."
        )
    return folds
