from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

import mmm_lib as mmm
from mmm_lib.evaluation.draws import make_draws
from mmm_lib.models.methods import METHODS, PAPER_METHODS


@pytest.fixture(scope="module")
def scores(small_target, small_sources):
    return mmm.kshot(small_target, small_sources, ks=[10, 50], repeats=6)


def test_the_table_is_tidy_and_complete(scores):
    assert list(scores) == ["target", "method", "k", "repeat", "phenotype", "r", "cod"]
    assert len(scores.drop_duplicates(list(scores)[:5])) == len(scores) == 5 * 2 * 6 * 11
    assert tuple(scores["method"].unique()) == PAPER_METHODS and scores.notna().all(axis=None)
    assert scores.query("method == 'multilayer' and k == 50")["r"].mean() > 0.1


def test_the_same_seed_gives_the_same_table(scores, small_target, small_sources):
    again = mmm.kshot(small_target, small_sources, ks=[10, 50], repeats=6)
    pd.testing.assert_frame_equal(scores, again, check_exact=True)
    other = mmm.kshot(small_target, small_sources, ks=[10, 50], repeats=6, random_state=1)
    assert not np.allclose(scores["r"], other["r"])


def test_draws_do_not_depend_on_what_else_is_run(scores, small_target, small_sources):
    name = small_target.phenotypes.columns[-1]
    alone = mmm.kshot(small_target, small_sources, ["stacking"], [50], 3, phenotypes=[name])
    both = alone.merge(scores, on=list(scores)[:5])
    assert len(both) == 3
    np.testing.assert_allclose(both["r_x"], both["r_y"])


def test_a_row_equals_the_protocol_done_by_hand(scores, small_target, small_sources):
    draw = make_draws(small_target.scores(), 50, 6, seed=0)[-1]
    name = small_target.phenotypes.columns[draw.columns[0]]
    y = small_target.phenotypes[name].to_numpy()
    test = [i for i in range(len(y)) if i not in draw.train and not np.isnan(y[i])]
    x = mmm.normalize(small_sources.transform(small_target))
    mean, sd = y[draw.train].mean(), y[draw.train].std()
    folds = draw.sample(small_target.scores().to_numpy()).folds()
    splits = [(np.delete(np.arange(50), fold), fold) for fold in folds]
    model = GridSearchCV(KernelRidge(), {"alpha": [5, 10, 15, 20]}, cv=splits)
    predicted = model.fit(x[draw.train], (y[draw.train] - mean) / sd).predict(x[test]) * sd + mean
    row = scores.set_index(["method", "k", "repeat", "phenotype"]).loc["multilayer", 50, 5, name]
    assert row["r"] == pytest.approx(np.corrcoef(predicted, y[test])[0, 1])
    cod = 1 - np.sum((y[test] - predicted) ** 2) / np.sum((y[test] - mean) ** 2)
    assert row["cod"] == pytest.approx(cod)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bootstrap", [False, True])
def test_test_phenotypes_change_no_prediction(small_target, small_sources, method, bootstrap):
    def predict(table):
        draw = make_draws(table, 20, 1, seed=3, bootstrap=bootstrap)[0]
        features = mmm.Features(small_target.fc, small_sources)
        (fit,) = METHODS[method].fit(features, [draw.sample(table.to_numpy())])
        return draw, fit.predict(features)

    draw, before = predict(small_target.scores())
    for rows, same in [(draw.test, True), (draw.train[:3], False)]:
        changed = small_target.scores().copy()
        changed.iloc[rows] = changed.iloc[rows] * -30 + 7
        assert np.array_equal(before, predict(changed)[1]) == same


def test_shuffled_phenotypes_score_about_zero(population, small_sources):
    target = population.cohort("HCP-YA", n_people=600)
    shuffled = np.random.default_rng(0).permuted(target.phenotypes.to_numpy(), axis=0)
    target = replace(target, phenotypes=pd.DataFrame(shuffled, columns=target.phenotypes.columns))
    scores = mmm.kshot(target, small_sources, list(METHODS), [30], 10)
    means = scores.groupby("method")[["r", "cod"]].mean()
    assert means["r"].abs().max() < 0.015 and means["cod"].max() < 0.002


def test_a_second_scan_is_never_a_test_person(scores, small_target, small_sources):
    noise = np.random.default_rng(0).normal(0, 0.02, small_target.fc.shape).astype(np.float32)
    fc = np.vstack([small_target.fc, small_target.fc + noise])
    twice = replace(small_target, fc=fc, phenotypes=pd.concat([small_target.phenotypes] * 2))
    pd.testing.assert_frame_equal(mmm.kshot(twice, small_sources, ks=[10, 50], repeats=6), scores)


def test_bootstrap_copies_share_a_fold_and_are_not_tested(small_target):
    for draw in make_draws(small_target.scores(), 50, 3, seed=0, bootstrap=True):
        assert len(set(draw.train)) < 50 and not set(draw.train) & set(draw.test)
        folds = draw.sample(small_target.scores().to_numpy()).folds()
        assert sum(len(set(draw.train[fold])) for fold in folds) == len(set(draw.train))


def test_lopsided_phenotypes_are_redrawn_or_skipped_by_name():
    index = np.arange(100)
    table = pd.DataFrame({"rare": index < 20, "unique": index == 0, "fine": index}).astype(float)
    with pytest.warns(UserWarning, match=r"\['unique'\]"):
        draws = make_draws(table, 10, 20, seed=0)
    assert np.bincount(np.concatenate([draw.columns for draw in draws])).tolist() == [20, 0, 20]
    assert all(2 < table["rare"][d.train].sum() < 8 for d in draws if 0 in d.columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": [10, 200]}, "smaller K"),
        ({"ks": [2]}, "at least 5"),
        ({"ks": 10}, "list"),
        ({"repeats": 0}, "repeats"),
        ({"methods": ["ridge"]}, "ridge"),
        ({"methods": "krr"}, "list"),
        ({"phenotypes": ["flat"]}, "constant"),
        ({"random_state": -1}, "seed"),
    ],
)
def test_bad_input(small_target, small_sources, options, message):
    target = replace(small_target, phenotypes=small_target.phenotypes.assign(flat=2.0))
    options = {"ks": [10], "phenotypes": ["body_01"], **options}
    with pytest.raises(ValueError, match=message):
        mmm.kshot(target, small_sources, **options)
