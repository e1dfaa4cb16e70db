"""`predict`: a study's saved model on new people, scored where their phenotypes are known."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis import new_people
from mmm_lib.analysis.covariates import Covariates
from mmm_lib.analysis.designs import make_design, plan_covariates
from mmm_lib.analysis.external import EXTERNAL_SCORES, external_scores
from mmm_lib.analysis.inputs import has_column, open_cohort
from mmm_lib.analysis.new_people import Notes
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.prediction_report import PredictionReport, prediction_report
from mmm_lib.analysis.report import simulated_label, wrapped
from mmm_lib.analysis.roles import with_defaults
from mmm_lib.analysis.study_model import PhenotypeModel, StudyModel
from mmm_lib.analysis.two_valued import probability
from mmm_lib.data.cohort import Cohort
from mmm_lib.models.features import Features
from mmm_lib.models.splits import seed_of
from mmm_lib.storage import PathLike, atomic_folder, check_output_folder, write_table

MIN_SCORED = 5
FAR_OUTSIDE = 5  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """What `predict` returns. Print it for a summary.

    Attributes
    ----------
    table : DataFrame
        A row for each phenotype and scan.
    scores : DataFrame
        A row for each phenotype that is known for enough new people.
    notes : list of str
    report : PredictionReport or None
        Where anything was scored: its `html()`, and the table `sites`. Jupyter shows the page.
    inputs : list of str
        The files that were read, which `save` never replaces.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    notes: list[str]
    report: PredictionReport | None
    inputs: list[str]

    def __repr__(self) -> str:
        counts = self.table.groupby("phenotype", sort=False)["predicted"].count()
        lines = [f"Predicted {name} for {count} scans." for name, count in counts.items()]
        if not self.scores.empty:
            shown = self.scores.drop(columns="simulated").dropna(axis=1, how="all")
            lines.append(shown.to_string(index=False, float_format="{:.4f}".format, na_rep=""))
        return "\n".join([*lines, *map(wrapped, self.notes)])

    def _repr_html_(self) -> str | None:
        return None if self.report is None else self.report._repr_html_()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table to `path`, and beside it any scores, their report and its figures."""
        file = _table_file(path)
        with atomic_folder(
            file.parent, overwrite=overwrite, marker=file.name, inputs=self.inputs, shared=True
        ) as folder:
            write_table(self.table, folder / file.name)
            if self.report is None:
                return
            write_table(self.scores, folder / f"{file.stem}_scores{file.suffix}")
            if not self.report.sites.empty:
                write_table(self.report.sites, folder / f"{file.stem}_sites{file.suffix}")
            for name, content in self.report.files(file.stem).items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content)


def _table_file(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix.lower() not in ("", ".tsv", ".csv", ".txt"):
        raise ValueError(f"Expected a .tsv or .csv file to write; got {file}. Change --out.")
    return file


def predict(
    model: PathLike | StudyModel,
    fc: PathLike | Cohort,
    phenotypes: PathLike | None = None,
    out: PathLike | None = None,
    *,
    coverage: float = 0.9,
    where: str | Sequence[str] = (),
    site: str | None = None,
    groups: str | None = None,
    ignore: str | Sequence[str] = (),
    random_state: int | None = 0,
    overwrite: bool = False,
    **reading: Any,
) -> Predictions:
    """Apply the model of an analysis to new people.

    Everyone gets a prediction. People who trained the model or its sources are never scored.

    Parameters
    ----------
    model : path or StudyModel
    fc : path or Cohort
    phenotypes : path, optional
        A table with the model's covariates, if it has any. Targets in it are scored, never fitted.
        The codes for missing that the analysis declared apply to it too.
    out : path, optional
        A ``.tsv`` or ``.csv`` file to write. Any scores and their report go beside it.
    coverage : float
        The share of new people that the intervals should hold.
    where : str or list of str
        Keep only the rows that meet each condition, such as "site=A,B" or "mean_fd<0.2".
    site : str, optional
        A column of sites, to score within. By default the model's, or one that is plainly named
        so. "none" uses none.
    groups : str, optional
        A column of families, which the test of the scores respects. By default, one that is
        plainly named so. "none" uses none.
    ignore : str or list of str
        Columns that are not the site, scanner, family or frame count that their names suggest.
    random_state : int
        Fixes the test's permutations.
    overwrite : bool
        Replace earlier predictions in `out`.
    **reading
        The options of `read_cohort`, such as ``atlas`` and ``missing``.

    Returns
    -------
    Predictions

    Examples
    --------
    >>> import mmm_lib as mmm
    >>> from mmm_lib.data.simulator import Population
    >>> cohort = Population(20).cohort("HCP-YA", n_people=60, n_phenotypes=1)
    >>> first = cohort.select(slice(40))
    >>> model = mmm.analyze(first, target=first.phenotypes.columns[0], repeats=1).model
    >>> mmm.predict(model, cohort).scores["n"].tolist()
    [20]
    """
    seed = seed_of(random_state)
    plan = Plan.checked(where=where, site=site, groups=groups, ignore=ignore)
    given = [model, fc, phenotypes, *reading.values()]
    inputs = [os.fspath(path) for path in given if isinstance(path, str | os.PathLike)]
    if out is not None:
        file = _table_file(out)
        check_output_folder(
            file.parent, overwrite=overwrite, marker=file.name, inputs=inputs, shared=True
        )
    model = model if isinstance(model, StudyModel) else StudyModel.load(model)
    cohort = open_cohort(fc, phenotypes, plan.where, keep_unmatched=True, **reading)
    notes = Notes()
    cohort = new_people.with_missing_codes(cohort, model, notes)
    features = Features(new_people.aligned(cohort, model), model.sources)
    covariates = new_people.model_covariates(cohort, model, notes)
    tables = {
        name: _predictions(name, fitted, cohort, features, covariates, coverage, notes)
        for name, fitted in model.phenotypes.items()
    }

    scoring = any(table["observed"].notna().any() for table in tables.values())
    if scoring:
        plan, covariates = _scoring_plan(cohort, model, plan, covariates, notes)
        cohort = new_people.with_alike_joined(cohort, plan, features, notes)
    seen = new_people.in_training(cohort, features, model)
    if scoring and plan.where:
        seen |= new_people.trained_on_another_visit(features.edges, model, fc, phenotypes, reading)
    checked = new_people.note_overlap(cohort.phenotypes.index[seen], model, notes)

    designs, permuted_r, scores = {}, {}, []
    for name, fitted in model.phenotypes.items():
        predicted, baseline, observed = tables[name][["predicted", "baseline", "observed"]].T.values
        observed = np.where(seen | np.isnan(predicted), np.nan, observed)
        design = make_design(cohort, observed, covariates, plan.groups, plan.site)
        if design.count() >= MIN_SCORED + sum(design.covariates.terms().values()):
            found, permuted_r[name] = external_scores(
                design, predicted[design.rows], baseline[design.rows], fitted, coverage, seed
            )
            scores.append({"phenotype": name, "method": fitted.connectivity.method, **found})
            designs[name] = design
        elif cohort.phenotypes.shape[1]:
            notes.add(f"{name} was not scored: it is known for {design.count()} new people.")

    label = simulated_label(
        model.simulated or cohort.simulated, bool(model.sources and model.sources.simulated)
    )
    opening = [f"{label}: these predictions are no evidence about real brains."] if label else []
    if cohort.account is not None:
        opening += str(cohort.account).splitlines()
        inputs += cohort.account.files
    marked = [table.assign(in_training=seen, simulated=bool(label)) for table in tables.values()]
    table = pd.concat(marked, ignore_index=True)
    scored = pd.DataFrame(scores, columns=["phenotype", "method", *EXTERNAL_SCORES])
    scored["simulated"] = bool(label)
    report = None
    if designs:
        report = prediction_report(
            cohort=cohort,
            model=model,
            table=table,
            scores=scored,
            designs=designs,
            permuted_r=permuted_r,
            site=plan.site,
            notes=notes.nameless,
            coverage=coverage,
            overlap_checked=checked,
            n_excluded=int(seen.sum()),
        )
    result = Predictions(table, scored, opening + notes.named, report, inputs)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _predictions(
    name: str,
    fitted: PhenotypeModel,
    cohort: Cohort,
    features: Features,
    covariates: pd.DataFrame,
    coverage: float,
    notes: Notes,
) -> pd.DataFrame:
    ids, complete = cohort.phenotypes.index, covariates.notna().all(axis=1).to_numpy()
    baseline = np.full(len(cohort), np.nan)
    known = Covariates.of(covariates[complete], fitted.levels)
    baseline[complete] = fitted.covariates.predict(known)[:, 0]
    _note_extrapolation(name, fitted, covariates, baseline, ids, notes)
    predicted = baseline + fitted.connectivity.predict(features)
    reach = fitted.connectivity.half_width(coverage)
    classes, chance = None, np.full(len(cohort), np.nan)
    if fitted.classes:
        reach, classes = np.nan, _classes(predicted, fitted.classes, fitted.mean)
    if fitted.calibration:
        chance = probability(predicted, fitted.calibration)
    return pd.DataFrame(
        {
            "id": ids,
            "phenotype": name,
            "predicted": predicted,
            "lower": predicted - reach,
            "upper": predicted + reach,
            "predicted_class": classes,
            "observed": new_people.observed_values(cohort, name, fitted),
            "baseline": baseline,
            "probability": chance,
        }
    )


def _note_extrapolation(
    name: str,
    fitted: PhenotypeModel,
    covariates: pd.DataFrame,
    baseline: np.ndarray,
    ids: pd.Index,
    notes: Notes,
) -> None:
    for covariate, (low, *_, high) in fitted.covariates.knots.items():
        outside = ((covariates[covariate] < low) | (covariates[covariate] > high)).to_numpy()
        if outside.mean() > 0.25:
            notes.add(
                f"{outside.sum()} scans have {covariate!r} outside the first study's range, and "
                "were given the effect at its nearest end. Check the units.",
                ids[outside],
            )
    # The straight lines of models of formats 1 and 2 have no end.
    far = np.abs(baseline - fitted.mean) > FAR_OUTSIDE * fitted.baseline_sd
    if not fitted.covariates.knots and fitted.levels and fitted.baseline_sd > 0 and far.any():
        notes.add(
            f"{name}: {far.sum()} scans have covariates far outside the first study's, so their "
            "predictions are extrapolated. Check the units.",
            ids[far],
        )


def _scoring_plan(
    cohort: Cohort, model: StudyModel, plan: Plan, covariates: pd.DataFrame, notes: Notes
) -> tuple[Plan, pd.DataFrame]:
    """The model's covariates, and also this cohort's own sites, scanners and scan lengths."""
    if plan.site is None and model.site and has_column(cohort, model.site):
        plan = plan.model_copy(update={"site": model.site})
    plan, by_default = with_defaults(cohort, plan, model.phenotypes)
    for name, role in by_default.items():
        notes.add(f"The scores allow for the column {name!r} as the {role}.")
    if model.site and plan.site is None:
        notes.add(
            "The scores take these people for one site. If they are from several, differences "
            "between sites can inflate them: name a column of sites with --site."
        )
    # Nobody goes unscored for lack of a site.
    own = plan_covariates(cohort, plan, [*plan.covariates, *plan.categorical, plan.site or ""])
    replaced = {name.casefold() for name in own}
    kept = [name for name in covariates if name.casefold() not in replaced]
    return plan, covariates[kept].join(own)


def _classes(predicted: np.ndarray, classes: dict[str, float], threshold: float) -> np.ndarray:
    # A code such as -1 stays a number, which a table need not guard as it guards text.
    numbers = pd.to_numeric(pd.Series(list(classes)), errors="coerce")
    codes = list(classes) if numbers.isna().any() else numbers.tolist()
    found = np.array(codes, object)[(predicted > threshold).astype(int)]
    found[np.isnan(predicted)] = None
    return found
