import pytest

from mmm_lib.cli import main


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The results of `smoke`, from an empty cache, which lies beside them."""
    folder = tmp_path_factory.mktemp("undisturbed")
    options = ["--out", str(folder / "out"), "--cache", str(folder / "cache")]
    assert main(["reproduce", "smoke", *options]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def tables():
    names = ("scores.tsv", "pvalues.tsv", "importance.tsv", "table2.html", "table3.html")
    return lambda folder: {name: (folder / name).read_bytes() for name in names}
