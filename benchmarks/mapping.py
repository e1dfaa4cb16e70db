"""What mapping between atlases costs.

Run ``python -m benchmarks.mapping``. All scans are simulated. It exits with 1 if mapping misses
its target.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.measuring import timed
from mmm_lib.data.atlas_files import load_atlas
from mmm_lib.data.atlas_mapping import AtlasMapping
from mmm_lib.data.connectivity import to_matrix, vectorize
from mmm_lib.data.simulator import DESIGNS, Population
from mmm_lib.models.log_fc import log_fc

PAIRS = [("aal116", "cc200"), ("schaefer419", "cc200"), ("schaefer200-17", "schaefer419")]
N_SCANS = 100


def plain_mapping(mapping: AtlasMapping, edges: np.ndarray) -> np.ndarray:
    covariances = [mapping.weights @ to_matrix(scan) @ mapping.weights.T for scan in edges]
    with np.errstate(invalid="ignore"):
        return vectorize([c / np.sqrt(np.outer(c.diagonal(), c.diagonal())) for c in covariances])


def time_mapping(given: str, wanted: str) -> bool:
    """Whether mapping takes less time than log-FC, which every default analysis computes anyway."""
    mapping = AtlasMapping.between(load_atlas(given), load_atlas(wanted))
    edges = Population(len(mapping.given)).cohort(DESIGNS["GSP"], n_people=N_SCANS).fc
    mapped, ours = timed(partial(mapping, edges), 3)
    _, plain = timed(partial(plain_mapping, mapping, edges))
    _, logs = timed(partial(log_fc, max(edges, mapped, key=np.size)))
    print(
        f"{given} to {wanted}: {ours / N_SCANS * 1e3:.2f} ms a scan; {plain / ours:.1f} times as "
        f"fast as a plain loop; {ours / logs:.2f} of the time of log-FC in the larger atlas"
    )
    return ours < logs


if __name__ == "__main__":
    met = [time_mapping(*pair) for pair in PAIRS]
    sys.exit(0 if all(met) else "Mapping took longer than log-FC.")
