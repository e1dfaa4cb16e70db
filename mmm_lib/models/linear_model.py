"""What a fitted linear method comes down to: weights and a few numbers, and no row of anyone's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmm_lib.data.connectivity import normalize, row_blocks
from mmm_lib.models.bayesian import half_width
from mmm_lib.models.log_fc import log_fc_blocks
from mmm_lib.models.methods import source_features
from mmm_lib.models.sources.model import SourceModel


@dataclass(frozen=True, eq=False)
class LinearModel:
    """An intercept, plus weighted sums of source features, normalised FC and log-FC.

    Attributes
    ----------
    method : str
        Decides which source predictions are the features, and how they are scaled.
    feature_weights : ndarray of shape (n_features,)
        Empty for a method that uses no sources.
    edge_weights : ndarray of shape (n_edges,)
        On `normalize(fc)`. Empty but for `krr`, and for `bayesian` in a saved model of format 1.
    intercept : float
    interval_scale, interval_dof : float or None
        A new person's error is Student's t with this scale and these degrees of freedom.
        Only the Bayesian methods have them.
    log_fc_weights : ndarray of shape (n_edges,) or None
        On `log_fc(fc)`. Only the Bayesian methods have them.
    """

    method: str
    feature_weights: np.ndarray
    edge_weights: np.ndarray
    intercept: float
    interval_scale: float | None = None
    interval_dof: float | None = None
    log_fc_weights: np.ndarray | None = None

    def predict(self, edges: np.ndarray, sources: SourceModel | None) -> np.ndarray:
        """Predict from FC of shape (n_people, n_edges) in the parcel order of the fit."""
        return predict_each([self], edges, sources)[0]

    def _without_log_fc(self, edges: np.ndarray, sources: SourceModel | None) -> np.ndarray:
        features = source_features(self.method, edges, sources)
        if features.shape[1] != len(self.feature_weights):
            raise ValueError(
                f"The model expects {len(self.feature_weights)} source predictions; these sources "
                f"give {features.shape[1]}. Use the sources that it was fitted with."
            )
        predictions = features @ self.feature_weights + self.intercept
        n_edges = len(self.edge_weights if self.log_fc_weights is None else self.log_fc_weights)
        if n_edges not in (0, edges.shape[1]):
            raise ValueError(
                f"The model expects {n_edges} edges; fc has {edges.shape[1]}. "
                "Compute FC with the atlas that it was fitted on."
            )
        if len(self.edge_weights):
            for rows in row_blocks(edges):
                predictions[rows] += normalize(edges[rows]) @ self.edge_weights
        return predictions

    def half_width(self, coverage: float = 0.9) -> float:
        """How far on each side of a prediction an interval reaches."""
        if self.interval_scale is None:
            raise ValueError(
                f"The method {self.method!r} gives no intervals. Fit with method='bayesian'."
            )
        return float(half_width(self.interval_scale, self.interval_dof, coverage))


def predict_each(
    models: Sequence[LinearModel], edges: np.ndarray, sources: SourceModel | None
) -> list[np.ndarray]:
    """Each model's predictions. They share log-FC, which costs a decomposition a scan."""
    predictions = [model._without_log_fc(edges, sources) for model in models]
    if any(model.log_fc_weights is not None for model in models):
        for rows, logs in log_fc_blocks(edges):
            for model, predicted in zip(models, predictions, strict=True):
                if model.log_fc_weights is not None:
                    predicted[rows] += logs @ model.log_fc_weights
    return predictions
