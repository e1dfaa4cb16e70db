"""The chapters' figures and tables, on made-up scores."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from mmm_lib.evaluation.bootstrap import compare_methods
from mmm_lib.evaluation.claims import scorecard
from mmm_lib.models.methods import METHODS, PAPER_METHODS
from mmm_lib.plots import results, tables, teaching
from mmm_lib.plots.style import METHOD_COLORS, looks

LEVELS = dict(zip(PAPER_METHODS, [0.1, 0.05, 0.2, 0.25, 0.2505], strict=True))


def made_up(levels, seed=0):
    rows = product(["HCP-YA", "HCP-Aging"], levels, [10, 20, 50, 100, 200], range(8), "ab")
    table = pd.DataFrame(rows, columns=["target", "method", "k", "repeat", "phenotype"])
    r, cod = np.random.default_rng(seed).normal(table["method"].map(levels), 0.01, (2, len(table)))
    return table.assign(r=r, cod=cod)


def legend(figure):
    shown = figure.legends[0] if figure.legends else figure.axes[0].get_legend()
    return [text.get_text() for text in shown.get_texts()]


@pytest.mark.parametrize(
    "draw",
    [
        lambda scores: teaching.curves_by_k(scores, simulated=True),
        lambda scores: results.accuracy_by_k(scores, simulated=True, published=False),
        lambda scores: results.example_accuracy(scores, {"HCP-YA": ["a"]}, 10, simulated=True),
    ],
)
def test_methods_from_outside_get_their_labels_and_colours_of_their_own(draw):
    scores = made_up({"krr": 0.1, "mine": 0.2, "Ridge": 0.3})
    scores.attrs["labels"] = {"mine": "My method"}
    assert legend(draw(scores)) == ["KRR", "My method", "Ridge"]
    assert len({look.color for look in looks(scores).values()}) == 3


def test_each_method_of_the_library_has_its_own_colour():
    assert len({METHOD_COLORS[name] for name in METHODS}) == len(METHODS)


def test_the_legend_lists_no_trial_that_cannot_be_seen():
    kept = [0.1, 0.15, 0.17]
    trials = [(kept, False), ([0.05], True), ([-9.0, -8.0], False), ([], True)]
    record = {"cod": kept, "trials": [{"cod": cod, "pruned": pruned} for cod, pruned in trials]}
    assert legend(teaching.learning_curves(record, simulated=True)) == ["Pruned", "Kept"]


def test_every_cell_of_the_papers_tables_says_what_was_published():
    tests = compare_methods(made_up(LEVELS))
    html = "".join(tables.pvalue_page(tests, t, simulated=True) for t in ["HCP-YA", "HCP-Aging"])
    assert html.count("<small>") == 200
    assert (html.count("(&lt;0.01)"), html.count("(?)")) == (4, 2)


@pytest.mark.parametrize(("multilayer", "agree"), [(0.35, "yes"), (0.15, "no")])
def test_the_papers_findings_for_a_pair_stand_beside_ours(multilayer, agree):
    tests = compare_methods(made_up(LEVELS | {"multilayer": multilayer}))
    claimed = tables.pair_table(tests, "dataset_stacking", "multilayer")
    assert claimed["K"].tolist() == [50, 100, 200, 50, 100, 200, 200, 200]
    assert set(claimed["We agree"]) == {agree}


def test_the_scorecard_counts_what_the_tables_show():
    scores, tests = made_up(LEVELS), compare_methods(made_up(LEVELS, seed=1))
    agreement = pd.DataFrame({"target": "T", "method": ["krr"], "agreement": 0.5})
    evidence = scorecard(scores, tests, None, agreement)["evidence"]
    pair = tests.query("method_a == 'dataset_stacking'")
    html = "".join(tables.pvalue_page(pair, t, simulated=True) for t in ["HCP-YA", "HCP-Aging"])
    assert evidence[5].startswith(f"Ahead in {html.count('▲&nbsp;')} of 20")
    assert evidence[3].startswith("Behind in 8 of 8") and "in r -0.0" in evidence[3]
