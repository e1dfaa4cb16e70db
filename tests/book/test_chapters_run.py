"""The real chapters, exercises included, under other studies than the stored one."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mmm_lib.batch.sweep import find_chapters
from mmm_lib.cli import main

ROOT = Path(__file__).parents[2]
CHAPTERS = {chapter.path.stem: chapter for chapter in find_chapters(ROOT)}
MMM = [sys.executable, "-c", "import sys; from mmm_lib.cli import main; sys.exit(main())"]


@pytest.fixture(scope="module")
def cold_runs(request, tmp_path_factory):
    """Each selected chapter in its own process, with its own empty cache, two at a time."""

    def run(name, folder):
        command = [
            *MMM,
            "book",
            "smoke",
            "--chapters",
            name,
            "--no-render",
            "--out",
            folder / "out",
        ]
        settings = os.environ | {"MMM_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)

    selected = [item for item in request.session.items if "cold_runs" in item.fixturenames]
    with ThreadPoolExecutor(2) as pool:
        names = [item.callspec.params["name"] for item in selected]
        yield {name: pool.submit(run, name, tmp_path_factory.mktemp(name)) for name in names}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_runs_alone_from_a_cold_cache(name, cold_runs):
    if CHAPTERS[name].missing_data({}):
        pytest.skip("needs real data, which the project cannot redistribute")
    finished = cold_runs[name].result()
    assert finished.returncode == 0, finished.stderr
    assert re.search(rf"{name} \(\d+ s\)", finished.stdout)


def test_the_documented_study_on_disk_runs_with_one_target_and_no_network(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "book/batch.md").read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMM_CACHE", str(tmp_path / "cache"))
    subprocess.run([sys.executable, "-c", blocks["python"]], check=True)
    Path("runs/demo/mine.toml").write_text(blocks["toml"])

    chapters = ["--chapters", "05", "08", "10", "15", "--no-render"]
    assert main(["book", "runs/demo/mine.toml", "--book", str(ROOT), *chapters]) == 0
    notebooks = Path("runs/books/mine-seed0/notebooks")
    assert "this study has no network" in (notebooks / "05_network.ipynb").read_text("utf-8")
    results = (notebooks / "10_accuracy.ipynb").read_text("utf-8")
    assert "Mean r in Small" in results and "whose cohorts are simulated" in results
    assert "HCP-Aging" not in results
