import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm


@pytest.fixture(scope="session")
def stages(shared_data):
    """Twenty real scans, in the order in which they were published."""
    fc = np.load(shared_data / "stages/fc.npy")[::4][:20]
    return mmm.Cohort("STAGES", fc, pd.DataFrame(index=range(len(fc))), atlas="schaefer419-7")


@pytest.fixture(scope="session")
def open_sources():
    return mmm.SourceModel.load("open")
