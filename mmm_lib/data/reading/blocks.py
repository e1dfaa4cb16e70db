"""Changing a cohort's edges a block of scans at a time, so that memory holds them only once."""

from collections.abc import Callable

import numpy as np

from mmm_lib.data.connectivity import release_pages, row_blocks
from mmm_lib.data.reading.limits import BLOCK_VALUES, check_memory


def rewritten(
    fc: np.ndarray,
    change: Callable[[np.ndarray], np.ndarray] = np.asarray,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """`change` applied to some ascending rows, in float32; in place, where `fc` is our own copy."""
    rows = np.arange(len(fc)) if rows is None else rows
    n_edges = change(np.asarray(fc[:1], np.float32)).shape[1]
    result = fc[: len(rows)]
    if not fc.flags.writeable or fc.dtype != np.float32 or fc.shape[1] != n_edges:
        check_memory(4 * len(rows) * n_edges)
        result = np.empty((len(rows), n_edges), np.float32)
    for block in row_blocks(result, BLOCK_VALUES):
        result[block] = change(np.asarray(fc[rows[block]], np.float32))
        release_pages(fc)
    return result
