"""Everyone's connectivity: first who there is, and then the edges of those who are wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from mmm_lib.data.account import Account, Count
from mmm_lib.data.connectivity import MIN_TIME_POINTS, count_parcels, release_pages
from mmm_lib.data.parcel_order import order_by_name, parcel_places
from mmm_lib.data.reading import bids, edges, files, limits, stacks
from mmm_lib.data.reading.bids import RunFiles
from mmm_lib.data.reading.blocks import rewritten
from mmm_lib.data.reading.folders import CONN_SCAN, Folder, find_scans
from mmm_lib.data.reading.gaps import mean_of_runs
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.reading.text_files import are_numbered
from mmm_lib.data.reading.values import Edges, Origin
from mmm_lib.data.reading.vectors import vector_edges

Source = tuple[str, Callable[[], Stored]]  # what to call one run in a message, and how to get it


@dataclass
class Scans:
    fc: np.ndarray
    frames: np.ndarray  # NaN where it is not known
    parcels: tuple[str, ...] | None = None
    origins: set[Origin] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # of files and variables that held no series
    files: list[Path] = field(default_factory=list)
    censored: bool = False  # whether outliers files removed any volumes


@dataclass
class Listing:
    """The scans that a path holds, before any is converted."""

    n_scans: int
    ids: list[str] | None
    read: Callable[[np.ndarray], Scans]  # from the positions of the scans that are wanted
    folder: Folder | None = None
    table: pd.DataFrame | None = None  # phenotypes kept in the same file, as text
    mapped_bytes: int = 0  # of edges that can be used where they lie, on disk
    lists_beside: Callable[[], dict[Path, list[str]]] = dict  # of IDs that may be the stack's


def list_scans(path: Path, skip: Sequence[Path], options: ReadOptions, account: Account) -> Listing:
    with naming(path):
        folder = find_scans(path, skip, options, account)
    scans, ids = list(folder.scans.values()), list(folder.scans)
    first, n_runs = scans[0][0].files, sum(map(len, scans))
    if n_runs == len(first) == 1 and not bids.SCAN.match(first[0].name):
        account.files.append(str(first[0]))
        with naming(first[0]):
            listing = _one_file(first[0], ids[0], options, account)
        account.start("Scans found", listing.n_scans)
        return listing
    if options.ids is not None:
        if not CONN_SCAN.match(first[0].name):
            raise ValueError(f"{path}: these files' names give their IDs. Leave out --ids.")
        ids = stacks.stack_ids(path, None, len(scans), options, account) or ids
    if n_runs > len(scans):
        account.counts.append(Count("Runs found", 0, n_runs))
    account.start("Scans, with runs averaged" if n_runs > len(scans) else "Scans found", len(scans))
    return Listing(
        len(scans),
        ids,
        lambda rows: _read_files([scans[r] for r in rows], options, account),
        folder,
    )


def _read_files(scans: list[list[RunFiles]], options: ReadOptions, account: Account) -> Scans:
    runs = [run for scan in scans for run in scan]
    for run in runs:  # before the long part
        for file in run.files:
            with naming(file):
                limits.check_file(file, limits.MAX_SCAN_BYTES)
        account.files += [str(file) for file in (*run.files, run.outliers) if file]
    if len(runs) > len(scans):
        account.note("Averaged the runs of each session.")
    if any(run.n_volumes for run in runs):
        account.note("Read shortened matrices (desc-NNvolumes) where there was nothing else.")

    def source(run: RunFiles) -> Source:
        return " with ".join(map(str, run.files)), partial(files.load_run, run, options)

    found = _gather([[source(run) for run in scan] for scan in scans], options, account)
    found.files = [file for run in runs for file in run.files]
    if found.censored:
        account.note("Left out the volumes that each run's outliers file flags.")
        if lacking := [r for r in runs if bids.is_series(r.files[0]) and r.outliers is None]:
            raise ValueError(
                f"{lacking[0].files[0]}: Expected an _outliers.tsv file beside it, since other "
                "runs keep their censored volumes; there is none. Copy it from XCP-D's output."
            )
    return found


def _gather(sources: Sequence[Sequence[Source]], options: ReadOptions, account: Account) -> Scans:
    """One row a scan, the mean of its runs, in the parcels of the first."""
    scans, first = Scans(np.empty((0, 0)), np.full(len(sources), np.nan)), ""

    def read(run: Source, options: ReadOptions) -> Edges:
        nonlocal first
        name, load = run
        with naming(name):
            stored = load()
            found = edges.scan_edges(stored, options)
            names = _parcel_names(stored, len(found.values))
            if not scans.fc.size:
                limits.check_memory(4 * len(sources) * len(found.values))
                scans.fc, first = np.empty((len(sources), len(found.values)), np.float32), name
            scans.parcels = scans.parcels or names
            scans.origins |= found.origins
            scans.censored |= stored.censored
            if Origin.SERIES not in found.origins:
                scans.names += [Path(name).name, stored.variable]
            values = _like_first(found.values, names, scans, first, account)
            return Edges(values, found.origins, np.fmin(found.frames, stored.frames))

    def fill(row: int, options: ReadOptions) -> None:
        runs = [read(run, options) for run in sources[row]]
        scans.fc[row] = mean_of_runs([run.values for run in runs])
        used = [run for run in runs if not run.frames < MIN_TIME_POINTS] or runs  # NaN is unknown
        scans.frames[row] = sum(run.frames for run in used)

    undecided, unknown = [], None
    quiet = None if len(sources) > 1 else True
    for row in tqdm(range(len(sources)), "Reading", unit="scan", disable=quiet, leave=False):
        try:
            fill(row, options)
        except edges.UnknownScaleError as error:
            undecided.append(row)
            unknown = unknown or error.with_traceback(None)
    if unknown and Origin.FISHER_Z not in scans.origins:
        raise unknown
    for row in undecided:  # as the cohort's other matrices showed
        fill(row, options.model_copy(update={"fisher_z": True}))
    return scans


def _parcel_names(stored: Stored, n_edges: int) -> tuple[str, ...] | None:
    names = stored.parcels
    if names is None or len(names) == count_parcels(n_edges):
        return names
    if are_numbered(names) or len(names) in (n_edges, stored.values.size, *stored.values.shape):
        return None  # they label times or edges
    raise ValueError(
        f"Expected a name for each of {count_parcels(n_edges)} parcels; got {len(names)}. "
        "Save the names and the values again, together."
    )


def _like_first(
    row: np.ndarray, names: tuple[str, ...] | None, scans: Scans, first: str, account: Account
) -> np.ndarray:
    n_parcels = count_parcels(len(row))
    if len(row) != scans.fc.shape[1]:
        raise ValueError(
            f"Expected {count_parcels(scans.fc.shape[1])} parcels, as in {first}; got {n_parcels}. "
            "Use one atlas for everyone and keep its empty parcels, or move this file away."
        )
    if names is None or scans.parcels is None or names == scans.parcels:
        return row
    order = order_by_name(names, scans.parcels)
    account.note("Reordered parcels by name where they differed from the first file's.")
    return row[parcel_places(n_parcels, order)]


def _of_vectors(vectors: np.ndarray, stored: Stored, options: ReadOptions) -> Scans:
    fc, origins, _ = vector_edges(vectors, stored, options)
    parcels = _parcel_names(stored, fc.shape[1]) if stored.orientation is None else None
    return Scans(fc, np.full(len(fc), np.nan), parcels, origins)


def _one_file(path: Path, label: str, options: ReadOptions, account: Account) -> Listing:
    stored = files.load(path, options, limits.MAX_STACK_BYTES)
    stack = stacks.people_first(stored, options)
    if stack is None:
        source = (str(path), lambda: stored)
        own = stacks.stack_ids(path, None, 1, options, account) or [label]
        return Listing(
            1, own, lambda _: replace(_gather([[source]], options, account), files=[path])
        )

    def one(row: int) -> Stored:
        values = np.array(stack[row])
        release_pages(stored.values)
        return replace(stored, values=values)

    def read(rows: np.ndarray) -> Scans:
        with naming(path):
            if stack.ndim == 2:
                # Without a copy, a file stays on disk.
                vectors = stack if len(rows) == len(stack) else rewritten(stack, rows=rows)
                scans = _of_vectors(vectors, stored, options)
            else:
                sources = [[(f"scan {row + 1}", partial(one, row))] for row in rows]
                scans = _gather(sources, options, account)
        scans.names = [] if scans.origins == {Origin.SERIES} else [path.name, stored.variable]
        return replace(scans, files=[path])

    ids = stacks.stack_ids(path, stored.ids, len(stack), options, account)
    table = stored.table if stored.table is not None and len(stored.table) == len(stack) else None
    mapped = stack.nbytes if isinstance(stack, np.memmap) and stack.ndim == 2 else 0
    beside = partial(stacks.lists_beside, path, len(stack))
    return Listing(len(stack), ids, read, table=table, mapped_bytes=mapped, lists_beside=beside)
