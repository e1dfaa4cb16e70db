"""The time of a whole ``mmm analyze``: 100 people, 419 parcels, 20 x 5 folds, 1,000 permutations.

The people are simulated. The sources have the published models' size and random weights, which
cost the same to apply. The command runs as a user runs it, from start-up to the last figure.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from mmm_lib.data.simulator import DESIGNS, Population
from mmm_lib.models.network_weights import HiddenBlock, Linear, NetworkWeights
from mmm_lib.models.sources.model import CohortModels, SourceModel

LIMIT_SECONDS = 60
TIERS = {"UK Biobank": 0, "ABCD": 1, "GSP": 2, "HBN": 2, "eNKI-RS": 2}
TIER_INPUTS = {1: 134, 2: 170}
COMMAND = [sys.executable, "-c", "from mmm_lib.cli import main; raise SystemExit(main())"]


def full_size_sources(n_edges: int, rng: np.random.Generator) -> SourceModel:
    def linear(inputs: int, outputs: int) -> Linear:
        weight = rng.standard_normal((inputs, outputs), dtype=np.float32)
        return Linear(weight, np.zeros(outputs, np.float32))

    blocks = tuple(
        HiddenBlock(linear(*shape), np.full(shape[1], 0.1, "f4"), np.zeros(shape[1], "f4"))
        for shape in [(n_edges, 512), (512, 256), (256, 128)]
    )
    cohorts = []
    for name, tier in TIERS.items():
        count = DESIGNS[name].n_phenotypes
        cohorts.append(
            CohortModels(
                name,
                tier,
                tuple(map(str, range(count))),
                linear(n_edges, count),
                network=None if tier else NetworkWeights(blocks, linear(128, count)),
                second_layer=linear(TIER_INPUTS[tier], count) if tier else None,
            )
        )
    return SourceModel(tuple(cohorts), simulated=True)


def run() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cohort = Population(419).cohort("HCP-YA", n_people=100, n_phenotypes=3)
        np.savez(folder / "fc.npz", fc=cohort.fc, parcels=np.array(cohort.parcels))
        table = cohort.phenotypes.set_axis(["score", "age", "motion"], axis=1)
        table.to_csv(folder / "people.csv")
        full_size_sources(cohort.fc.shape[1], np.random.default_rng(0)).save(folder / "sources")
        arguments = (
            "analyze --fc fc.npz --phenotypes people.csv --target score --covariates age motion "
            "--sources sources --repeats 20 --folds 5 --permutations 1000 --out results"
        )
        start = time.perf_counter()
        before = psutil.Process().cpu_times()
        subprocess.run([*COMMAND, *arguments.split()], cwd=folder, check=True, capture_output=True)
        after = psutil.Process().cpu_times()
        seconds = time.perf_counter() - start
        summary = pd.read_csv(folder / "results/summary.tsv", sep="\t")
    busy = after.children_user + after.children_system
    record = {
        "methods_tested": summary["p"].count(),
        "seconds": seconds,
        "cpu_seconds": busy - before.children_user - before.children_system,
        "limit": LIMIT_SECONDS,
        "holds": seconds < LIMIT_SECONDS and summary["p"].count() == 5,
    }
    return pd.DataFrame([record])


if __name__ == "__main__":
    result = run()
    print(result.round(1).to_string(index=False))
    sys.exit(not result["holds"].all())
