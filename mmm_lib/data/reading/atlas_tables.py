"""Naming and ordering parcels by the user's atlas table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mmm_lib.data import atlas
from mmm_lib.data.account import Account, some
from mmm_lib.data.atlas import Atlas
from mmm_lib.data.atlas_files import (
    NAME_COLUMNS,
    NETWORK_COLUMNS,
    atlas_in_file_names,
    atlas_of_data,
    atlas_of_names,
)
from mmm_lib.data.connectivity import count_parcels
from mmm_lib.data.parcel_order import order_in_data, parcel_places
from mmm_lib.data.reading.blocks import rewritten
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.numbers import MISSING
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.data.reading.scans import Scans
from mmm_lib.data.reading.tables import read_table
from mmm_lib.data.reading.text_files import NUMBERED, are_numbered
from mmm_lib.data.scores import plain

Arrangement = tuple[Sequence[int], Sequence[str]]  # where each new parcel was, and its name


def name_parcels(
    scans: Scans, given: Atlas | None, options: ReadOptions, account: Account
) -> tuple[Scans, Atlas | None]:
    """Scans with true parcel names or none, in the atlas table's order; and their atlas."""
    n_parcels = count_parcels(scans.fc.shape[1])
    in_file_names = atlas_in_file_names(scans.files, n_parcels)
    scans, networks = _by_table(scans, options, account)
    found = given or (atlas_of_names(scans.parcels) if scans.parcels else None)
    if found is None and in_file_names:
        account.note(f"Took the atlas to be {in_file_names}, from the files' names.")
    known = found or in_file_names
    whole = None if known is None else atlas_of_data(known, n_parcels, scans.parcels)
    if networks is None or options.atlas_table is None or scans.parcels is None:
        return scans, whole
    if whole is None:
        return scans, Atlas.of_names(options.atlas_table.name, scans.parcels, networks)
    return scans, replace(whole, networks=networks)


def _by_table(
    scans: Scans, options: ReadOptions, account: Account
) -> tuple[Scans, tuple[str, ...] | None]:
    """The scans as the atlas table names them, and the networks that it gives."""
    if scans.parcels is not None and are_numbered(scans.parcels):
        numbers = [int(NUMBERED.sub(r"\1", label)) for label in scans.parcels]
        scans = _reordered(scans, np.argsort(numbers, kind="stable").tolist(), None)
    if options.atlas_table is None:
        return scans, None
    table = read_table(options.atlas_table, ReadOptions()).rename(columns=plain)
    table = table.loc[:, ~table.columns.duplicated()]
    account.files.append(str(options.atlas_table))
    with naming(options.atlas_table):
        column = next((name for name in NAME_COLUMNS if name in table), None)
        if column is None:
            raise ValueError(
                f"Expected a column 'name' or 'label' in the atlas table; it has {some(table)}. "
                "Rename the column of parcel names."
            )
        table = table.assign(name=table[column])
        network = next((name for name in NETWORK_COLUMNS if name in table), None)
        if {"index17network", "index7networkorder"} & {*table}:
            order, names = _to_paper_order(scans, table, account)
            network = None  # the new names say it, for the new order
        else:
            order, names = _as_listed(scans, table[table["name"].map(plain) != "background"])
    moved = sum(new != old for new, old in enumerate(order))
    account.note(f"Named the parcels from {options.atlas_table.name}, and moved {moved} of them.")
    scans = _reordered(scans, order, tuple(names))
    if network is None:
        return scans, None
    networks = dict(zip(table["name"], table[network], strict=True))
    listed = (networks[name] for name in names)
    return scans, tuple("Other" if name.casefold() in MISSING else name for name in listed)


def _reordered(scans: Scans, order: Sequence[int], names: tuple[str, ...] | None) -> Scans:
    fc = scans.fc
    if list(order) != sorted(order):
        places = parcel_places(len(order), order)
        fc = rewritten(fc, lambda block: block[:, places])
    return replace(scans, fc=fc, parcels=names)


