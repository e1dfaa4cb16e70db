"""Killed runs and shared caches give the tables of one undisturbed run."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest


def test_reproduce_writes_every_output(undisturbed, tables):
    expected = {*tables(undisturbed), "run.json", *(f"figure{n}.png" for n in range(4, 8))}
    assert {path.name for path in undisturbed.iterdir()} >= expected
    assert pd.read_csv(undisturbed / "scores.tsv", sep="\t")["simulated"].all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_at_each_stage_then_finished_by_two_runs_at_once(undisturbed, tables, tmp_path):
    script = Path(__file__).with_name("killed_runs.py")
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert not (tmp_path / "killed").exists()
    assert tables(tmp_path / "a") == tables(tmp_path / "b") == tables(undisturbed)
