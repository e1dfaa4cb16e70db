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
from mmm_lib.data.reading.numbers import MISSING
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.reading.tables import read_text
from mmm_lib.data.scores import is_identifier

NUMBERED = re.compile(r"(?:V|Var|X|Mean_|NZMean_)?(\d+)(?:\.0*|\.0+e\+00)?")
TIME_LABEL = re.compile(r"(t|tr|time|timepoint|vol|volume|frame|index)[_ ]?\d*", re.I)
VALUE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?|-nan", re.I)


def are_numbered(labels: Sequence[str]) -> bool:
    """Whether labels only count the parcels, and so do not name them."""
    return all(NUMBERED.fullmatch(label) for label in labels)


def _is_value(cell: str) -> bool:
    return cell.casefold() in MISSING or bool(VALUE.fullmatch(cell))


def read_text_array(path: Path, options: ReadOptions, limit: int) -> Stored:
    check_size(path.stat().st_size, min(limit, MAX_TEXT_BYTES))
    lines = {n + 1: line for n, line in enumerate(read_text(path).splitlines()) if line.strip(" ")}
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
    start = None
    for number, line in lines.items():
        cells = _cells(line, separator)
        filled = [cell for cell in cells if cell]
        values = cells[-1 - len(cells) // 2 :] if len(cells) > 2 else cells
        titled = len(filled) == 1 and not _is_value(filled[0]) and not header
        if line.lstrip().startswith("#") or titled or not all(map(_is_value, values)):
            header = cells if len(filled) >= max(2, width - 2) else header
        elif not header and _counts_columns(filled, lines, number, separator):
            header = cells
        else:
            start = number
            break
    if start is None:
        raise ValueError(
            "Expected lines of numbers; there are none. If this is not connectivity, give a glob "
            "that leaves it out."
        )
    return header, {n: line for n, line in lines.items() if n >= start and line[0] != "#"}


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
    n_labels = next((place for place, cell in enumerate(first[:2]) if _is_value(cell)), 2)
    n_labels = min(n_labels, len(first) - 1)
    lines = [line if n in filled else separator * (len(first) - 1) for n, line in body.items()]
    quoted_commas = any("," in cell for cell in first[n_labels:])
    commas = quoted_commas or (separator != "," and re.search(r",\d+\W*$|\d,\d+[\t; ]", lines[-1]))
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal="," if commas else ".",
            dtype={column: str if column < n_labels else float for column in range(len(first))},
            na_values=[".", "-", "N/a", "NAN"],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except ValueError as error:
        raise ValueError(
            f"Expected only numbers below the header; {str(error)[:80]}. If this is not "
            "connectivity, give a glob that leaves it out."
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
