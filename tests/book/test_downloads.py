"""Finding real cohorts, and ``mmm fetch`` with nilearn's download replaced by a stand-in."""

import inspect

import nilearn.datasets
import pytest

from mmm_lib.cli import main
from mmm_lib.data.downloads import find_data, require_data


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MMM_DATA", str(tmp_path))
    return tmp_path.resolve()


def test_a_named_folder_that_is_missing_is_an_error_even_with_a_usual_one(home):
    (home / "abide").mkdir()
    assert find_data("abide") == home / "abide"
    with pytest.raises(ValueError, match="there is none at"):
        find_data("abide", home / "abdie")


@pytest.mark.parametrize(("cohort", "remedy"), [("abide", "mmm fetch"), ("fcp", "No command")])
def test_an_absent_cohort_says_how_to_get_it(home, cohort, remedy):
    assert find_data(cohort) is None
    with pytest.raises(ValueError, match=remedy):
        require_data(cohort)


def test_the_chapters_find_a_download_only_once_it_is_complete(home, monkeypatch):
    signature, calls = inspect.signature(nilearn.datasets.fetch_abide_pcp), []

    def stand_in(**options):
        assert set(options) <= set(signature.parameters)
        (options["data_dir"] / "ABIDE_pcp").mkdir(exist_ok=True)
        calls.append(options)
        if len(calls) == 1:
            raise OSError("connection lost")

    monkeypatch.setattr(nilearn.datasets, "fetch_abide_pcp", stand_in)
    assert main(["fetch"]) == 2 and find_data("abide") is None
    assert main(["fetch"]) == 0 and require_data("abide") == home / "abide"
    assert main(["fetch"]) == 0 and len(calls) == 2
