"""The real chapters, exercises included, under other studies than the stored one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from papermill.cli import papermill

from mmm_lib.batch.sweep import find_chapters
from mmm_lib.cli import main

ROOT = Path(__file__).parents[2]
CHAPTERS = {chapter.path.stem: chapter for chapter in find_chapters(ROOT)}
OFFLINE_PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# Texts, as papermill's -p passes them.
PARAMETERS = {
    "study": "smoke",
    "seed": "1",
    "phenotypes": '{"HCP-YA": ["body_01"]}',
    "options": '{"permutations": 99, "repeats": 2}',
}


def install_a_wheel(folder):
    source = folder / "source"
    junk = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "mmm_lib", source / "mmm_lib", ignore=junk)
    for file in [ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")]:
        shutil.copy(file, source)
    alone = ["--no-deps", "--no-index"]
    build = [*OFFLINE_PIP, "wheel", *alone, "--no-build-isolation", source, "--wheel-dir", folder]
    subprocess.run(build, check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run(
        [*OFFLINE_PIP, "install", *alone, wheel, "--target", folder / "site"], check=True
    )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a reader with the wheel. The chapters share its cache."""
    folder = tmp_path_factory.mktemp("wheel")
    install_a_wheel(folder)
    settings = {"PYTHONPATH": str(folder / "site"), "MMM_CACHE": str(folder / "cache")}
    settings["OMP_NUM_THREADS"] = "1"
    where = [sys.executable, "-c", "import mmm_lib; print(mmm_lib.__file__)"]
    found = subprocess.check_output(where, cwd=folder, env=os.environ | settings, text=True)
    assert str(folder) in found
    return settings


def paragraphs(path):
    cells = nbformat.read(path, as_version=4).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    return [data["text/markdown"] for data in outputs if "text/markdown" in data]


def numbers(path):
    text = " ".join(paragraphs(path))
    return re.findall(r"\d\.\d+", text) or re.findall(r"\d+", text)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_downloaded_chapter_runs_in_an_empty_folder(name, installed, tmp_path, monkeypatch):
    chapter = CHAPTERS[name]
    if chapter.missing_data({}):
        pytest.skip("needs real data, which the project cannot redistribute")
    shutil.copy(chapter.path, tmp_path)
    command = [chapter.path.name, "out.ipynb"]
    for parameter in PARAMETERS.keys() & chapter.defaults.keys():
        command += ["-p", parameter, PARAMETERS[parameter]]
    if "needs-data" not in chapter.tags:
        installed = installed | {"MMM_DATA": str(tmp_path / "no real data")}
    for variable, value in installed.items():  # the kernel inherits them, and the folder
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)

    papermill.main(command, standalone_mode=False)
    assert numbers(tmp_path / "out.ipynb")
    if any("shows the study" in text for text in paragraphs(chapter.path)):
        assert numbers(tmp_path / "out.ipynb") != numbers(chapter.path)


def test_the_documented_study_on_disk_runs_with_one_target_and_no_network(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "book/batch.md").read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMM_CACHE", str(tmp_path / "cache"))
    exec(blocks["python"], {})
    Path("runs/demo/mine.toml").write_text(blocks["toml"])

    chapters = ["--chapters", "05", "07", "08", "10", "15", "--no-render"]
    assert main(["book", "runs/demo/mine.toml", "--book", str(ROOT), *chapters]) == 0
    notebooks = Path("runs/books/mine-seed0/notebooks")
    assert "this study has no network" in (notebooks / "05_network.ipynb").read_text("utf-8")
    results = (notebooks / "10_accuracy.ipynb").read_text("utf-8")
    assert "Mean r in Small" in results and "whose cohorts are simulated" in results
    assert "HCP-Aging" not in results
