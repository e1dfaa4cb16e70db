"""`predict`: a study's saved model on new people, scored where their phenotypes are known."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.covariates import Covariates
from mmm_lib.analysis.designs import make_design
from mmm_lib.analysis.external import EXTERNAL_SCORES, external_scores
from mmm_lib.analysis.inputs import categories, covariate_table, has_column, open_cohort
from mmm_lib.analysis.report import simulated_label, wrapped
from mmm_lib.analysis.study_model import PhenotypeModel, StudyModel
from mmm_lib.data.account import some
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.parcel_order import align_to
from mmm_lib.models.linear_model import predict_each
from mmm_lib.models.splits import seed_of
from mmm_lib.storage import PathLike, atomic_file, write_table

MIN_SCORED = 5
FAR_OUTSIDE = 5  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """`table` has a row for each phenotype and scan; `scores`, one for each phenotype known."""

    table: pd.DataFrame
    scores: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        counts = self.table.groupby("phenotype", sort=False)["predicted"].count()
        lines = [f"Predicted {name} for {count} scans." for name, count in counts.items()]
        if not self.scores.empty:
            shown = self.scores.drop(columns="simulated").dropna(axis=1, how="all")
            lines.append(shown.to_string(index=False, float_format="{:.4f}".format, na_rep=""))
        return "\n".join([*lines, *map(wrapped, self.notes)])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table to `path`, and any scores beside it as ``NAME_scores``."""
        table_path, scores_path = output_files(path, overwrite)
        with ExitStack() as files:
            write_table(self.table, files.enter_context(atomic_file(table_path)))
            if not self.scores.empty:
                write_table(self.scores, files.enter_context(atomic_file(scores_path)))
        if self.scores.empty:
            scores_path.unlink(missing_ok=True)  # they scored the predictions just replaced


def output_files(path: PathLike, overwrite: bool) -> tuple[Path, Path]:
    """The files for predictions and for scores, if writing them would lose nothing."""
    table = Path(path).expanduser()
    if table.is_dir() or table.suffix.lower() not in ("", ".tsv", ".csv", ".txt"):
        raise ValueError(f"Expected a .tsv or .csv file to write; got {table}. Change --out.")
    files = table, table.with_stem(f"{table.stem}_scores")
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            ours = stream.readline(1000).rstrip().endswith(b"simulated")
        if not ours:
            raise ValueError(f"{file} exists, and `mmm predict` did not write it. Change --out.")
        if not overwrite:
            raise ValueError(
                f"{file} holds earlier results. Choose another name, or replace them with "
                "--overwrite (overwrite=True in Python)."
            )
    return files


