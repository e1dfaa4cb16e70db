import gc
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import mmm_lib as mmm
from mmm_lib.data.simulator import DESIGNS, Population

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_finish():
    gc.freeze()  # or every collection walks through all the imported libraries again


@pytest.fixture(scope="session")
def shared_data():
    """Real data that the project may not redistribute. CI must have it."""
    if not SHARED_DATA.is_dir():
        if os.environ.get("MMM_REQUIRE_DATA"):
            pytest.fail("MMM_REQUIRE_DATA is set, and ../shared/data is missing")
        pytest.skip("needs real data in ../shared/data, which the project cannot redistribute")
    return SHARED_DATA


@pytest.fixture(scope="session")
def chromium():
    """The browser's path. CI must have it."""
    path = shutil.which("chromium")
    if path is None:
        if os.environ.get("MMM_REQUIRE_DATA"):
            pytest.fail("MMM_REQUIRE_DATA is set, and chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    return path


@pytest.fixture(scope="session")
def population():
    return Population(n_parcels=20, structure_seed=5)


@pytest.fixture(scope="session")
def source_tiers(population):
    sizes = [("UK Biobank", 1500, 12), ("ABCD", 300, 6), ("GSP", 150, 4), ("HBN", 120, 5)]
    large, medium, *small = (
        population.cohort(replace(DESIGNS[name], signal=0.6), n_people=n, n_phenotypes=count)
        for name, n, count in sizes
    )
    return [[large], [medium], small]


@pytest.fixture(scope="session")
def small_sources(source_tiers):
    """Simulated, 20 parcels: 12, 39 and 54 features."""
    network = {"hidden": (32, 16), "dropout": 0.05, "batch_size": 64, "max_epochs": 8}
    return mmm.train_sources(source_tiers, network=network, device="cpu")


@pytest.fixture(scope="session")
def small_target(population):
    """Simulated, 200 people, 11 phenotypes with two patterns of missing values."""
    design = replace(DESIGNS["HCP-Aging"], signal=0.6)
    return population.cohort(design, n_people=200, n_phenotypes=11)
