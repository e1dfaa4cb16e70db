import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from mmm_lib import cache as cache_module
from mmm_lib.cache import StageCache


@pytest.fixture
def stage(tmp_path):
    def run(key="key"):
        def compute(_):
            run.calls += 1
            time.sleep(0.01)
            return {"values": np.arange(1000.0)}

        values = StageCache(tmp_path).arrays("stage", key, compute)["values"]
        np.testing.assert_array_equal(values, np.arange(1000.0))
        return run.calls

    run.calls = 0
    return run


def test_settings_and_code_are_part_of_the_key(stage, monkeypatch):
    assert [stage(), stage(), stage("other")] == [1, 1, 2]
    monkeypatch.setattr(cache_module.Code, "digest", lambda _: "edited")
    assert stage() == 3


@pytest.mark.parametrize("name", ["a.npz", "checksums.json"])
@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_entry_is_computed_again(stage, tmp_path, name, damage):
    stage()
    (file,) = tmp_path.glob(f"*/{name}")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content if damage == "flip" else content[:20])
    if damage == "delete":
        file.unlink()
    assert [stage(), stage()] == [2, 2]


def test_simultaneous_callers_compute_once(stage):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(stage, ["key"] * 4)) == [1] * 4


def test_a_table_comes_back_unchanged(tmp_path):
    table = pd.DataFrame({"name": ["NA", "007", "é"], "k": [1, 2, 3], "r": [0.1, 1 / 3, np.nan]})
    pd.testing.assert_frame_equal(StageCache(tmp_path).table("t", 1, lambda: table), table)
