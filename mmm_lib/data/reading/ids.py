"""Joining scans to table rows, however each side spells its IDs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mmm_lib.data.account import some
from mmm_lib.data.people import Scan, person_key, take_apart
from mmm_lib.data.reading.conditions import SESSION_COLUMN, session_key
from mmm_lib.data.reading.numbers import MISSING
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.scores import PERSON_COLUMN, SCAN_COLUMN, find_column, plain

SHORT_NUMBER = r"(0|[1-9]\d{0,2})([.,]0)?"


def _readings(scans: Sequence[str], rows: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Keys for both sides, from the most literal reading of the IDs to the loosest."""

    def keys(labels: Sequence[str]) -> list[str]:
        return [person_key(label) for label in labels]

    def long_numbers(labels: Sequence[str]) -> list[str]:
        numbers = [person_key("-".join(re.findall(r"\d{4,}", label))) for label in labels]
        owners = {(n, key) for n, key in zip(numbers, keys(labels), strict=True) if n}
        return numbers if len(owners) == len(dict(owners)) else [""] * len(labels)

    scan_keys, row_keys = keys(scans), keys(rows)
    if len(set(scan_keys)) < len(set(scans)):  # 01 and 001 are two people here
        yield list(scans), list(rows)
        return
    yield scan_keys, row_keys
    shared = os.path.commonprefix(list(scans))  # noqa: RUF071
    if word := re.match(r".*[\W_]|", shared)[0] if len(set(scans)) > 1 else "":  # type: ignore[index]
        yield keys([scan.removeprefix(word) for scan in scans]), row_keys  # fc_A12
    if letters := re.match(r"\D*", shared)[0]:  # type: ignore[index]
        yield keys([scan.removeprefix(letters) for scan in scans]), row_keys  # fc12
    yield keys([scan.split("_")[0] for scan in scans]), row_keys  # 100206_REST1_LR
    yield long_numbers(scans), row_keys  # Pitt_0050003 against 50003
    yield scan_keys, long_numbers(rows)


def _claims(scans: list[Scan], table: pd.DataFrame, column: str) -> tuple[list[list[int]], int]:
    """For each scan, the rows that claim it by this column; and how loose a reading that took."""
    rows = [take_apart("" if cell.casefold() in MISSING else cell) for cell in table[column]]
    for name, cells in table.items():
        if SESSION_COLUMN.fullmatch(plain(name)):
            sessions = [session_key(cell) for cell in cells]
            if set(sessions) & {scan.session for scan in scans} - {""}:
                rows = [
                    row._replace(session=row.session or session)
                    for row, session in zip(rows, sessions, strict=True)
                ]
    best: tuple[list[list[int]], int] = ([[] for _ in scans], 0)
    readings = _readings([scan.person for scan in scans], [row.person for row in rows])
    for looseness, (scan_keys, row_keys) in enumerate(readings):
        places: dict[str, list[int]] = defaultdict(list)
        for place, key in enumerate(row_keys):
            places[key] += [place] * bool(key)
        claims = [
            [place for place in places[key] if _same_occasion(scan, rows[place])]
            for scan, key in zip(scans, scan_keys, strict=True)
        ]
        if _count(claims) > _count(best[0]):
            best = claims, looseness
        if all(claims):
            break
    return best


def _same_occasion(scan: Scan, row: Scan) -> bool:
    return all(a == b or not a or not b for a, b in zip(scan[1:], row[1:], strict=True))


def _count(claims: list[list[int]]) -> int:
    return sum(map(bool, claims))


def id_columns(table: pd.DataFrame, options: ReadOptions) -> list[str]:
    """The column given, or else those whose names say that they hold IDs."""
    if options.id_column is not None:
        return [find_column(table.columns, options.id_column)]
    named = [c for kind in (PERSON_COLUMN, SCAN_COLUMN) for c in table if kind.fullmatch(plain(c))]
    return [find_column(table.columns, column) for column in named]


def match_rows(
    ids: Sequence[str], table: pd.DataFrame, chosen: np.ndarray, options: ReadOptions
) -> tuple[list[list[int]], str]:
    """The rows that claim each scan, at most one of them `chosen`; and the column that matched."""
    scans = [take_apart(label) for label in ids]
    named = id_columns(table, options)
    found = {column: _claims(scans, table, column) for column in named}
    if options.id_column is None and not any(_count(claims) for claims, _ in found.values()):
        # A column of bare numbers could match by chance, so only the first is tried.
        others = [
            column
            for place, (column, cells) in enumerate(table.items())
            if table.columns.get_indexer_for([column]).size == 1
            and (place == len(named) == 0 or cells.str.contains(r"[A-Za-z].*\d").any())
        ]
        found |= {column: _claims(scans, table, column) for column in others}
    column = max(found, key=lambda c: (_count(found[c][0]), -found[c][1]), default=table.columns[0])
    claims = found[column][0] if found else []
    # CONN numbers people in the order they were added, so a gap in the IDs shifts the rest.
    counted = all(re.fullmatch(r"Subject\d{3,}", label) for label in ids)
    if counted and _count(claims) < min(len(ids), len(table)):
        raise ValueError(
            f"Expected a row for each of CONN's subject numbers ({some(ids, 3)}); column "
            f"{column!r} has {some(table[column], 3)}. List the IDs in CONN's order, one a line, "
            f"and give {option('ids')}."
        )
    if not _count(claims):
        raise ValueError(
            f"Expected IDs that match the scans' ({some(ids, 3)}); column {column!r} has "
            f"{some(table[column], 3)}. Name the right column with {option('id_column')}."
        )
    # The whole column counts: the rows that match may all lie far down a long table.
    short = table[column][table[column].str.fullmatch(SHORT_NUMBER)]
    if column not in named and len(short):
        raise ValueError(
            f"Expected a column of IDs. Column {column!r} matches some scans, but its numbers "
            f"({some(short, 3)}) could be row numbers or scores. Name the IDs' column with "
            f"{option('id_column')}."
        )
    for other, (rival, _) in found.items():
        differ = any(a and b and not {*a} & {*b} for a, b in zip(claims, rival, strict=True))
        if differ and _count(rival) >= _count(claims) / 2:
            raise ValueError(
                f"Expected one column of IDs; {column!r} and {other!r} both match the scans, but "
                f"to different rows. Choose one with {option('id_column')}."
            )
    for label, claim in zip(ids, claims, strict=True):
        if len(places := [row for row in claim if chosen[row]]) > 1:
            raise ValueError(
                f"Expected one row for scan {label}; lines {some(table.index[places])} all claim "
                f"it in column {column!r}. Keep one row a scan, or add a session column."
            )
    return claims, column
