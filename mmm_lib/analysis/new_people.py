"""A second cohort as a saved model needs it, and who in it is not new."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.designs import join_alike
from mmm_lib.analysis.inputs import categories, column, covariate_table, has_column
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.roles import frame_columns, names_frames, names_site
from mmm_lib.analysis.study_model import PhenotypeModel, StudyModel
from mmm_lib.data.account import some
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.digests import recognised, refuse_overlap, scan_digests
from mmm_lib.data.parcel_order import Expected, align
from mmm_lib.data.reading.assembly import read_cohort
from mmm_lib.models.features import Features, fc_edges, log_fc_edges
from mmm_lib.models.sources.overlap import seen_by_cohort
from mmm_lib.storage import PathLike

MAX_COMPARED = 4000  # scans, whose comparison costs the cube of their number


@dataclass
class Notes:
    """Sentences for the terminal, which may name people, and the same for a page, which may not."""

    named: list[str] = field(default_factory=list)
    nameless: list[str] = field(default_factory=list)

    def add(self, sentence: str, ids: pd.Index | None = None) -> None:
        if sentence not in self.nameless:
            self.nameless.append(sentence)
            self.named.append(sentence if ids is None else f"{sentence} They are {some(ids)}.")


def with_missing_codes(cohort: Cohort, model: StudyModel, notes: Notes) -> Cohort:
    """The codes that the first study declared are missing here too."""
    if not model.missing:
        return cohort
    coded = replace(cohort, missing=(*cohort.missing, *model.missing), groups=cohort.people)
    if count := cohort.phenotypes.count().sum() - coded.phenotypes.count().sum():
        codes = ", ".join(model.missing)
        notes.add(f"Read {count} cells as missing, by the model's codes: {codes}.")
    return coded


def aligned(cohort: Cohort, model: StudyModel) -> np.ndarray:
    """The scans in the model's order of parcels."""
    expected = Expected(
        "the model",
        model.n_parcels,
        model.parcels,
        model.mean_fc,
        model.simulated,
        model.atlas,
        measure=model.measure,
    )
    return align(cohort, expected).edges


def with_alike_joined(cohort: Cohort, plan: Plan, features: Features, notes: Notes) -> Cohort:
    if len(cohort) > MAX_COMPARED:
        return cohort
    cohort, n_pairs = join_alike(cohort, plan, features.kernel(log_fc_edges))
    if n_pairs:
        notes.add(f"{n_pairs} pairs of scans are so alike that each was taken for one person.")
    return cohort


def in_training(cohort: Cohort, features: Features, model: StudyModel) -> np.ndarray:
    """True for every scan of a person who has one that trained the model or its sources."""
    edges = features.edges
    if model.digests is None:
        seen = _making_the_weights(features, model)
    else:
        seen = recognised(edges, model.digests)
    if model.sources is not None:
        for found in seen_by_cohort(model.sources, edges, cohort.phenotypes).values():
            seen |= found
    return np.isin(cohort.people, cohort.people[seen])


def _making_the_weights(features: Features, model: StudyModel) -> np.ndarray:
    """The training scans of a model without digests, if all of one phenotype's are here.

    Weights on edges are a sum of the training scans, which no other scans can make exactly.
    """
    seen = np.full(len(features), False)
    if len(features) > min(MAX_COMPARED, features.edges.shape[1] / 2):
        return seen
    for fitted in model.phenotypes.values():
        view, weights = fc_edges, fitted.connectivity.edge_weights
        if fitted.connectivity.log_fc_weights is not None:
            view, weights = log_fc_edges, fitted.connectivity.log_fc_weights
        if weights.any() and len(features) >= fitted.n_people:
            products = features.project(view, weights)
            shares = np.linalg.solve(features.kernel(view) + 1e-8 * np.eye(len(seen)), products)
            if shares @ products > (1 - 1e-4) * (weights @ weights):
                sizes = np.abs(shares)
                seen |= sizes >= min(np.sort(sizes)[-fitted.n_people], sizes.max() / 100)
    return seen


