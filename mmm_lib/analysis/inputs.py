"""A study's files and columns, as `analyze` and `predict` both read them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.data.account import some
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.reading.assembly import read_cohort
from mmm_lib.data.reading.conditions import select_where
from mmm_lib.data.scores import as_score
from mmm_lib.storage import PathLike

FRAMES = "frames"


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
        return select_where(fc, where)
    if isinstance(fc, np.ndarray) or isinstance(phenotypes, pd.DataFrame):
        raise ValueError("Expected paths or a Cohort; got arrays. Pass Cohort(name, fc, table).")
    return read_cohort(fc, phenotypes, where=where, **reading)


def has_column(cohort: Cohort, name: str) -> bool:
    return name.strip().casefold() in {str(found).casefold() for found in cohort.phenotypes}


def column(cohort: Cohort, name: str) -> pd.Series:
    """A column under the table's own spelling of its name.

    The IDs count as one, and so do the numbers of frames that the reader counted.
    """
    ids, wanted = cohort.phenotypes.index, name.strip().casefold()
    if not has_column(cohort, name):
        if wanted == str(ids.name).casefold():
            return ids.to_series()
        if wanted == FRAMES and cohort.frames is not None:
            return pd.Series(cohort.frames, ids, dtype=float, name=FRAMES)
    return cohort.column(name)


def column_names(cohort: Cohort, given: Sequence[str]) -> list[str]:
    """The table's names for those given, each once. Commas also separate names."""
    names = [
        part
        for name in map(str, given)
        for part in ([name] if has_column(cohort, name) else name.split(","))
    ]
    return list(dict.fromkeys(str(column(cohort, name).name) for name in names if name.strip()))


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
        table[name] = as_score(cells, cohort.missing) if number else categories(cells).to_numpy()
    return table
