"""Which table row each scan has, and which scans the conditions of `where` keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.data.account import Account, some
from mmm_lib.data.people import person_keys
from mmm_lib.data.reading import conditions
from mmm_lib.data.reading.folders import natural_key
from mmm_lib.data.reading.ids import id_columns, looks_like_ids, match_rows
from mmm_lib.data.reading.numbers import MISSING, typed
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.scans import Listing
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
    listing: Listing,
    table: pd.DataFrame | None,
    in_order: bool,
    options: ReadOptions,
    keep_unmatched: bool,
    account: Account,
) -> Joined:
    """Scans to rows of text: by ID, or by position if it is `in_order` or they have none."""
    n_scans, ids = listing.n_scans, None if in_order else listing.ids
    names = listing.ids or [f"row {row + 1}" for row in range(n_scans)]
    if table is None:
        wanted = _meeting_all(names, pd.DataFrame(), [], {}, options, account)
        return Joined(
            pd.Index(names, name="id"), np.full(n_scans, -1), wanted, [person_keys(names)]
        )
    met = _rows_meeting(table, options)
    chosen = np.logical_and.reduce([np.ones(len(table), bool), *met.values()])
    other_visit = _other_visit(ids or [], table, chosen, options)
    if ids is None:
        column = _ids_by_position(table, listing, in_order, options, account)
        claims = [[row] for row in range(n_scans)]
    else:
        of_files = listing.folder is not None
        claims, column = match_rows(
            ids, table.drop(columns=other_visit or []), chosen, of_files, options
        )
        account.matched_by = f"ID, in column {column!r}"
    rows = np.array([next((row for row in claim if chosen[row]), -1) for claim in claims])
    wanted = _meeting_all(names, table, claims, met, options, account)
    if other_visit:
        _check_one_session(list(compress(names, wanted)), other_visit, account)
    if ids is not None:
        account.scans_without_row = [ids[scan] for scan in np.flatnonzero(wanted & (rows < 0))]
        unclaimed = table[column][chosen & ~np.isin(np.arange(len(table)), rows)]
        scanned = {"", *table[column].iloc[rows[rows >= 0]]}  # as at another visit
        account.rows_without_scan = [
            f"{label} line {line}".strip() if label in scanned else label
            for line, label in unclaimed.items()
        ]
    if met or not keep_unmatched:
        account.exclude("No row in the table", len(account.scans_without_row))
        wanted &= rows >= 0

    if options.person_column is None:
        whose = [name for name in table.columns if PERSON_COLUMN.fullmatch(plain(name))]
    else:
        whose = [find_column(table.columns, options.person_column)]
    labels: list[Any] = [person_keys(names), np.where(rows < 0, np.nan, rows)]
    if column is not None:
        cells = _cells(table[column], rows)
        spelled = np.array([cell or name for cell, name in zip(cells, names, strict=True)])
        if ids is None or len(set(spelled[wanted])) == wanted.sum():
            names = spelled.tolist()
        whose.append(column)
    labels += [[key or None for key in person_keys(_cells(table[name], rows))] for name in whose]
    return Joined(pd.Index(names, name=column or "id"), rows, wanted, labels, column)


def _other_visit(
    ids: Sequence[str], table: pd.DataFrame, chosen: np.ndarray, options: ReadOptions
) -> str | None:
    """The session column, if a condition on it chose a visit at which nobody was scanned."""
    named = {plain(conditions.parse(text, table.columns).column) for text in options.where}
    for column, cells in table.items():
        if plain(column) in named and conditions.is_session(column):
            scanned = {conditions.scan_of(label).session for label in ids} - {""}
            if scanned and scanned.isdisjoint(map(conditions.session_key, cells[chosen])):
                return str(column)
    return None


def _check_one_session(ids: Sequence[str], column: str, account: Account) -> None:
    sessions = sorted(conditions.sessions_in(ids).dropna().unique())
    if len(sessions) > 1:
        name = "ses" if plain(column) == "session" else "session"
        raise ValueError(
            f"Expected scans of one session for the rows chosen by {column!r}; they are of "
            f"{some(sessions)}. Add a condition, as in {option('where', f'{name}={sessions[0]}')}."
        )
    account.note(f"Joined scans of session {some(sessions)} to rows with another {column!r}.")


def _rows_meeting(table: pd.DataFrame, options: ReadOptions) -> dict[str, np.ndarray]:
    """For each condition on the table, the rows that meet it and those before it."""
    met: dict[str, np.ndarray] = {}
    rows = np.ones(len(table), bool)
    if options.where:
        values = typed(table, np.arange(len(table)), options, Account())
        named = id_columns(table, options)  # to name a row whose cell is refused
        values.index = pd.Index(table[named[0]] if named else table.iloc[:, 0])
    for text in options.where:
        condition = conditions.parse(text, table.columns)
        if not conditions.about_file_names(condition, table.columns):
            cells = values[find_column(table.columns, condition.column)]
            met[text] = rows = conditions.meeting(cells, condition, rows, options.missing)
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
        if not wanted.any() or (met and not any(compress(claims, wanted))):
            raise conditions.none_left(condition)
        account.exclude_unless(text, account.n_kept - int(wanted.sum()))
    return wanted


def _ids_by_position(
    table: pd.DataFrame, listing: Listing, in_order: bool, options: ReadOptions, account: Account
) -> str | None:
    """The table's column of IDs, if any, once it is safe to match by position."""
    remedy = (
        f"List the IDs in the stack's order, one a line, and give that file with {option('ids')}."
    )
    if len(table) != listing.n_scans:
        raise ValueError(
            f"The stack has {listing.n_scans} scans and no IDs, and the table has {len(table)} "
            f"rows, so they cannot be matched by position. {remedy}"
        )
    named = id_columns(table, options) or [
        name for n, (name, cells) in enumerate(table.items()) if looks_like_ids(cells, n == 0)
    ]
    column = max(named, key=lambda name: table[name].nunique(), default=None)
    if in_order:
        account.matched_by = "position, as the table lists the scans in order"
        return column
    # Row numbers under a name such as id are always sorted, so every column of people must be.
    for name in [name for name in named if PERSON_COLUMN.fullmatch(plain(name))] or named:
        labels = [cell for cell in table[name] if cell.casefold() not in MISSING]
        if not any(labels == sorted(labels, key=key) for key in (str, str.casefold, natural_key)):
            raise ValueError(
                f"The stack has no IDs, and those in column {name!r} are not sorted "
                f"({some(labels, 3)}), so the two may be in different orders. {remedy} If you "
                "know that the stack is in the table's order, that file can be the table itself."
            )
        keys = person_keys(labels)
        for file, listed in listing.lists_beside().items():
            if (others := person_keys(listed)) != keys and sorted(others) == sorted(keys):
                raise ValueError(
                    f"The stack has no IDs, and {file.name} beside it lists the table's in another "
                    f"order. If that is the stack's order, give {option('ids', str(file))}; if "
                    "the stack is in the table's order, give the table itself instead."
                )
    account.matched_by = "position, as the stack has no IDs: check that both are in one order"
    return column


def _cells(column: pd.Series, rows: np.ndarray) -> list[str]:
    text = np.append(column.to_numpy(), "")[rows]
    return ["" if cell.casefold() in MISSING else cell for cell in text]