def predict(
    model: PathLike | StudyModel,
    fc: PathLike | Cohort,
    phenotypes: PathLike | None = None,
    out: PathLike | None = None,
    *,
    coverage: float = 0.9,
    where: str | list[str] | tuple[str, ...] = (),
    groups: str | None = None,
    random_state: int | None = 0,
    overwrite: bool = False,
    **reading: Any,
) -> Predictions:
    """Apply the model of an analysis to new people.

    Parameters
    ----------
    model : path or StudyModel
    fc : path or Cohort
    phenotypes : path, optional
        A table with the model's covariates, if it has any. Targets in it are scored, never fitted.
    out : path, optional
        A ``.tsv`` or ``.csv`` file to write.
    coverage : float
        The share of new people that the intervals should hold.
    where : str or list of str
        Keep only rows that meet each ``COLUMN=VALUE,VALUE``.
    groups : str, optional
        A column, such as family, that the test of the scores must respect.
    random_state : int
        Fixes that test's permutations.
    overwrite : bool
    **reading
        The options of `read_cohort`.
    """
    seed = seed_of(random_state)
    if out is not None:
        output_files(out, overwrite)
    model = model if isinstance(model, StudyModel) else StudyModel.load(model)
    conditions = [where] if isinstance(where, str) else where
    cohort = open_cohort(fc, phenotypes, conditions, keep_unmatched=True, **reading)
    label = simulated_label(
        model.simulated or cohort.simulated, bool(model.sources and model.sources.simulated)
    )
    notes = [f"{label}: these predictions are no evidence about real brains."] * bool(label)
    notes += str(cohort.account).splitlines() if cohort.account else []
    edges = _aligned(cohort, model)
    covariates = _covariates(cohort, model, notes)
    site = model.site if model.site and has_column(cohort, model.site) else None

    linears = [fitted.connectivity for fitted in model.phenotypes.values()]
    added = dict(zip(model.phenotypes, predict_each(linears, edges, model.sources), strict=True))
    tables, scores = [], []
    for name, fitted in model.phenotypes.items():
        baseline = fitted.covariates.predict(Covariates.of(covariates, fitted.levels))[:, 0]
        baseline[covariates.isna().any(axis=1).to_numpy()] = np.nan
        far = np.abs(baseline - fitted.mean) > FAR_OUTSIDE * fitted.baseline_sd
        if fitted.levels and fitted.baseline_sd > 0 and far.any():
            notes.append(
                f"{name}: {far.sum()} scans have covariates far outside the first study's "
                f"({some(cohort.phenotypes.index[far])}), so their predictions are extrapolated. "
                "Check the units."
            )
        predicted = baseline + added[name]
        reach = fitted.connectivity.half_width(coverage)
        classes = None
        if fitted.classes:
            reach, classes = np.nan, _classes(predicted, fitted.classes, fitted.mean)
        observed = _observed(cohort, name, fitted)
        columns = {"id": cohort.phenotypes.index, "phenotype": name, "predicted": predicted}
        columns |= {"lower": predicted - reach, "upper": predicted + reach}
        columns |= {"predicted_class": classes, "observed": observed, "baseline": baseline}
        tables.append(pd.DataFrame(columns))

        design = make_design(cohort, observed, covariates, groups, site)
        if design.count() >= MIN_SCORED + sum(design.covariates.terms().values()):
            parts = predicted[design.rows], baseline[design.rows]
            positive = max(fitted.classes.values()) if fitted.classes else None
            found = external_scores(design, *parts, fitted.mean, reach, positive, seed)
            scores.append({"phenotype": name, "method": fitted.connectivity.method, **found})
        elif cohort.phenotypes.shape[1]:
            notes.append(f"{name} was not scored: the table gives it for {design.count()} people.")
    names = ["phenotype", "method", *EXTERNAL_SCORES]
    result = Predictions(
        pd.concat(tables, ignore_index=True).assign(simulated=bool(label)),
        pd.DataFrame(scores, columns=names).assign(simulated=bool(label)),
        notes,
    )
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _aligned(cohort: Cohort, model: StudyModel) -> np.ndarray:
    try:
        return align_to(cohort, model).edges
    except ValueError as error:
        raise ValueError(f"The scans do not suit this model. {error}") from None


def _covariates(cohort: Cohort, model: StudyModel, notes: list[str]) -> pd.DataFrame:
    levels = [fitted.levels for fitted in model.phenotypes.values()]
    is_number = {name: found is None for name, found in levels[0].items()}
    absent = [name for name in is_number if not has_column(cohort, name)]
    if needed := [name for name in absent if name != model.site]:
        raise ValueError(
            f"The model needs the covariates {some(map(repr, needed), 20)}; they were not given. "
            "Give --phenotypes a table with these columns, in the units of the first study."
        )
    table = covariate_table(cohort, {n: kind for n, kind in is_number.items() if n not in absent})
    if model.site is not None:
        table[model.site] = "" if absent else table[model.site].fillna("")
    for name in (name for name, number in is_number.items() if not number):
        known = {level for found in levels for level in found[name] or ()}
        new = sorted(set(table[name].dropna()) - known)
        if new and name != model.site:
            raise ValueError(
                f"Expected {name!r} to be one of {some(sorted(known), 10)}; got {some(new)}. "
                "Code it as in the first study."
            )
        if new:
            notes.append("People from new or unnamed sites were given the average site's effect.")
    lacking = cohort.phenotypes.index[table.isna().any(axis=1).to_numpy()]
    if len(lacking):
        notes.append(
            f"No prediction for {len(lacking)} scans that lack a covariate: {some(lacking)}."
        )
    return table


def _classes(predicted: np.ndarray, classes: dict[str, float], threshold: float) -> np.ndarray:
    # A code such as -1 stays a number, which a table need not guard as it guards text.
    codes = [n if label == f"{n:.15g}" else label for label, n in classes.items()]
    found = np.array(codes, object)[(predicted > threshold).astype(int)]
    found[np.isnan(predicted)] = None
    return found


def _observed(cohort: Cohort, name: str, fitted: PhenotypeModel) -> np.ndarray:
    if not has_column(cohort, name):
        return np.full(len(cohort), np.nan)
    if not fitted.classes:
        return covariate_table(cohort, {name: True})[name].to_numpy()
    cells = categories(cohort.column(name))
    numbers = {label.casefold(): number for label, number in fitted.classes.items()}
    if new := set(cells.dropna()) - numbers.keys():
        raise ValueError(
            f"Expected {name!r} to be {' or '.join(fitted.classes)}; got {some(sorted(new))}. "
            "Code it as in the first study, or declare codes for missing with --missing."
        )
    return cells.map(numbers).to_numpy(dtype=float, na_value=np.nan)
