"""`read_cohort`: connectivity and a table, joined, with an account of what was done."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from mmm_lib.data.account import Account
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.people import join_groups, person_keys, same_scans
from mmm_lib.data.reading.atlas_tables import name_parcels
from mmm_lib.data.reading.gaps import compact, find_gaps
from mmm_lib.data.reading.ids import id_columns, match_rows
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.numbers import MISSING, typed
from mmm_lib.data.reading.options import ReadOptions, marked_simulated, option
from mmm_lib.data.reading.scans import Scans, read_scans
from mmm_lib.data.reading.tables import read_table
from mmm_lib.data.scores import PERSON_COLUMN, find_column, plain
from mmm_lib.storage import PathLike

STAYS_ON_DISK_BYTES = 256 * 2**20


def read_cohort(
    fc_path: PathLike,
    phenotypes_path: PathLike | None = None,
    *,
    name: str | None = None,
    keep_unmatched: bool = False,
    **options: Any,
) -> Cohort:
    """Read connectivity and phenotypes, and join them by ID.

    Parameters
    ----------
    fc_path : path
        A stack of everyone, or a folder or glob of one file a scan: matrices, edge vectors or
        time series.
    phenotypes_path : path, optional
        A CSV, TSV or xlsx table. Without one, the cohort has IDs and no phenotypes.
    name : str, optional
        By default, the name of the file or folder.
    keep_unmatched : bool
        Keep scans that have no table row, with every phenotype missing.
    **options
        The fields of `ReadOptions`, for what a file cannot tell.

    Returns
    -------
    Cohort
        In the order of the scans. Its `account` says who was matched, left out and filled.
    """
    settings, account = _checked(options), Account()
    path = Path(fc_path).expanduser()
    table_path = path if phenotypes_path is None else Path(phenotypes_path).expanduser()
    table = None if phenotypes_path is None else read_table(table_path, settings)
    others = [settings.ids, settings.atlas_table, None if table is None else table_path]
    scans = read_scans(path, [file for file in others if file], settings, account)
    scans = name_parcels(scans, settings, account)
    if table is not None:
        account.files.append(str(table_path))
    elif scans.table is not None:
        table = scans.table
    with naming(table_path):
        phenotypes, matched, labels = _join(scans, table, settings, account)
    ids = phenotypes.index
    with naming(path):
        usable = find_gaps(scans.fc, ids, matched | keep_unmatched, settings, account)
    account.n_scans, account.n_kept = len(ids), int(usable.sum())

    fc, kept = scans.fc, usable
    on_disk = isinstance(fc, np.memmap) and fc.nbytes > STAYS_ON_DISK_BYTES
    if on_disk and table is not None and not usable.all() and not keep_unmatched:
        phenotypes = phenotypes.mask(np.broadcast_to(~usable[:, None], phenotypes.shape))
        kept = np.ones(len(fc), bool)
        account.note("The stack stays on disk, so unused scans keep their rows, with no phenotype.")
    elif not usable.all() or (account.filled and not on_disk):
        fc = compact(fc, usable)

    by_id = join_groups(labels)[kept]
    pairs = [(a, b) for a, b in same_scans(fc) if by_id[a] != by_id[b]]
    account.same_scans = [list(ids[kept][[a, b]]) for a, b in pairs]
    if (n_people := len(set(by_id))) < len(fc):
        account.note(f"The scans are of {n_people} people; each person's stay in one fold.")
    return Cohort(
        name
        or next(p.stem for p in (path.absolute(), *path.absolute().parents) if "*" not in p.name),
        fc,
        phenotypes[kept],
        parcels=scans.parcels,
        groups=join_groups([by_id], pairs),
        account=account,
        simulated=marked_simulated(path),
    )


def _checked(options: dict[str, Any]) -> ReadOptions:
    try:
        return ReadOptions(**options)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"Cannot use the reading option {first['loc'][0]}={first['input']!r}: {first['msg']}. "
            f"The options are {', '.join(ReadOptions.model_fields)}."
        ) from None


def _rows_by_position(
    table: pd.DataFrame, n_scans: int, options: ReadOptions, account: Account
) -> tuple[np.ndarray, str | None]:
    if len(table) != n_scans:
        raise ValueError(
            f"The stack has {n_scans} scans and no IDs, and the table has {len(table)} rows, so "
            f"they cannot be matched by position. Name the scans with {option('ids')}."
        )
    account.matched_by = "position, as the stack has no IDs: check that both are in one order"
    named = id_columns(table, options)
    if not named and table.iloc[:, 0].str.match(r"(?i)sub\W?\w*\d").all():
        named = [table.columns[0]]
    return np.arange(n_scans), max(named, key=lambda name: table[name].nunique(), default=None)


def _rows_by_id(
    table: pd.DataFrame, ids: list[str], options: ReadOptions, account: Account
) -> tuple[np.ndarray, str]:
    rows, column = match_rows(ids, table, options)
    account.matched_by = f"ID, in column {column!r}"
    account.scans_without_row = [ids[scan] for scan in np.flatnonzero(rows < 0)]
    unclaimed = table[column].drop(table.index[rows[rows >= 0]])
    account.rows_without_scan = [label or f"line {line}" for line, label in unclaimed.items()]
    return rows, column


def _cells(column: pd.Series, rows: np.ndarray) -> list[str]:
    text = np.append(column.to_numpy(), "")[rows]
    return ["" if cell.casefold() in MISSING else cell for cell in text]


def _join(
    scans: Scans, table: pd.DataFrame | None, options: ReadOptions, account: Account
) -> tuple[pd.DataFrame, np.ndarray, list[Any]]:
    """Phenotypes in the order of the scans, who has a row, and labels of whose scan each is."""
    n_scans = len(scans.fc)
    ids = scans.ids or [f"row {row + 1}" for row in range(n_scans)]
    if table is None:
        nothing = pd.DataFrame(index=pd.Index(ids, name="id"))
        return nothing, np.full(n_scans, True), [person_keys(ids)]
    if scans.ids is None or table is scans.table:
        rows, column = _rows_by_position(table, n_scans, options, account)
    else:
        rows, column = _rows_by_id(table, ids, options, account)
    if options.person_column is None:
        whose = [name for name in table.columns if PERSON_COLUMN.fullmatch(plain(name))]
    else:
        whose = [find_column(table.columns, options.person_column)]
    labels: list[Any] = [person_keys(ids), np.where(rows < 0, np.nan, rows)]
    if column is not None:
        spelled = [a or b for a, b in zip(_cells(table[column], rows), ids, strict=True)]
        ids = spelled if scans.ids is None or len(set(spelled)) == n_scans else ids
        whose.append(column)
    labels += [[key or None for key in person_keys(_cells(table[name], rows))] for name in whose]
    phenotypes = typed(table.drop(columns=column or []), rows, options, account)
    return phenotypes.set_axis(pd.Index(ids, name=column or "id")), rows >= 0, labels
