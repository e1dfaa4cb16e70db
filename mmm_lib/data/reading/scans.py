"""Everyone's connectivity, from a stack or from one file a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from mmm_lib.data.account import Account, some
from mmm_lib.data.atlas import N_CORTICAL
from mmm_lib.data.connectivity import count_parcels, release_pages
from mmm_lib.data.parcel_order import order_by_name, parcel_places
from mmm_lib.data.reading import binary_files, edges, limits
from mmm_lib.data.reading.folders import CONN_SCAN, Run, find_scans
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.reading.tables import read_text
from mmm_lib.data.reading.text_files import are_numbered, read_text_array
from mmm_lib.data.scores import is_identifier

READERS = {
    ".npy": binary_files.read_npy,
    ".npz": binary_files.read_npz,
    ".mat": binary_files.read_mat,
    ".nii": binary_files.read_cifti,
    **dict.fromkeys((".tsv", ".csv", ".txt", ".1d"), read_text_array),
}
Source = tuple[str, Callable[[], Stored]]  # what to call one run in a message, and how to get it


@dataclass
class Scans:
    fc: np.ndarray
    ids: list[str] | None = None
    parcels: tuple[str, ...] | None = None
    table: pd.DataFrame | None = None  # phenotypes kept in the same file, as text


def read_scans(path: Path, skip: Sequence[Path], options: ReadOptions, account: Account) -> Scans:
    with naming(path):
        found = find_scans(path, skip, options.atlas_table is not None, account)
    files = [file for runs in found.values() for run in runs for file in run]
    account.files += map(str, files)
    if len(files) == 1:
        with naming(files[0]):
            return _read_one_file(files[0], next(iter(found)), options, account)
    ids: list[str] | None = list(found)
    if options.ids is not None:
        if not CONN_SCAN.match(files[0].name):
            raise ValueError(f"{path}: these files' names give their IDs. Leave out --ids.")
        ids = _stack_ids(path, None, len(found), options, account)
    for file in files:  # before the long part
        with naming(file):
            limits.check_file(file, limits.MAX_SCAN_BYTES)
    if len(found) < sum(map(len, found.values())):
        account.note("Averaged the runs of each session.")
    sources = [
        [(" with ".join(map(str, run)), partial(_load_run, run, options)) for run in runs]
        for runs in found.values()
    ]
    return replace(_gather(sources, options, account), ids=ids)


def _load(path: Path, options: ReadOptions, limit: int) -> Stored:
    if path.suffix.lower() not in READERS:
        raise ValueError(f"Expected a name ending in {some(READERS, 10)}. Convert or rename it.")
    limits.check_file(path, limit)
    stored = READERS[path.suffix.lower()](path, options, limit)
    values = stored.values
    if values.dtype.kind not in "fiu" or values.size < 2:
        raise ValueError(
            f"Expected an array of real numbers; got {values.dtype} of shape {values.shape}. "
            "Save the connectivity as floats."
        )
    return stored


def _load_run(run: Run, options: ReadOptions) -> Stored:
    stored, *subcortex = (_load(file, options, limits.MAX_SCAN_BYTES) for file in run)
    if stored.values.ndim == 3:
        stored.values = np.squeeze(stored.values)
    for deep in subcortex:
        if len(deep.values) != len(stored.values) or not (stored.parcels and deep.parcels):
            raise ValueError(
                "Expected named time series of one length; got shapes "
                f"{stored.values.shape} and {deep.values.shape}. Take both from one XCP-D run."
            )
        stored.values = np.hstack([stored.values[:, :N_CORTICAL], deep.values])
        stored.parcels = stored.parcels[:N_CORTICAL] + deep.parcels
    return stored


def _gather(sources: Sequence[Sequence[Source]], options: ReadOptions, account: Account) -> Scans:
    """One row a scan, the mean of its runs, in the parcels of the first."""
    scans, first = Scans(np.empty((0, 0))), ""

    def read(run: Source, options: ReadOptions) -> np.ndarray:
        nonlocal scans, first
        name, load = run
        with naming(name):
            stored = load()
            row = edges.scan_edges(stored, options, account)
            names = _parcel_names(stored, len(row))
            if not scans.fc.size:
                limits.check_memory(4 * len(sources) * len(row))
                scans, first = Scans(np.empty((len(sources), len(row)), np.float32)), name
            scans.parcels = scans.parcels or names
            return _like_first(row, names, scans, first, account)

    undecided = []
    quiet = None if len(sources) > 1 else True
    for row, runs in enumerate(tqdm(sources, "Reading", unit="scan", disable=quiet, leave=False)):
        try:
            mean = _mean([read(run, options) for run in runs])
            scans.fc[row] = mean
        except edges.UnknownScaleError as error:
            undecided.append(row)
            unknown = error.with_traceback(None)
    if undecided and edges.CONVERTED not in account.notes:
        raise unknown
    as_z = options.model_copy(update={"fisher_z": True})  # as the cohort's other matrices showed
    for row in undecided:
        scans.fc[row] = _mean([read(run, as_z) for run in sources[row]])
    return scans


def _mean(runs: list[np.ndarray]) -> np.ndarray:
    """Each edge's mean over the runs that have it."""
    if len(runs) == 1:
        return runs[0]
    values = np.nan_to_num(runs)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0) / np.count_nonzero(values, axis=0)


