"""Arrays from delimited text, with or without labels."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from mmm_lib.data.reading.limits import MAX_TEXT_BYTES, check_size
from mmm_lib.data.reading.numbers import MISSING, is_number
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.reading.tables import read_text
from mmm_lib.data.scores import is_identifier

NUMBERED = re.compile(r"(?:V|Var|X|Mean_|NZMean_)?(\d+)(?:\.0*|\.0+e\+00)?")
TIME_LABEL = re.compile(r"(t|tr|time|timepoint|vol|volume|frame|index)[_ ]?\d*", re.I)
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!


def are_numbered(labels: Sequence[str]) -> bool:
    """Whether labels only count the parcels, and so do not name them."""
    return all(NUMBERED.fullmatch(label) for label in labels)


def _is_value(cell: str) -> bool:
    return (
        cell.casefold() in MISSING or is_number(cell) or cell.casefold() in ("inf", "-inf", "-nan")
    )


def read_text_array(path: Path, options: ReadOptions, limit: int) -> Stored:
    check_size(path.stat().st_size, min(limit, MAX_TEXT_BYTES))
    text = read_text(path).replace("\u2212", "-")
    lines = {n + 1: line for n, line in enumerate(text.splitlines()) if line.strip(" ")}
    probe = max(list(lines.values())[-3:], key=len, default="").strip(" ")
    separator = next((mark for mark in "\t;,|" if mark in probe), " ")
    if separator == "," and re.search(r"\d +-?\d", probe) and "." not in probe:
        separator = " "  # the commas are decimal marks
    header, body = _split_header(lines, separator)
    row_labels, values = _parse(body, separator)
    marked = bool(header) and header[0].startswith("#")
    header = [cell.lstrip("# ") for cell in header if cell != "#"]

    # Empty last cells and empty lines are padding, unless they are an empty parcel's.
    blank = np.array([not line.strip(separator + " ") for line in body.values()])
    square = len(values) == values.shape[1] and np.isnan(values[:, blank]).all()
    ends_empty = all(line.endswith(separator) for line in body.values())
    if ends_empty and separator != " " and not (header[-1] if header else square):
        values, header = values[:, :-1], header[:-1]
    if not square and len(values) != options.n_parcels:
        values, row_labels = values[~blank], list(compress(row_labels, ~blank))
    if not row_labels and _first_column_counts(values, header):
        row_labels, values = [f"{value:.15g}" for value in values[:, 0]], values[:, 1:]
    if header and not 0 <= len(header) - values.shape[1] <= 2 * bool(row_labels):
        raise ValueError(
            f"Expected {len(header)} values a line, as in the header; there are "
            f"{values.shape[1]}. Check that the file is whole."
        )
    stored = _labelled(values, header[-values.shape[1] :], row_labels, marked)
    suffix = path.stem.rpartition("_")[2].casefold()
    if suffix in ("relmat", "conmat"):
        stored.holds = "matrix"
    elif stored.orientation is None and options.orientation is None:
        bids = suffix == "timeseries" and bool(header)
        stored.orientation = "time_in_rows" if bids or path.suffix.lower() == ".1d" else None
    return stored


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error as error:
        raise ValueError(f"Expected delimited numbers; {error}. Check the file.") from error


def _split_header(lines: dict[int, str], separator: str) -> tuple[list[str], dict[int, str]]:
    """The header's cells, if there is one, and the lines of values. Titles and comments go."""
    header: list[str] = []
    width = len(_cells(max(list(lines.values())[-3:], key=len, default=""), separator))
    for number, line in lines.items():
        cells = _cells(line, separator)
        filled = [cell for cell in cells if cell]
        n_words = sum(not _is_value(cell) for cell in filled)
        counts = not header and _counts_columns(filled, lines, number, separator)
        # A line of values may begin with labels or hold a stray word; a title is mostly words.
        wordy = n_words > 0 and 2 * n_words >= len(filled)
        empty_parcel = len(cells) == width and filled == cells[:1] and cells[0] in header
        if filled and not (counts or COMMENT.match(line) or (wordy and not empty_parcel)):
            return header, {n: v for n, v in lines.items() if n >= number and not COMMENT.match(v)}
        if not filled and not header and len(lines) == width:
            return header, lines  # a bare matrix whose first parcel is empty
        if len(set(filled)) >= max(2, width - 2) and len(filled) > len([*filter(None, header)]):
            header = cells
    raise ValueError(
        "Expected lines of numbers; there are none. If this is not connectivity, give a glob "
        "that leaves it out."
    )