def trained_on_another_visit(
    edges: np.ndarray,
    model: StudyModel,
    fc: PathLike | Cohort,
    phenotypes: PathLike | None,
    reading: dict[str, Any],
) -> np.ndarray:
    """As `in_training`, but looking at the scans that `where` left out, such as a first session."""
    with suppress(ValueError):  # they may have been left out because they cannot be read
        if not isinstance(fc, Cohort):
            fc = read_cohort(fc, phenotypes, keep_unmatched=True, **reading)
        every = aligned(fc, model)
        return recognised(edges, scan_digests(every, in_training(fc, Features(every), model)))
    return np.full(len(edges), False)


def note_overlap(seen: pd.Index, model: StudyModel, notes: Notes) -> bool:
    """Say who is not new. Returns whether the model and its sources could both tell."""
    if len(seen):
        notes.add(
            f"{len(seen)} scans are of people who trained the model or its sources. Their "
            "predictions are too good, and were not scored.",
            seen,
        )
    skipped = []
    if model.digests is None:
        skipped += refuse_overlap(None, None, among="the scans that trained the model")
    if model.sources is not None and all(c.digests is None for c in model.sources.cohorts):
        skipped += refuse_overlap(None, None)
    for sentence in skipped:
        notes.add(sentence)
    return not skipped


def model_covariates(cohort: Cohort, model: StudyModel, notes: Notes) -> pd.DataFrame:
    """The model's covariates. Sites and scan lengths, which it may have used unasked, may lack."""
    fits = list(model.phenotypes.values())
    table, needed = pd.DataFrame(index=range(len(cohort))), []
    for name, levels in fits[0].levels.items():
        known = {level for fitted in fits for level in fitted.levels[name] or ()}
        knots = [knot for fitted in fits for knot in fitted.covariates.knots.get(name, ())]
        if levels is not None and (name == model.site or names_site(name)):
            table[name] = _sites(cohort, name, known, notes)
        elif levels is None and names_frames(name) and (knots or model.digests is not None):
            table[name] = _frames(cohort, name, float(np.median(knots or 0)), notes)
        elif not has_column(cohort, name):
            needed.append(name)
        else:
            table[name] = covariate_table(cohort, {name: levels is None})[name]
            if levels is not None and (new := sorted(set(table[name].dropna()) - known)):
                raise ValueError(
                    f"Expected {name!r} to be one of {some(sorted(known), 10)}; got {some(new)}. "
                    "Code it as in the first study."
                )
    if needed:
        raise ValueError(
            f"The model needs the covariates {some(map(repr, needed), 20)}; they were not given. "
            "Give --phenotypes a table with these columns, in the units of the first study."
        )
    lacking = cohort.phenotypes.index[table.isna().any(axis=1).to_numpy()]
    if len(lacking):
        notes.add(f"No prediction for {len(lacking)} scans that lack a covariate.", lacking)
    return table


def _sites(cohort: Cohort, name: str, known: set[str], notes: Notes) -> np.ndarray:
    sites = np.full(len(cohort), "", object)
    if has_column(cohort, name):
        sites = categories(cohort.column(name)).fillna("").to_numpy()
    if set(sites) - known:
        notes.add("People from new or unnamed sites were given the average site's effect.")
    return sites


def _frames(cohort: Cohort, name: str, usual: float, notes: Notes) -> np.ndarray:
    given = [name] if has_column(cohort, name) else frame_columns(cohort)
    frames = np.full(len(cohort), np.nan)
    if given:
        frames = covariate_table(cohort, {given[0]: True})[given[0]].to_numpy()
    if unknown := np.isnan(frames).sum():
        notes.add(f"{unknown} scans of unknown length were given the first study's usual length.")
    return np.where(np.isnan(frames), usual, frames)


def observed_values(cohort: Cohort, name: str, fitted: PhenotypeModel) -> np.ndarray:
    """A phenotype as the model codes it, or NaN where the table does not give it."""
    if not has_column(cohort, name):
        return np.full(len(cohort), np.nan)
    if not fitted.classes:
        return covariate_table(cohort, {name: True})[name].to_numpy()
    cells = categories(column(cohort, name))
    numbers = {label.casefold(): number for label, number in fitted.classes.items()}
    if new := set(cells.dropna()) - numbers.keys():
        raise ValueError(
            f"Expected {name!r} to be {' or '.join(fitted.classes)}; got {some(sorted(new))}. "
            "Code it as in the first study, or declare codes for missing with --missing."
        )
    return cells.map(numbers).to_numpy(dtype=float, na_value=np.nan)
