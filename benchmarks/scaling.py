"""How time and memory grow at ten times the size of a small K-shot study, or of an analysis."""

import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

import mmm_lib as mmm
from benchmarks.measuring import timed
from mmm_lib.data.simulator import Population

SMALL = {"parcels": 30, "source_people": 1500, "target_people": 150, "phenotypes": 6, "draws": 10}
WIDE = SMALL | {"parcels": 100, "source_people": 300}
ANALYSIS = {"people": 60, "phenotypes": 1, "permutations": 1000}

Work = Callable[[], object]


def _kshot(sizes: dict[str, int]) -> Work:
    draw = partial(Population(sizes["parcels"]).cohort, n_phenotypes=sizes["phenotypes"])
    source = draw("ABCD", n_people=sizes["source_people"])
    target = draw("HCP-YA", n_people=sizes["target_people"])

    def work() -> None:
        sources = mmm.train_sources([[source]], network={"hidden": (32, 16), "max_epochs": 3})
        mmm.kshot(target, sources, ks=[20, 100], repeats=sizes["draws"])

    return work


def _analyze(sizes: dict[str, int]) -> Work:
    population = Population(30)
    source = population.cohort("ABCD", n_people=500, n_phenotypes=6)
    sources = mmm.train_sources([[source]], network=None)
    cohort = population.cohort("HCP-YA", n_people=sizes["people"], n_phenotypes=sizes["phenotypes"])
    arguments = cohort, None, list(cohort.phenotypes), sources
    return partial(mmm.analyze, *arguments, repeats=2, permutations=sizes["permutations"])


# What grows, in which study, and the growth that its algorithm needs. Kernels are quadratic.
CASES = [
    (_kshot, "source_people", "more people than edges", SMALL, 10),
    (_kshot, "source_people", "more edges than people", WIDE, 100),
    (_kshot, "target_people", "", SMALL, 100),
    (_kshot, "draws", "", SMALL, 10),
    (_kshot, "phenotypes", "", SMALL, 10),
    (_analyze, "people", "analyze", ANALYSIS, 100),
    (_analyze, "phenotypes", "analyze", ANALYSIS, 10),
    (_analyze, "permutations", "analyze", ANALYSIS, 10),
]


def _cost(work: Work) -> tuple[float, float]:
    """Seconds, and the peak megabytes that NumPy and Python reserve."""
    _, seconds = timed(work, 2)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def run() -> pd.DataFrame:
    rows = []
    with threadpool_limits(1):
        for work, grown, note, sizes, needed in CASES:
            before, after = _cost(work(sizes)), _cost(work(sizes | {grown: 10 * sizes[grown]}))
            time, memory = after[0] / before[0], after[1] / before[1]
            rows.append((grown, note, *before, time, memory, needed, max(time, memory) <= needed))
    columns = ["ten_times", "where", "small_s", "small_mb", "time_ratio", "memory_ratio"]
    return pd.DataFrame(rows, columns=[*columns, "needed", "holds"])


if __name__ == "__main__":
    table = run()
    print(table.round(2).to_string(index=False))
    sys.exit(not table["holds"].all())
