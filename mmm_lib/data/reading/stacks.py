"""One file that holds everyone: which axis is people, and who they are."""

from pathlib import Path

import numpy as np

from mmm_lib.data.account import Account
from mmm_lib.data.connectivity import is_edge_count
from mmm_lib.data.reading import edges, limits
from mmm_lib.data.reading.delimited import read_text
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.scores import is_identifier


def people_first(stored: Stored, options: ReadOptions) -> np.ndarray | None:
    """The file's array with people on the first axis; None if it holds one scan."""
    values = stored.values
    if values.dtype == object or stored.holds in ("vectors", "edges"):
        return values if len(values) > 1 or stored.ids or values.dtype == object else None
    if values.ndim > 3:
        values = np.squeeze(values)
    if values.ndim > 3:
        raise ValueError(
            f"Expected at most three axes; got shape {values.shape}. If one is conditions or "
            "runs, save the one you want, with one scan a person."
        )
    if values.ndim == 3:
        last = np.moveaxis(values, 2, 0)
        layouts = [last, values] if stored.matlab else [values, last]
        matrices = [stack for stack in layouts if _holds_matrices(stack)]
        if stored.ids and not matrices:
            layouts = [stack for stack in layouts if len(stack) == len(stored.ids)] or layouts
        return (matrices or [s for s in layouts if s.shape[1] == s.shape[2]] or layouts)[0]
    if values.ndim < 2 or stored.holds:
        return None
    n_rows, n_columns = values.shape
    if min(values.shape) == 1:
        row = values.reshape(1, -1)
        unrolled = edges.rolled_up(row)
        return (row if unrolled is None else unrolled) if stored.ids else None
    corner = np.asarray(values[: min(n_columns, 64), : min(n_rows, 64)])
    if len(corner) > 2 and corner.any() and edges.symmetric(corner) is not None:
        return None
    for layout in (values, values.T):
        if (unrolled := edges.rolled_up(layout)) is not None:
            return unrolled
    if options.orientation:
        return None
    # Time series can have a triangular number of parcels or times too, but not 5,000 parcels.
    like_r = options.fisher_z is not None or options.keeps_values
    like_r = like_r or not np.any(np.abs(corner) > edges.MAX_R)
    if max(values.shape) <= edges.MAX_PARCELS:
        n = options.n_parcels or 0
        edges_fit = n and {n * (n - 1) // 2, n * (n + 1) // 2} & {*values.shape}
        # Edges differ from each other on average; time series within 1 have been centred.
        like_edges = like_r and (stored.ids or _columns_differ(np.nan_to_num(corner).clip(-1, 1)))
        labelled_series = stored.orientation is not None and not like_edges
        if (labelled_series and not (edges_fit and like_r)) or (
            n in values.shape and not edges_fit
        ):
            return None
    wide = is_edge_count(n_columns) or n_columns > edges.MAX_PARCELS
    if is_edge_count(n_rows) and n_rows > n_columns and like_r and (stored.matlab or not wide):
        return values.T
    return values if wide else None


def _columns_differ(values: np.ndarray) -> bool:
    return bool(values.mean(axis=0).var() > (0.2 + 2 / len(values)) * values.var(axis=0).mean())


def _holds_matrices(stack: np.ndarray) -> bool:
    return all(edges.symmetric(np.asarray(stack[row])) is not None for row in (0, -1))


def stack_ids(
    path: Path, ids: list[str] | None, n_scans: int, options: ReadOptions, account: Account
) -> list[str] | None:
    """From the option, or else those of the file itself, or else from a file beside it."""
    beside = path.parent / f"{path.name.partition('.')[0]}_ids.txt"
    beside = beside if beside.is_file() else path.parent / f"{path.stem}_ids.txt"
    source = options.ids or (beside if ids is None and beside.is_file() else None)
    if source is not None:
        with naming(source):
            limits.check_file(source, limits.MAX_SCAN_BYTES)
            lines = read_text(source).splitlines()
        ids = [label for line in lines if (label := line.strip(" \t\"',;"))]
        ids = ids[1:] if ids and is_identifier(ids[0]) else ids
        account.files.append(str(source))
    if ids is not None and len(ids) != n_scans:
        raise ValueError(
            f"Expected an ID for each of {n_scans} scans; {source or 'the file'} has {len(ids)}. "
            f"List them in the stack's order, one a line, and give that file with {option('ids')}."
        )
    return ids
