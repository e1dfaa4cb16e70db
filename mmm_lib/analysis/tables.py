"""Tables that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

FORMULA = re.compile(r"\s*[-+=@]")
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Tab-separated, or comma-separated for ``.csv``. Text that would run as a formula gets a '."""
    texts = [name for name, cells in table.items() if cells.dtype.kind not in "biuf"]
    safe = table.assign(**{name: table[name].map(_as_text) for name in texts})
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    safe.to_csv(path, sep=separator, index=False, na_rep="n/a", float_format="%.10g")


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
