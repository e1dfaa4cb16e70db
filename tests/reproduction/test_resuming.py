"""Killed runs, shared caches and clusters all give the tables of one undisturbed run."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.cli import main
from mmm_lib.evaluation.kshot import Protocol, accuracy

TABLES = ("scores.tsv", "pvalues.tsv", "importance.tsv", "table2.html", "table3.html")


def start(folder, out):
    command = [
        sys.executable,
        "-m",
        "mmm_lib",
        "reproduce",
        "smoke",
        "--out",
        out,
        "--cache",
        "cache",
    ]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def tables(folder):
    return {name: (folder / name).read_bytes() for name in TABLES}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert start(folder, "out").wait() == 0
    return folder / "out"


def test_reproduce_writes_every_output(undisturbed):
    figures = {f"figure{number}.png" for number in range(4, 8)}
    assert {path.name for path in undisturbed.iterdir()} >= {*TABLES, *figures, "run.json"}
    assert pd.read_csv(undisturbed / "scores.tsv", sep="\t")["simulated"].all()


def test_killed_at_each_stage_then_finished_by_two_runs_at_once(undisturbed, tmp_path):
    moments = ["cohort-*.scratch", "*/ridge-*.scratch", "*/*/optuna.journal", "*/*/checkpoint-*"]
    for moment in [*moments, "scores-*.scratch", "bootstrap-*.scratch", "importance-*.scratch"]:
        process = start(tmp_path, "killed")
        while process.poll() is None and not _has(tmp_path / "cache", moment):
            time.sleep(0.001)
        process.kill()
        assert process.wait() != 0, f"the run ended before {moment}"
    assert not (tmp_path / "killed").exists()
    assert [run.wait() for run in [start(tmp_path, "a"), start(tmp_path, "b")]] == [0, 0]
    assert tables(tmp_path / "a") == tables(tmp_path / "b") == tables(undisturbed)


def _has(folder, pattern):
    try:
        return any(folder.glob(pattern))
    except FileNotFoundError:  # a stage ended while we looked
        return False


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the `cluster` extra")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local


def test_workers_change_no_number_even_if_one_is_lost(
    cluster, small_target, small_sources, tmp_path
):
    protocol = Protocol(small_target, small_sources)
    alone = protocol.run(20, 40, seed=0, n_jobs=1)
    pd.testing.assert_frame_equal(protocol.run(20, 40, seed=0, n_jobs=2), alone, check_exact=True)
    lost, parent = tmp_path / "lost", os.getpid()

    def crash_once(draw, *arguments):
        if draw.repeat == 30 and not lost.exists() and os.getpid() != parent:
            lost.touch()
            os._exit(1)
        return accuracy(draw, *arguments)

    with cluster.get_client(), joblib.parallel_config(backend="dask"):
        survived = protocol.run(20, 40, seed=0, measure=crash_once, n_jobs=-1)
    assert lost.exists()
    pd.testing.assert_frame_equal(survived, alone, check_exact=True)


def test_no_task_needs_data_that_one_worker_alone_holds(
    cluster, small_target, small_sources, monkeypatch
):
    with cluster.get_client() as client, joblib.parallel_config(backend="dask"):
        scatter = Mock(wraps=client.scatter)
        monkeypatch.setattr(client, "scatter", scatter)
        Protocol(small_target, small_sources, ["krr"]).run(20, 2, seed=0, n_jobs=-1)
    scatter.assert_not_called()


def test_the_command_line_uses_a_cluster(cluster, undisturbed, tmp_path):
    options = ["--out", str(tmp_path / "out"), "--cache", str(tmp_path / "cache")]
    before = cluster.scheduler.n_tasks
    assert main(["reproduce", "smoke", "--scheduler", cluster.scheduler_address, *options]) == 0
    assert cluster.scheduler.n_tasks > before
    assert tables(tmp_path / "out") == tables(undisturbed)


def test_optuna_trials_run_on_a_cluster_from_a_mapped_file(cluster, source_tiers, tmp_path):
    np.save(tmp_path / "fc.npy", source_tiers[0][0].fc)
    cohort = replace(source_tiers[0][0], fc=np.load(tmp_path / "fc.npy", mmap_mode="r"))
    network = {"hidden": (8, 8), "max_epochs": 2, "trials": 4, "parallel_trials": 2}
    network["search"] = {"width": (8, 16)}
    before = cluster.scheduler.n_tasks
    with cluster.get_client(), joblib.parallel_config(backend="dask"):
        sources = mmm.train_sources([[cohort]], network=network)
    assert cluster.scheduler.n_tasks >= before + 4
    assert [trial["number"] for trial in sources.notes["network"]["trials"]] == [0, 1, 2, 3]
