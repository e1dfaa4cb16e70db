"""Run the `book` study under several seeds, and rewrite calibration.tsv.

The "calibration" seeds are those that the settings were chosen on. The others were fixed
beforehand, and nothing was adjusted to them.
"""

import tempfile
from pathlib import Path

import pandas as pd

import mmm_lib as mmm
from mmm_lib.evaluation.kshot import mean_over_phenotypes
from mmm_lib.evaluation.published import beside_published
from mmm_lib.storage import write_table

REPEATS = 25
RUNS = [  # role, structure seed, run seed
    *(("calibration", 0, seed) for seed in (0, 1, 2)),
    *(("new people", 0, seed) for seed in (10, 11, 12)),
    *(("new population", structure_seed, 0) for structure_seed in (1, 2)),
]


def mean_scores(role: str, structure_seed: int, seed: int) -> pd.DataFrame:
    """Each mean beside the published one, with its standard error over the draws."""
    book = mmm.load_study("book")
    simulation = book.simulation.model_copy(update={"structure_seed": structure_seed})
    with tempfile.TemporaryDirectory() as cache:
        run = mmm.Run(book.model_copy(update={"simulation": simulation}), seed, cache=cache)
        scores = run.kshot(repeats=REPEATS)
    draws = mean_over_phenotypes(scores).groupby(["target", "method", "k"])
    errors = draws[["r", "cod"]].sem().add_suffix("_se").reset_index()
    labels = {"role": role, "structure_seed": structure_seed, "seed": seed, "repeats": REPEATS}
    return beside_published(scores).merge(errors).assign(**labels, simulated=True).round(4)


if __name__ == "__main__":
    table = pd.concat(mean_scores(*run) for run in RUNS)
    write_table(table, Path(__file__).with_name("calibration.tsv"))
    table["r_off"] = (table["r"] - table["r_published"]).abs()
    table["cod_off"] = (table["cod"] - table["cod_published"]).abs()
    for distance in ("r_off", "cod_off"):
        print(table.pivot_table(distance, "method", ["role", "structure_seed", "seed"], "max"))
