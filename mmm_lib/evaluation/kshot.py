"""The K-shot protocol: adapt on K people, test on the rest, and repeat."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from mmm_lib.data.cohort import Cohort
from mmm_lib.evaluation.draws import Draw, check_k, make_draws
from mmm_lib.evaluation.metrics import cod, pearson_r
from mmm_lib.models.devices import one_torch_thread, resolve_device
from mmm_lib.models.methods import PAPER_METHODS, Views, check_methods, fit_and_predict
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.models.splits import seed_of
from mmm_lib.progress import progress

PAPER_KS = (10, 20, 50, 100, 200)
DRAWS_A_TASK = 25

Measure = Callable[[Draw, np.ndarray, np.ndarray], dict[str, np.ndarray]]


def accuracy(draw: Draw, phenotypes: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
    """r and COD on the test people, from everyone's phenotypes and predictions."""
    truth, predicted = phenotypes[draw.test], predictions[draw.test]
    training_mean = phenotypes[draw.train].mean(axis=0)
    return {"r": pearson_r(truth, predicted), "cod": cod(truth, predicted, training_mean)}


class Protocol:
    """A target cohort made ready for any number of draws. `kshot` describes the parameters."""

    def __init__(
        self,
        target: Cohort,
        sources: SourceModel | None,
        methods: Sequence[str] | None = None,
        phenotypes: Sequence[str] | None = None,
        device: str = "auto",
    ) -> None:
        if not isinstance(target, Cohort):
            raise ValueError(f"Expected the target to be a Cohort; got {type(target).__name__}.")
        if methods is None:
            with_network = sources is not None and sources.network is not None
            methods = [m for m in PAPER_METHODS if with_network or m != "transfer"]
        check_methods(methods, sources)
        self.name, self.sources, self.methods = target.name, sources, list(methods)
        self.device = resolve_device(device) if "transfer" in methods else "cpu"
        # One scan a person, so that nobody is both trained and tested on.
        first = np.sort(np.unique(target.people, return_index=True)[1])
        target = target if len(first) == len(target) else target.select(first)
        self.edges = target.fc if sources is None else sources.align(target)
        self.scores = target.scores(phenotypes)
        if self.scores.empty:
            raise ValueError(f"{target.name}: expected a numeric phenotype; the table has none.")

    @cached_property
    def views(self) -> Views:
        return Views.of(self.edges, self.sources, self.methods)

    def run(
        self,
        k: int,
        repeats: int,
        seed: int,
        *,
        bootstrap: bool = False,
        measure: Measure = accuracy,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """The tidy table of one K, with a column for each number that `measure` returns."""
        if not isinstance(repeats, int | np.integer) or repeats < 1:
            raise ValueError(f"Expected repeats to be a whole number from 1; got {repeats!r}.")
        draws = make_draws(self.scores, k, repeats, seed, bootstrap)
        shared = (self.views, self.scores.to_numpy(), self.methods, measure, self.device)
        # Bound, not passed: Dask would keep an array argument on one worker, and lose it with it.
        run_draws = partial(_run_draws, *shared)
        tasks = [
            delayed(run_draws)(draws[start : start + DRAWS_A_TASK])
            for start in range(0, len(draws), DRAWS_A_TASK)
        ]
        parts = Parallel(n_jobs=n_jobs, return_as="generator", batch_size=1)(tasks)
        label = f"{self.name}, K = {k}{', bootstrap' * bootstrap}"
        table = pd.concat(progress(parts, label, len(tasks)))
        table = table.sort_values(["method", "repeat", "phenotype"], ignore_index=True)
        table["method"] = np.take(self.methods, table["method"])
        table["phenotype"] = self.scores.columns[table["phenotype"]].astype(str)
        table.insert(0, "target", self.name)
        table.insert(2, "k", k)
        return table


def _run_draws(
    views: Views,
    phenotypes: np.ndarray,
    methods: list[str],
    measure: Measure,
    device: str,
    draws: list[Draw],
) -> pd.DataFrame:
    samples = [draw.sample(phenotypes) for draw in draws]
    records = []
    with ExitStack() as limits:
        # One thread wherever a task runs, so that rounding does not depend on the workers.
        if "transfer" in methods:
            limits.enter_context(one_torch_thread())
        limits.enter_context(threadpool_limits(1, user_api="blas"))
        for index, method in enumerate(methods):
            fitted = fit_and_predict(method, views, samples, device)
            for draw, predictions in zip(draws, fitted, strict=True):
                same = np.ones_like(draw.columns)
                labels = {"method": index * same, "repeat": draw.repeat * same}
                values = measure(draw, phenotypes[:, draw.columns], predictions)
                records.append({**labels, "phenotype": draw.columns, **values})
    return pd.DataFrame({name: np.concatenate([r[name] for r in records]) for name in records[0]})


def kshot(
    target: Cohort,
    sources: SourceModel | None,
    methods: Sequence[str] | None = None,
    ks: Sequence[int] = PAPER_KS,
    repeats: int = 100,
    random_state: int | None = 0,
    *,
    phenotypes: Sequence[str] | None = None,
    bootstrap: bool = False,
    n_jobs: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Score methods on a target cohort. Every method sees the same draws.

    Parameters
    ----------
    target : Cohort
        Of a person with several scans, the first is used.
    sources : SourceModel
        May be None for ``methods=["krr"]``.
    methods : list of str, optional
        By default the paper's five; four if the sources have no network.
    ks : list of int
        The numbers of training people.
    repeats : int
    random_state : int
    phenotypes : list of str, optional
        By default, every numeric column.
    bootstrap : bool
        Draw the K people with replacement, as `compare_methods` expects.
    n_jobs : int, optional
        joblib workers. The table does not depend on them.
    device : str
        Where `transfer` trains.

    Returns
    -------
    DataFrame with the columns ``target method k repeat phenotype r cod``
    """
    protocol = Protocol(target, sources, methods, phenotypes, device)
    if np.ndim(ks) != 1 or not len(ks) or len(set(ks)) < len(ks):
        raise ValueError(f"Expected ks to be a list of distinct numbers, such as [20]; got {ks!r}.")
    for k in ks:
        check_k(protocol.scores, k)
    seed = seed_of(random_state)
    tables = [protocol.run(k, repeats, seed, bootstrap=bootstrap, n_jobs=n_jobs) for k in ks]
    return pd.concat(tables, ignore_index=True)


def mean_over_phenotypes(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each target, method, K and draw: what the box plots show."""
    draws = scores.drop(columns="phenotype").groupby(
        ["target", "method", "k", "repeat"], sort=False
    )
    return draws.mean().reset_index()