def _counts_columns(cells: list[str], lines: dict[int, str], number: int, separator: str) -> bool:
    """Whether a line of whole numbers is a header, as giga_connectome and pandas write."""
    cells = cells[1:] if cells and not _is_value(cells[0]) else cells
    if len(cells) < 3 or not all(map(str.isdecimal, cells)) or len(set(cells)) < len(cells):
        return False
    below = next((line for n, line in lines.items() if n > number), "")
    whole = all(cell.lstrip("-").isdecimal() for cell in _cells(below, separator)[1:])
    return not whole or bool((np.diff([int(cell) for cell in cells]) == 1).all())


def _parse(body: dict[int, str], separator: str) -> tuple[list[str], np.ndarray]:
    """The labels that begin the lines, if any, and the values."""
    filled = {n: line for n, line in body.items() if line.strip(separator + " ")}
    first = _cells(next(iter(filled.values()), ""), separator)
    for number, line in filled.items():
        plain = separator != " " and '"' not in line
        n_cells = line.count(separator) + 1 if plain else len(_cells(line, separator))
        if n_cells != len(first):
            raise ValueError(
                f"Expected {len(first)} values in every line; line {number} has {n_cells}. "
                "The file may be cut short: copy or save it again."
            )
    sample = [_cells(line, separator) for line in list(filled.values())[:5]]
    labelled = [
        not any(_is_value(cells[place]) for cells in sample) for place in range(len(first) - 1)[:2]
    ]
    n_labels = [*labelled, False].index(False)
    lines = [line if n in filled else separator * (len(first) - 1) for n, line in body.items()]
    numbers = " ".join(cell for cells in sample for cell in cells[n_labels:][:50])
    marks = re.findall(r"[.,](?=\d+(?![\d.,]))", numbers)
    decimal, thousands = ",." if marks and "." not in marks else ".,"
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal=decimal,
            thousands=thousands if re.search(r"[.,]\d{3}[.,]", numbers) else None,
            dtype={column: str if column < n_labels else float for column in range(len(first))},
            na_values=[".", "-", "N/a", "NAN"],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except ValueError as error:
        raise ValueError(
            f"Expected only numbers below the header; {str(error)[:80]}. Correct it or, if this "
            "is not connectivity, give a glob that leaves the file out."
        ) from error
    labels = [str(label).strip() for label in table[0]] if n_labels else []
    return labels, table.iloc[:, n_labels:].to_numpy(float)


def _first_column_counts(values: np.ndarray, header: list[str]) -> bool:
    """Whether the first column is row numbers, times or IDs."""
    if values.shape[1] < 3:
        return False
    if header and len(header) == values.shape[1] - 1:  # R gives row names no header cell
        return True
    corner = header[0].casefold() if header else None
    if corner in ("", "node", "time", "index") or (corner and is_identifier(corner)):
        return True
    if corner and are_numbered(header[1:]) and not are_numbered(header[:1]):
        return True
    steps = np.diff(values[:, 0])
    return len(steps) > 2 and steps[0] > 0 and bool(np.allclose(steps, steps[0], 0, 1e-6))


def _labelled(values: np.ndarray, header: list[str], rows: list[str], marked: bool) -> Stored:
    def names(labels: list[str]) -> bool:
        times = all(TIME_LABEL.fullmatch(label) or _is_value(label) for label in labels)
        return not (times or are_numbered(labels))

    if rows and sorted(rows) == sorted(header) and len(set(rows)) == len(rows):
        values = values[pd.Index(rows).get_indexer(header)]
        return Stored(values, tuple(header), holds="matrix" if names(header) else None)
    if marked or names(header):
        return Stored(values, tuple(header), ids=rows or None, orientation="time_in_rows")
    if names(rows):
        return Stored(values, tuple(rows), ids=rows, orientation="parcels_in_rows")
    if header and not are_numbered(header):
        return Stored(values, orientation="parcels_in_rows")
    # Row numbers are not IDs: joining by them would pass position off as a match.
    counted = rows in ([str(n + start) for n in range(len(rows))] for start in (0, 1))
    return Stored(values, tuple(header) or None, ids=None if counted else rows)
