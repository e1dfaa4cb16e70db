"""The bootstrap test, importance, and the scorecard."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mmm_lib as mmm
from mmm_lib.evaluation.bootstrap import compare_methods
from mmm_lib.evaluation.claims import scorecard
from mmm_lib.evaluation.draws import make_draws
from mmm_lib.evaluation.importance import haufe, importance_agreement
from mmm_lib.evaluation.kshot import Protocol
from mmm_lib.evaluation.relatedness import example_phenotypes
from mmm_lib.models.method import Sample
from mmm_lib.models.methods import METHODS, PAPER_METHODS
from mmm_lib.plots.tables import pvalue_page

PAPER_ORDER = dict(zip(PAPER_METHODS, [0.1, 0.05, 0.2, 0.25, 0.255], strict=True))


def made_up_scores(levels, target="T"):
    rows = product([target], levels, [10, 50], range(40), "ab")
    table = pd.DataFrame(rows, columns=["target", "method", "k", "repeat", "phenotype"])
    noise = np.random.default_rng(0).normal(0, 0.01, (2, len(table)))
    level = table["method"].map(levels) + table["repeat"] / 10  # cancels only in paired differences
    return table.assign(r=level + noise[0], cod=level + noise[1])


def test_p_comes_from_the_spread_of_paired_differences():
    scores = made_up_scores(PAPER_ORDER)
    tests = compare_methods(scores)
    means = scores[scores["k"] == 50].pivot_table("cod", "repeat", "method")
    differences = means["multilayer"] - means["dataset_stacking"]
    row = tests.query("metric == 'cod' and k == 50 and method_a == 'dataset_stacking'").squeeze()
    assert row["p"] == pytest.approx(2 * stats.norm.sf(differences.mean() / differences.std()))
    ranked = np.sort(tests["p"])
    cutoff = ranked[ranked <= 0.05 * np.arange(1, 41) / 40].max()
    assert tests["significant"].equals(tests["p"] <= cutoff) and tests["significant"].sum() == 36


def test_identical_methods_do_not_differ():
    one = made_up_scores({"krr": 0.1})
    assert (compare_methods(pd.concat([one, one.assign(method="stacking")]))["p"] == 1).all()


def test_agreement_equals_correlating_explicit_haufe_maps(small_target, small_sources):
    protocol = Protocol(small_target, small_sources, ["krr", "multilayer"])
    table = importance_agreement(protocol, 30, 1, seed=0).set_index(["method", "phenotype"])
    y, unit = protocol.phenotypes.to_numpy(), mmm.normalize(small_target.fc)
    draw = make_draws(protocol.phenotypes, 30, 1, seed=0)[-1]
    rows = np.union1d(draw.train, draw.test)
    everyone = Sample(rows, y[np.ix_(rows, draw.columns)], rows, 0)
    whole, few = (
        next(METHODS[name].fit(protocol.features, [sample])).predict(protocol.features)
        for name, sample in [("krr", everyone), ("multilayer", draw.sample(y))]
    )
    maps = haufe(unit[rows], whole[rows, 0]), haufe(unit[draw.train], few[draw.train, 0])
    assert maps[0][3] == pytest.approx(np.cov(unit[rows, 3], whole[rows, 0])[0, 1])
    ours = table.loc[("multilayer", protocol.phenotypes.columns[draw.columns[0]]), "agreement"]
    assert ours == pytest.approx(np.corrcoef(*maps)[0, 1], abs=1e-4)


@pytest.mark.parametrize(("sign", "verdict"), [(1, "reproduced"), (-1, "not reproduced")])
def test_the_scorecard_follows_the_run(sign, verdict):
    scores = made_up_scores({method: sign * 3 * level for method, level in PAPER_ORDER.items()})
    gains = pd.DataFrame({"target": "T", "relatedness": range(9), "gain": sign * np.arange(9)})
    levels = [0.5, 0.1, 0.5, 0.52, 0.55] if sign > 0 else [0.8, 0.6, 0.5, 0.5, 0.5]
    agreement = pd.DataFrame({"target": "T", "method": PAPER_METHODS, "agreement": levels})
    card = scorecard(scores, compare_methods(scores), gains, agreement)
    assert card["verdict"].tolist() == [verdict] * 7
    assert f"{4 * (sign > 0)} significant" in card.loc[2, "evidence"]


def test_claims_about_absent_methods_are_not_tested():
    scores = made_up_scores({"krr": 0.1, "stacking": 0.2})
    agreement = pd.DataFrame({"target": "T", "method": ["krr", "stacking"], "agreement": 0.5})
    card = scorecard(scores, compare_methods(scores), None, agreement)
    assert card["verdict"].tolist() == ["reproduced"] + ["not tested"] * 6


def test_examples_are_the_most_median_and_least_related():
    related = pd.DataFrame({"target": "T", "phenotype": [*"abcde"], "relatedness": [3, 5, 1, 4, 2]})
    assert example_phenotypes(related) == {"T": ["b", "a", "c"]}


def test_a_cohorts_name_stays_text_in_the_table():
    tests = compare_methods(made_up_scores(PAPER_ORDER, "<i>T</i>"))
    page = pvalue_page(tests, "<i>T</i>", simulated=True)
    assert "<i>" not in page and "&lt;i&gt;T&lt;/i&gt; (simulated)" in page
    assert page.count("<strong>") == tests["significant"].sum()
