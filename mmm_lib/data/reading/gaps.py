"""Missing edges and empty parcels: counted, filled with 0, or a reason to leave a scan out."""

from collections.abc import Sequence

import numpy as np

from mmm_lib.data.account import Account, some
from mmm_lib.data.connectivity import count_parcels, release_pages, row_blocks
from mmm_lib.data.reading.limits import BLOCK_VALUES, check_memory
from mmm_lib.data.reading.options import ReadOptions, option


def find_gaps(
    fc: np.ndarray, ids: Sequence[str], wanted: np.ndarray, options: ReadOptions, account: Account
) -> np.ndarray:
    """Which of the wanted scans are complete enough to use."""
    n_parcels, n_edges = count_parcels(fc.shape[1]), fc.shape[1]
    ends = np.array(np.tril_indices(n_parcels, -1))
    usable = wanted.copy()
    for rows in row_blocks(fc, BLOCK_VALUES):
        block = np.asarray(fc[rows], np.float32)
        absent = np.isnan(block)
        empty = absent | (block == 0)
        suspect = absent.any(axis=1) | (empty.sum(axis=1) >= n_parcels - 1)
        for row in np.flatnonzero(suspect & wanted[rows]):
            dead = np.bincount(ends[:, ~empty[row]].ravel(), minlength=n_parcels) == 0
            n_dead, n_filled = np.sum(dead), np.sum(absent[row] | dead[ends[0]] | dead[ends[1]])
            label, reason = ids[rows.start + row], None
            if n_dead > options.max_dead_share * n_parcels:
                reason = f"{n_dead} of {n_parcels} parcels are empty or constant"
            elif n_filled > 2 * options.max_dead_share * n_edges:
                reason = f"{n_filled} of {n_edges} edges are missing"
            if reason:
                account.left_out[label], usable[rows.start + row] = reason, False
            elif n_filled:
                account.filled[label] = int(n_filled)
        release_pages(fc)
    if not usable.any():
        reasons = some((f"{label}: {why}" for label, why in account.left_out.items()), 3)
        raise ValueError(
            f"Expected scans with at most {options.max_dead_share:.0%} of parcels empty; all were "
            f"left out ({reasons}). Check their coverage, or raise {option('max_dead_share')}."
        )
    return usable


def compact(fc: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The kept rows, with 0 for NaN; in place, unless `fc` is a mapped file."""
    rows, kept = np.flatnonzero(keep), fc
    if isinstance(fc, np.memmap):
        check_memory(4 * len(rows) * fc.shape[1])
        kept = np.empty((len(rows), fc.shape[1]), np.float32)
    kept = kept[: len(rows)]
    for block in row_blocks(kept, BLOCK_VALUES):
        kept[block] = np.nan_to_num(fc[rows[block]], copy=False)
        release_pages(fc)
    return kept
