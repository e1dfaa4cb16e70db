"""The figures of one study, from the tables of `analyze`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmm_lib.data.connectivity import to_matrix
from mmm_lib.plots.style import METHOD_COLORS, METHOD_LABELS, new_figure, plain

SOURCES_SHOWN = 10


def plot_accuracy(summary: pd.DataFrame) -> Figure:
    """Each method's score with its 95% interval, a row of panels a phenotype."""
    phenotypes = summary.groupby("phenotype", sort=False)
    adjusted = "covariates" in set(summary["method"])
    height = min(0.5 + len(phenotypes) * (0.85 + 0.22 * summary["method"].nunique()), 300)
    figure, axes = new_figure(len(phenotypes), 2, size=(7.5, height), sharey=True)
    for pair, (name, rows) in zip(axes.reshape(-1, 2), phenotypes, strict=True):
        whole = "auc" if rows["auc"].notna().any() else "cod_total"
        labels = {
            "r": "Pearson's r" + ", beyond the covariates" * adjusted,
            whole: ("AUC" if whole == "auc" else "COD") + ", with the covariates" * adjusted,
        }
        for ax, (score, label) in zip(pair, labels.items(), strict=True):
            ax.axvline(0.5 * (score == "auc"), color="black", linewidth=0.6)
            for place, (_, row) in enumerate(rows.iterrows()):
                if (row["method"], score) != ("covariates", "r"):
                    color = METHOD_COLORS[row["method"]]
                    ax.hlines(place, row[f"{score}_low"], row[f"{score}_high"], color=color)
                    ax.plot(row[score], place, "o", color=color)
            ax.set_yticks(range(len(rows)), rows["method"].map(METHOD_LABELS))
            ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
        pair[0].set_title(f"{plain(name)} (n = {rows['n'].iloc[0]})", loc="left", size=11)
    return figure


def plot_predictions(
    predictions: pd.DataFrame,
    permuted_r: np.ndarray | None,
    *,
    classes: dict[str, float] | None,
    adjusted: bool,
) -> Figure:
    """One method's held-out predictions of one phenotype, and its permutation test."""
    name, method = predictions[["phenotype", "method"]].iloc[0]
    color, mean = METHOD_COLORS[method], predictions["observed"].mean()
    figure, axes = new_figure(1, 1 + (permuted_r is not None), size=(7.5, 3.3))
    scans = predictions.groupby("id")[["observed", "predicted", "baseline"]].mean()
    # The baseline moves against each fold's own values, which would tilt the cloud.
    shift, suffix = mean - scans["baseline"], ", adjusted for covariates" * adjusted
    if classes:
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(scans))
        observed = (scans["observed"] == max(classes.values())) + jitter
        axes[0].set_xticks([0, 1], map(plain, classes))
        axes[0].set(xlim=(-0.5, 1.5), xlabel="Observed")
    else:
        observed = scans["observed"] + shift * adjusted
        axes[0].set_xlabel(f"Observed{suffix}")
    axes[0].scatter(observed, scans["predicted"] + shift, s=14, color=color, alpha=0.7, linewidth=0)
    axes[0].set_ylabel(f"Predicted{suffix}")
    axes[0].set_title(f"{plain(name)}: {METHOD_LABELS[method]}, held out", loc="left", size=11)
    if permuted_r is not None:
        axes[1].hist(permuted_r[1:], bins=30, color="#cccccc", label="Permuted")
        axes[1].axvline(permuted_r[0], color=color, label="Observed")
        axes[1].set(xlabel="Cross-validated r", ylabel="Permutations")
        axes[1].margins(y=0.2)
        axes[1].legend(loc="upper left", ncols=2, fontsize=8, framealpha=1, edgecolor="white")
        axes[1].set_title("Permutation test", loc="left", size=11)
    return figure


def plot_importance(tables: dict[str, pd.DataFrame], method: str) -> Figure:
    """One phenotype's importance for edges, and where known for networks and sources."""
    kinds = [kind for kind in ("edges", "networks", "sources") if kind in tables]
    figure, (placeholder,) = new_figure(size=(8.5, 4.2 + 2.8 * ("sources" in kinds)))
    placeholder.remove()
    maps = kinds[: 1 + ("networks" in kinds)]
    rows = [maps, ["sources"] * len(maps)][: 1 + ("sources" in kinds)]
    panels = figure.subfigures(len(rows), squeeze=False, height_ratios=[1.5, 1][: len(rows)])[:, 0]
    axes = dict(zip(maps, panels[0].subplots(1, len(maps), squeeze=False)[0], strict=True))

    matrix = to_matrix(tables["edges"]["importance"].to_numpy(), diagonal=np.nan)
    _heat_map(axes["edges"], matrix, np.nanquantile(np.abs(matrix), 0.995), first=1)
    axes["edges"].set(xlabel="Parcel", ylabel="Parcel")
    if "networks" in kinds:
        _networks(axes["networks"], tables["networks"])
    if "sources" in kinds:
        axes["sources"] = panels[1].subplots()
        _sources(axes["sources"], tables["sources"], METHOD_COLORS[method])
    stability = tables["stability"].set_index("features")
    for kind, ax in axes.items():
        name, halves = stability.loc[kind, ["phenotype", "split_half_r"]]
        ax.set_title(f"{plain(name)}: {kind}\nsplit-half r = {halves:.2f}", loc="left", size=10)
    return figure


def _heat_map(ax: Axes, matrix: np.ndarray, limit: float, first: int) -> None:
    low, high, limit = first - 0.5, first + len(matrix) - 0.5, limit or 1
    image = ax.imshow(matrix, "RdBu_r", vmin=-limit, vmax=limit, extent=(low, high, high, low))
    ax.figure.colorbar(image, shrink=0.6, label="Covariance with the prediction", format="%.2g")
    ax.set_anchor("C")


def _networks(ax: Axes, blocks: pd.DataFrame) -> None:
    names = pd.Index(blocks[["network_b", "network_a"]].to_numpy().ravel()).unique()
    first, second = (names.get_indexer(blocks[end]) for end in ("network_a", "network_b"))
    matrix = np.full(2 * [len(names)], np.nan)
    matrix[first, second] = matrix[second, first] = blocks["importance"]
    _heat_map(ax, matrix, np.nanmax(np.abs(matrix)), first=0)
    ax.set_xticks(range(len(names)), map(plain, names), rotation=90, size=7)
    ax.set_yticks(range(len(names)), map(plain, names), size=7)


def _sources(ax: Axes, outputs: pd.DataFrame, color: str) -> None:
    """The strongest source phenotypes, each by the model that predicts it most strongly."""
    ranked = outputs.sort_values("importance", key=np.abs, ascending=False)
    labels = ranked["source"].str.replace(r"/(network|ridge|second_layer)/", ": ", n=1, regex=True)
    shown = ranked.assign(label=labels).drop_duplicates("label").head(SOURCES_SHOWN)
    places = range(len(shown))
    ax.barh(places, shown["importance"], xerr=shown["fold_sd"], color=color, error_kw={"lw": 0.8})
    ax.set_yticks(places, [plain(label[:50]) for label in shown["label"]], size=8)
    ax.axvline(0, color="black", linewidth=0.6)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("Covariance with the prediction (lines: SD over folds)")