def _as_listed(scans: Scans, table: pd.DataFrame) -> Arrangement:
    n_parcels = count_parcels(scans.fc.shape[1])
    if len(table) != n_parcels:
        raise ValueError(
            f"Expected a row for each of the data's {n_parcels} parcels; the table has "
            f"{len(table)}. Give the table of the atlas that made the data."
        )
    if scans.parcels is None:
        numbers = pd.to_numeric(table.get("index", table.index), errors="coerce")
        return range(n_parcels), list(table["name"].iloc[np.argsort(numbers, kind="stable")])
    place = {atlas.parcel_key(name): old for old, name in enumerate(scans.parcels)}
    for _, cells in table.items():
        if {*cells.map(atlas.parcel_key)} == place.keys() and len(place) == n_parcels:
            return [place[atlas.parcel_key(cell)] for cell in cells], list(table["name"])
    raise ValueError(
        f"Expected a column with the data's parcel names ({some(scans.parcels, 3)}); none has "
        "them all. Add one, beside the 'name' that the source models use."
    )


def _cortex(table: pd.DataFrame) -> pd.DataFrame:
    """Schaefer's 400 in 17-network order, with `place7` and a 17-network `name`."""
    rows_in_7 = "index17network" in table
    other = table["index17network" if rows_in_7 else "index7networkorder"]
    cortex = table[~other.str.casefold().isin(MISSING)]
    own = np.arange(len(cortex)) + 1
    if "index" in table:
        own = pd.to_numeric(cortex["index"], errors="coerce")
    places = [np.asarray(own), pd.to_numeric(other[cortex.index], errors="coerce").to_numpy()]
    if any(sorted(side) != list(range(1, atlas.N_CORTICAL + 1)) for side in places):
        raise ValueError(
            f"Expected each of {atlas.N_CORTICAL} cortical parcels once in both orders; the table "
            f"maps {len(cortex)}. Give the table of Schaefer's 400, unmodified."
        )
    place7, place17 = places if rows_in_7 else places[::-1]
    cortex = cortex.assign(place7=place7.astype(int) - 1).iloc[np.argsort(place17)]
    if rows_in_7:
        names = cortex.get("label17network", atlas.paper_parcels()[: atlas.N_CORTICAL])
        cortex = cortex.assign(name7=cortex["name"], name=names)
    return cortex


def _to_paper_order(scans: Scans, table: pd.DataFrame, account: Account) -> Arrangement:
    cortex, n_parcels = _cortex(table), count_parcels(scans.fc.shape[1])
    if n_parcels not in (atlas.N_CORTICAL, atlas.N_PARCELS, len(table)):
        raise ValueError(
            f"Expected data of {atlas.N_CORTICAL}, {atlas.N_PARCELS} or {len(table)} parcels for "
            f"this table; they have {n_parcels}. Give the table of the atlas that made the data."
        )
    by_order = {7: list(cortex["place7"]), 17: list(range(atlas.N_CORTICAL))}
    if scans.parcels is None:
        # The data decide where they can, so that data already in order are not shuffled again.
        shown = order_in_data(scans.fc)
        current = shown or (7 if "index17network" in table else 17)
        evidence = "show" if shown else "do not show their order, so were taken to be in"
        account.note(f"The data {evidence} {current}-network order.")
        rest = list(table["name"].drop(cortex.index))[: n_parcels - atlas.N_CORTICAL]
        if n_parcels == atlas.N_PARCELS:
            rest = list(atlas.SUBCORTEX)
            account.note("The last 19 parcels were taken to be in the paper's order.")
        return [*by_order[current], *range(atlas.N_CORTICAL, n_parcels)], [*cortex["name"], *rest]
    order = _cortex_by_name(scans.parcels, cortex) or by_order.get(
        atlas.named_order(scans.parcels) or 0
    )
    if order is None:
        raise ValueError(
            f"Expected the table to list the data's parcels ({some(scans.parcels, 3)}); it has "
            f"{some(table['name'], 3)}. Give the table of the atlas that made the data."
        )
    rank = {atlas.parcel_key(name): place for place, name in enumerate(atlas.SUBCORTEX)}
    names, others = scans.parcels, sorted({*range(n_parcels)} - {*order})
    if {atlas.parcel_key(names[old]) for old in others} == rank.keys():
        others.sort(key=lambda old: rank[atlas.parcel_key(names[old])])
    return [*order, *others], [*cortex["name"], *(names[old] for old in others)]


def _cortex_by_name(names: Sequence[str], cortex: pd.DataFrame) -> list[int] | None:
    def key(name: object) -> str:
        return str(name).casefold().removeprefix("7networks_").removeprefix("17networks_")

    place = {key(name): old for old, name in enumerate(names)}
    for _, cells in cortex.items():
        if cells.is_unique and all(key(cell) in place for cell in cells):
            return [place[key(cell)] for cell in cells]
    return None
