"""Figures of the K-shot protocol on ABIDE."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmm_lib.evaluation.paired import draw_means, paired_difference
from mmm_lib.plots.style import METHOD_COLORS, METHOD_LABELS, METRIC_LABELS, new_figure

VARIANT_LABELS = {
    "included": "Phenotype among the sources",
    "removed": "Phenotype removed from the sources",
}


def accuracy_by_variant(scores: pd.DataFrame) -> Figure:
    """r and COD against K, as the mean and sd over draws of the mean over sites and phenotypes."""
    figure, panels = new_figure(2, 2, size=(7.5, 5.6), sharex=True, sharey="row")
    ks = sorted(scores["k"].unique())
    for row, metric in zip(panels.reshape(2, 2), ("r", "cod"), strict=True):
        draws = draw_means(scores, ["sources"], metric)
        shifts = 0.1 * (np.arange(draws.shape[1]) - (draws.shape[1] - 1) / 2)
        for axes, variant in zip(row, VARIANT_LABELS, strict=True):
            for method, shift in zip(draws, shifts, strict=True):
                values = draws.loc[variant][method].groupby("k")
                style = {"color": METHOD_COLORS[method], "label": METHOD_LABELS[method]}
                places = np.arange(len(ks)) + shift
                axes.errorbar(places, values.mean(), values.std(), marker="o", lw=1.2, **style)
            axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
        row[0].set_ylabel(METRIC_LABELS[metric])
    for top, bottom, label in zip(panels[:2], panels[2:], VARIANT_LABELS.values(), strict=True):
        top.set_title(label, loc="left", size=10, weight="bold")
        bottom.set_xticks(range(len(ks)), ks)
        bottom.set_xlabel("Training people, K")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    return figure


def gain_by_phenotype(scores: pd.DataFrame, k: int, method: str = "multilayer") -> Figure:
    """A method's r less that of `krr`, for each site and phenotype: mean and sd over draws."""
    by = ["target", "sources", "phenotype"]
    gains = paired_difference(scores[scores["k"] == k], method, "krr", by, "r").droplevel("k")
    gains = gains.sort_index()
    sites, phenotypes = scores["target"].unique(), scores["phenotype"].unique()
    figure, panels = new_figure(1, len(sites), size=(7.5, 3.4), sharex=True, sharey=True)
    color = METHOD_COLORS[method]
    for axes, site in zip(panels, sites, strict=True):
        for variant, shift, face in (("included", -0.14, color), ("removed", 0.14, "white")):
            own = gains.loc[site, variant].reindex(phenotypes)
            style = {"color": color, "markerfacecolor": face, "label": VARIANT_LABELS[variant]}
            places = np.arange(len(own)) + shift
            axes.errorbar(own["difference"], places, xerr=own["sd"], fmt="o", lw=1, **style)
        axes.axvline(0, color="0.6", linewidth=0.6, zorder=0)
        axes.set_title(site, loc="left", weight="bold")
    panels[0].set_yticks(range(len(phenotypes)), phenotypes)
    panels[0].invert_yaxis()
    panels[len(panels) // 2].set_xlabel(f"r of {METHOD_LABELS[method]} less r of KRR, K = {k}")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure
