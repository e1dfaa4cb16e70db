"""The figures of the chapter on other atlases."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from mmm_lib.data.atlas_mapping import AtlasMapping
from mmm_lib.plots.style import SPARE_COLORS, new_figure


def borrowed_parcels(mappings: Sequence[AtlasMapping], near: ArrayLike) -> Figure:
    """For each mapping, the weights of the wanted parcels that lie nearest to some MNI points."""
    figure, axes = new_figure(1, len(mappings), size=(7, 4), sharex=True, sharey=True)
    for panel, mapping in zip(axes, mappings, strict=True):
        given, wanted = mapping.given.centroids[:, :2], mapping.wanted.centroids
        panel.scatter(*given.T, s=6, color="#bbbbbb")
        for row, color in zip(cdist(near, wanted).argmin(axis=1), SPARE_COLORS, strict=False):
            panel.scatter(*given.T, s=400 * mapping.weights[row], color=color, alpha=0.6, lw=0)
            panel.scatter(*wanted[row, :2], s=70, color="black", marker="+")
        title = f"{mapping.given.name}: {len(given)} parcels"
        panel.set(title=title, xlabel="Left to right (mm)", aspect="equal")
    axes[0].set_ylabel("Back to front (mm)")
    return figure


def accuracy_by_atlas(accuracy: Mapping[str, pd.DataFrame]) -> Figure:
    """Each table has a column a phenotype: its first row is observed, and the rest are redrawn."""
    figure, (panel,) = new_figure(size=(7, 3.8))
    offsets = np.linspace(-0.24, 0.24, len(accuracy))
    looks = zip(accuracy.items(), offsets, SPARE_COLORS, "osD^v", strict=False)
    for (label, rs), offset, color, marker in looks:
        places = np.arange(rs.shape[1]) + offset
        panel.vlines(places, *np.quantile(rs.iloc[1:], [0.025, 0.975], axis=0), color=color)
        panel.plot(places, rs.iloc[0], marker, color=color, label=label)
        panel.set_xticks(range(rs.shape[1]), rs.columns)
    panel.axhline(0, color="#999999", lw=0.8)
    panel.set_ylabel("r within site")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
