import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.cli import main
from mmm_lib.data.simulator import DESIGNS
from mmm_lib.reproduction import resources

ON_DISK = """
network = false
sources = [
    { name = "Large", fc = "large.npy", phenotypes = "large.csv" },
    { name = "Small", tier = 3, fc = "small.npy", phenotypes = "small.csv" },
]
[[targets]]
name = "Mine"
fc = "mine.npy"
phenotypes = "mine.csv"
columns = ["body_01", "cognition_01"]
read = { missing = -9999 }
[protocol]
ks = [20]
repeats = 3
bootstrap = 3
"""


@pytest.fixture
def study_on_disk(tmp_path, source_tiers, small_target):
    cohorts = {"large": source_tiers[0][0], "small": source_tiers[1][0], "mine": small_target}
    for name, cohort in cohorts.items():
        np.save(tmp_path / f"{name}.npy", cohort.fc)
        cohort.phenotypes.to_csv(tmp_path / f"{name}.csv", na_rep="-9999" * (name == "mine"))
    (tmp_path / "mine.toml").write_text(ON_DISK, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "mine.toml"


@pytest.mark.parametrize(
    ("name", "parcels", "bootstrap"), [("book", 64, 100), ("paper", 419, 1000)]
)
def test_shipped_studies_hold_the_papers_protocol(name, parcels, bootstrap):
    study = mmm.load_study(name)
    assert list(study.cohorts) == list(DESIGNS) and len(study.methods) == 5
    assert not any(entry.n_people or entry.n_phenotypes for entry in study.cohorts.values())
    assert study.protocol.ks == (10, 20, 50, 100, 200) and study.protocol.repeats == 100
    assert (study.simulation.parcels, study.protocol.bootstrap) == (parcels, bootstrap)


def test_extending_a_study_changes_only_what_is_named(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "book"\n[simulation]\nstructure_seed = 2')
    study, book = mmm.load_study(tmp_path / "mine.toml"), mmm.load_study("book")
    assert (study.name, study.simulation.structure_seed, study.network) == ("mine", 2, book.network)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[protocol]\nrepeets = 3", "unknown key `protocol.repeets`"),
        ("[network.search]\nlayers = [1, 2]", "layers"),
        ("[protocol]\nks = [2]", "protocol.ks.1"),
        ("[protocol]\nks = [10, 10]", "distinct"),
        ("[protocol]\nks = [500]", "smaller K"),
        ("[protocol]\nmethods = ['krr', 'multi']", "multi"),
        ("targets = [{name = 'HCP-YA'}]", "simulated = true"),
        ("targets = [{name = 'Mine', simulated = true}]", "Mine"),
        ("targets = [{name = 'GSP', simulated = true}]", "own name"),
        ("targets = [{name = 'M', fc = 'no.npy', phenotypes = 'no.csv'}]", "no."),
        ("targets = []", "no target"),
        ("name = C:\\data", "not valid TOML"),
    ],
)
def test_a_bad_study_gets_one_line(tmp_path, capsys, text, message):
    (tmp_path / "bad.toml").write_text(f'extends = "smoke"\n{text}')
    options = ["--out", str(tmp_path / "out"), "--cache", str(tmp_path / "cache")]
    assert main(["reproduce", str(tmp_path / "bad.toml"), *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_cohorts_on_disk_run_to_figures(study_on_disk, tmp_path):
    out = mmm.reproduce(study_on_disk, out=tmp_path / "out", cache=tmp_path / "cache")
    scores = pd.read_csv(out / "scores.tsv", sep="\t")
    assert len(scores) == 4 * 3 * 2 and not scores["simulated"].any()
    assert json.loads((out / "run.json").read_text())["features"]["multilayer"] == 24
    assert (out / "figure7.png").exists() and not (out / "table3.html").exists()
    with pytest.raises(ValueError, match="earlier results"):
        mmm.reproduce(study_on_disk, out=out, cache=tmp_path / "cache")


def test_files_marked_as_simulated_stay_labelled(study_on_disk, tmp_path):
    (tmp_path / "SIMULATED.txt").touch()
    run = mmm.Run(study_on_disk, cache=tmp_path / "cache")
    assert run.simulated and run.sources.simulated


def test_changed_data_are_not_served_from_the_cache(study_on_disk, tmp_path):
    before = mmm.Run(study_on_disk, cache=tmp_path / "cache").scores
    np.save(tmp_path / "large.npy", np.load(tmp_path / "large.npy")[::-1])
    after = mmm.Run(study_on_disk, cache=tmp_path / "cache").scores
    changed = (before["r"] != after["r"]).groupby(before["method"]).any()
    assert changed["multilayer"] and not changed["krr"]


def test_train_saves_the_studys_sources(study_on_disk, tmp_path):
    options = ["--out", str(tmp_path / "model"), "--cache", str(tmp_path / "cache")]
    assert main(["train", str(study_on_disk), *options]) == 0
    loaded = mmm.SourceModel.load(tmp_path / "model")
    assert [(c.name, c.tier) for c in loaded.cohorts] == [("Large", 0), ("Small", 1)]


@pytest.mark.parametrize(
    ("memory", "disk", "message"), [(8e9, 1e12, "memory"), (24e9, 1e10, "disk")]
)
def test_a_small_machine_is_told_before_any_work(tmp_path, monkeypatch, memory, disk, message):
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(total=memory))
    monkeypatch.setattr(resources.shutil, "disk_usage", lambda _: SimpleNamespace(free=disk))
    with pytest.raises(ValueError, match=f"GB of {message}"):
        mmm.reproduce("paper", out=tmp_path / "out", cache=tmp_path / "cache")
    assert not list(tmp_path.rglob("*.npy"))
