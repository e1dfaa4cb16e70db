"""From a stored matrix, time series or vector to edges in our order, and how they came about."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from mmm_lib.data.connectivity import (
    MIN_TIME_POINTS,
    connectivity,
    count_parcels,
    is_edge_count,
    vectorize,
)
from mmm_lib.data.parcel_order import upper_places
from mmm_lib.data.reading.blocks import rewritten
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.stored import Stored

MAX_R = 1.001  # allows for rounding
MAX_Z = 20  # arctanh of the largest float below 1 is 18.7
MAX_PARCELS = 5000
TRIANGLES: dict[str, Callable[[int], tuple[np.ndarray, np.ndarray]]] = {
    "lower": np.tril_indices,
    "upper": np.triu_indices,
}
SAY_WHICH = "Say which with --fisher-z or --no-fisher-z (fisher_z=True or False in Python)."
KEEP_THEM = f"To analyse the values as they are, give {option('fisher_z', False)}."


class Origin(Enum):
    """What edges were made from. Each value is a sentence for the account, or a name."""

    SERIES = "Computed Pearson's r from time series."
    FISHER_Z = "Converted Fisher z to r."
    COVARIANCE = "Converted covariance to Pearson's r."
    DIAGONAL = "Dropped the diagonal that the edge vectors included."
    MATRIX = "matrix"
    VECTOR = "vector in an assumed order"
    NOT_R = "values that their file shows not to be r"


class Edges(NamedTuple):
    values: np.ndarray
    origins: set[Origin]
    frames: float = np.nan


class UnknownScaleError(ValueError):
    """One matrix cannot tell r from Fisher z, though others of its cohort may."""


def symmetric(values: np.ndarray) -> np.ndarray | None:
    """The matrix, mirrored if only one triangle is filled; None if it is not symmetric."""
    if values.ndim != 2 or not 2 <= len(values) == values.shape[1]:
        return None
    matrix = values.astype(np.float32)
    if not np.isfinite(matrix).all():
        matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    if np.abs(matrix - matrix.T).max() <= 2e-3 * np.abs(matrix).max():
        return values
    lower = np.tri(len(values), dtype=bool)
    if not np.triu(matrix, 1).any():
        return np.where(lower, values, values.T)
    return None if np.tril(matrix, -1).any() else np.where(lower, values.T, values)


def rolled_up(vectors: np.ndarray) -> np.ndarray | None:
    """The matrices of (people, values), if each row is a whole matrix, unrolled."""
    side = math.isqrt(vectors.shape[1])
    if side < 3 or side**2 != vectors.shape[1]:
        return None
    ends = [np.asarray(vectors[row]).reshape(side, side) for row in (0, -1)]
    if any(symmetric(matrix) is None for matrix in ends) or not np.any(np.nan_to_num(ends)):
        return None
    return vectors.reshape(len(vectors), side, side)


def scan_edges(stored: Stored, options: ReadOptions) -> Edges:
    """The edges of one scan."""
    values = np.asarray(stored.values)
    if values.size in values.shape and stored.holds not in ("matrix", "series"):
        vector = values.reshape(1, -1).astype(np.float32)
        if stored.holds or (matrices := rolled_up(vector)) is None:
            found = vector_edges(vector, stored, options)
            return found._replace(values=found.values[0])
        values = matrices[0]
    if values.ndim != 2 or stored.holds in ("vectors", "edges"):
        raise ValueError(
            f"Expected one scan: a matrix, a vector or time series; got shape {values.shape}. If "
            "these are conditions or runs of one person, save the one you want as a file of its "
            "own. Give a stack of several people by its own path."
        )
    matrix = None if stored.holds == "series" else symmetric(values)
    if matrix is not None:
        return _matrix_edges(matrix, stored, options)
    side = min(values.shape)
    corner = values[:side, :side]
    begins_as_matrix = side > 2 and np.any(corner) and symmetric(corner) is corner
    unit_diagonal = (
        len(values) == values.shape[1] and np.mean(np.abs(np.diagonal(values) - 1) < 1e-4) > 0.5
    )
    if stored.holds == "matrix" or (stored.holds is None and (begins_as_matrix or unit_diagonal)):
        raise ValueError(
            f"Expected a square, symmetric matrix; this one, of shape {values.shape}, is not. It "
            "may be cut short, or hold several conditions or a directed measure: save one matrix "
            "of correlations."
        )
    series = values if time_in_rows(stored, options) else values.T
    _check_parcel_count(series.shape[1])
    # A volume that was censored, or is padding, has NaN or 0 in every parcel.
    kept = series[np.any((series != 0) & ~np.isnan(series), axis=1)]
    if len(kept) < MIN_TIME_POINTS <= len(series):
        empty = vectorize(np.full((series.shape[1],) * 2, np.nan))
        return Edges(empty, {Origin.SERIES}, len(kept))
    return Edges(vectorize(connectivity(kept)), {Origin.SERIES}, len(kept))


def _check_parcel_count(n_parcels: int) -> None:
    if not 2 <= n_parcels <= MAX_PARCELS:
        raise ValueError(
            f"Expected 2 to {MAX_PARCELS} parcels; got {n_parcels}. Average over an atlas first."
        )


def time_in_rows(stored: Stored, options: ReadOptions) -> bool:
    """By the options first, and then by the file's labels or format."""
    shape = stored.values.shape
    if stored.holds == "series":
        return True
    if options.orientation:
        return options.orientation == "time_in_rows"
    if shape.count(options.n_parcels) == 1:
        return shape[1] == options.n_parcels
    if stored.orientation:
        return stored.orientation == "time_in_rows"
    named = stored.parcels is not None and (stored.matlab or not stored.parcels[0][-1].isdigit())
    if named and shape.count(n_names := len(stored.parcels or ())) == 1:
        return shape[1] == n_names
    raise ValueError(
        f"Time series of shape {shape} do not say which axis is time. For {shape[1]} parcels, give "
        f"{option('orientation', 'time_in_rows')}; for {shape[0]}, --orientation parcels_in_rows. "
        "If the rows are people instead, each needs the n(n-1)/2 edges of n parcels."
    )


def largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values, dtype=np.float32), axis=None, initial=0))


def _matrix_edges(matrix: np.ndarray, stored: Stored, options: ReadOptions) -> Edges:
    """The diagonal tells r, Fisher z and covariance apart, unless an option says."""
    _check_parcel_count(len(matrix))
    edges, diagonal = vectorize(matrix).astype(float), np.diagonal(matrix).astype(float)
    top = largest(edges[np.isfinite(edges)])
    own = _not_blank(diagonal, edges)
    like_r = np.allclose(own, 1, atol=0.01) and not stored.fisher_z
    if options.keeps_values:
        return Edges(edges, {Origin.MATRIX if like_r else Origin.NOT_R})
    if options.fisher_z or stored.fisher_z:
        return Edges(np.tanh(edges), {Origin.FISHER_Z})
    if like_r and len(own):
        return Edges(edges, {Origin.MATRIX})
    if top <= MAX_Z and (_is_infinite_z(own, top) if len(own) else top > MAX_R):
        return Edges(np.tanh(edges), {Origin.FISHER_Z})
    if not len(own):
        if top == 0 or top > MAX_Z or options.measure:
            return Edges(edges, {Origin.MATRIX})
        raise UnknownScaleError(
            f"Expected Pearson's r or Fisher z; a blank diagonal and values up to {top:.3g} do not "
            f"tell which. {SAY_WHICH}"
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = edges / np.sqrt(vectorize(np.outer(diagonal, diagonal)))
    if own.min() < 0 or np.isinf(own).any() or largest(scaled) > MAX_R:
        raise ValueError(
            "Expected correlations or covariances; a diagonal from "
            f"{own.min():.3g} to {own.max():.3g} fits neither. Tangent values look so, and depend "
            f"on other people's scans: save Pearson's r instead. {KEEP_THEM}"
        )
    if 1.1 < own.min() < MAX_Z and np.ptp(own) < 0.001 * own.min():
        raise ValueError(
            f"Expected Pearson's r or Fisher z; a diagonal of {own[0]:.3g} does not tell which. "
            f"{SAY_WHICH}"
        )
    return Edges(scaled, {Origin.COVARIANCE})


def _not_blank(diagonal: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Without empty or blanked entries: NaN, 0, or the 1e-16 that subtracting 1 leaves."""
    return diagonal[np.abs(diagonal) > 1e-6 * min(1, largest(edges))]


def _is_infinite_z(diagonal: np.ndarray, top_edge: float) -> bool:
    """arctanh(1) is infinite, or large where r was clipped or rounded."""
    low, high = diagonal.min(), diagonal.max()
    return bool(low > 3 and (high in (low, np.inf) or (low > 7 and high < MAX_Z and top_edge < 3)))


def vector_edges(vectors: np.ndarray, stored: Stored, options: ReadOptions) -> Edges:
    """The edges of (people, values); the same array, if it needs no change."""
    if not is_edge_count(vectors.shape[1]):
        raise ValueError(
            f"Expected n(n-1)/2 edges for n parcels; got {vectors.shape[1]} values. The file may "
            "be cut short. Give square matrices, or one triangle of each."
        )
    places, origins = None, {Origin.MATRIX}
    if stored.holds != "edges":
        places, origins = _edge_places(vectors, stored, options)
    if places is not None:
        vectors = rewritten(vectors, lambda block: block[:, places])
    if options.fisher_z:
        return Edges(rewritten(vectors, np.tanh), origins | {Origin.FISHER_Z})
    return Edges(vectors, origins)


def _edge_places(
    vectors: np.ndarray, stored: Stored, options: ReadOptions
) -> tuple[np.ndarray | None, set[Origin]]:
    """Where our edges lie in the vectors, or None if they are in place already."""
    n_parcels = count_parcels(vectors.shape[1])
    sample = np.clip(vectors[:8].astype(float), -1e30, 1e30)
    shown = None if options.n_parcels == n_parcels else _diagonal_in(sample, n_parcels - 1)
    if shown is None and options.n_parcels != n_parcels - 1:
        if stored.matlab and options.edge_order is None:
            raise ValueError(
                "Edge vectors do not say which triangle they hold. If a MATLAB tril mask made "
                f"them, give {option('edge_order', 'upper')}; if a triu mask, --edge-order lower."
            )
        return upper_places(n_parcels) if options.edge_order == "upper" else None, {Origin.VECTOR}
    triangle = shown or options.edge_order or "lower"
    if options.edge_order not in (None, triangle):
        raise ValueError(
            f"Expected the {options.edge_order} triangle; the diagonal in the vectors shows the "
            f"other. Give {option('edge_order', triangle)}."
        )
    rows, columns = TRIANGLES[triangle](n_parcels - 1)
    plain = _is_plain(sample[:, rows == columns], sample[:, rows != columns])
    if not (plain or options.keeps_values or options.fisher_z):
        stated = f", or with none for {n_parcels}" if options.n_parcels is None else ""
        remedy = f" If they are r, give {option('n_parcels', n_parcels)}." if stated else ""
        raise ValueError(
            f"Expected correlations; these {vectors.shape[1]} values are a triangle with its "
            f"diagonal for {n_parcels - 1} parcels{stated}, and that diagonal varies, as in "
            "tangent, covariance or precision vectors. Save Pearson's r, or whole covariance "
            f"matrices. {KEEP_THEM}{remedy}"
        )
    places = np.flatnonzero(rows != columns)
    places = places if triangle == "lower" else places[upper_places(n_parcels - 1)]
    return places, {Origin.DIAGONAL, Origin.MATRIX if plain or options.fisher_z else Origin.NOT_R}


def _is_plain(diagonals: np.ndarray, others: np.ndarray) -> bool:
    """Whether diagonals are those of r or z: blank, infinite, 1, or nilearn's 0.707."""
    own = _not_blank(diagonals, others)
    return not len(own) or bool(own.min() > 7 or (own.min() > 0.69 and np.ptp(own) < 0.01))


def _diagonal_in(sample: np.ndarray, n_parcels: int) -> str | None:
    """The triangle in which vectors have values that stand out as a diagonal, if any."""
    for triangle, indices in TRIANGLES.items():
        rows, columns = indices(n_parcels)
        own, others = sample[:, rows == columns], np.nan_to_num(sample[:, rows != columns])
        if n_parcels < 3 or np.count_nonzero(others) <= others.size / 2 or np.ptp(others) < 1e-30:
            continue
        if _is_plain(own, others):
            return triangle
        if n_parcels > 5 and own.min() > 0 and np.median(own) > 1.25 * np.median(np.abs(others)):
            matrices = np.zeros((len(sample), n_parcels, n_parcels))
            matrices[:, rows, columns] = matrices[:, columns, rows] = np.nan_to_num(sample)
            matrices *= 1 + 0.42 * np.eye(n_parcels)  # nilearn divides the diagonal by 1.414
            if np.linalg.eigvalsh(matrices).min() > 0:
                return triangle
    return None
