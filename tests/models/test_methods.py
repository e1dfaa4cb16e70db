from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from models.pinned import FOLDER, N_TRAINING, pinned_study
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import mmm_lib as mmm
from mmm_lib.evaluation.draws import make_draws
from mmm_lib.evaluation.metrics import cod, pearson_r
from mmm_lib.models import features as views
from mmm_lib.plots.results import accuracy_by_k

PINNED = pd.read_csv(FOLDER / "pinned_predictions.tsv", sep="\t")


@pytest.mark.parametrize("method", PINNED)
def test_methods_predict_as_in_version_0_2(method):
    sources, fc, y = pinned_study()
    tolerance = 1e-4 if method == "transfer" else 1e-6
    model = mmm.MetaMatching(sources, method, 3, "cpu").fit(fc[:N_TRAINING], y[:N_TRAINING])
    np.testing.assert_allclose(model.predict(fc[N_TRAINING:]), PINNED[method], 0, tolerance)
    scores = mmm.kshot(mmm.Cohort("t", fc, pd.DataFrame({"y": y})), sources, [method], [12], 2)
    pinned = pd.read_csv(FOLDER / "pinned_kshot.tsv", sep="\t").query("method == @method")
    np.testing.assert_allclose(scores[["r", "cod"]], pinned[["r", "cod"]], 0, tolerance)


def test_a_regressor_is_fitted_on_the_fc_of_the_same_draws(small_target):
    name = small_target.phenotypes.columns[0]
    methods = ["krr", Ridge(3.0), ("weak", Ridge(300.0))]
    scores = mmm.kshot(small_target, None, methods, [20], 1, phenotypes=[name])
    assert list(scores["method"]) == ["krr", "Ridge", "weak"]
    (draw,) = make_draws(small_target.scores([name]), 20, 1, seed=0)
    fc, y = small_target.fc, small_target.phenotypes[name].to_numpy()
    predicted = Ridge(3.0).fit(fc[draw.train], y[draw.train]).predict(fc[draw.test])
    assert scores["r"][1] == pytest.approx(pearson_r(y[draw.test], predicted), abs=1e-5)


def test_a_random_regressor_follows_the_seed(small_target):
    forest = RandomForestRegressor(2, max_features=3)
    target = small_target.select(columns=small_target.phenotypes.columns[:1])
    pd.testing.assert_frame_equal(*(mmm.kshot(target, None, [forest], [20], 2) for _ in range(2)))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([LogisticRegression()], "regressor"),
        ([Ridge], "regressor"),
        (Ridge(), "list"),
        ([Ridge(1), Ridge(2)], "its own name"),
        (["bayes"], "bayesian_fc"),
    ],
)
def test_what_is_no_method_is_refused(methods, message, small_target):
    with pytest.raises(ValueError, match=message):
        mmm.kshot(small_target, None, methods, [20], 1)


@dataclass(frozen=True)
class Neighbours(mmm.Method):
    count: int = 5

    def fit(self, features, samples):
        for sample in samples:
            yield Memory(mmm.normalize(features.edges[sample.rows]), sample.phenotypes, self.count)


@dataclass
class Memory(mmm.Fit):
    scans: np.ndarray
    phenotypes: np.ndarray
    count: int

    def predict(self, features):
        nearest = np.argsort(mmm.normalize(features.edges) @ -self.scans.T)[:, : self.count]
        return self.phenotypes[nearest].mean(axis=1)

    def export(self, features):
        return self


