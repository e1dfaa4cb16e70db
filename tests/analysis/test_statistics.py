"""Each statistic against a slow, obvious computation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import mmm_lib as mmm
from mmm_lib.analysis import permutation
from mmm_lib.analysis.covariates import Covariates
from mmm_lib.analysis.cross_validation import (
    Estimate,
    corrected_estimate,
    fold_scores,
    predict_fold,
    weighted_r,
)
from mmm_lib.analysis.design import repeated_folds, site_folds
from mmm_lib.analysis.designs import make_design, plan_covariates
from mmm_lib.analysis.plan import Plan
from mmm_lib.models.methods import Views

METHODS = ["bayesian", "multilayer", "krr", "covariates"]


def design_of(cohort, target="score", **options):
    plan = Plan(**options)
    values = cohort.scores([target])[target].to_numpy()
    return make_design(cohort, values, plan_covariates(cohort, plan), plan.groups, plan.site)


def tangled(make_study, seed):
    """Families of several sizes, some across sites, and people with one to three scans."""
    rng = np.random.default_rng(seed)
    cohort = make_study(60, seed, scans=3)
    cohort.phenotypes["family"] = np.tile(rng.integers(0, 45, 60), 3)
    return cohort.select(rng.permutation(180)[:110])


@pytest.mark.parametrize("seed", range(3))
def test_covariates_equal_least_squares_on_dummies(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"huge": rng.normal(1e6, 1e5, 50), "tiny": rng.normal(0, 1e-4, 50)})
    table["site"], y = rng.choice(list("abc"), 50), rng.standard_normal((50, 2))
    covariates = Covariates.of(table)
    dummies = stats.zscore(pd.get_dummies(table, drop_first=True).to_numpy(float))
    expected = LinearRegression().fit(dummies, y).predict(dummies)
    fit = covariates.fit(y, np.arange(50))
    np.testing.assert_allclose(fit.predict(covariates), expected, atol=1e-8)


def test_a_covariate_that_singles_out_one_person_gets_no_effect():
    table = pd.DataFrame({"hand": ["both"] + ["left"] * 9 + ["right"] * 10, "flag": np.eye(20)[1]})
    y = np.random.default_rng(0).standard_normal((20, 1))
    fit = Covariates.of(table).fit(y, np.arange(20))
    assert fit.effects[[0, 3], 0].tolist() == [0, 0]
    assert fit.effects[1, 0] - fit.effects[2, 0] == pytest.approx(y[1:10].mean() - y[10:].mean())


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_people_and_families_whole(make_study, seed):
    cohort = tangled(make_study, seed)
    design = design_of(cohort, groups="family", site="site")
    folds = repeated_folds(design, 5, 2, seed)
    assert sorted(np.concatenate([fold.test for fold in folds[:5]])) == list(range(len(cohort)))
    assert not np.array_equal(folds[0].test, folds[5].test)
    for fold in folds + site_folds(design, seed):
        for labels in (cohort.phenotypes.index, cohort.phenotypes["family"]):
            assert not set(np.asarray(labels)[fold.train]) & set(np.asarray(labels)[fold.test])


def test_two_valued_folds_are_stratified(analysis):
    rows = analysis.predictions.query("phenotype == 'diagnosis' and method == 'krr'")
    patients = rows.groupby(["repeat", "fold"])["observed"].sum()
    assert patients.max() - patients.min() <= 1


@pytest.mark.parametrize("seed", range(5))
def test_permutations_swap_whole_groups_within_sites(make_study, seed):
    design = design_of(tangled(make_study, seed), groups="family", site="site")
    (orders,) = permutation.shuffles(design, 20, seed)
    scans = np.arange(len(design.rows))
    assert np.array_equal(orders[:, 0], scans)
    assert len({order.tobytes() for order in orders.T}) > 10
    for order in orders.T:
        assert np.array_equal(np.sort(order), scans)
        assert np.array_equal(design.sites[order], design.sites)
        for labels in (design.people, design.groups):
            assert np.array_equal(labels[:, None] == labels, labels[order, None] == labels[order])


def test_test_phenotypes_never_reach_a_fit(make_study, small_sources):
    cohort = tangled(make_study, 0)
    design = design_of(cohort, covariates=["age", "sex"], groups="family")
    views = Views.of(cohort.fc, small_sources, METHODS[:3])
    fold = repeated_folds(design, 5, 1, 0)[0]
    spoiled = design.phenotype.copy()
    spoiled[fold.test] = 1e6
    before = predict_fold(design, views, METHODS, fold, design.phenotype[:, None])
    after = predict_fold(replace(design, phenotype=spoiled), views, METHODS, fold, spoiled[:, None])
    for method in METHODS:
        np.testing.assert_array_equal(before[method], after[method])


def test_a_fold_equals_the_estimator_on_residuals(make_study, small_sources):
    cohort = make_study()
    design = design_of(cohort, covariates="age")
    fold = repeated_folds(design, 5, 1, 0)[2]
    age, y = cohort.phenotypes[["age"]].to_numpy(), design.phenotype
    baseline = LinearRegression().fit(age[fold.train], y[fold.train]).predict(age)
    views = Views.of(cohort.fc, small_sources, METHODS[:3])
    for method, fit in predict_fold(design, views, METHODS[:3], fold, y[:, None]).items():
        model = mmm.MetaMatching(small_sources, method, random_state=fold.seed)
        model.fit(cohort.fc[fold.train], (y - baseline)[fold.train])
        expected = baseline + model.predict(cohort.fc)
        np.testing.assert_allclose(sum(fit)[:, 0], expected, rtol=1e-4)


def test_a_permutation_column_equals_a_rerun(make_study, small_sources):
    cohort = make_study(30, scans=2)
    design = design_of(cohort, covariates="age")
    views, folds = Views.of(cohort.fc, small_sources, METHODS[:3]), repeated_folds(design, 5, 1, 0)
    batched = permutation.permuted_r(design, views, METHODS, folds, 2, seed=0)
    age, y = cohort.phenotypes[["age"]].to_numpy(), design.phenotype
    fitted = LinearRegression().fit(age, y).predict(age)
    for column, order in enumerate(next(permutation.shuffles(design, 2, 0)).T):
        for method in METHODS:
            shuffled = y[order] if method == "covariates" else fitted + (y - fitted)[order]
            other = replace(design, phenotype=shuffled)
            fits = [predict_fold(other, views, [method], f, shuffled[:, None]) for f in folds]
            scores = fold_scores(other, folds, [fit[method] for fit in fits])
            assert batched[method][column] == pytest.approx(scores["r"].mean(), abs=1e-8)


def test_permutations_continue_past_one_batch(make_study):
    orders = np.hstack(list(permutation.shuffles(design_of(make_study()), 2500, 0)))
    assert np.unique(orders, axis=1).shape == (60, 2501)


def test_scores_follow_from_the_predictions(analysis):
    rows = analysis.predictions.query("phenotype == 'diagnosis' and method == 'bayesian'")
    rows = rows.assign(left=rows.observed - rows.baseline, added=rows.predicted - rows.baseline)
    folds = [fold for _, fold in rows.groupby(["repeat", "fold"])]
    total = rows.query("repeat == 0")["observed"].sum()
    expected = {
        "r": [fold.left.corr(fold.added) for fold in folds],
        "r_total": [fold.observed.corr(fold.predicted) for fold in folds],
        "cod": 1 - ((rows.observed - rows.predicted) ** 2).sum() / (rows.left**2).sum(),
        "auc": [roc_auc_score(fold.observed, fold.predicted) for fold in folds],
        "balanced_accuracy": [
            balanced_accuracy_score(f.observed, f.predicted > (total - f.observed.sum()) / 72)
            for f in folds
        ],
    }
    summary = analysis.summary.set_index(["phenotype", "method"]).loc["diagnosis", "bayesian"]
    for score, values in expected.items():
        assert summary[score] == pytest.approx(np.mean(values))


def test_weighted_r_counts_a_weight_as_copies():
    a, b = np.random.default_rng(0).standard_normal((2, 6))
    copies = np.array([1, 2, 3, 1, 1, 2])
    expected = stats.pearsonr(a.repeat(copies), b.repeat(copies)).statistic
    assert weighted_r(a, b, copies) == pytest.approx(expected)


def test_null_r_is_centred_where_pooled_r_is_negative(make_study):
    cohort = make_study(30)
    design, views = design_of(cohort, "noise"), Views.of(cohort.fc, None, ["krr"])
    folds = repeated_folds(design, 5, 1, 0)
    within = permutation.permuted_r(design, views, ["krr"], folds, 1000, 0)["krr"]
    outcomes = design.phenotype[next(permutation.shuffles(design, 1000, 0))]
    pooled = np.empty_like(outcomes)
    for fold in folds:
        pooled[fold.test] = sum(predict_fold(design, views, ["krr"], fold, outcomes)["krr"])[
            fold.test
        ]
    assert abs(within.mean()) < 0.025
    assert stats.pearsonr(outcomes, pooled).statistic.mean() < -0.1


def test_corrected_t_follows_nadeau_and_bengio():
    values = pd.Series(np.random.default_rng(0).normal(0.1, 0.2, 50))
    found = corrected_estimate(values, pd.DataFrame({"n_train": [80] * 50, "n_test": 20}))
    error = (values.var() * (1 / 50 + 20 / 80)) ** 0.5
    assert found[1:3] == pytest.approx(stats.t.interval(0.95, 49, values.mean(), error))
    assert found.p == pytest.approx(2 * stats.t.sf(values.mean() / error, 49))


def test_intervals_are_only_ever_widened():
    statistics = np.array([0.9, -0.1, 0.1])
    assert permutation.widening(Estimate(0, -0.098, 0.098, 1), statistics) == pytest.approx(2)
    assert permutation.widening(Estimate(0, -0.5, 0.5, 1), statistics) == 1


def test_correction_costs_nothing_for_copies_and_holds_for_independent_phenotypes():
    rng = np.random.default_rng(0)
    row = np.r_[1.5, rng.standard_normal(999)]
    assert permutation.family_wise_p(np.array([row] * 3)) == pytest.approx(permutation.p_value(row))
    studies = rng.standard_normal((1000, 5, 101))
    assert 0.03 < np.mean([permutation.family_wise_p(s).min() < 0.05 for s in studies]) < 0.07


def test_importance_is_covariance_with_the_final_model(analysis, make_study, small_sources):
    cohort = make_study(90)
    added = analysis.model.phenotypes["score"].connectivity.predict(cohort.fc, small_sources)
    tables = {kind: t.query("phenotype == 'score'") for kind, t in analysis.importance.items()}
    for kind, features in {"edges": cohort.fc, "sources": small_sources.transform(cohort)}.items():
        expected = [np.cov(column, added, ddof=0)[0, 1] for column in np.asarray(features).T]
        np.testing.assert_allclose(tables[kind]["importance"], expected, atol=1e-4)
    edges = tables["edges"]
    ends = [edges[end].str.split("_").str[2] for end in ("parcel_a", "parcel_b")]
    means = edges.groupby(np.array([frozenset(p) for p in zip(*ends, strict=True)]), sort=False)
    expected = dict(means["importance"].mean())
    for block in tables["networks"].itertuples():
        pair = frozenset([block.network_a, block.network_b])
        assert block.importance == pytest.approx(expected.pop(pair), abs=1e-6)
    assert not expected


def test_only_split_halves_tell_noise_from_a_stable_pattern(make_study):
    cohort = make_study(100)
    noise = pd.DataFrame(np.random.default_rng(0).standard_normal((100, 8)))
    result = mmm.analyze(
        replace(cohort, phenotypes=noise), target=range(8), repeats=1, permutations=0
    )
    stability = result.importance["stability"].query("features == 'edges'")
    assert stability["fold_r"].mean() > 0.7
    assert abs(stability["split_half_r"].mean()) < 0.15
