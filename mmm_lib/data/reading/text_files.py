"""Arrays from delimited text, with or without labels."""

import io
import re
from collections.abc import Sequence
from itertools import compress, groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd

from mmm_lib.data.connectivity import is_edge_count
from mmm_lib.data.reading import delimited
from mmm_lib.data.reading.conditions import SESSION_COLUMN, session_key
from mmm_lib.data.reading.edge_names import NamedEdges, edges_joining, edges_named
from mmm_lib.data.reading.limits import MAX_TEXT_BYTES, check_size
from mmm_lib.data.reading.numbers import is_number, is_value, shown_marks
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.scores import is_identifier, plain

NUMBERED = re.compile(r"(?:V|Var|X|Mean_|NZMean_)?(\d+)(?:\.0*|\.0+e\+00)?")
TIME_LABEL = re.compile(r"(t|tr|time|timepoint|vol|volume|frame|index)[_ ]?\d*", re.I)
EDGE_LABEL = re.compile(r"(edge|conn|connection|fc|feature)[\W_]*", re.I)
COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
Lines = dict[int, str]  # by line number


def are_numbered(labels: Sequence[str]) -> bool:
    """Whether labels only count the parcels, and so do not name them."""
    return all(NUMBERED.fullmatch(label) for label in labels)


def read_text_array(path: Path, options: ReadOptions, limit: int) -> Stored:
    limit = min(limit, MAX_TEXT_BYTES)
    check_size(path.stat().st_size, limit)
    text = delimited.read_text(path, limit=limit).replace("\u2212", "-")
    if "Number of network ROI" in text[:100]:
        return _netcc(text)
    lines = {n + 1: line for n, line in enumerate(text.split("\n")) if line.strip(" ")}
    comments = {n: lines.pop(n) for n in list(lines) if COMMENT.match(lines[n])}
    separator = delimited.find_separator("\n".join(islice(lines.values(), delimited.HEAD)))
    header, body = _header_and_body(lines, separator)
    width = _common_width(body, separator)
    above = [line.lstrip("# ") for n, line in comments.items() if n < min(body)]
    marked = [cell.lstrip("# ") for cell in _cells(above[-1], separator)] if above else []
    is_marked = not header and len({*marked} - {""}) == len([*filter(None, marked)]) >= width - 2
    is_marked = is_marked and len(marked) - width in (0, 1)
    header = marked if is_marked else header

    if (stored := _edge_table(header, body, separator, options)) is not None:
        return stored
    stored = _array(header, body, separator, options)
    suffix = path.name.partition(".")[0].rpartition("_")[2].casefold()
    by_time = suffix == "timeseries" and (bool(header) or "_feature-" in path.name)  # HALFpipe
    if stored.holds is None and suffix in ("relmat", "conmat"):
        stored.holds = "matrix"
    elif delimited.ending(path) == ".netts":
        stored.orientation = "parcels_in_rows"
    elif stored.orientation is None and (by_time or is_marked or delimited.ending(path) == ".1d"):
        stored.orientation = "time_in_rows"
    return stored


def _netcc(text: str) -> Stored:
    """3dNetCorr's file: labels, then a block for each measure, of which CC is Pearson's r."""
    above, _, below = text.partition("# CC\n")
    labels = [line for line in above.split("\n") if line.strip() and not COMMENT.match(line)]
    body = {n: line for n, line in enumerate(below.partition("#")[0].split("\n")) if line.strip()}
    if not (labels and body):
        raise ValueError(
            "Expected a .netcc file with labels and a block CC; it is cut short or holds other "
            "measures. Run 3dNetCorr again."
        )
    names = _cells(labels[0].strip(), "\t" if "\t" in labels[0] else " ")
    values = _numbers(body, " ", range(_common_width(body, " ")))
    return Stored(values, tuple(names), holds="matrix")


def _cells(line: str, separator: str) -> list[str]:
    rows = delimited.split_rows(line, separator)
    return next(iter(rows.values()), [""] * (line.count(separator) + 1))


def _header_and_body(lines: Lines, separator: str) -> tuple[list[str], Lines]:
    """The header's cells, if there is one, and the lines of values. Titles go."""
    head, n_numeric = {}, 0
    for line, text in islice(lines.items(), delimited.HEAD):
        head[line] = cells = _cells(text, separator)
        n_numeric += len(cells) > 2 and all(map(is_number, cells[-3:]))
        if n_numeric > 2:  # past any header of numbers
            break
    width = max(map(len, head.values()), default=0)
    start = delimited.header_line(head) or 0
    header = head.get(start, [])
    for line, cells in head.items():
        filled = [cell for cell in cells if cell]
        if line <= start or not filled:
            continue
        has_values = any(map(is_value, filled)) and len(filled) > width / 2
        if has_values or is_value(filled[0]) or cells[0] in filter(None, header[1:]):
            return header, {n: text for n, text in lines.items() if n > start}
        start = line
    raise ValueError(
        "Expected lines of numbers; there are none. If this is not connectivity, move it away."
    )


