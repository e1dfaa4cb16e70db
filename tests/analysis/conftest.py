import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.data.simulator import DESIGNS, N_TRAITS


@pytest.fixture(scope="session")
def make_study(population):
    """Simulated people: `score` is in connectivity, `noise` is not, `by_age` only through `age`."""

    def make(n=60, seed=0, scans=1):
        rng = np.random.default_rng(seed)
        traits = rng.standard_normal((n, N_TRAITS))
        body, cognition = population.domains[:2] @ traits.T
        table = pd.DataFrame(
            {
                "score": 100 + 15 * cognition + 3 * rng.standard_normal(n),
                "noise": rng.standard_normal(n),
                "age": 40 + 10 * body,
                "by_age": 3 * body + rng.standard_normal(n),
                "diagnosis": np.where(
                    cognition + rng.normal(0, 0.3, n) > 0.5, "patient", "control"
                ),
                "sex": rng.choice(["F", "M"], n),
                "site": np.array(["A", "B", "C"])[np.arange(n) * 3 // n],
                "family": [f"f{i // 2}" for i in range(n)],
            },
            index=pd.Index([f"sub-{seed}x{i:03d}" for i in range(n)], name="participant_id"),
        )
        fc = np.vstack([population.scan(DESIGNS["HCP-YA"], traits, rng) for _ in range(scans)])
        table = pd.concat([table] * scans)
        return mmm.Cohort("study", fc, table, parcels=population.parcels, simulated=True)

    return make


@pytest.fixture(scope="session")
def write_study():
    """Save a cohort as a user's files, and give the command-line arguments that read them."""

    def write(cohort, folder):
        folder.mkdir(exist_ok=True)
        ids = np.array(cohort.phenotypes.index, str)
        np.savez(folder / "fc.npz", fc=cohort.fc, ids=ids, parcels=np.array(cohort.parcels))
        cohort.phenotypes.iloc[::-1].to_csv(folder / "people.csv")
        return ["--fc", str(folder / "fc.npz"), "--phenotypes", str(folder / "people.csv")]

    return write


@pytest.fixture(scope="session")
def analysis(make_study, small_sources):
    targets = ["score", "by_age", "diagnosis"]
    options = {"covariates": ["age", "sex"], "site": "site", "repeats": 2, "permutations": 199}
    return mmm.analyze(
        make_study(90), target=targets, sources=small_sources, groups="none", **options
    )
