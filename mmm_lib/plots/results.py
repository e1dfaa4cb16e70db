"""Figures 4 to 7 of the paper."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mmm_lib.evaluation.kshot import mean_over_phenotypes
from mmm_lib.evaluation.published import published_scores
from mmm_lib.plots.style import METRIC_LABELS, Look, looks, new_figure, plain

_MARK = {
    "color": "black",
    "markerfacecolor": "white",
    "markersize": 3.5,
    "markeredgewidth": 0.7,
    "linestyle": "",
}


def _places(n_groups: int, n_methods: int) -> np.ndarray:
    """The x of each method (rows) in each group (columns)."""
    return (
        np.arange(n_groups)
        + (np.arange(n_methods)[:, None] - (n_methods - 1) / 2) * 0.84 / n_methods
    )


def _boxes(
    axes: Axes, values: list[pd.Series], places: np.ndarray, color: str, width: float
) -> None:
    axes.boxplot(
        values,
        positions=places,
        widths=width,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": color, "linewidth": 0.6},
        medianprops={"color": "black", "linewidth": 0.8},
        whiskerprops={"linewidth": 0.6},
        capprops={"linewidth": 0.6},
        flierprops={"marker": ".", "markersize": 2},
    )


def _grouped_boxes(
    axes: Axes,
    rows: pd.DataFrame,
    methods: Mapping[str, Look],
    by: str,
    groups: Sequence,
    metric: str,
) -> None:
    for method, places in zip(methods, _places(len(groups), len(methods)), strict=True):
        own = rows[rows["method"] == method]
        values = [own.loc[own[by] == group, metric] for group in groups]
        _boxes(axes, values, places, methods[method].color, 0.7 / len(methods))
    axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    for between in np.arange(len(groups) - 1) + 0.5:
        axes.axvline(between, color="0.9", linewidth=0.6, zorder=0)
    axes.set_xticks(range(len(groups)), map(plain, groups))
    axes.set_ylabel(METRIC_LABELS[metric])


def _compress_below_zero(axes: Axes) -> None:
    """One method far below zero would flatten all the others, so that side gets a third."""
    low, high = axes.get_ylim()
    if not 0 < high < -low:
        return
    factor = -2 * low / high
    axes.set_yscale(
        "function",
        functions=(
            lambda y: np.where(y < 0, y / factor, y),
            lambda y: np.where(y < 0, y * factor, y),
        ),
    )
    locator = MaxNLocator(4, steps=[1, 2, 5, 10])
    axes.set_yticks(np.union1d(locator.tick_values(low, 0), locator.tick_values(0, high)))
    axes.axhspan(low, 0, color="0.95", zorder=-1)
    axes.set(ylim=(low, high), ylabel=f"{axes.get_ylabel()} (compressed below 0)")


def _legend(figure: Figure, methods: Mapping[str, Look], extra: Sequence[Line2D] = ()) -> None:
    patches = [Patch(facecolor=look.color, label=plain(look.label)) for look in methods.values()]
    handles = [*patches, *extra]
    columns = len(handles) if len(handles) <= 5 else 3
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False)


def accuracy_by_k(
    scores: pd.DataFrame, metric: str = "r", *, simulated: bool, published: bool = True
) -> Figure:
    """Figure 4 (r) or 5 (COD): boxes over draws of the mean over phenotypes, a panel a target."""
    targets = mean_over_phenotypes(scores).groupby("target", sort=False)
    methods, ks = looks(scores), sorted(scores["k"].unique())
    figure, panels = new_figure(
        len(targets), size=(7.5, 0.8 + 3 * len(targets)), simulated=simulated
    )
    theirs = published_scores().set_index(["target", "method", "k"])[metric]
    marks: list[Line2D] = []
    for axes, (target, draws) in zip(panels, targets, strict=True):
        _grouped_boxes(axes, draws, methods, "k", ks, metric)
        axes.set_title(plain(target), loc="left", weight="bold")
        means = theirs.reindex(pd.MultiIndex.from_product([[target], list(methods), ks]))
        if published and means.notna().any():
            places = _places(len(ks), len(methods)).ravel()
            marks = axes.plot(places, means, marker="D", label="Published mean", zorder=3, **_MARK)
        _compress_below_zero(axes)
    panels[-1].set_xlabel("Training people, K")
    _legend(figure, methods, marks)
    return figure


def example_accuracy(
    scores: pd.DataFrame, examples: Mapping[str, Sequence[str]], k: int, *, simulated: bool
) -> Figure:
    """Figure 6: r over draws at one K, for some phenotypes of each target."""
    methods = looks(scores)
    figure, panels = new_figure(
        len(examples), size=(7.5, 0.6 + 2.7 * len(examples)), simulated=simulated
    )
    for axes, (target, names) in zip(panels, examples.items(), strict=True):
        rows = scores[(scores["target"] == target) & (scores["k"] == k)]
        if unknown := sorted(set(names) - set(rows["phenotype"])):
            raise ValueError(
                f"Expected phenotypes scored in {target!r} at K = {k}; got {unknown}. "
                f"Choose among {list(rows['phenotype'].unique())}."
            )
        _grouped_boxes(axes, rows, methods, "phenotype", names, "r")
        axes.set_title(f"{plain(target)}, K = {k}", loc="left", weight="bold")
    _legend(figure, methods)
    return figure


def importance_boxes(agreement: pd.DataFrame, *, simulated: bool) -> Figure:
    """Figure 7: boxes over draws of the mean agreement with the whole cohort's importance."""
    methods = looks(agreement)
    targets = mean_over_phenotypes(agreement).groupby("target", sort=False)
    figure, panels = new_figure(1, len(targets), size=(7.5, 4), simulated=simulated, sharey=True)
    for axes, (target, draws) in zip(panels, targets, strict=True):
        by_method = draws.groupby("method", sort=False)["agreement"]
        for place, (method, values) in enumerate(by_method):
            _boxes(axes, [values], np.array([place]), methods[method].color, 0.6)
        marks = axes.plot(by_method.mean().to_numpy(), marker="^", label="Mean", zorder=3, **_MARK)
        axes.set_xticks([])
        axes.set_title(f"{plain(target)}, K = {draws['k'].iloc[0]}", loc="left", weight="bold")
    panels[0].set_ylabel(METRIC_LABELS["agreement"])
    _legend(figure, methods, marks)
    return figure
