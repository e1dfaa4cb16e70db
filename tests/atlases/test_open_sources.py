"""The source models that ship, and what mapping keeps of a model's accuracy on real scans."""

import re
import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.cli import main
from mmm_lib.data.abide import read_abide
from mmm_lib.data.parcel_order import reorder_parcels
from mmm_lib.models.sources.files import OPEN_FOLDER

SCRIPTS = Path(__file__).parents[2] / "scripts"
PHENOTYPES = ["age", "sex", "FIQ", "diagnosis"]


def read(folder, atlas):
    files = folder / "fc.npy", folder / "participants.tsv"
    return mmm.read_cohort(*files, ids=folder / "fc_ids.txt", atlas=str(atlas))


def r_within_sites(predicted, measured, sites):
    pairs = pd.DataFrame({"predicted": np.asarray(predicted), "measured": np.asarray(measured)})
    by_site = [
        rows for _, rows in pairs.groupby(np.asarray(sites)) if rows["measured"].nunique() > 1
    ]
    return np.mean([rows["predicted"].corr(rows["measured"]) for rows in by_site])


def test_they_are_small_and_carry_their_terms(open_sources):
    assert sum(path.stat().st_size for path in OPEN_FOLDER.iterdir()) <= 8e6
    described = open_sources.describe().set_index("source")
    assert {"ABIDE/FIQ", "ABIDE/autism", "ADHD-200/ADHD", "FCP/age", "FCP/female"} <= {
        *described.index
    }
    assert described.notna().all(axis=None)
    for words in ("non-commercial", "model-labelled", "Di Martino", "Bellec", "Biswal"):
        assert words in open_sources.credit() and words in (OPEN_FOLDER / "TERMS.md").read_text()


def test_the_page_of_phenotypes_is_current():
    script = runpy.run_path(str(SCRIPTS / "list_sources.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run the script"


def test_the_command_lists_them_and_prefers_a_folder_of_that_name(
    small_sources, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["sources", "open"]) == 0
    assert re.search(r"(?s)ABIDE/FIQ .*sites.*non-commercial", capsys.readouterr().out)
    assert main(["sources", "open", "--without", "HCP"]) == 2
    small_sources.save("open")
    assert mmm.SourceModel.load("open").simulated


def test_a_study_of_their_people_is_refused_with_a_remedy_that_works(
    shared_data, open_sources, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    study = read(shared_data / "adhd200", shared_data / "adhd200/parcels.tsv").select(
        slice(-20, None)
    )
    study = study.select(columns=["age"])  # so that only the scans can tell
    with pytest.raises(ValueError, match="20 of these 20 scans") as refusal:
        open_sources.refuse_overlap(study)
    command, folder = re.search(
        r"`mmm (.*)`, and give --sources (\S+)", str(refusal.value)
    ).groups()
    assert main(shlex.split(command)) == 0
    others = mmm.SourceModel.load(folder)
    assert others.refuse_overlap(study) == [] and "ADHD" not in others.credit()
    assert not any("ADHD" in name for name in [*others.pooled.names, *others.feature_names()])


def test_abide_from_another_pipeline_is_known_by_its_table(shared_data, open_sources, stages):
    study = read(shared_data / "abide_aal", "aal116").select(slice(30))
    with pytest.raises(ValueError, match=r"30 of these 30 scans.*--without ABIDE"):
        open_sources.refuse_overlap(study)
    assert open_sources.without("ABIDE").refuse_overlap(study) == []
    numbered_alike = pd.DataFrame({"age": 20}, index=range(50001, 50001 + len(stages)))
    assert open_sources.refuse_overlap(replace(stages, phenotypes=numbered_alike)) == []


def test_stages_runs_to_a_report_that_credits_them(shared_data, tmp_path, capsys):
    command = ["analyze", "--fc", str(shared_data / "stages/fc.npy"), "--sources", "open"]
    command += ["--phenotypes", str(shared_data / "stages/scans.tsv"), "--where", "session=ses-1"]
    command += ["--target", "bprs_change_6m", "--repeats", "1", "--out", str(tmp_path)]
    assert main(command) == 2
    assert main([*command, *re.search(r"--atlas \S+", capsys.readouterr().err)[0].split()]) == 0
    for name in ("methods.txt", "report.html"):
        text = " ".join((tmp_path / name).read_text(encoding="utf-8").split())
        assert "mapped from schaefer419-7" in text and "non-commercial" in text


def test_without_equals_training_without(source_tiers, small_target):
    _, (medium,), small = source_tiers
    everyone = mmm.train_sources([[medium], small], network=None)
    for name, tiers in [("ABCD", [small]), ("GSP", [[medium], small[1:]])]:
        expected = mmm.train_sources(tiers, network=None)
        for method in ("stacking", "multilayer", "bayesian"):
            pd.testing.assert_frame_equal(
                everyone.without(name).transform(small_target, method),
                expected.transform(small_target, method),
                atol=1e-5,
            )


def test_accuracy_survives_a_change_of_atlas(shared_data):
    abide = replace(read_abide(shared_data / "abide"), atlas="cc200")
    abide = abide.select(columns=[*PHENOTYPES, "site"])
    held_out = abide.phenotypes["site"].isin(["NYU", "USM", "UCLA"]).to_numpy()
    sources = mmm.train_sources([[abide.select(~held_out)]], network=None, site="site")
    by_number = abide.phenotypes.set_axis(abide.phenotypes.index.str[-5:])

    def mean_r(cohort):
        table = by_number.loc[cohort.phenotypes.index.str[-5:]]
        predicted = sources.transform(cohort, "bayesian")
        rs = [r_within_sites(predicted[f"ABIDE/{p}"], table[p], table["site"]) for p in PHENOTYPES]
        return np.mean(rs)

    native = mean_r(abide.select(held_out))
    assert mean_r(read(shared_data / "abide_cc400", "cc400")) >= 0.9 * native > 0.3
    assert mean_r(read(shared_data / "abide_aal", "aal116")) >= 0.2


def test_abide_alone_predicts_sex_in_fcp_from_its_coordinates(shared_data, open_sources):
    fcp = read(shared_data / "fcp", shared_data / "fcp/parcels.tsv")
    fcp = fcp.select(fcp.phenotypes["sex"].notna().to_numpy())
    predicted = open_sources.without("ADHD-200", "FCP").transform(fcp, "bayesian")["ABIDE/female"]
    female = (fcp.phenotypes["sex"] == "F").astype(float)
    assert r_within_sites(predicted, female, fcp.phenotypes["site"]) >= 0.25


def test_the_cortex_alone_gives_much_the_same_predictions(open_sources, stages):
    cortex = open_sources.for_atlas("schaefer400-7")
    alone = cortex.transform(reorder_parcels(stages.fc, np.arange(400)), "bayesian")
    assert alone.corrwith(open_sources.transform(stages, "bayesian")).median() > 0.85
