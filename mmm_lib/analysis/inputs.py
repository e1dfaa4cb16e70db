"""A study's files and columns, as `analyze` and `predict` both read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.data.account import some
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.reading.assembly import read_cohort
from mmm_lib.data.scores import as_score, find_column
from mmm_lib.storage import PathLike


def open_cohort(
    fc: PathLike | Cohort, phenotypes: PathLike | None, where: Sequence[str], **reading: Any
) -> Cohort:
    """The rows that `where` keeps."""
    if isinstance(fc, Cohort):
        if phenotypes is not None or reading.keys() - {"keep_unmatched"}:
            raise ValueError(
                "A Cohort is already read, so it takes no table and no reading options; got "
                f"{some(reading) or repr(phenotypes)}. Name columns with target=, or check the "
                "option's spelling."
            )
        cohort = fc
    elif isinstance(fc, np.ndarray) or isinstance(phenotypes, pd.DataFrame):
        raise ValueError("Expected paths or a Cohort; got arrays. Pass Cohort(name, fc, table).")
    else:
        cohort = read_cohort(fc, phenotypes, **reading)
    for condition in where:
        cohort = cohort.select(_meeting(cohort, condition))
        if cohort.account is not None:
            notes = [*cohort.account.notes, f"Of the scans kept, {len(cohort)} have {condition}."]
            cohort.account = replace(cohort.account, notes=notes)
    return cohort


def _meeting(cohort: Cohort, condition: str) -> np.ndarray:
    name, equals, listed = condition.partition("=")
    if not equals:
        raise ValueError(f"Expected --where COLUMN=VALUE, as in site=A,B; got {condition!r}.")
    cells = categories(column(cohort, name))
    present = set(cells.dropna())
    wanted = [listed] if listed.strip().casefold() in present else listed.split(",")
    for value in wanted:
        if value.strip().casefold() not in present:
            raise ValueError(
                f"Column {cells.name!r} has no value {value!r}. Give --where some of: "
                f"{some(labels(column(cohort, name)).dropna().unique(), 25)}."
            )
    return cells.isin([value.strip().casefold() for value in wanted]).to_numpy()


def has_column(cohort: Cohort, name: str) -> bool:
    return name.strip().casefold() in {str(found).casefold() for found in cohort.phenotypes}


def column(cohort: Cohort, name: str) -> pd.Series:
    """A column under the table's own spelling of its name. The IDs count as one."""
    ids = cohort.phenotypes.index
    if not has_column(cohort, name) and str(ids.name).casefold() == name.strip().casefold():
        return ids.to_series()
    return cohort.column(name)


def column_names(cohort: Cohort, given: Sequence[str]) -> list[str]:
    """The table's names for those given, each once. Commas also separate names."""
    names = [
        part
        for name in map(str, given)
        for part in ([name] if has_column(cohort, name) else name.split(","))
    ]
    columns = cohort.phenotypes.columns
    return list(dict.fromkeys(str(find_column(columns, name)) for name in names if name.strip()))


def labels(cells: pd.Series) -> pd.Series:
    """Cells as text, with None for missing; 1 and 1.0 are one label."""

    def label(cell: object) -> str | None:
        if pd.isna(cell):
            return None
        return (f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()) or None

    return pd.Series(map(label, cells), index=cells.index, name=cells.name, dtype=object)


def categories(cells: pd.Series) -> pd.Series:
    """Labels without their letter case."""
    return labels(cells).map(str.casefold, na_action="ignore").astype(object)


def covariate_table(cohort: Cohort, is_number: dict[str, bool]) -> pd.DataFrame:
    """Floats for the covariates that are numbers, and text for the others."""
    table = pd.DataFrame(index=range(len(cohort)))
    for name, number in is_number.items():
        cells = column(cohort, name)
        if number and pd.to_numeric(cells, errors="coerce").isna().all() and cells.notna().any():
            raise ValueError(
                f"Expected numbers in column {name!r}; it has {some(cells.dropna().unique(), 3)}. "
                "Code it as numbers, the same way in every table."
            )
        table[name] = as_score(cells) if number else categories(cells).to_numpy()
    return table
