"""From a table's column to numbers that are safe to fit."""

import difflib
import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

PERSON_COLUMN = re.compile(
    r"(src)?(participant|subject|subj|sub)(id|key|code|no|number)?|(person|patient|record|e)?id"
)
SCAN_COLUMN = re.compile(r"scan(id)?|file(id|name)?")
UNCLEAR = " (decimal mark unclear)"
LONG_CODES = [d * (10**n // 9) for d in (6, 7, 8, 9) for n in range(3, 8)] + [997, 998, 9997, 9998]
CODES = [sign * code for code in (77, 88, 98, 99, *LONG_CODES) for sign in (1, -1)] + [-7, -8, -9]


def plain(name: Hashable) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def is_identifier(column: Hashable) -> bool:
    """Whether a column's name says that it holds IDs or row numbers."""
    name = plain(column)
    return bool(
        PERSON_COLUMN.fullmatch(name) or SCAN_COLUMN.fullmatch(name) or name.startswith("unnamed")
    )


def find_column(columns: Iterable[Hashable], wanted: Hashable) -> Any:
    """The column that `wanted` means, whatever its letter case, or an error with near names."""
    names = list(columns)
    found = [name for name in names if name == wanted] or [
        name for name in names if str(name).casefold() == str(wanted).strip().casefold()
    ]
    if len(found) > 1:
        raise ValueError(
            f"Expected one column named {wanted!r}; the table has {len(found)}. Rename all but one."
        )
    if not found:
        spelled = {plain(name): str(name) for name in names}
        near = [spelled[name] for name in difflib.get_close_matches(plain(wanted), spelled)]
        shown = ", ".join(map(str, names[:12])) + ", ..." * (len(names) > 12)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"It has: {shown or 'none'}."
        raise ValueError(f"The phenotype table has no column {wanted!r}. {hint}")
    return found[0]


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if some of its cells are not."""
    if column.dtype.kind in "biufmM":
        return column.dtype.kind not in "mM"
    cells = column.dropna().astype(str).str.removesuffix(UNCLEAR)
    return bool(cells.str.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?").sum() > len(cells) / 2)


def as_score(column: pd.Series) -> np.ndarray:
    """Floats, with NaN for missing. Text with two values becomes 0 and 1, in alphabetical order."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = _from_text(column)
    if np.isinf(values).any():
        raise ValueError(
            f"Expected finite numbers in column {column.name!r}; ID "
            f"{column.index[np.isinf(values)][0]} has an infinite one. Correct or empty that cell."
        )
    code = _undeclared_code(values[~np.isnan(values)])
    if code is not None:
        declared = f"{code}" if abs(code) > 999 else f"{column.name}={code}"
        raise ValueError(
            f"Column {column.name!r} holds {code} in {np.sum(values == code)} of {len(values)} "
            "rows, far outside its other values, so it looks like a code for missing. Declare it "
            f"with --missing {declared} (missing=[{declared!r}] in read_cohort or a study file). "
            "If it is a true value, rescale the column."
        )
    return values


def _from_text(column: pd.Series) -> np.ndarray:
    text = column.astype("string").str.strip().replace("", pd.NA)
    values = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    words = text[text.notna().to_numpy() & np.isnan(values)]
    if words.empty:
        return values
    if words.iloc[0].endswith(UNCLEAR) or holds_numbers(column):
        raise ValueError(
            f"Expected numbers in column {column.name!r}; ID {words.index[0]} has "
            f"{words.iloc[0]!r}. Correct it, declare it with --missing (missing= in read_cohort), "
            "or name the table's decimal mark with --decimal (decimal=)."
        )
    codes, levels = pd.factorize(text.str.casefold(), sort=True)
    if len(levels) != 2 or not np.isnan(values).all():
        raise ValueError(
            f"Expected numbers, or text with two values, in column {column.name!r}; it has "
            f"{len(levels)} values, such as {', '.join(map(repr, words.unique()[:4]))}. Recode it, "
            "or declare those that mean missing with --missing (missing= in read_cohort)."
        )
    return np.where(codes < 0, np.nan, codes)


def _undeclared_code(values: np.ndarray) -> int | None:
    """A customary missing-value code that lies far from all other values."""
    suspect = np.isin(values, CODES)
    others = values[~suspect]
    for code in np.unique(values[suspect]):
        if not len(others):
            far = abs(code) > 99
        else:
            low, high = others.min(), others.max()
            gap = max(low - code, code - high)
            # A skewed count reaches 99 by chance far more often than 999, so it must lie further.
            spans = 1 if abs(code) > 99 or np.sum(values == code) > 2 else 3
            far = gap > max(spans * (high - low), abs(code) / 2) or (code <= -99 and low >= 0)
        if far:
            return int(code)
    return None
