"""What mapping between atlases costs, and what the pooled source models cost to train.

Run ``python -m benchmarks.mapping``. All scans are simulated. It exits with 1 if mapping misses
its target.
"""

import argparse
import sys
from functools import partial

import numpy as np

from benchmarks.measuring import timed
from mmm_lib.data.atlas_files import load_atlas
from mmm_lib.data.atlas_mapping import AtlasMapping
from mmm_lib.data.connectivity import to_matrix, vectorize
from mmm_lib.data.digests import scan_digests
from mmm_lib.data.simulator import DESIGNS, Population
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.sources.pooled import fit_pooled
from mmm_lib.models.sources.training import train_sources

PAIRS = [("aal116", "cc200"), ("schaefer419", "cc200"), ("schaefer200-17", "schaefer419")]
N_SCANS = 100
PAPER_PEOPLE = 45_507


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


def time_training(n_people: int) -> None:
    cohort = Population(419).cohort(DESIGNS["UK Biobank"], n_people=n_people)
    paper_only = partial(train_sources, network=None, pooled=False, digests=False, device="cpu")
    _, ridges = timed(partial(paper_only, [[cohort]]))
    _, pooled = timed(partial(fit_pooled, [cohort]))
    _, digests = timed(partial(scan_digests, cohort.fc))
    print(
        f"{n_people:,} people, 419 parcels, {cohort.phenotypes.shape[1]} phenotypes: the paper's "
        f"ridges {ridges:.1f} s, pooled models {pooled:.1f} s, digests {digests:.1f} s.\n"
        f"The paper has {PAPER_PEOPLE:,} source people. In proportion, pooled models would take "
        f"{pooled * PAPER_PEOPLE / n_people / 60:.0f} min. That is not measured, and leaves out "
        "that their Gram matrix grows with the square of the people."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1000, help="to train on")
    n_people = parser.parse_args().people
    met = [time_mapping(*pair) for pair in PAIRS]
    time_training(n_people)
    sys.exit(0 if all(met) else "Mapping took longer than log-FC.")
