"""Missing edges and empty parcels: counted, filled with 0, or a reason to leave a scan out."""

import math
from collections.abc import Sequence

import numpy as np

from mmm_lib.data.account import Account, some
from mmm_lib.data.connectivity import (
    MIN_TIME_POINTS,
    count_parcels,
    release_pages,
    row_blocks,
    to_matrix,
    vectorize,
)
from mmm_lib.data.reading.limits import BLOCK_VALUES
from mmm_lib.data.reading.options import ReadOptions, option


def _dead_parcels(empty: np.ndarray) -> np.ndarray:
    """For each parcel, whether all of its edges are empty."""
    return np.asarray(to_matrix(empty).all(axis=0))


def _in_dead_parcels(dead: np.ndarray) -> np.ndarray:
    return vectorize(dead[:, None] | dead)


def mean_of_runs(runs: list[np.ndarray]) -> np.ndarray:
    """Each edge's mean over the runs that have it."""
    if len(runs) == 1:
        return runs[0]
    present = ~np.isnan(runs)
    for has, run in zip(present, runs, strict=True):
        if np.sum(run == 0) >= count_parcels(len(run)) - 1:
            has &= ~_in_dead_parcels(_dead_parcels(~has | (run == 0)))
    with np.errstate(invalid="ignore"):
        return np.where(present, runs, 0).sum(axis=0) / present.sum(axis=0)


def find_gaps(
    fc: np.ndarray,
    frames: np.ndarray,
    ids: Sequence[str],
    wanted: np.ndarray,
    options: ReadOptions,
    account: Account,
) -> np.ndarray:
    """Which of the wanted scans are complete enough to use."""
    n_parcels, n_edges = count_parcels(fc.shape[1]), fc.shape[1]
    usable, least_share = wanted.copy(), 1.0
    for rows in row_blocks(fc, BLOCK_VALUES):
        block = np.asarray(fc[rows], np.float32)
        absent = np.isnan(block)
        empty = absent | (block == 0)
        suspect = absent.any(axis=1) | (empty.sum(axis=1) >= n_parcels - 1)
        for row in np.flatnonzero(suspect & wanted[rows]):
            dead = _dead_parcels(empty[row])
            n_dead, n_filled = np.sum(dead), np.sum(absent[row] | _in_dead_parcels(dead))
            least_share = min(least_share, max(n_dead / n_parcels, n_filled / n_edges / 2))
            label, reason = ids[rows.start + row], None
            if frames[rows.start + row] < MIN_TIME_POINTS:
                reason = f"only {frames[rows.start + row]:.0f} volumes are left to correlate"
            elif n_dead > options.max_dead_share * n_parcels:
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
        needed = math.floor(100 * least_share + 1) / 100
        remedy = f", or give {option('max_dead_share', needed)}" if needed < 1 else ""
        raise ValueError(
            f"Expected scans with at most {options.max_dead_share:.0%} of parcels empty; all were "
            f"left out ({reasons}). Check their coverage{remedy}."
        )
    account.exclude(
        "Too many empty parcels, missing edges or censored volumes", len(account.left_out)
    )
    return usable
