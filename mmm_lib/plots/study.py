"""The figures of one study's accuracy, from the tables of `analyze` and `predict`."""

from collections.abc import Mapping
from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmm_lib.plots.style import method_color, method_label, new_figure, plain

WIDTH = 7.5
SITE_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
SITE_MARKERS = "o^sD"
GREY = "#b8bec6"


def label_panel(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    """A title and axis labels, in the sizes that all of a study's figures share."""
    ax.set_title(title, loc="left", size=10, weight="bold", y=1)
    ax.set_xlabel(x, size=9)
    ax.set_ylabel(y, size=9)
    ax.tick_params(labelsize=8)


def short(text: object, limit: int = 32) -> str:
    """Users' text as a label that leaves room for the plot."""
    name, half = " ".join(str(text).split()), limit // 2
    return plain(name if len(name) <= limit else f"{name[:half]}…{name[1 - half :]}")


def plot_accuracy(summary: pd.DataFrame) -> Figure:
    """Each method's score with its 95% interval, a row of panels a phenotype."""
    phenotypes = summary.groupby("phenotype", sort=False)
    adjusted = "covariates" in set(summary["method"])
    beyond, whole = (", beyond the covariates", ", with the covariates") if adjusted else ("", "")
    height = min(0.2 + len(phenotypes) * (0.75 + 0.18 * summary["method"].nunique()), 300)
    figure, axes = new_figure(len(phenotypes), 2, size=(WIDTH, height))
    for (left, right), (name, rows) in zip(axes.reshape(-1, 2), phenotypes, strict=True):
        _intervals(left, rows.assign(r=rows["r"].mask(rows["method"] == "covariates")), "r", 0)
        left.set_yticks(range(len(rows)), map(method_label, rows["method"]))
        label_panel(left, f"{short(name)} (n = {rows['n'].iloc[0]})", f"Pearson's r{beyond}")
        two_valued = rows["auc"].notna().any()
        score, label, chance = ("auc", "AUC", 0.5) if two_valued else ("cod_total", "COD", 0)
        _intervals(right, rows, score, chance)
        right.set_yticks([])
        label_panel(right, "", label + whole)
    return figure


def _intervals(ax: Axes, rows: pd.DataFrame, score: str, chance: float) -> None:
    places = np.flatnonzero(rows[score].notna())
    shown = rows.iloc[places]
    colors = [method_color(method) for method in shown["method"]]
    ax.axvline(chance, color="black", linewidth=0.6)
    ax.hlines(places, shown[f"{score}_low"], shown[f"{score}_high"], colors=colors)
    ax.scatter(shown[score], places, s=25, color=colors)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)


def plot_predictions(
    name: str,
    points: pd.DataFrame,
    permuted_r: np.ndarray | None,
    *,
    classes: Mapping[str, float] | None,
    adjusted: bool,
) -> Figure:
    """Held-out `predicted` against `observed`, coloured by `site`, and the permutation test."""
    widths = [1] if permuted_r is None else [3, 2]
    figure, axes = new_figure(1, len(widths), size=(WIDTH, 3.1), width_ratios=widths)
    ax, suffix = axes[0], ", adjusted for covariates" if adjusted else ""
    if classes:
        positive = points["observed"] == max(classes.values())
        jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(points))
        medians = points["predicted"].groupby(positive.astype(int)).median()
        ax.hlines(medians, medians.index - 0.3, medians.index + 0.3, color="black", zorder=3)
        points = points.assign(observed=positive + jitter)
        ax.set_xticks([0, 1], [short(label, 16) for label in classes])
        ax.set_xlim(-0.5, 1.5)
    _scatter_by_site(ax, points)
    observed = "Observed class" if classes else f"Observed{suffix}"
    label_panel(ax, f"{short(name)}: held-out predictions", observed, f"Predicted{suffix}")
    if permuted_r is not None:
        axes[1].hist(permuted_r[1:], bins=30, color=GREY, histtype="stepfilled", label="Permuted")
        axes[1].axvline(permuted_r[0], 0, 0.85, color="#b42318", label="Observed")
        axes[1].margins(y=0.2)
        axes[1].locator_params(nbins=5)
        axes[1].legend(loc="upper left", ncols=2, fontsize=8, frameon=False, handlelength=1)
        label_panel(axes[1], "Permutation test", "Pearson's r", "Permutations")
    return figure


def _scatter_by_site(ax: Axes, points: pd.DataFrame) -> None:
    looks, sites = list(product(SITE_MARKERS, SITE_COLORS)), points.groupby("site")
    clouds = [
        ax.scatter(rows["observed"], rows["predicted"], 14, color, marker=marker, alpha=0.75, lw=0)
        for (_, rows), (marker, color) in zip(sites, cycle(looks))
    ]
    if 1 < len(clouds) <= len(looks):
        ax.legend(
            clouds,
            [short(site, 22 if len(clouds) <= 14 else 14) for site, _ in sites],
            loc="upper left",
            bbox_to_anchor=(0.97, 1),
            ncols=1 + (len(clouds) - 1) // 14,
            fontsize=8 if len(clouds) < 10 else 6.5,
            frameon=False,
            handletextpad=0,
            columnspacing=0,
        )


def plot_classes(name: str, positive: str, roc: pd.DataFrame, bins: pd.DataFrame | None) -> Figure:
    """ROC curves, a column each, and how often the positive class occurs at each probability."""
    figure, axes = new_figure(1, 1 if bins is None else 2, size=(WIDTH, 3.1))
    for ax in axes:
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), box_aspect=1)
    for method, curve in roc.items():
        label, color = method_label(str(method)), method_color(str(method))
        axes[0].plot([0, *curve.index], [0, *curve], color=color, label=label)
    axes[0].legend(loc="lower right", fontsize=8, frameon=False)
    label_panel(axes[0], f"{short(name, 20)}: ROC curve", "1 minus specificity", "Sensitivity")
    if bins is not None:
        axes[1].vlines(bins["probability"], bins["low"], bins["high"], color=color, linewidth=1)
        axes[1].plot(bins["probability"], bins["observed"], "o", color=color, markersize=4.5)
        x, y = f"Predicted probability of class {short(positive, 16)}", "Observed share"
        label_panel(axes[1], "Calibration", x, y)
    return figure