def test_a_method_from_outside_runs_through_kshot_a_plot_and_the_estimator(small_target):
    method, name = Neighbours("neighbours", "Five neighbours"), small_target.phenotypes.columns[0]
    scores = mmm.kshot(small_target, None, ["krr", method], [20], 1, phenotypes=[name])
    (draw,) = make_draws(small_target.scores([name]), 20, 1, seed=0)
    fc, y = small_target.fc, small_target.phenotypes[name].to_numpy()
    model = mmm.MetaMatching(method=method).fit(fc[draw.train], y[draw.train])
    assert scores["r"][1] == pytest.approx(pearson_r(y[draw.test], model.predict(fc[draw.test])))
    figure = accuracy_by_k(scores, "r", simulated=True)
    assert "Five neighbours" in [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize("seed", range(4))
def test_basic_takes_the_signed_output_with_the_best_cod(seed, small_sources, small_target):
    outputs = small_sources.transform(small_target, "stacking").to_numpy()
    rng = np.random.default_rng(seed)
    y = 50 + (-1) ** seed * 10 * outputs[:20, seed] + rng.normal(size=20)
    z = (y - y.mean()) / y.std()
    best = max([*outputs.T, *-outputs.T], key=lambda output: cod(z, output[:20], 0))
    model = mmm.MetaMatching(small_sources, "basic").fit(small_target.fc[:20], y)
    np.testing.assert_allclose(model.predict(small_target), best * y.std() + y.mean(), atol=1e-4)


@pytest.mark.parametrize(("mean", "spread"), [(2.5, 0.3), (0, 1), (0.45, 0.1), (4000, 900)])
def test_300_other_measures_are_not_taken_for_25_parcels(mean, spread):
    rng = np.random.default_rng(0)
    values = rng.normal(mean, spread, 300) + rng.normal(0, spread / 2, (40, 300))
    y = values[:, :20].mean(axis=1)
    shuffled = values[:, rng.permutation(300)]
    first, second = (mmm.MetaMatching().fit(x[:30], y[:30]).predict(x) for x in (values, shuffled))
    np.testing.assert_allclose(first, second)
    assert mmm.MetaMatching(connectivity=True).fit(values, y).connectivity_


@pytest.mark.parametrize("form", [np.asarray, np.arctanh, mmm.normalize, np.float16])
def test_bare_connectivity_is_known_by_its_values(form, small_target):
    fc, y = form(small_target.fc[:20]), np.arange(20)
    assert mmm.MetaMatching().fit(fc, y).connectivity_
    assert not mmm.MetaMatching(connectivity=False).fit(fc, y).connectivity_


@pytest.mark.parametrize("cohort", ["abide", "abide_aal", "adhd200", "fcp", "stages"])
def test_real_connectivity_is_known_by_its_values(cohort, shared_data):
    fc = np.load(shared_data / cohort / "fc.npy", mmap_mode="r")[:5]
    assert mmm.MetaMatching(method="krr").fit(fc, np.arange(5)).connectivity_


def test_kshot_computes_each_view_once(monkeypatch, small_sources, small_target):
    calls = []
    monkeypatch.setattr(views, "log_fc", lambda fc: calls.append(len(fc)) or mmm.log_fc(fc))
    mmm.kshot(small_target, small_sources, ["bayesian", "bayesian_fc"], [10, 20], 2)
    assert calls == [len(small_target)]


def test_a_match_that_no_method_would_use_is_refused(small_sources, small_target):
    like = {small_target.phenotypes.columns[0]: "ABCD/body_01"}
    with pytest.raises(ValueError, match="leave out the match"):
        mmm.kshot(small_target, small_sources, ["krr"], [10], 1, like=like)


def test_scans_that_trained_the_sources_are_refused(source_tiers, small_sources):
    seen = source_tiers[1][0].select(slice(40))
    with pytest.raises(ValueError, match="trained the sources"):
        mmm.kshot(seen, small_sources, ["multilayer"], [10], 1)
    with pytest.raises(ValueError, match="trained the sources"):
        mmm.MetaMatching(small_sources).fit(seen.fc, np.arange(40))
    mmm.MetaMatching(small_sources, "krr").fit(seen.fc, np.arange(40))  # it reads no source


def test_sources_without_digests_say_that_the_check_was_skipped():
    sources, fc, y = pinned_study()
    assert "skipped" in mmm.MetaMatching(sources).fit(fc, y).notes_[0]