def _is_blank(line: str, separator: str) -> bool:
    return not line.strip(separator + " ")


def _common_width(body: Lines, separator: str) -> int:
    widths = {
        n: len(_cells(line, separator))
        if '"' in line
        else len(line.split())
        if separator == " "
        else line.count(separator) + 1
        for n, line in body.items()
        if not _is_blank(line, separator)
    }
    first = next(iter(widths.values()))
    for line, width in widths.items():
        if width != first:
            raise ValueError(
                f"Expected {first} values in every line; line {line} has {width}. "
                "The file may be cut short: copy or save it again."
            )
    return first


def _numbers(body: Lines, separator: str, columns: Sequence[int]) -> np.ndarray:
    """Some columns as floats, with a row of NaN for each blank line."""
    blank = np.array([_is_blank(line, separator) for line in body.values()])
    # One cell a line: pandas takes much longer over many columns than over as many rows.
    lines = [_one_a_line(line, separator, columns) for line in compress(body.values(), ~blank)]
    sample = [cell.strip() for line in lines[:2] + lines[-1:] for cell in line.split("\n", 30)[:30]]
    marks = shown_marks(sample)
    decimal, thousands = ",." if "." not in marks and "," in "".join(sample) else ".,"
    values = np.full((len(body), len(columns)), np.nan)
    try:
        cells = pd.read_csv(
            io.BytesIO("\n".join([*lines, ""]).encode()),
            sep="\t",
            names=["value"],
            index_col=False,
            dtype=float,
            decimal=decimal,
            thousands=thousands if any("," in cell and "." in cell for cell in sample) else None,
            na_values=[".", "-", "N/a", "NAN"],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        values[~blank] = cells.to_numpy().reshape(len(lines), len(columns))
    except ValueError as error:
        raise ValueError(
            f"Expected only numbers below the header; {str(error)[:80]}. Correct it or, if this "
            "is not connectivity, move the file away."
        ) from error
    return values


def _one_a_line(line: str, separator: str, columns: Sequence[int]) -> str:
    """The cells of some columns. A range of them runs to the end of the line."""
    if '"' in line or not isinstance(columns, range):
        cells = _cells(line, separator)
        return "\n".join(cells[column] for column in columns)
    if separator == " ":
        return "\n".join(line.split()[columns.start :])
    return line.split(separator, columns.start)[-1].replace(separator, "\n")


def _edge_table(
    header: list[str], body: Lines, separator: str, options: ReadOptions
) -> Stored | None:
    """A row a person, with edges under a header that shows them to be so, among other columns."""
    named = edges_named(tuple(header))
    columns = _numbered_edges(header) if named is None else named.labels.tolist()
    if not columns:
        return None
    body = {n: line for n, line in body.items() if not _is_blank(line, separator)}
    width = _common_width(body, separator)
    if width == len(header) + 1:  # R gives row names no header cell
        header, columns = ["", *header], [column + 1 for column in columns]
    if width != len(header):
        raise ValueError(
            f"Expected {len(header)} values a line, as in the header; there are {width}. Check "
            "that the file is whole."
        )
    last = range(columns[0], width)
    values = _numbers(body, separator, last if len(last) == len(columns) else columns)
    stored = Stored(values, holds="vectors") if named is None else _in_order(values, named)
    others = sorted({*range(len(header))} - {*columns})
    rows = (_first_cells(line, separator, others[-1] + 1) for line in body.values() if others)
    names = [header[column] or f"Unnamed: {column}" for column in others]
    cells = [[row[column] for column in others] for row in rows]
    table = pd.DataFrame(cells or None, index=list(body), columns=names, dtype=object)
    table.attrs["separator"] = separator
    stored.ids, stored.table = _row_ids(table, options), table if others else None
    return stored


def _in_order(values: np.ndarray, named: NamedEdges) -> Stored:
    return Stored(named.in_our_order(values), named.parcels, holds="edges")


def _numbered_edges(header: list[str]) -> list[int]:
    """The columns of a run such as ``V1, V2, ...`` beside IDs, or ``edge_1, edge_2, ...``."""
    stems = [name.rstrip("0123456789") if name[-1:].isdigit() else None for name in header]
    runs = [
        [*run] for stem, run in groupby(range(len(header)), stems.__getitem__) if stem is not None
    ]
    run = max(runs, key=len, default=[])
    if not is_edge_count(len(run)) or len(run) < len(header) / 2:
        return []
    others = [*header[: run[0]], *header[run[-1] + 1 :]]
    has_ids = any(_names_ids(name) for name in others) and "Sub-brick" not in others
    return run if has_ids or EDGE_LABEL.fullmatch(stems[run[0]] or "") else []


def _names_ids(column: str) -> bool:
    return is_identifier(column) and not plain(column).startswith("unnamed")


def _row_ids(table: pd.DataFrame, options: ReadOptions) -> list[str] | None:
    given = [name for name in table if plain(name) == plain(options.id_column or "?")]
    found = given or [name for name in table if _names_ids(name)]
    if not found and len(table.columns) and not _are_row_numbers(list(table.iloc[:, 0])):
        first = table.iloc[:, 0]
        like_ids = first.is_unique and first.str.contains(r"[A-Za-z].*\d|^\d{4,}$").all()
        found = [table.columns[0]] if like_ids else []
    if not found or not table.columns.is_unique:
        return None
    ids = table[found[0]]
    sessions = [name for name in table if SESSION_COLUMN.fullmatch(plain(name))]
    if sessions and not ids.is_unique:
        ids = ids + "_ses-" + table[sessions[0]].map(session_key)
    return list(ids)


def _are_row_numbers(labels: list[str]) -> bool:
    """Row numbers are not IDs: joining by them would pass position off as a match."""
    return labels in ([str(n + start) for n in range(len(labels))] for start in (0, 1))


def _array(header: list[str], body: Lines, separator: str, options: ReadOptions) -> Stored:
    blank = np.array([_is_blank(line, separator) for line in body.values()])
    sample = [_cells(line, separator) for line in islice(compress(body.values(), ~blank), 5)]
    width = len(sample[0])
    words = [not any(is_value(cells[place]) for cells in sample) for place in range(width - 1)[:2]]
    n_labels = [*words, False].index(False)
    values = _numbers(body, separator, range(n_labels, width))
    labels = [_first_cells(line, separator, n_labels) for line in body.values()]
    if (listed := _edge_list(labels, values[~blank], blank, header)) is not None:
        return listed
    rows = [cells[0] for cells in labels] if n_labels else []

    # Empty last cells and empty lines are padding, unless they are an empty parcel's.
    square = len(values) == values.shape[1] and np.isnan(values[:, blank]).all()
    ends_empty = separator != " " and all(line.endswith(separator) for line in body.values())
    if ends_empty and not (header[-1] if len(header) >= width else square):
        values = values[:, :-1]
    header = header[:-1] if header and not header[-1] else header
    if not square and len(values) != options.n_parcels:
        values, rows = values[~blank], list(compress(rows, ~blank))
    if not rows and _first_column_counts(values, header):
        rows, values = [f"{value:.15g}" for value in values[:, 0]], values[:, 1:]
    if header and not 0 <= len(header) - values.shape[1] <= 2 * bool(rows):
        raise ValueError(
            f"Expected {len(header)} values a line, as in the header; there are "
            f"{values.shape[1]}. Check that the file is whole."
        )
    if "Sub-brick" in header:  # 3dROIstats labels each volume with its file and number
        return Stored(values, tuple(header[-values.shape[1] :]), orientation="time_in_rows")
    return _labelled(values, header[-values.shape[1] :], rows)


def _first_cells(line: str, separator: str, count: int) -> list[str]:
    if count and '"' in line:
        return _cells(line, separator)[:count]
    cells = line.split(None if separator == " " else separator, count)
    return [cell.strip() for cell in (*cells, "", "")[:count]]


def _edge_list(
    labels: list[list[str]], values: np.ndarray, blank: np.ndarray, header: list[str]
) -> Stored | None:
    """A line an edge: its name or its two parcels, and then a value for each scan."""
    labels, named = list(compress(labels, ~blank)), None
    if len(values) <= values.shape[1]:
        return None
    if values.shape[1] == 3 and not labels[0] and np.all(values[:, :2] == values[:, :2].round()):
        named = edges_joining([(f"{a:.0f}", f"{b:.0f}") for a, b, _ in values])
        values = values[:, 2:]
    elif len(labels[0]) == 2:
        named = edges_joining([(a, b) for a, b in labels])
    elif labels[0]:
        named = edges_named(tuple(name for [name] in labels))
    if named is None:
        return None
    stored, ids = _in_order(values[named.labels].T, named), header[-values.shape[1] :]
    stored.ids = ids if len(ids) > 1 and not _are_row_numbers(ids) else None
    return stored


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
    first, second = values[:, 0], values[:, 1]
    if len(values) < 4 or len(set(first)) < len(first):
        return False
    whole = np.all(first == first.round()) and np.any(np.abs(second - second.round()) > 0)
    return bool(whole) or delimited.steps_evenly(first)


def _labelled(values: np.ndarray, header: list[str], rows: list[str]) -> Stored:
    def names(labels: list[str]) -> bool:
        times = all(TIME_LABEL.fullmatch(label) or is_value(label) for label in labels)
        return not (times or are_numbered(labels))

    if values.shape[1] == 1:
        return Stored(values)
    if rows and sorted(rows) == sorted(header) and len(set(rows)) == len(rows):
        values = values[pd.Index(rows).get_indexer(header)]
        return Stored(values, tuple(header), holds="matrix" if names(header) else None)
    if names(header):
        return Stored(values, tuple(header), ids=rows or None, orientation="time_in_rows")
    if names(rows):
        return Stored(values, tuple(rows), ids=rows, orientation="parcels_in_rows")
    if header and not are_numbered(header):
        return Stored(values, orientation="parcels_in_rows")
    return Stored(values, tuple(header) or None, ids=None if _are_row_numbers(rows) else rows)
