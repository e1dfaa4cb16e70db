"""How time and memory grow at ten times the people, draws or phenotypes of a small study."""

import sys
import tracemalloc
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

import mmm_lib as mmm
from benchmarks.measuring import timed
from mmm_lib.data.simulator import Population

SMALL = {"parcels": 30, "source_people": 1500, "target_people": 150, "phenotypes": 6, "draws": 10}
WIDE = SMALL | {"parcels": 100, "source_people": 300}
# What grows, in which study, and the growth that its algorithm needs. Kernels are quadratic.
CASES = [
    ("source_people", "more people than edges", SMALL, 10),
    ("source_people", "more edges than people", WIDE, 100),
    ("target_people", "", SMALL, 100),
    ("draws", "", SMALL, 10),
    ("phenotypes", "", SMALL, 10),
]


def _study(source: mmm.Cohort, target: mmm.Cohort, draws: int) -> None:
    sources = mmm.train_sources([[source]], network={"hidden": (32, 16), "max_epochs": 3})
    mmm.kshot(target, sources, ks=[20, 100], repeats=draws)


def _cost(sizes: dict[str, int]) -> tuple[float, float]:
    """Seconds, and the peak megabytes that NumPy and Python reserve."""
    draw = partial(Population(sizes["parcels"]).cohort, n_phenotypes=sizes["phenotypes"])
    source = draw("ABCD", n_people=sizes["source_people"])
    study = partial(_study, source, draw("HCP-YA", n_people=sizes["target_people"]), sizes["draws"])
    _, seconds = timed(study, 2)
    tracemalloc.start()
    study()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def run() -> pd.DataFrame:
    rows = []
    with threadpool_limits(1):
        for grown, note, sizes, needed in CASES:
            before, after = _cost(sizes), _cost(sizes | {grown: 10 * sizes[grown]})
            time, memory = after[0] / before[0], after[1] / before[1]
            rows.append((grown, note, *before, time, memory, needed, max(time, memory) <= needed))
    columns = ["ten_times", "where", "small_s", "small_mb", "time_ratio", "memory_ratio"]
    return pd.DataFrame(rows, columns=[*columns, "needed", "holds"])


if __name__ == "__main__":
    table = run()
    print(table.round(2).to_string(index=False))
    sys.exit(not table["holds"].all())
