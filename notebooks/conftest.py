"""How nbval checks the chapters: it compares text, and no rendering."""

import os
from pathlib import Path

import pytest

from mmm_lib.batch.chapter import Chapter

RENDERED = ("text/html", "application/papermill.record/text/html")
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

if SHARED_DATA.is_dir():
    os.environ.setdefault("MMM_DATA", str(SHARED_DATA))


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += RENDERED
        # One cell may have to compute a whole study.
        collector.config.option.nbval_cell_timeout = 3600


def pytest_runtest_setup(item):
    if missing := Chapter(item.path).missing_data({}):
        pytest.skip(
            f"needs data that the project cannot redistribute: {', '.join(missing)}"
        )
