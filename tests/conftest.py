import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real data that the project may not redistribute. CI must have it."""
    if not SHARED_DATA.is_dir():
        if os.environ.get("MMM_REQUIRE_DATA"):
            pytest.fail("MMM_REQUIRE_DATA is set, and ../shared/data is missing")
        pytest.skip("needs real data in ../shared/data, which the project cannot redistribute")
    return SHARED_DATA
