"""A spreadsheet's cells as text, under its header, however it was saved."""

import csv
import io
import unicodedata
import zipfile
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from mmm_lib.data.account import some
from mmm_lib.data.reading.limits import MAX_TEXT_BYTES, check_file, check_size, decoding, naming
from mmm_lib.data.reading.numbers import is_number
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.scores import is_identifier

Rows = dict[int, list[str]]  # by line number
HEAD = 50


def read_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Every cell as stripped text, indexed by line number, without title and empty rows."""
    with naming(path):
        check_file(path, MAX_TEXT_BYTES)
        if path.suffix.lower() in (".xls", ".ods", ".sav", ".dta", ".mat", ".npy", ".npz"):
            raise ValueError(f"Expected CSV, TSV or xlsx; got {path.suffix}. Save it as one.")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _under_header(_sheet_rows(path, options.sheet))
        return _text_table(read_text(path, options.encoding))


def _text_table(text: str) -> pd.DataFrame:
    separator = _find_separator(text)
    rows = _text_rows(f"{text}\nend", separator)
    if rows.popitem()[1] != ["end"]:
        raise ValueError(
            f"Expected every quote to close; one after line {max(rows, default=0)} does not. "
            "Remove it or, if the file is cut short, save it again."
        )
    widths = [len(cells) for cells in list(rows.values())[-3:]]
    if widths[2:] and not text.endswith("\n") and 1 < widths[-1] < min(widths[:-1]):
        raise ValueError(
            f"Expected {widths[-2]} cells in the last line; it has {widths[-1]}, so the file "
            "seems cut short. Copy or save it again."
        )
    table = _under_header(rows, may_lack_corner=separator != ",")
    table.attrs["separator"] = separator
    return table


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        return unicodedata.normalize("NFC", path.read_text(encoding=encoding))
    except UnicodeError as error:
        raise ValueError(
            f"Expected {encoding.removesuffix('-sig').upper()} text; it is not. Save it as "
            f"CSV UTF-8, or name its encoding, as in {option('encoding', 'cp1252')}."
        ) from error


def _find_separator(text: str) -> str:
    """The separator that gives the most lines the same number of cells."""

    def agreement(separator: str) -> int:
        rows = _text_rows(head, separator).values()
        return max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)

    head = "".join(islice(io.StringIO(text), HEAD))
    counts = {separator: agreement(separator) for separator in "\t;,| "}
    # Spaces also occur inside cells, and commas inside numbers: the rarer mark is the likelier.
    enough = max(1, 0.6 * max(counts.values()))
    if counts[" "] <= len(_text_rows(head, " ")) / 2:
        del counts[" "]
    return next((separator for separator, count in counts.items() if count >= enough), "\t")


def _text_rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    with decoding("a table in text"):
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return {line: cells for line, cells in rows if any(cells)}


def _sheet_rows(path: Path, sheet: str | None) -> Rows:
    with decoding("an xlsx workbook"), zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_size(unpacked, MAX_TEXT_BYTES)
    with decoding("an xlsx workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if sheet is None:
        found = [name for name, cells in sheets.items() if not cells.empty]
        found = [name for name in found if min(sheets[name].shape) > 1] or found
        found = [
            n for n in found if sheets[n].head(HEAD).map(is_identifier).any(axis=None)
        ] or found
    else:
        found = [name for name in sheets if name.casefold() == sheet.casefold()]
    if len(found) != 1:
        raise ValueError(
            f"Expected one sheet with the table; the workbook has {some(sheets)}. "
            f"Choose one with {option('sheet')}."
        )
    rows = {line + 1: list(map(_cell_text, row)) for line, *row in sheets[found[0]].itertuples()}
    return {line: cells for line, cells in rows.items() if any(cells)}


def _cell_text(cell: object) -> str:
    text = unicodedata.normalize("NFC", str(cell).strip())
    # A stored number is never ambiguous; a fourth decimal keeps 1.234 from looking like 1234.
    return text + "0" * (isinstance(cell, float) and text[-4:-3] == "." and "e" not in text)


def _header_line(rows: Rows) -> int:
    filled = {line: [cell for cell in cells if cell] for line, cells in islice(rows.items(), HEAD)}
    width = max(map(len, filled.values()))
    wide = {line: cells for line, cells in filled.items() if len(cells) > width / 2}
    wide = wide if width > 2 else {n: c for n, c in filled.items() if len(rows[n]) == width} or wide
    above_numbers = []
    for line, cells in wide.items():
        numbers = any(map(is_number, cells))
        if any(map(is_identifier, cells)) and (len(cells) == width or not numbers):
            above_numbers.append(line)
        elif numbers and above_numbers:
            break
        elif not numbers:
            above_numbers.append(line)
        elif len(cells) == width:
            break
    if not above_numbers:
        raise ValueError(
            f"Expected a header row that names the columns; line {next(iter(wide))} holds numbers. "
            "Add one."
        )
    return max(above_numbers, key=lambda n: (any(map(is_identifier, filled[n])), len(filled[n])))


def _under_header(rows: Rows, may_lack_corner: bool = False) -> pd.DataFrame:
    if len(rows) < 2:
        raise ValueError("Expected a header and rows below it; there are none. Check the file.")
    start = _header_line(rows)
    header = rows[start]
    body = {line: cells for line, cells in rows.items() if line > start and cells != header}
    if may_lack_corner and all(len(c) == len(header) + 1 for c in body.values()):
        # R's write.table gives row names no header cell.
        header = ["", *header] if any(cells[-1] for cells in body.values()) else header
    for line, cells in body.items():
        if any(cells[len(header) :]):
            raise ValueError(
                f"Expected {len(header)} cells in line {line}, as in the header; it has "
                f"{len(cells)}. Put quotes round any cell that contains the separator."
            )
    padded = [(cells + [""] * len(header))[: len(header)] for cells in body.values()]
    names = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(header)]
    table = pd.DataFrame(padded, index=list(body), columns=names, dtype=object)
    return table.loc[:, [bool(name) or any(table.iloc[:, i]) for i, name in enumerate(header)]]
