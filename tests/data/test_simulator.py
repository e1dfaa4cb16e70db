import numpy as np
import pandas as pd
import pytest

import mmm_lib as mmm
from mmm_lib.data.simulator import DESIGNS, N_TIMES, Population, _correlations, _draw_root


def test_designs_have_the_papers_sizes():
    sizes = [(design.n_people, design.n_phenotypes) for design in DESIGNS.values()]
    expected = [(36834, 67), (5985, 36), (862, 23), (930, 42), (896, 61), (1019, 35), (656, 45)]
    assert sizes == expected


def test_matrices_are_valid_correlations_with_network_blocks(population):
    matrices = mmm.to_matrix(population.cohort("GSP", n_people=50).fc)
    assert np.linalg.eigvalsh(matrices).min() > 0 and np.abs(matrices).max() <= 1
    networks = np.array([name.split("_")[2] for name in population.parcels])
    same = mmm.vectorize(networks[:, None] == networks)
    mean = mmm.vectorize(matrices.mean(axis=0))
    assert mean[same].mean() > mean[~same].mean() + 0.2


def test_global_signal_regression_lowers_connectivity(population):
    kept, removed = (population.cohort(name, n_people=50).fc.mean() for name in ("HCP-YA", "GSP"))
    assert kept > removed + 0.08


def test_values_go_missing_by_instrument_and_have_unit_variance(population):
    table = population.cohort("HBN", n_people=2000).phenotypes
    assert len(table.isna().T.drop_duplicates()) == 5 and 0 < table.isna().mean().max() < 0.13
    np.testing.assert_allclose(table.std(), 1, atol=0.07)
    assert population.cohort("HCP-YA", n_people=50).phenotypes.notna().all(axis=None)


def test_people_and_structure_have_separate_seeds(tmp_path):
    first = Population(14, 0).cohort("ABCD", 1, n_people=300)
    again = Population(14, 0).cohort("ABCD", 1, n_people=300, file=tmp_path / "fc.npy")
    np.testing.assert_array_equal(first.fc, again.fc)
    pd.testing.assert_frame_equal(first.phenotypes, again.phenotypes)
    others, elsewhere = (Population(14, s).cohort("ABCD", 2, n_people=300).fc for s in (0, 1))
    assert np.abs(first.fc - others).max() > 0.1
    drift = [np.abs(first.fc.mean(axis=0) - fc.mean(axis=0)).mean() for fc in (others, elsewhere)]
    assert drift[0] < 0.02 < drift[1]


def test_sampling_noise_equals_that_of_real_time_series():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(4, 2)).astype(np.float32)
    many = np.tile(loadings, (2000, 1, 1))
    fast = mmm.vectorize(_correlations(many, _draw_root(many.shape, rng)))
    series = rng.normal(size=(2000, N_TIMES, 2)) @ loadings.T + rng.normal(size=(2000, N_TIMES, 4))
    slow = mmm.vectorize([mmm.connectivity(one) for one in series])
    np.testing.assert_allclose(fast.mean(axis=0), slow.mean(axis=0), atol=0.006)
    np.testing.assert_allclose(fast.std(axis=0), slow.std(axis=0), rtol=0.08)


def test_bad_requests(population):
    with pytest.raises(ValueError, match="HCP-YA"):
        population.cohort("HCP")
    with pytest.raises(ValueError, match="parcels"):
        Population(5)
