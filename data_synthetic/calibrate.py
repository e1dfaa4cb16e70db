"""Run the `book` study under three structure seeds, and rewrite calibration.tsv.

Seed 0 is the one that the simulator was calibrated on. Seeds 1 and 2 were fixed beforehand, and
nothing was adjusted to them.
"""

from pathlib import Path

import pandas as pd

import mmm_lib as mmm
from mmm_lib.evaluation.published import beside_published
from mmm_lib.storage import write_table

STRUCTURE_SEEDS = (0, 1, 2)


def mean_scores(structure_seed: int) -> pd.DataFrame:
    book = mmm.load_study("book")
    simulation = book.simulation.model_copy(update={"structure_seed": structure_seed})
    run = mmm.Run(book.model_copy(update={"simulation": simulation}))
    return beside_published(run.scores).assign(structure_seed=structure_seed, simulated=True)


if __name__ == "__main__":
    table = pd.concat(map(mean_scores, STRUCTURE_SEEDS)).round(4)
    write_table(table, Path(__file__).with_name("calibration.tsv"))
    print(table.pivot_table("r", ["structure_seed", "target", "k"], "method", sort=False))
