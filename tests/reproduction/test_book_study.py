"""The default study, whose cached stages the chapters' checks then reuse."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.evaluation.published import beside_published

CALIBRATION = Path(__file__).parents[2] / "data_synthetic" / "calibration.tsv"


@pytest.fixture(scope="module")
def run():
    return mmm.Run("book")


def test_it_runs_the_whole_protocol(run):
    counts = run.scores.groupby("target")[["phenotype", "k", "repeat", "method"]].nunique()
    assert counts.T.to_dict("list") == {"HCP-YA": [35, 5, 100, 5], "HCP-Aging": [45, 5, 100, 5]}
    assert len(run.scores) == 80 * 5 * 100 * 5
    stackers = ("stacking", "dataset_stacking", "multilayer")
    assert [len(run.sources.feature_names(method)) for method in stackers] == [67, 296, 458]


def test_the_calibrated_curves_match_the_published_ones(run):
    means = beside_published(run.scores).query("method in ['krr', 'stacking']")
    assert len(means) == 20 and ((means["r"] - means["r_published"]).abs() <= 0.03).all()


def test_transfers_cod_matches_the_published_one(run):
    means = beside_published(run.scores).query("method == 'transfer'")
    assert len(means) == 10 and ((means["cod"] - means["cod_published"]).abs() <= 0.08).all()


def test_the_stored_calibration_is_current(run):
    stored = pd.read_csv(CALIBRATION, sep="\t").query("role == 'default'")
    now = beside_published(run.scores[run.scores["repeat"] < stored["repeats"].max()])
    np.testing.assert_allclose(now[["r", "cod"]], stored[["r", "cod"]], atol=0.01)
