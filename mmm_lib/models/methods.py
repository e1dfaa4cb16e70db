"""The one table that turns a name into a method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmm_lib.data.connectivity import correlation_kernel, read_normalized, row_blocks
from mmm_lib.models.bayesian import Posterior, Prior, solve_bayesian
from mmm_lib.models.bayesian_method import Bayesian
from mmm_lib.models.gram import CentredRows
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.method import MIN_PEOPLE as MIN_PEOPLE
from mmm_lib.models.method import Method, Sample
from mmm_lib.models.network_methods import Basic, Finetune, Transfer
from mmm_lib.models.network_weights import HiddenBlock
from mmm_lib.models.ridge_methods import KernelRidge, Stacker
from mmm_lib.models.ridge_solver import STACKER_GRID, WIDE_GRID, KernelFit, solve_kernel_ridge
from mmm_lib.models.sources.model import STACKING_METHODS, SourceModel

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        KernelRidge(
            "krr", "KRR", "kernel ridge regression on connectivity with a correlation kernel"
        ),
        Transfer(
            "transfer",
            "Transfer",
            "transfer learning from the source network (Chen et al. 2024)",
            baseline="krr",
        ),
        Basic("basic", "Basic", "basic meta-matching (He et al. 2022)", baseline="krr"),
        Finetune("finetune", "Finetune", "meta-matching finetune (He et al. 2022)", baseline="krr"),
        Stacker(
            "stacking",
            "Stacking",
            "meta-matching with stacking (He et al. 2022)",
            baseline="krr",
            outputs="stacking",
        ),
        Stacker(
            "dataset_stacking",
            "Dataset stacking",
            "meta-matching with dataset stacking (Chen et al. 2024)",
            baseline="krr",
            outputs="dataset_stacking",
        ),
        Stacker(
            "multilayer",
            "Multilayer",
            "multilayer meta-matching (Chen et al. 2024)",
            baseline="krr",
            outputs="multilayer",
        ),
        Bayesian(
            "bayesian",
            "Bayesian",
            "meta-matching with a Bayesian stacker, which averages Gaussian-process regressions "
            "on the source predictions and on connectivity with log-scaled eigenvalues",
            baseline="bayesian_fc",
        ),
        Bayesian(
            "bayesian_fc",
            "Bayesian, no sources",
            "a source-free average of Gaussian-process regressions on connectivity with "
            "log-scaled eigenvalues",
            with_sources=False,
        ),
    )
}
PAPER_METHODS = ("krr", "transfer", "stacking", "dataset_stacking", "multilayer")


def get_method(given: Any) -> Method:
    """The method of a name, of a scikit-learn regressor, or of a (name, regressor) pair."""
    if isinstance(given, Method):
        return given
    if isinstance(given, str) and given in METHODS:
        return METHODS[given]
    is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str)
    name, estimator = given if is_pair else (type(given).__name__, given)
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        from sklearn.base import is_regressor

        from mmm_lib.models.regressor_method import Regressor

        if is_regressor(estimator):
            return Regressor(name, name, f"{name} on connectivity", estimator=estimator)
    raise ValueError(
        f"Expected a method among {', '.join(METHODS)}, a Method or a scikit-learn regressor "
        f"such as Ridge(); got {given!r:.80}."
    )


def choose_methods(given: Sequence[Any], sources: SourceModel | None) -> list[Method]:
    """Methods with distinct names, each of which can run with these sources."""
    if isinstance(given, str | Method) or hasattr(given, "fit") or not len(given):
        raise ValueError(f"Expected a list of methods, such as ['krr']; got {given!r:.80}.")
    methods = [get_method(entry) for entry in given]
    names = [method.name for method in methods]
    if len(set(names)) < len(names):
        raise ValueError(
            f"Expected a list of distinct methods; got {names}. To give a regressor its own name, "
            "pass a pair such as ('ridge 10', Ridge(10))."
        )
    for method in methods:
        method.check(sources)
    return methods


def check_match(methods: Sequence[Method], sources: SourceModel | None) -> None:
    """Refuse a declared match that nothing would use."""
    if sources is None or not any(method.takes_match for method in methods):
        usable = [name for name, method in METHODS.items() if method.takes_match]
        raise ValueError(
            f"A declared match needs source models and a method among {usable}; got "
            f"{[method.name for method in methods]} and sources {sources!r:.80}. Add what is "
            "missing, or leave out the match."
        )


def paper_methods(sources: SourceModel | None) -> list[str]:
    """The paper's methods, less the one that tunes a network if the sources have none."""
    has_network = sources is not None and sources.network is not None
    return [n for n in PAPER_METHODS if has_network or not isinstance(METHODS[n], Transfer)]


BAYESIAN_METHODS = ("bayesian", "bayesian_fc")
WITHOUT_SOURCES = ("krr", "bayesian_fc")
MAX_PEOPLE = 10_000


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
        choose_methods(methods, sources)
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


def fit_and_predict(
    method: str, views: Views, samples: Sequence[Sample], device: str = "cpu"
) -> Iterator[np.ndarray]:
    """Fit on each sample, and yield (n_people, n_phenotypes) predictions for everyone in view."""
    if method == "bayesian_fc":
        method, views = "bayesian", views.without_sources()
    for sample in samples:
        towards = views.kernels[method][sample.rows]
        if method == "bayesian":
            yield fit_bayesian(views, sample).predict(views.features, towards.T)
        else:
            yield fit_kernel_method(method, towards[:, sample.rows], sample).predict(towards.T)
