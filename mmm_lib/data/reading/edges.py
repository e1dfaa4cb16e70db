"""From a stored matrix, time series or vector to Pearson's r in our edge order."""

import math
from collections.abc import Callable

import numpy as np

from mmm_lib.data.account import Account
from mmm_lib.data.connectivity import (
    connectivity,
    count_parcels,
    release_pages,
    row_blocks,
    vectorize,
)
from mmm_lib.data.parcel_order import upper_places
from mmm_lib.data.reading.limits import BLOCK_VALUES, check_memory
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.stored import Stored

MAX_R = 1.001  # allows for rounding
MAX_Z = 20  # arctanh of the largest float below 1 is 18.7
MAX_PARCELS = 5000
SAY_WHICH = "Say which with --fisher-z or --no-fisher-z (fisher_z=True or False in Python)."
CONVERTED = "Converted Fisher z to Pearson's r."


class UnknownScaleError(ValueError):
    """One matrix cannot tell r from Fisher z, though others of its cohort may."""


def is_edge_count(n_values: int) -> bool:
    """Whether this is the size of a matrix's triangle."""
    return n_values >= 3 and math.isqrt(1 + 8 * n_values) ** 2 == 1 + 8 * n_values


def symmetric(values: np.ndarray) -> np.ndarray | None:
    """The matrix, mirrored if only one triangle is filled; None if it is not symmetric."""
    if values.ndim != 2 or not 2 <= len(values) == values.shape[1]:
        return None
    matrix = np.nan_to_num(values.astype(np.float32), posinf=MAX_Z, neginf=-MAX_Z)
    if np.abs(matrix - matrix.T).max() <= 2e-3:
        return values
    lower = np.tri(len(values), dtype=bool)
    if not np.triu(matrix, 1).any():
        return np.where(lower, values, values.T)
    return None if np.tril(matrix, -1).any() else np.where(lower, values.T, values)


def scan_edges(stored: Stored, options: ReadOptions, account: Account) -> np.ndarray:
    """The edges of one scan."""
    values = np.asarray(stored.values)
    if values.size in values.shape and stored.holds is None and stored.orientation is None:
        return vector_edges(values.reshape(1, -1).astype(np.float32), stored, options, account)[0]
    if values.ndim != 2:
        raise ValueError(
            f"Expected one scan: a matrix, a vector or time series; got shape {values.shape}. "
            "Give a stack of several people by its own path."
        )
    matrix = None if stored.holds == "series" else symmetric(values)
    if matrix is not None:
        fisher_z = stored.fisher_z if options.fisher_z is None else options.fisher_z
        return _matrix_edges(matrix.astype(float), fisher_z, account)
    side = min(values.shape)
    corner = values[:side, :side]
    begins_as_matrix = side > 2 and np.any(corner) and symmetric(corner) is corner
    unit_diagonal = len(values) == values.shape[1] and np.allclose(np.diagonal(values), 1)
    if stored.holds == "matrix" or (stored.holds is None and (begins_as_matrix or unit_diagonal)):
        raise ValueError(
            f"Expected a square, symmetric matrix; this one, of shape {values.shape}, is not. "
            "It may be cut short, or hold a directed measure: save the correlations again."
        )
    series = values if _time_in_rows(stored, options) else values.T
    _check_parcel_count(series.shape[1])
    account.note("Computed Pearson's r from time series.")
    return vectorize(connectivity(series[~np.isnan(series).all(axis=1)]))  # without censored times


def _check_parcel_count(n_parcels: int) -> None:
    if not 2 <= n_parcels <= MAX_PARCELS:
        raise ValueError(
            f"Expected 2 to {MAX_PARCELS} parcels; got {n_parcels}. Average over an atlas first."
        )


def _time_in_rows(stored: Stored, options: ReadOptions) -> bool:
    shape = stored.values.shape
    if orientation := stored.orientation or options.orientation:
        return orientation == "time_in_rows"
    named = stored.parcels is not None and not stored.parcels[0][-1].isdigit()
    n_parcels = len(stored.parcels or ()) if named or stored.matlab else 0
    if shape.count(n_parcels := n_parcels or options.n_parcels or 0) == 1:
        return shape[1] == n_parcels
    expected = f", and {n_parcels} parcels do not settle it" if n_parcels else ""
    raise ValueError(
        f"Time series of shape {shape} do not say which axis is time{expected}. Give "
        f"{option('orientation', 'time_in_rows')}, or parcels_in_rows. If the rows are people "
        "instead, each needs the n(n-1)/2 edges of n parcels."
    )


def _largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values, dtype=np.float32), axis=None, initial=0))


