"""The methods that adapt to a few people. Every protocol and estimator fits them through here.

A `Views` holds what the methods see of a set of people. It involves no phenotype, so it is computed
once for training and test people alike. A `Sample` holds the phenotypes of training people only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mmm_lib.data.connectivity import correlation_kernel, normalize, read_normalized, row_blocks
from mmm_lib.models.bayesian import Posterior, Prior, solve_bayesian
from mmm_lib.models.gram import CentredRows
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.network_weights import HiddenBlock
from mmm_lib.models.ridge_solver import STACKER_GRID, WIDE_GRID, KernelFit, solve_kernel_ridge
from mmm_lib.models.sources.model import STACKING_METHODS, SourceModel
from mmm_lib.models.splits import shuffled_folds

if TYPE_CHECKING:
    from mmm_lib.models.transfer import TunedLayers

PAPER_METHODS = ("krr", "transfer", *STACKING_METHODS)
BAYESIAN_METHODS = ("bayesian", "bayesian_fc")
METHODS = (*PAPER_METHODS, *BAYESIAN_METHODS)
WITHOUT_SOURCES = ("krr", "bayesian_fc")
MIN_PEOPLE = 5
MAX_PEOPLE = 10_000


def check_methods(methods: Sequence[str], sources: SourceModel | None) -> None:
    if isinstance(methods, str) or not methods or len(set(methods)) < len(methods):
        raise ValueError(f"Expected a list of distinct methods, such as ['krr']; got {methods!r}.")
    for method in methods:
        if method not in METHODS:
            raise ValueError(f"Expected a method among {METHODS}; got {method!r}.")
        on_fc_alone = method in WITHOUT_SOURCES or (method == "bayesian" and sources is None)
        if not on_fc_alone and not isinstance(sources, SourceModel):
            raise ValueError(
                f"The method {method!r} needs a SourceModel; got {sources!r:.80}. "
                "Get one from train_sources or SourceModel.load."
            )
        if method == "transfer" and sources is not None and sources.network is None:
            raise ValueError(
                "The method 'transfer' needs a network, and these sources are ridge only. "
                "Train them with a network, or leave the method out."
            )
        if sources is not None and method in STACKING_METHODS:
            n_features = len(sources.feature_names(method))
            if n_features < 2:
                raise ValueError(
                    f"The method {method!r} correlates people's source predictions, so it needs "
                    f"at least 2; these sources give {n_features}. Add source phenotypes."
                )


@dataclass(frozen=True, eq=False)
class Views:
    """What the methods see of some people: an (n_people, n_people) kernel, or activations.

    `bayesian` sees the kernel of log-FC, the (n_people, n_features) source predictions and a prior.
    `bayesian_fc` sees that kernel alone, which shows what the sources add.
    """

    kernels: dict[str, np.ndarray]
    features: np.ndarray
    prior: Prior
    activations: np.ndarray | None = None
    tuned_block: HiddenBlock | None = None

    @staticmethod
    def of(edges: np.ndarray, sources: SourceModel | None, methods: Sequence[str]) -> "Views":
        """From FC of shape (n_people, n_edges) that `SourceModel.align` has returned."""
        check_methods(methods, sources)
        if len(edges) > MAX_PEOPLE:
            raise ValueError(
                f"Expected at most {MAX_PEOPLE:,} target people; got {len(edges):,}. "
                "Take a sample, or use a cohort of this size as a source."
            )
        kernels = {"krr": fc_kernel(edges)} if "krr" in methods else {}
        if on_log_fc := [method for method in methods if method in BAYESIAN_METHODS]:
            kernels |= dict.fromkeys(on_log_fc, fc_kernel(log_fc(edges)))
        stackers = [method for method in methods if method in STACKING_METHODS]
        features = np.empty((len(edges), 0))
        if sources is not None and (stackers or "bayesian" in methods):
            features = sources.predict_aligned(edges)
            for method in stackers:
                kernels[method] = correlation_kernel(features[:, feature_columns(sources, method)])
        views = Views(kernels, features, Prior.of(sources))
        if "transfer" not in methods or sources is None or sources.network is None:
            return views
        blocks = (read_normalized(edges, rows) for rows in row_blocks(edges))
        activations = np.vstack([sources.network.frozen_activations(block) for block in blocks])
        return replace(views, activations=activations, tuned_block=sources.network.hidden[-1])

    def without_sources(self) -> "Views":
        """What `bayesian` must see to be `bayesian_fc`."""
        return Views(
            {"bayesian": self.kernels["bayesian_fc"]}, self.features[:, :0], Prior.of(None)
        )


def fc_kernel(edges: np.ndarray) -> np.ndarray:
    """The correlation kernel of FC, read in blocks."""
    rows = CentredRows(edges, np.zeros(edges.shape[1]), np.float64, "cpu")
    return rows.gram(np.arange(len(edges)), panel_values=2**27)


def feature_columns(sources: SourceModel, method: str) -> list[int]:
    """Where a stacker's features lie among all source predictions."""
    position = {name: index for index, name in enumerate(sources.feature_names())}
    return [position[name] for name in sources.feature_names(method)]


