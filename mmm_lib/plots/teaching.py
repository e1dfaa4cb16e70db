"""The figures with which the chapters explain the methods."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mmm_lib.evaluation.kshot import mean_over_phenotypes
from mmm_lib.evaluation.metrics import pearson_r
from mmm_lib.plots.style import METRIC_LABELS, looks, method_color, method_label, new_figure, plain

WIDTH = 6.6
NEUTRAL = "#44546a"


def heatmaps(
    matrices: Mapping[str, ArrayLike],
    rows: str,
    columns: str,
    *,
    limit: float = 1,
    column_groups: Sequence[str] = (),
    simulated: bool,
) -> Figure:
    """Matrices of correlations on one colour scale. `column_groups` holds a label per column."""
    figure, panels = new_figure(1, len(matrices), size=(WIDTH, 3.3), simulated=simulated)
    for axes, (title, matrix) in zip(panels, matrices.items(), strict=True):
        aspect = "equal" if rows == columns else "auto"
        image = axes.imshow(
            matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect=aspect, interpolation="nearest"
        )
        axes.set(title=plain(title), xlabel=plain(columns), xticks=[], yticks=[])
        _label_groups(axes, column_groups)
    panels[0].set_ylabel(plain(rows))
    figure.colorbar(image, ax=panels, label="Pearson's r", shrink=0.85)
    return figure


def _label_groups(axes: Axes, labels: Sequence[str]) -> None:
    runs = [(label, len(list(members))) for label, members in groupby(labels)]
    sizes = np.array([size for _, size in runs])
    ends = sizes.cumsum() - 0.5
    axes.set_xticks(ends - sizes / 2, [plain(label) for label, _ in runs])
    axes.tick_params(length=0)
    for end in ends[:-1]:
        axes.axvline(end, color="black", linewidth=0.8)


def predictions_against_truth(
    truth: np.ndarray, predictions: Mapping[str, np.ndarray], phenotype: str, *, simulated: bool
) -> Figure:
    """A panel a method, and a point a test person."""
    figure, panels = new_figure(1, len(predictions), size=(WIDTH, 3.2), simulated=simulated)
    for axes, (method, values) in zip(panels, predictions.items(), strict=True):
        axes.scatter(truth, values, s=8, alpha=0.6, linewidth=0, color=method_color(method))
        title = f"{plain(method_label(method))}: r = {pearson_r(truth, values):.2f}"
        axes.set(title=title, xlabel=f"Measured {plain(phenotype)}")
    panels[0].set_ylabel("Predicted")
    return figure


def curves_by_k(scores: pd.DataFrame, metric: str = "r", *, simulated: bool) -> Figure:
    """Each method's mean against K, in a band that holds the middle half of the draws."""
    targets = mean_over_phenotypes(scores).groupby("target", sort=False)
    methods, columns = looks(scores), min(len(targets), 2)
    rows = -(-len(targets) // columns)
    size = (WIDTH, 1 + 2.7 * rows)
    figure, panels = new_figure(rows, columns, size=size, simulated=simulated, sharey=True)
    for axes, (target, draws) in zip(panels, targets, strict=False):
        for method, own in draws.groupby("method", sort=False):
            label, color, marker = methods[method]
            by_k = own.groupby("k")[metric]
            mean = by_k.mean()
            axes.plot(mean, marker=marker, markersize=4, color=color, label=plain(label))
            low, high = by_k.quantile(0.25), by_k.quantile(0.75)
            axes.fill_between(mean.index, low, high, color=color, alpha=0.18, linewidth=0)
        axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
        axes.set(xscale="log", title=plain(target), xlabel="Training people, K")
        axes.set_xticks(mean.index, mean.index)
        axes.minorticks_off()
    for unused in panels[len(targets) :]:
        unused.set_visible(False)
    panels[0].set_ylabel(METRIC_LABELS[metric])
    handles = panels[0].get_legend_handles_labels()
    across = len(methods) if len(methods) <= 5 else 3
    figure.legend(
        *handles, loc="outside lower center", ncols=across, frameon=False, columnspacing=1
    )
    return figure


def spreads(groups: Mapping[str, ArrayLike], label: str, *, simulated: bool) -> Figure:
    """A row of points for each group, with its mean marked."""
    size = (WIDTH, 1.1 + 0.42 * len(groups))
    figure, (axes,) = new_figure(size=size, simulated=simulated)
    rng = np.random.default_rng(0)
    for row, values in enumerate(map(np.asarray, groups.values())):
        heights = row + rng.uniform(-0.18, 0.18, len(values))
        axes.scatter(values, heights, s=12, alpha=0.45, linewidth=0, color=NEUTRAL)
        axes.vlines(values.mean(), row - 0.33, row + 0.33, color="black", linewidth=2)
    axes.axvline(0, color="0.6", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(groups)), map(plain, groups))
    axes.set(xlabel=plain(label), ylim=(len(groups) - 0.5, -0.5))
    return figure


def learning_curves(record: Mapping[str, Any], *, simulated: bool) -> Figure:
    """Validation COD by epoch, for each trial of the search and for the network that was kept."""
    figure, (axes,) = new_figure(size=(WIDTH, 3.3), simulated=simulated)

    def draw(cod: Sequence[float], **style: Any) -> None:
        axes.plot(np.arange(1, len(cod) + 1), cod, **style)

    floor = min(record["cod"]) - 0.3
    for trial in record["trials"]:
        # The legend lists only what shows: no curve below the axes, or beneath the kept one.
        beneath_kept = trial["cod"] == record["cod"][: len(trial["cod"])]
        if beneath_kept or max(trial["cod"]) < floor:
            continue
        if trial["pruned"]:
            last = [len(trial["cod"]) - 1]
            draw(trial["cod"], color="0.45", ls=":", marker="x", markevery=last, label="Pruned")
        else:
            draw(trial["cod"], color="0.7", label="Completed")
    draw(record["cod"], color="black", linewidth=2, label="Kept")
    axes.set(xlabel="Epoch", ylabel="Validation COD")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], floor))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    lines = {line.get_label(): line for line in axes.lines}
    axes.legend(lines.values(), lines, frameon=False)
    return figure


def gain_against_relatedness(gains: pd.DataFrame, *, simulated: bool) -> Figure:
    """A point a phenotype: what multilayer gains over KRR, against closeness to the sources."""
    figure, (axes,) = new_figure(size=(WIDTH, 3.5), simulated=simulated)
    for index, (target, rows) in enumerate(gains.groupby("target", sort=False)):
        style = {"marker": "os^v"[index % 4], "facecolor": ("black", "white")[index % 2]}
        axes.scatter(
            rows["relatedness"], rows["gain"], 22, ec="black", label=plain(target), **style
        )
    axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    axes.set(xlabel="Largest |r| with a source prediction", ylabel="Gain in r over KRR")
    axes.legend(frameon=False)
    return figure
