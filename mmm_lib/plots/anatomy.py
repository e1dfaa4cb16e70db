"""Where in the brain a study's prediction comes from, from its tables of importance."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mmm_lib.data.connectivity import to_matrix
from mmm_lib.plots.study import WIDTH, label_panel, short
from mmm_lib.plots.style import DPI, ShownFigure, new_figure

EDGES_SHOWN = 50
# Few shades keep the file of a large atlas small.
FEW_SHADES = colormaps["RdBu_r"].resampled(15)
SCALE = "Covariance with the prediction"


def plot_importance(
    name: str, edges: np.ndarray, parcels: pd.DataFrame, blocks: pd.DataFrame | None
) -> Figure:
    """Every edge's importance, and where networks are known, each block's with its test."""
    figure, axes = new_figure(1, 1 if blocks is None else 2, size=(WIDTH, 3.5))
    matrix, limit = to_matrix(edges, diagonal=np.nan), np.quantile(np.abs(edges), 0.995)
    if blocks is None:
        _heat_map(axes[0], matrix, limit, SCALE, first=1)
        label_panel(axes[0], f"{short(name)}: edges", "Parcel", "Parcel")
        return figure

    codes, networks = pd.factorize(parcels["network"])
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    _heat_map(axes[0], matrix[np.ix_(order, order)], limit, "")
    borders = sizes.cumsum() - 0.5
    for draw in (axes[0].hlines, axes[0].vlines):
        draw(borders[:-1], -0.5, borders[-1], color="black", linewidth=0.3)
    label_panel(axes[0], f"{short(name, 20)}: edges")
    _name_networks(axes[0], borders - sizes / 2, networks)

    first, second = (networks.get_indexer(blocks[end]) for end in ("network_a", "network_b"))
    means = np.full((len(networks), len(networks)), np.nan)
    means[first, second] = means[second, first] = blocks["importance"]
    _heat_map(axes[1], means, np.nanmax(np.abs(means)), SCALE)
    found = blocks["significant"].to_numpy()
    marks = np.r_[first[found], second[found]], np.r_[second[found], first[found]]
    axes[1].scatter(*marks, s=160 / len(networks), color="black", edgecolor="white", linewidth=0.6)
    label_panel(axes[1], "Network blocks")
    _name_networks(axes[1], np.arange(len(networks)), networks)
    return figure


def _heat_map(ax: Axes, matrix: np.ndarray, limit: float, label: str, first: int = 0) -> None:
    low, high, limit = first - 0.5, first + len(matrix) - 0.5, limit or 1
    image = ax.imshow(matrix, FEW_SHADES, vmin=-limit, vmax=limit, extent=(low, high, high, low))
    image.set_interpolation("none")
    ax.spines[:].set_visible(False)
    _scale(ax.inset_axes((1.04, 0.1, 0.035, 0.8)), image, label)


def _name_networks(ax: Axes, places: np.ndarray, networks: pd.Index) -> None:
    names, size = [short(network, 14) for network in networks], min(7.5, 95 / len(networks))
    ax.set_xticks(places, names, rotation=90)
    ax.set_yticks(places, names)
    ax.tick_params(length=0, labelsize=size)


def _scale(ax: Axes, colors: ScalarMappable, label: str) -> None:
    low, high = colors.get_clim()
    bar = ax.figure.colorbar(colors, ax, ticks=[low, (low + high) / 2, high], format="%.2g")
    bar.set_label(label, size=7.5)
    bar.ax.tick_params(labelsize=7)


def plot_brain(name: str, edges: np.ndarray, parcels: pd.DataFrame) -> Figure:
    """Glass brains of the strongest edges, and of each parcel's mean absolute importance."""
    from nilearn import plotting

    located = parcels["x"].notna().to_numpy()
    places, strength = (
        parcels.loc[located, ["x", "y", "z"]].to_numpy(),
        parcels["strength"][located],
    )
    matrix = to_matrix(edges, diagonal=0)[np.ix_(located, located)]
    sizes = np.abs(matrix[np.tril_indices(len(matrix), -1)])
    matrix[np.abs(matrix) < np.sort(sizes)[-EDGES_SHOWN:][0]] = 0
    joined, limit = matrix.any(axis=0), sizes.max() or 1
    signed, unsigned = Normalize(-limit, limit), Normalize(strength.min(), strength.max())

    figure = ShownFigure(figsize=(WIDTH, 4.5), dpi=DPI, facecolor="white")
    rows = {
        f"{short(name)}: the strongest edges": (0.5, ScalarMappable(signed, "RdBu_r"), SCALE),
        "Importance of each parcel": (
            0.0,
            ScalarMappable(unsigned, "magma_r"),
            "Mean absolute value",
        ),
    }
    for title, (bottom, colors, label) in rows.items():
        figure.text(0.01, bottom + 0.445, title, size=10, weight="bold")
        _scale(figure.add_axes((0.885, bottom + 0.04, 0.013, 0.36)), colors, label)
    top, below = (figure.add_axes((0, bottom, 0.87, 0.43)) for bottom in (0.5, 0.0))
    plotting.plot_connectome(
        matrix[np.ix_(joined, joined)],
        places[joined],
        node_color="#333333",
        node_size=8,
        edge_cmap="RdBu_r",
        edge_vmin=-limit,
        edge_vmax=limit,
        edge_kwargs={"linewidth": 1.2},
        display_mode="lzr",
        axes=top,
        colorbar=False,
    )
    order = np.argsort(strength.to_numpy())  # the most important are drawn on top
    plotting.plot_markers(
        strength.to_numpy()[order],
        places[order],
        node_size=min(40, 6000 / len(places)),
        node_cmap="magma_r",
        alpha=0.9,
        display_mode="lzr",
        axes=below,
        colorbar=False,
    )
    return figure
