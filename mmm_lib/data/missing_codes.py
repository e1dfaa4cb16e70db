"""Numbers that stand for "missing" in a column."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

LONG_CODES = [d * (10**n // 9) for d in (6, 7, 8, 9) for n in range(3, 8)] + [997, 998, 9997, 9998]
CODES = [sign * code for code in (77, 88, 98, 99, *LONG_CODES) for sign in (1, -1)] + [-7, -8, -9]
LOW_CODES = range(-9, 1)
ALWAYS_POSITIVE = re.compile(
    r"(.*iq|(interview|scan)?age(at.*|inyears|years|yrs|months)?|bmi|height(cm)?|weight(kg)?)\d?"
)
MIN_VALUES = 10  # that can show where a column's own range ends
LARGE_COUNT = 25  # a count with this mean lies five of its SDs above 0
PILE = 3  # equal values beyond the range, which chance seldom gives


def without_codes(table: pd.DataFrame, declared: Iterable[str | float]) -> pd.DataFrame:
    """The table with NaN for each ``CODE`` or ``COLUMN=CODE``. It need not have such a column."""
    table = table.copy()
    for entry in declared:
        column, _, code = (part.strip().casefold() for part in str(entry).rpartition("="))
        number = pd.to_numeric(code, errors="coerce")
        for place, (name, cells) in enumerate(table.items()):
            if column in ("", str(name).casefold()):
                coded = pd.to_numeric(cells, errors="coerce") == number
                if cells.dtype.kind not in "biuf":
                    coded |= cells.astype(str).str.casefold() == code
                table.isetitem(place, cells.mask(coded))
    return table


def undeclared_codes(values: np.ndarray, name: str) -> list[int]:
    """The codes for missing that lie apart from a column's other values.

    >>> iq = np.arange(80.0, 130.0)
    >>> undeclared_codes(np.append(iq, [0, -1]), "score"), undeclared_codes(iq - 80, "count")
    ([-1, 0], [])
    """
    found = {*_far_codes(values), *_far_piles(values), *_low_codes(values, name), *_nines(values)}
    return sorted(map(int, found))


def _is_code(values: np.ndarray) -> np.ndarray:
    found = values == np.round(values)  # quick, and it leaves few values of most columns
    found[found] = np.isin(values[found], CODES)
    return found


def _far_codes(values: np.ndarray) -> list[float]:
    """Such as 99, 999 and -9999."""
    suspect = _is_code(values)
    others = values[~suspect]

    def is_far(code: float, count: int) -> bool:
        if not len(others):
            return abs(code) > 99
        low, high = others.min(), others.max()
        gap = max(low - code, code - high)
        # A skewed count reaches 99 by chance far more often than 999, so it must lie further.
        spans = 1 if abs(code) > 99 or count > 1 else 3
        piled = count >= PILE and len(others) >= MIN_VALUES and code - high > max(10, others.std())
        return piled or gap > max(spans * (high - low), abs(code) / 2) or (code <= -99 and low >= 0)

    codes, counts = np.unique(values[suspect], return_counts=True)
    return [code for code, count in zip(codes, counts, strict=True) if is_far(code, count)]


def _far_piles(values: np.ndarray) -> list[float]:
    """Any other whole number that recurs far beyond the rest, such as 555 or -32768."""
    distinct, counts = np.unique(values[~_is_code(values)], return_counts=True)
    if len(distinct) <= MIN_VALUES:
        return []
    found = []
    for end, others in (0, distinct[1:]), (-1, distinct[:-1]):
        code = distinct[end]
        far = np.abs(others - code).min() > 3 * np.ptp(others)
        if far and counts[end] > 1 and abs(code) > 99 and code % 1 == 0:
            found.append(code)
    return found


def _low_codes(values: np.ndarray, name: str) -> np.ndarray:
    """0 and -1 to -9 below a positive measure. A count's 0 and a change's -1 adjoin the rest."""
    values = values[(values >= -9) | ~_is_code(values)]
    below, positive = values[values <= 0], values[values > 0]
    codes, counts = np.unique(below[below < 0], return_counts=True)
    if len(positive) < MIN_VALUES or len(codes) > 3 or not np.isin(codes, LOW_CODES).all():
        return np.empty(0)
    low, median, high = np.percentile(positive, [16, 50, 84])
    spread, lowest = (high - low) / 2, positive.min()
    # Whole numbers that are small may be a count, whose 0 is true even far from the rest.
    may_be_count = not len(codes) and median < LARGE_COUNT and not np.any(positive % 1)
    if len(np.unique(positive)) >= MIN_VALUES / 2:
        # Many zeros are usually true: the people with no symptom, or no dose.
        spreads = 7 if np.mean(values == 0) > 0.2 else 4 if len(below) >= PILE else 5
        if median > spreads * spread > 0 and lowest > 2 * spread and not may_be_count:
            return np.unique(below)
        if ALWAYS_POSITIVE.fullmatch(name) and lowest >= 3:
            return np.unique(below)
    if not len(codes):
        return codes
    gap = values[values >= 0].min() - codes.max()
    among_fractions = np.mean(positive % 1 > 0) > 0.8 and gap > 1
    after_gap = gap >= 3 and counts.max() >= PILE
    # A wide distribution that reached -1 so often would also reach -2.
    at_a_wall = counts.min() > PILE + 1 and set(codes) <= {-1, -3} and spread >= 3
    return codes if among_fractions or after_gap or at_a_wall else np.empty(0)


def _nines(values: np.ndarray) -> list[int]:
    """9 beside a short rating scale."""
    others = values[(values != 9) & ~_is_code(values)]
    is_scale = len(others) >= MIN_VALUES and np.isin(others, range(6)).all() and np.ptp(others) > 0
    return [9] if is_scale and np.sum(values == 9) >= PILE else []
