"""Measure the `book` study under several seeds, and rewrite calibration.tsv.

The settings were judged on the rows whose role is "centring" or "default". The other seeds were
fixed beforehand, and nothing was adjusted to them.
"""

from pathlib import Path
from typing import Any

import pandas as pd

import mmm_lib as mmm
from mmm_lib.evaluation.kshot import mean_over_phenotypes
from mmm_lib.evaluation.published import beside_published
from mmm_lib.storage import write_table

REPEATS = 25
CENTRING_REPEATS = 10
CENTRING_SEEDS = range(10)
RUNS = [  # role, structure seed, run seed
    ("default", 0, 0),
    *(("new people", 0, seed) for seed in (10, 11, 12)),
    *(("new population", structure_seed, 0) for structure_seed in (1, 2)),
]


def summary(scores: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """Each mean beside the published one, with its standard error over the draws."""
    draws = mean_over_phenotypes(scores).groupby(["target", "method", "k"])
    errors = draws[["r", "cod"]].sem().add_suffix("_se").reset_index()
    table = beside_published(scores).merge(errors).round(4)
    return table.assign(**labels, repeats=scores["repeat"].nunique(), simulated=True)


def centring(seed: int) -> pd.DataFrame:
    """The two calibrated curves, with the default sources and the target people of `seed`."""
    sources, targets = mmm.Run("book").sources, mmm.Run("book", seed).targets.values()
    options: dict[str, Any] = {"repeats": CENTRING_REPEATS, "random_state": seed}
    scores = pd.concat(mmm.kshot(t, sources, ["krr", "stacking"], **options) for t in targets)
    return summary(scores, role="centring", structure_seed=0, seed=seed)


def whole_run(role: str, structure_seed: int, seed: int) -> pd.DataFrame:
    """All five methods, with every cohort drawn and every source trained anew."""
    book = mmm.load_study("book")
    simulation = book.simulation.model_copy(update={"structure_seed": structure_seed})
    run = mmm.Run(book.model_copy(update={"simulation": simulation}), seed)
    scores = run.kshot(repeats=REPEATS)
    return summary(scores, role=role, structure_seed=structure_seed, seed=seed)


if __name__ == "__main__":
    table = pd.concat([*map(centring, CENTRING_SEEDS), *(whole_run(*run) for run in RUNS)])
    write_table(table, Path(__file__).with_name("calibration.tsv"))
    for score in ("r", "cod"):
        off = table.assign(off=(table[score] - table[f"{score}_published"]).abs())
        print(f"The largest distance from a published {score}:")
        print(off.pivot_table("off", ["role", "structure_seed", "seed"], "method", "max"))
