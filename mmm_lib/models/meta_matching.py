"""Adapt source models to one phenotype of a small study, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import normalize, vectorize
from mmm_lib.data.parcel_order import order_by_name, reorder_parcels
from mmm_lib.data.people import join_groups
from mmm_lib.models.bayesian import Prior
from mmm_lib.models.devices import resolve_device
from mmm_lib.models.linear_model import LinearModel
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.methods import (
    MIN_PEOPLE,
    Sample,
    Views,
    check_methods,
    fit_bayesian,
    fit_kernel_method,
    fit_transfer,
    source_features,
)
from mmm_lib.models.sources.model import STACKING_METHODS, SourceModel
from mmm_lib.models.splits import seed_of


class MetaMatching(RegressorMixin, BaseEstimator):
    """Predict a new phenotype from FC, with source models and a few people who have it.

    Parameters
    ----------
    sources : SourceModel
        May be None for `krr`, `bayesian_fc` and `bayesian`, which then uses FC alone.
    method : str
        "bayesian"; "bayesian_fc", which is the same without the sources; or the paper's "krr",
        "transfer", "stacking", "dataset_stacking" or "multilayer".
    random_state : int
        Fixes the inner folds.
    device : str
        Where `transfer` trains.

    Attributes
    ----------
    model_ : LinearModel
        All that was learned, for every method but `transfer`.
    probabilities_ : ndarray of shape (3, n_strengths)
        For `bayesian`, the posterior of each signal strength with sources alone, both, or FC alone.
    """

    def __init__(
        self,
        sources: SourceModel | None = None,
        method: str = "bayesian",
        random_state: int | None = 0,
        device: str = "auto",
    ) -> None:
        self.sources = sources
        self.method = method
        self.random_state = random_state
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.regressor_tags.poor_score = True  # each row's mean and scale are ignored
        return tags

    def _edges(self, fc: Any) -> np.ndarray:
        """FC as (n_people, n_edges), in the parcel order of the sources or else of the fit."""
        if self.sources is not None:
            return self.sources.align(fc)
        if not isinstance(fc, Cohort):
            fc = fc if hasattr(fc, "ndim") else np.asarray(fc)
            return check_array(vectorize(fc) if fc.ndim == 3 else fc, ensure_all_finite="allow-nan")
        names = _parcel_names(fc)
        if names is None or self.parcels_ is None or names == self.parcels_:
            return fc.fc
        return reorder_parcels(fc.fc, order_by_name(names, self.parcels_))

    def fit(self, X: ArrayLike | Cohort, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit on FC and y of shape (n_people,). Rows with equal `groups` are one person."""
        check_methods([self.method], self.sources)
        self.parcels_ = _parcel_names(X)
        edges = self._edges(X)
        values, people = _checked_targets(X, len(edges), y, groups)
        sample = Sample(np.arange(len(edges)), values[:, None], people, seed_of(self.random_state))
        self.n_features_in_ = edges.shape[1]
        if self.method == "transfer":
            assert self.sources is not None and self.sources.network is not None
            views = Views.of(edges, self.sources, ["transfer"])
            (layers,) = fit_transfer(views, [sample], resolve_device(self.device))
            self.network_ = layers.network(self.sources.network, 0)
            return self
        self.model_ = self._fit_linear(edges, sample)
        return self

    def _fit_linear(self, edges: np.ndarray, sample: Sample) -> LinearModel:
        features, none = source_features(self.method, edges, self.sources), np.empty(0)
        if self.method in STACKING_METHODS:
            fit = fit_kernel_method(self.method, features @ features.T, sample)
            self.alpha_ = fit.alpha[0]
            return LinearModel(self.method, fit.dual[:, 0] @ features, none, fit.intercept.item())
        if self.method == "krr":
            unit = normalize(edges)
            fit = fit_kernel_method(self.method, unit @ unit.T, sample)
            self.alpha_ = fit.alpha[0]
            return LinearModel(self.method, none, fit.dual[:, 0] @ unit, fit.intercept.item())
        logs = normalize(log_fc(edges))
        prior = Prior.of(self.sources if self.method == "bayesian" else None)
        posterior = fit_bayesian(Views({"bayesian": logs @ logs.T}, features, prior), sample)
        self.probabilities_ = posterior.probabilities[..., 0]
        return LinearModel(
            self.method,
            posterior.feature_weights[:, 0],
            none,
            posterior.intercept.item(),
            posterior.scale.item(),
            float(posterior.dof),
            log_fc_weights=posterior.dual[:, 0] @ logs,
        )

    def predict(self, X: ArrayLike | Cohort) -> np.ndarray:
        """Predictions of shape (n_people,), in the units of y."""
        check_is_fitted(self)
        edges = self._edges(X)
        if edges.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {edges.shape[1]} features, but MetaMatching is expecting "
                f"{self.n_features_in_} features as input. Compute FC with the atlas of the fit."
            )
        if self.method == "transfer":
            return self.network_(normalize(edges))[:, 0]
        return self.model_.predict(edges, self.sources)

    def predict_interval(self, X: ArrayLike | Cohort, coverage: float = 0.9) -> np.ndarray:
        """Lower and upper bounds, of shape (n_people, 2), for each person's phenotype."""
        check_is_fitted(self)
        if self.method == "transfer":
            raise ValueError(
                "The method 'transfer' gives no intervals. Fit with method='bayesian'."
            )
        half_width = self.model_.half_width(coverage)
        return self.predict(X)[:, None] + [-half_width, half_width]


def _parcel_names(fc: ArrayLike | Cohort) -> tuple[str, ...] | None:
    return tuple(fc.parcels) if isinstance(fc, Cohort) and fc.parcels is not None else None


def _checked_targets(
    fc: ArrayLike | Cohort, n_rows: int, y: ArrayLike, groups: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The phenotype as floats, and whose each row is."""
    values = column_or_1d(y, dtype=np.float64, warn=True)
    labels = np.arange(n_rows) if groups is None else np.asarray(groups)
    if values.shape != (n_rows,) or labels.shape != (n_rows,):
        raise ValueError(
            f"Expected y and groups of shape ({n_rows},), one value a row of fc; got "
            f"{values.shape} and {labels.shape}. Select the same people in each."
        )
    if isinstance(fc, Cohort) and isinstance(y, pd.Series):
        ids = fc.phenotypes.index
        if not y.index.equals(ids) and y.index.isin(ids).any():
            raise ValueError(
                "Expected y to list the cohort's people in the cohort's order; its IDs differ. "
                "Pass y.loc[cohort.phenotypes.index], or y.to_numpy() to match by position."
            )
    if not np.isfinite(values).all():
        raise ValueError("Expected y without NaN or infinity. Leave out people who lack it.")
    people = join_groups([labels, fc.people] if isinstance(fc, Cohort) else [labels])
    if people.max() + 1 < MIN_PEOPLE:
        raise ValueError(
            f"Expected at least {MIN_PEOPLE} people; got {people.max() + 1} (n_samples={n_rows})."
        )
    if np.ptp(values) == 0:
        raise ValueError(f"Expected y to vary; every value is {values[0]:g}.")
    return values, people
