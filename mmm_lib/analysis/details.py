"""What both reports show of one phenotype: its points, sites, confounds and classes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.background import Background
from mmm_lib.analysis.breakdown import EVERYONE, confounds, site_accuracy
from mmm_lib.analysis.held_out import HeldOut
from mmm_lib.analysis.probabilities import brier_scores, reliability

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Details:
    """One phenotype's held-out predictions, with what is needed to take them apart.

    Attributes
    ----------
    declared : collection of str
        The columns that were adjusted for.
    permuted_r : ndarray or None
        The test statistic, and then that of each permutation.
    roc : DataFrame or None
        A curve for each method; the main one is the last.
    probabilities : DataFrame or None
        As `held_out_probabilities` gives them.
    """

    name: str
    held_out: HeldOut
    background: Background
    declared: Collection[str]
    classes: Mapping[str, float] | None
    permuted_r: np.ndarray | None
    roc: pd.DataFrame | None = None
    probabilities: pd.DataFrame | None = None

    @cached_property
    def sites(self) -> pd.DataFrame:
        return site_accuracy(self.held_out, self.background.get("site"), bool(self.classes))

    @cached_property
    def confounds(self) -> pd.DataFrame:
        return confounds(self.name, self.held_out, self.background, self.declared)

    def facts(self) -> dict[str, Any]:
        """Plain data for the templates. Nothing in it is about one person."""
        here = self.held_out
        negative, positive = self.classes or (None, None)
        return {
            "name": self.name,
            "negative": negative,
            "positive": positive,
            "adjusted": bool(self.declared),
            "n_scored": len(here.rows),
            "baseline_mae": here.mean(np.abs(here.observed[:, None] - here.baseline)),
            "sites": self.sites.to_dict("records"),
            "confounds": self.confounds.to_dict("records"),
            "brier": None if self.probabilities is None else brier_scores(self.probabilities),
        }

    def plot_predictions(self) -> "Figure":
        from mmm_lib.plots.study import plot_predictions

        here, sites = self.held_out, self.background.get("site")
        # The baseline moves against each fold's own values, which would tilt the cloud.
        mean, adjusted = here.observed.mean(), bool(self.declared)
        shifted = adjusted and not self.classes
        columns = {
            "observed": mean + here.left.mean(axis=1) if shifted else here.observed,
            "predicted": mean + here.added.mean(axis=1),
            "site": EVERYONE if sites is None else sites.fillna("n/a").to_numpy()[here.rows],
        }
        return plot_predictions(
            self.name,
            pd.DataFrame(columns),
            self.permuted_r,
            classes=self.classes,
            adjusted=adjusted,
        )

    def plot_classes(self) -> "Figure":
        from mmm_lib.plots.study import plot_classes

        if not self.classes or self.roc is None:
            raise ValueError(
                f"Expected a phenotype with two values; {self.name!r} has more. "
                "Use plot_predictions."
            )
        bins = None if self.probabilities is None else reliability(self.probabilities)
        return plot_classes(self.name, list(self.classes)[-1], self.roc, bins)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table from each phenotype's, with the first column `phenotype`."""
    return pd.concat(tables, names=["phenotype"]).reset_index(0).reset_index(drop=True)