def source_features(method: str, edges: np.ndarray, sources: SourceModel | None) -> np.ndarray:
    """The (n_people, n_features) source predictions in which a method is linear; maybe none."""
    if sources is None or method in WITHOUT_SOURCES:
        return np.empty((len(edges), 0))
    predictions = sources.predict_aligned(edges)
    if method == "bayesian":
        return predictions
    return normalize(predictions[:, feature_columns(sources, method)])


@dataclass(frozen=True, eq=False)
class Sample:
    """Training people: their rows in a `Views`, and their (K, n_phenotypes) phenotypes.

    Rows with equal `people` are one person: they share an inner fold, and `bayesian` averages them.
    `seed` fixes the inner folds and every other random choice.
    """

    rows: np.ndarray
    phenotypes: np.ndarray
    people: np.ndarray
    seed: int

    def folds(self) -> list[np.ndarray]:
        return shuffled_folds(self.people, np.random.default_rng([self.seed, 0]))

    def z_scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The phenotypes z-scored on these people, with the mean and spread that undo it."""
        mean, spread = self.phenotypes.mean(axis=0), self.phenotypes.std(axis=0)
        return (self.phenotypes - mean) / np.where(spread > 0, spread, 1), mean, spread


def fit_kernel_method(method: str, kernel: np.ndarray, sample: Sample) -> KernelFit:
    """`krr` or the paper's stacker, from the sample's (K, K) kernel, in the phenotypes' units."""
    z, mean, spread = sample.z_scores()
    if method == "krr":
        fit = solve_kernel_ridge(
            kernel, z, WIDE_GRID, sample.folds(), fit_intercept=True, scoring="squared_error"
        )
    else:
        fit = solve_kernel_ridge(kernel, z, STACKER_GRID, sample.folds())
    return replace(fit, dual=fit.dual * spread, intercept=fit.intercept * spread + mean)


def fit_bayesian(views: Views, sample: Sample) -> Posterior:
    """The `bayesian` stacker, in the phenotypes' units. Its dual is over the sample's rows."""
    kernel = views.kernels["bayesian"][np.ix_(sample.rows, sample.rows)]
    features = views.features[sample.rows]
    return solve_bayesian(features, kernel, sample.phenotypes, sample.people, views.prior)


def fit_transfer(views: Views, samples: Sequence[Sample], device: str) -> list["TunedLayers"]:
    """Each sample's tuned layers, which predict in the phenotypes' units."""
    from mmm_lib.models.transfer import Problem, fine_tune

    block, activations = views.tuned_block, views.activations
    assert block is not None and activations is not None
    problems, scales = [], []
    for sample in samples:
        z, *scale = sample.z_scores()
        rng = np.random.default_rng([sample.seed, 1])
        inputs = activations[sample.rows]
        problems.append(Problem.draw(block, inputs, z, sample.people, sample.folds(), rng))
        scales.append(scale)
    rescaled = []
    for layers, (mean, spread) in zip(fine_tune(block, problems, device), scales, strict=True):
        heads = (layers.heads * spread).astype(np.float32)
        rescaled.append(replace(layers, heads=heads, offset=mean))
    return rescaled


def fit_and_predict(
    method: str, views: Views, samples: Sequence[Sample], device: str = "cpu"
) -> Iterator[np.ndarray]:
    """Fit on each sample, and yield (n_people, n_phenotypes) predictions for everyone in view."""
    if method == "transfer":
        assert views.activations is not None
        for layers in fit_transfer(views, samples, device):
            yield layers.predict(views.activations)
        return
    if method == "bayesian_fc":
        method, views = "bayesian", views.without_sources()
    for sample in samples:
        towards = views.kernels[method][sample.rows]
        if method == "bayesian":
            yield fit_bayesian(views, sample).predict(views.features, towards.T)
        else:
            yield fit_kernel_method(method, towards[:, sample.rows], sample).predict(towards.T)
