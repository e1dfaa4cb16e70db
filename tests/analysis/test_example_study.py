import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import mmm_lib as mmm

EXAMPLE = Path(__file__).parents[2] / "data_synthetic" / "example_study"


def test_the_example_is_what_the_simulator_gives(tmp_path):
    """If this fails after a change to the simulator, run the example's make.py."""
    runpy.run_path(str(EXAMPLE / "make.py"))["write"](tmp_path)
    for prefix in ("", "new_"):
        stored, fresh = (
            mmm.read_cohort(folder / f"{prefix}fc.npz", folder / f"{prefix}participants.csv")
            for folder in (EXAMPLE, tmp_path)
        )
        np.testing.assert_allclose(stored.fc, fresh.fc, atol=2e-3)
        pd.testing.assert_frame_equal(stored.phenotypes, fresh.phenotypes)


def test_the_example_is_labelled_simulated():
    files = EXAMPLE / "fc.npz", EXAMPLE / "participants.csv"
    analysis = mmm.analyze(*files, "memory", repeats=1, permutations=0)
    assert str(analysis).startswith("Simulated data:")
    assert "was not tested" in str(analysis)
    for figure in (analysis.plot_predictions("memory"), analysis.plot_importance("memory")):
        assert figure.get_suptitle() == "Simulated data"
    assert mmm.predict(analysis.model, EXAMPLE / "new_fc.npz").table["simulated"].all()
