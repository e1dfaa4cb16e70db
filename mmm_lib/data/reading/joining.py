"""Which table row each scan has, and which scans the conditions of `where` keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.data.account import Account
from mmm_lib.data.people import person_keys
from mmm_lib.data.reading import conditions
from mmm_lib.data.reading.ids import id_columns, match_rows
from mmm_lib.data.reading.numbers import MISSING, typed
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.scores import PERSON_COLUMN, find_column, plain


@dataclass
class Joined:
    """Each of these has an entry for every scan, wanted or not."""

    ids: pd.Index  # as the table spells them
    rows: np.ndarray  # the position of the scan's row, or -1
    wanted: np.ndarray
    labels: list[Any]  # each says, in its own way, whose scan this is
    id_column: str | None = None


def join(
    ids: list[str] | None,
    n_scans: int,
    table: pd.DataFrame | None,
    options: ReadOptions,
    keep_unmatched: bool,
    account: Account,
) -> Joined:
    """Scans against a table of text. Scans with no `ids` are matched by position."""
    names = ids or [f"row {row + 1}" for row in range(n_scans)]
    if table is None:
        wanted = _meeting_all(names, pd.DataFrame(), [], {}, options, account)
        return Joined(
            pd.Index(names, name="id"), np.full(n_scans, -1), wanted, [person_keys(names)]
        )
    met = _rows_meeting(table, options)
    chosen = np.logical_and.reduce([np.ones(len(table), bool), *met.values()])
    if ids is None:
        column = _ids_by_position(table, n_scans, options, account)
        claims = [[row] for row in range(n_scans)]
    else:
        claims, column = match_rows(ids, table, chosen, options)
        account.matched_by = f"ID, in column {column!r}"
    rows = np.array([next((row for row in claim if chosen[row]), -1) for claim in claims])
    wanted = _meeting_all(names, table, claims, met, options, account)
    if ids is not None:
        account.scans_without_row = [ids[scan] for scan in np.flatnonzero(wanted & (rows < 0))]
        unclaimed = table[column][chosen & ~np.isin(np.arange(len(table)), rows)]
        account.rows_without_scan = [label or f"line {line}" for line, label in unclaimed.items()]
    if met or not keep_unmatched:
        account.exclude("No row in the table", len(account.scans_without_row))
        wanted &= rows >= 0

    if options.person_column is None:
        whose = [name for name in table.columns if PERSON_COLUMN.fullmatch(plain(name))]
    else:
        whose = [find_column(table.columns, options.person_column)]
    labels: list[Any] = [person_keys(names), np.where(rows < 0, np.nan, rows)]
    if column is not None:
        spelled = np.array(
            [a or b for a, b in zip(_cells(table[column], rows), names, strict=True)]
        )
        if ids is None or len(set(spelled[wanted])) == wanted.sum():
            names = spelled.tolist()
        whose.append(column)
    labels += [[key or None for key in person_keys(_cells(table[name], rows))] for name in whose]
    return Joined(pd.Index(names, name=column or "id"), rows, wanted, labels, column)


def _rows_meeting(table: pd.DataFrame, options: ReadOptions) -> dict[str, np.ndarray]:
    """For each condition on the table, the rows that meet it and those before it."""
    met: dict[str, np.ndarray] = {}
    rows = np.ones(len(table), bool)
    if options.where:
        values = typed(table, np.arange(len(table)), options, Account())
        values.index = table[next(iter(id_columns(table, options)), table.columns[0])]
    for text in options.where:
        condition = conditions.parse(text, table.columns)
        if not conditions.about_file_names(condition, table.columns):
            cells = values[find_column(table.columns, condition.column)]
            met[text] = rows = conditions.meeting(cells, condition, rows)
            if not rows.any():
                raise conditions.none_left(condition)
    return met


def _meeting_all(
    ids: Sequence[str],
    table: pd.DataFrame,
    claims: list[list[int]],
    met: dict[str, np.ndarray],
    options: ReadOptions,
    account: Account,
) -> np.ndarray:
    """The scans that no condition rules out. One with no row is left to be counted as such."""
    wanted = np.ones(len(ids), bool)
    for text in options.where:
        condition = conditions.parse(text, table.columns)
        if text in met:
            wanted &= [not claim or met[text][claim].any() for claim in claims]
        elif conditions.about_file_names(condition, table.columns):
            wanted = conditions.meeting(conditions.sessions_in(ids), condition, wanted)
        else:
            raise ValueError(
                f"Expected a table with the column of {text!r}; there is none. Give the "
                "phenotype table."
            )
        if not wanted.any() or (
            met and not any(c for c, w in zip(claims, wanted, strict=True) if w)
        ):
            raise conditions.none_left(condition)
        account.exclude_unless(text, account.n_kept - int(wanted.sum()))
    return wanted


def _ids_by_position(
    table: pd.DataFrame, n_scans: int, options: ReadOptions, account: Account
) -> str | None:
    """The table's column of IDs, if any, once it is safe to match by position."""
    if len(table) != n_scans:
        raise ValueError(
            f"The stack has {n_scans} scans and no IDs, and the table has {len(table)} rows, so "
            f"they cannot be matched by position. Name the scans with {option('ids')}."
        )
    account.matched_by = "position, as the stack has no IDs: check that both are in one order"
    named = id_columns(table, options)
    if not named and table.iloc[:, 0].str.match(r"(?i)sub\W?\w*\d").all():
        named = [table.columns[0]]
    return max(named, key=lambda name: table[name].nunique(), default=None)


def _cells(column: pd.Series, rows: np.ndarray) -> list[str]:
    text = np.append(column.to_numpy(), "")[rows]
    return ["" if cell.casefold() in MISSING else cell for cell in text]
