"""The speed of `analyze` and `predict`, as ratios to an earlier version on the same files.

    git worktree add ../earlier 19025e6
    python -m benchmarks.analysis_speed ../earlier

Every row has the default 20 repeats of five folds and 1,000 permutations, and source models.
At 419 parcels the people are simulated, and the sources have the published models' size and random
weights. For ABIDE, each version trains its own ridge sources of 13 phenotypes on simulated people.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import timed
from mmm_lib.data.abide import read_abide
from mmm_lib.data.downloads import require_data
from mmm_lib.data.simulator import Population

COMMAND = "from mmm_lib.cli import main; raise SystemExit(main())"
TRAIN = """
import sys, mmm_lib as mmm
from mmm_lib.data.simulator import Population
cohort = Population(200).cohort("ABCD", n_people=300, n_phenotypes=13)
mmm.train_sources([[cohort]], network=None).save(sys.argv[1])
"""
# The earlier version writes these, in the format that both read.
FULL_SIZE_SOURCES = """
import numpy as np
from benchmarks.analysis_speed import full_size_sources
full_size_sources(419 * 418 // 2, np.random.default_rng(0)).save("full_size")
"""
ANALYZE_THEN_DRAW = """
import sys, time
from mmm_lib import analyze
start = time.perf_counter()
analysis = analyze("100.npz", "100.csv", "score", "full_size", covariates=["age", "motion"])
middle = time.perf_counter()
analysis.save(sys.argv[1])
print(middle - start, time.perf_counter() - middle)
"""
AT_LEAST = {
    "analyze, 100 people at 419 parcels": 3,
    "mmm analyze, 300 ABIDE people": 2.5,
    "mmm analyze, 1,000 ABIDE people": 5,
}


class Version:
    """A checkout of the library, run in the folder of the inputs."""

    def __init__(self, name: str, checkout: Path, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}

    def python(self, code: str, arguments: str = "") -> str:
        command = [sys.executable, "-c", code, *arguments.split()]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def command(self, arguments: str) -> float:
        """Its seconds, from start-up to the last file."""
        return timed(lambda: self.python(COMMAND, arguments))[1]

    def abide(self, people: int) -> float:
        return self.command(
            f"analyze --fc {people}.npz --phenotypes {people}.csv --target age "
            f"--sources {self.name}_sources --out {self.name}_{people}"
        )

    def seconds(self) -> dict[str, float]:
        self.python(TRAIN, f"{self.name}_sources")
        computing, drawing = map(float, self.python(ANALYZE_THEN_DRAW, f"{self.name}_100").split())
        rows = dict(zip(AT_LEAST, (computing, self.abide(300), self.abide(1000)), strict=True))
        predicting = self.command(
            f"predict {self.name}_300/model --fc new.npz --phenotypes new.csv "
            f"--out {self.name}_new.tsv"
        )
        return rows | {
            "drawing and saving the results of the first row": drawing,
            "mmm predict, 300 other ABIDE people, scored": predicting,
        }


def write_inputs(folder: Path) -> None:
    simulated = Population(419).cohort("HCP-YA", n_people=100, n_phenotypes=3)
    ids = simulated.phenotypes.index.to_numpy(str)
    np.savez(folder / "100.npz", fc=simulated.fc, ids=ids, parcels=np.array(simulated.parcels))
    simulated.phenotypes.set_axis(["score", "age", "motion"], axis=1).to_csv(folder / "100.csv")
    abide = read_abide(require_data("abide", ""))
    order = np.random.default_rng(0).permutation(len(abide))
    for name, rows in {"300": order[:300], "new": order[300:600], "1000": order[:1000]}.items():
        table = abide.phenotypes.iloc[rows][["age", "site"]].rename_axis("participant_id")
        np.savez(folder / f"{name}.npz", fc=abide.fc[rows], ids=table.index.to_numpy(str))
        table.to_csv(folder / f"{name}.csv")


def run(earlier_checkout: Path) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        earlier = Version("earlier", earlier_checkout, folder)
        earlier.python(FULL_SIZE_SOURCES)
        now = Version("now", Path(__file__).parents[1], folder)
        table = pd.DataFrame({"earlier_s": earlier.seconds(), "now_s": now.seconds()})
    table["ratio"] = table["earlier_s"] / table["now_s"]
    table["at_least"] = pd.Series(AT_LEAST)
    return table.assign(holds=~(table["ratio"] < table["at_least"]))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    result = run(Path(sys.argv[1]))
    print(result.to_string(float_format="{:.1f}".format, na_rep=""))
    sys.exit(not result["holds"].all())
