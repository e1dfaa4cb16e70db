"""Edges with a record of how they came about, and what is said of their scale."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from mmm_lib.data.reading.options import option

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


def largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values, dtype=np.float32), axis=None, initial=0))


def not_blank(diagonal: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Without empty or blanked entries: NaN, 0, or the 1e-16 that subtracting 1 leaves."""
    return diagonal[np.abs(diagonal) > 1e-6 * min(1, largest(edges))]
