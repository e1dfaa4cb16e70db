"""Repeat visits that no ID or column declares, from how alike the scans are."""

import numpy as np

from mmm_lib.data.people import MIN_REPEATED, join_groups

MIN_SCANS = 15
RIDGE = 0.05  # keeps the kernel invertible where scans are identical
# In robust SDs above the scans' other neighbours. In STAGES, one person's scans stand out by 6 or
# more. Clean sites have up to two such pairs or trios, so fewer than three prove nothing.
STANDS_OUT = 5
JOINED = 3.5
MIN_SHARE = 0.02


def alike_pairs(kernel: np.ndarray, known: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of scans that seem to be of one person, where enough do to show repeat visits.

    Parameters
    ----------
    kernel : ndarray of shape (n_scans, n_scans)
        The correlations between the scans' log-FC.
    known : ndarray of shape (n_scans,)
        Equal for rows that are kept together already. Such pairs are not returned.
    """
    n_scans = len(kernel)
    if n_scans < MIN_SCANS:
        return []
    excess = _excess(kernel)
    new = known[:, None] != known

    def enough(pairs: np.ndarray) -> bool:
        sizes = np.bincount(join_groups([np.arange(n_scans)], np.argwhere(pairs)))
        return int(np.sum(sizes > 1)) >= max(MIN_REPEATED, MIN_SHARE * n_scans)

    outstanding = excess > STANDS_OUT
    if enough(outstanding & new):
        found = excess > JOINED
    elif enough(outstanding):  # a study with declared visits, and a few slips among its IDs
        found = outstanding
    else:
        return []
    return [(a, b) for a, b in np.argwhere(np.triu(found & new)).tolist()]


def _excess(kernel: np.ndarray) -> np.ndarray:
    """Each pair's likeness, less the likeness that strangers reach with either scan.

    Likeness is the partial correlation given all other scans, which removes what a site or an
    artefact makes many scans share.
    """
    n_scans = len(kernel)
    likeness = np.linalg.inv(kernel + RIDGE * np.eye(n_scans))
    scale = np.sqrt(np.diag(likeness))
    likeness /= -np.outer(scale, scale)
    some = likeness[:1000][np.triu_indices(min(n_scans, 1000), 1, n_scans)]
    spread = 1.4826 * np.median(np.abs(some - np.median(some)))
    rank = min(max(n_scans // 12, 4), 10)  # nearer scans may be the person's own
    strangers = np.partition(likeness, -rank, axis=1)[:, -rank]
    likeness -= np.maximum(strangers, strangers[:, None])
    return likeness / spread if spread > 0 else np.zeros_like(likeness)