def _matrix_edges(matrix: np.ndarray, fisher_z: bool | None, account: Account) -> np.ndarray:
    _check_parcel_count(len(matrix))
    edges, diagonal = vectorize(matrix), np.diagonal(matrix)
    # Empty parcels have 0 or NaN on the diagonal, and so has a matrix whose diagonal was blanked.
    own = diagonal[(diagonal != 0) & ~np.isnan(diagonal)]
    if fisher_z is not True and len(own) and np.isfinite(own).all() and np.ptp(own) > 0.01:
        with np.errstate(invalid="ignore", divide="ignore"):
            scaled = vectorize(matrix / np.sqrt(np.outer(diagonal, diagonal)))
        rounded_infinity = fisher_z is None and own.min() > 6 and own.max() < MAX_Z
        if own.min() > 0 and _largest(scaled) <= MAX_R and not rounded_infinity:
            account.note("Converted covariance to Pearson's r.")
            return scaled
    if fisher_z is None:
        fisher_z = _is_fisher_z(own, _largest(edges[np.isfinite(edges)]))
    if fisher_z:
        account.note(CONVERTED)
    return np.tanh(edges) if fisher_z else _finite(edges)


def _is_fisher_z(diagonal: np.ndarray, largest: float) -> bool:
    """From the largest edge, and the diagonal's values other than 0 and NaN."""
    blank = not len(diagonal)
    if largest == 0 or (not blank and np.allclose(diagonal, 1, atol=0.01) and largest <= MAX_R):
        return False
    # arctanh(1) is infinite, or large where r was clipped or rounded.
    huge = not blank and diagonal.min() > 3 and diagonal.max() in (diagonal.min(), np.inf)
    if largest <= MAX_Z and (huge or (blank and largest > MAX_R)):
        return True
    shown = "a blank diagonal" if blank else f"a diagonal up to {diagonal.max():.3g}"
    raise (UnknownScaleError if blank and largest <= MAX_R else ValueError)(
        f"Expected Pearson's r or Fisher z; {shown} and values up to {largest:.3g} do not tell "
        f"which. {SAY_WHICH}"
    )


def _finite(edges: np.ndarray) -> np.ndarray:
    if np.isinf(edges).any():
        raise ValueError(
            f"Expected Pearson's r; some values are infinite, as z can be. {SAY_WHICH}"
        )
    return edges


def vector_edges(
    vectors: np.ndarray, stored: Stored, options: ReadOptions, account: Account
) -> np.ndarray:
    """The edges of (people, values); the same array, if it needs no change."""
    if not is_edge_count(vectors.shape[1]):
        raise ValueError(
            f"Expected n(n-1)/2 edges for n parcels; got {vectors.shape[1]} values. The file may "
            "be cut short. Give square matrices, or one triangle of each."
        )
    if stored.matlab and options.edge_order is None:
        raise ValueError(
            "Edge vectors do not say which triangle they hold. If a MATLAB tril mask made them, "
            f"give {option('edge_order', 'upper')}; if a triu mask or NumPy's tril_indices, lower."
        )
    places = _edge_places(vectors, options.edge_order, account)
    if places is not None:
        vectors = rewritten(vectors, lambda block: block[:, places], len(places))
    if options.fisher_z:
        account.note(CONVERTED)
        return rewritten(vectors, np.tanh, vectors.shape[1])
    for rows in row_blocks(vectors, BLOCK_VALUES):
        if (largest := _largest(vectors[rows])) > MAX_R and options.fisher_z is None:
            raise ValueError(
                f"Expected Pearson's r, between -1 and 1; values reach {largest:.3g}. They may be "
                f"Fisher z, or to be used as they are. {SAY_WHICH} For time series, give "
                f"{option('orientation')}."
            )
        _finite(np.array(largest))
        release_pages(vectors)
    return vectors


def _edge_places(vectors: np.ndarray, order: str | None, account: Account) -> np.ndarray | None:
    """Where our edges lie in the vectors, or None if they are in place already."""
    n_parcels = count_parcels(vectors.shape[1])
    for triangle, indices in (("lower", np.tril_indices), ("upper", np.triu_indices)):
        rows, columns = indices(n_parcels - 1)
        sample = np.minimum(vectors[:8].astype(float), 1e30)
        own = sample[:, rows == columns]
        own = own[(own != 0) & ~np.isnan(own)]
        constant = len(own) > 2 and (np.ptp(own) < 0.01 or own.min() > 6) and own.min() > 0.7
        if constant and not np.allclose(sample, own[0], atol=0.01):
            account.note("Dropped the diagonal that the edge vectors included.")
            places = np.flatnonzero(rows != columns)
            return places if triangle == "lower" else places[upper_places(n_parcels - 1)]
    return upper_places(n_parcels) if order == "upper" else None


def rewritten(
    fc: np.ndarray, change: Callable[[np.ndarray], np.ndarray], n_edges: int
) -> np.ndarray:
    """`change` applied to blocks of rows, in float32; in place, where `fc` is our own copy."""
    result = fc
    if not fc.flags.writeable or fc.dtype != np.float32 or fc.shape[1] != n_edges:
        check_memory(4 * len(fc) * n_edges)
        result = np.empty((len(fc), n_edges), np.float32)
    for rows in row_blocks(fc, BLOCK_VALUES):
        result[rows] = change(np.asarray(fc[rows], np.float32))
        release_pages(fc)
    return result