def _parcel_names(stored: Stored, n_edges: int) -> tuple[str, ...] | None:
    names = stored.parcels
    if names is None or len(names) == count_parcels(n_edges):
        return names
    if are_numbered(names) or len(names) in (n_edges, stored.values.size):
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
            "Use one atlas for everyone and keep its empty parcels, or give a glob that picks one."
        )
    if names is None or scans.parcels is None or names == scans.parcels:
        return row
    order = order_by_name(names, scans.parcels)
    account.note("Reordered parcels by name where they differed from the first file's.")
    return row[parcel_places(n_parcels, order)]


def _read_one_file(path: Path, label: str, options: ReadOptions, account: Account) -> Scans:
    stored = _load(path, options, limits.MAX_STACK_BYTES)
    stack = _people_first(stored, options)
    if stack is None:
        return replace(_gather([[("", lambda: stored)]], options, account), ids=[label])
    if stack.ndim == 2:
        fc = edges.vector_edges(stack, stored, options, account)
        named = stored.orientation is None
        scans = Scans(fc, parcels=_parcel_names(stored, fc.shape[1]) if named else None)
    else:

        def load(row: int) -> Stored:
            values = np.array(stack[row])
            release_pages(stored.values)
            return replace(stored, values=values)

        sources = [[(f"scan {row + 1}", partial(load, row))] for row in range(len(stack))]
        scans = _gather(sources, options, account)
    scans.ids = _stack_ids(path, stored.ids, len(stack), options, account)
    if stored.phenotypes is not None and len(stored.phenotypes) == len(stack):
        scores = pd.DataFrame(stored.phenotypes.reshape(len(stack), -1))
        scans.table = scores.map("{:.17e}".format).rename(columns=lambda place: f"y{place + 1}")
    return scans


def _people_first(stored: Stored, options: ReadOptions) -> np.ndarray | None:
    """The file's array with people on the first axis; None if it holds one scan."""
    values = stored.values
    if values.ndim > 3:
        raise ValueError(
            f"Expected at most three axes; got shape {values.shape}. Save one scan a person."
        )
    if values.ndim == 3:
        last = np.moveaxis(values, 2, 0)
        layouts = [last, values] if stored.matlab else [values, last]
        matrices = [stack for stack in layouts if _holds_matrices(stack)]
        return (matrices or [s for s in layouts if s.shape[1] == s.shape[2]] or layouts)[0]
    if values.ndim < 2 or stored.holds or options.orientation:
        return None
    n_rows, n_columns = values.shape
    if min(values.shape) == 1:
        return values.reshape(1, -1) if stored.ids else None
    corner = np.asarray(values[: min(n_columns, 64), : min(n_rows, 64)])
    if len(corner) > 2 and corner.any() and edges.symmetric(corner) is not None:
        return None
    # Time series can have a triangular number of parcels or times too, but not 5,000 parcels.
    like_r = options.fisher_z is not None or not np.any(np.abs(corner) > edges.MAX_R)
    if max(values.shape) <= edges.MAX_PARCELS:
        labelled_series = stored.orientation is not None and not (stored.ids and like_r)
        edges_fit = (
            options.n_parcels and options.n_parcels * (options.n_parcels - 1) // 2 in values.shape
        )
        if labelled_series or (options.n_parcels in values.shape and not edges_fit):
            return None
    wide = edges.is_edge_count(n_columns) or n_columns > edges.MAX_PARCELS
    if (
        edges.is_edge_count(n_rows)
        and n_rows > n_columns
        and like_r
        and (stored.matlab or not wide)
    ):
        return values.T
    return values if wide else None


def _holds_matrices(stack: np.ndarray) -> bool:
    return all(edges.symmetric(np.asarray(stack[row])) is not None for row in (0, -1))


def _stack_ids(
    path: Path, ids: list[str] | None, n_scans: int, options: ReadOptions, account: Account
) -> list[str] | None:
    beside = path.parent / f"{path.stem}_ids.txt"
    source = options.ids or (beside if ids is None and beside.is_file() else None)
    if source is not None:
        with naming(source):
            limits.check_file(source, limits.MAX_SCAN_BYTES)
            lines = read_text(source, options.encoding).splitlines()
        ids = [label for line in lines if (label := line.strip(" \t\"',;"))]
        ids = ids[1:] if ids and is_identifier(ids[0]) else ids
        account.files.append(str(source))
    if ids is not None and len(ids) != n_scans:
        raise ValueError(
            f"Expected an ID for each of {n_scans} scans; {source or 'the file'} has {len(ids)}. "
            f"List them in the stack's order, one a line, and give {option('ids')}."
        )
    return ids
