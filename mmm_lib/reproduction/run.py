"""One run of a study. Each result is computed when first asked for, and cached."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from mmm_lib.cache import StageCache
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.fingerprint import fingerprint
from mmm_lib.data.reading import read_cohort
from mmm_lib.data.simulator import DESIGNS, Population
from mmm_lib.evaluation import claims
from mmm_lib.evaluation.bootstrap import compare_methods
from mmm_lib.evaluation.draws import check_k
from mmm_lib.evaluation.importance import importance_agreement
from mmm_lib.evaluation.kshot import Protocol
from mmm_lib.evaluation.relatedness import gain_over_krr, relatedness
from mmm_lib.models.devices import resolve_device
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.models.sources.training import train_sources
from mmm_lib.models.splits import seed_of
from mmm_lib.reproduction.resources import check_resources, memory_needed
from mmm_lib.reproduction.study import CohortEntry, Study, load_study
from mmm_lib.storage import PathLike

MAX_DEFAULT_JOBS = 8


class Run:
    """A study and a seed, with everything that follows from them.

    Parameters
    ----------
    study : str, path or Study
        "smoke", "book", "paper" or a study file.
    seed : int
        Draws the simulated people, the splits, the network's weights and the K-shot draws.
    cache : path, optional
        By default ``$MMM_CACHE``, or ``data_synthetic/generated`` in a checkout, or ``.mmm_cache``.
    n_jobs : int, optional
        joblib workers for the draws; by default one a core, up to 8. No result depends on it.
    device : str
    """

    def __init__(
        self,
        study: PathLike | Study = "book",
        seed: int = 0,
        *,
        cache: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        self.study, self.seed = load_study(study), seed_of(seed)
        self.cache, self._device = StageCache(cache), device
        # Starting workers takes longer than a handful of draws.
        useful = MAX_DEFAULT_JOBS if self.study.protocol.repeats > 25 else 1
        self.n_jobs = min(joblib.cpu_count(), useful) if n_jobs is None else n_jobs
        self._cohorts: dict[str, Cohort] = {}
        self._protocols: dict[str, Protocol] = {}

    def __repr__(self) -> str:
        return f"Run({self.study.name!r}, seed={self.seed}{', simulated' * self.simulated})"

    @property
    def simulated(self) -> bool:
        """Whether any cohort is simulated, so that the results must say so."""
        return self.study.simulated

    @cached_property
    def device(self) -> str:
        return resolve_device(self._device)

    @cached_property
    def population(self) -> Population:
        return Population(self.study.simulation.parcels, self.study.simulation.structure_seed)

    def cohort(self, name: str) -> Cohort:
        """A source or target cohort, by name."""
        if name not in self.study.cohorts:
            raise ValueError(f"Expected a cohort among {list(self.study.cohorts)}; got {name!r}.")
        if name not in self._cohorts:
            entry = self.study.cohorts[name]
            if entry.fc is None:
                cohort = self._simulate(entry)
            else:
                options = {} if entry.read is None else entry.read.model_dump(exclude_unset=True)
                cohort = read_cohort(entry.fc, entry.phenotypes, name=name, **options)
            if entry.columns is not None:
                cohort = replace(
                    cohort, phenotypes=cohort.scores(entry.columns), groups=cohort.people
                )
            self._cohorts[name] = cohort
        return self._cohorts[name]

    @property
    def tiers(self) -> list[list[Cohort]]:
        sources = self.study.sources
        levels = sorted({entry.tier for entry in sources})
        return [[self.cohort(e.name) for e in sources if e.tier == level] for level in levels]

    @property
    def targets(self) -> dict[str, Cohort]:
        if not self.study.targets:
            raise ValueError(
                f"The study {self.study.name!r} has no target. Add a [[targets]] entry."
            )
        return {entry.name: self.cohort(entry.name) for entry in self.study.targets}

    @cached_property
    def sources(self) -> SourceModel:
        """The trained source models."""

        def write(folder: Path, scratch: Path) -> None:
            self._check_resources()
            options: dict[str, Any] = {"random_state": self.seed, "device": self.device}
            # Steps are kept in the scratch folder for resuming, and go once the whole is saved.
            trained = train_sources(
                self.tiers, network=self.study.network, cache=scratch, **options
            )
            trained.save(folder / "sources")

        return SourceModel.load(self.cache.files("sources", self._sources_key, write) / "sources")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The `kshot` table of every target: Figures 4 to 6."""
        return self._scores(self.study.protocol.repeats, bootstrap=False)

    @cached_property
    def bootstrap_scores(self) -> pd.DataFrame:
        """The same, with the K people drawn with replacement."""
        return self._scores(self.study.protocol.bootstrap, bootstrap=True)

    @cached_property
    def pvalues(self) -> pd.DataFrame:
        """Tables 2 and 3."""
        return compare_methods(self.bootstrap_scores)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each fit's agreement with the whole cohort's Haufe importance: Figure 7."""
        repeats = self.study.protocol.repeats
        return self._tables(
            "importance",
            [self.study.protocol.example_k],
            repeats,
            lambda protocol, k: importance_agreement(protocol, k, repeats, self.seed, self.n_jobs),
        )

    @cached_property
    def relatedness(self) -> pd.DataFrame:
        """How related each scored phenotype is to the sources."""
        table = pd.concat(relatedness(target, self.sources) for target in self.targets.values())
        scored = self.scores[self.scores["k"] == self.study.protocol.example_k]
        return table.merge(scored[["target", "phenotype"]].drop_duplicates())

    @cached_property
    def gains(self) -> pd.DataFrame | None:
        """`relatedness`, with the gain of `multilayer` over `krr`, if the study runs both."""
        if not {"krr", "multilayer"} <= set(self.study.methods):
            return None
        return gain_over_krr(self.scores, self.relatedness, self.study.protocol.example_k)

    @cached_property
    def scorecard(self) -> pd.DataFrame:
        """The paper's seven claims, judged on this run."""
        return claims.scorecard(self.scores, self.pvalues, self.gains, self.importance)

    def _shape(self, entry: CohortEntry) -> tuple[int, int]:
        if not entry.simulated:
            return self.cohort(entry.name).fc.shape
        n_people = entry.n_people or DESIGNS[entry.name].n_people
        return n_people, math.comb(self.study.simulation.parcels, 2)

    def _check_resources(self) -> None:
        shapes = [self._shape(entry) for entry in self.study.sources]
        memory = memory_needed(shapes, self.study.network)
        disk = 0 if self.study.network is None else 32 * shapes[0][1] * self.study.network.hidden[0]
        for entry in self.study.cohorts.values():
            if entry.simulated and not self.cache.has("cohort", self._simulation_key(entry)):
                disk += 4 * math.prod(self._shape(entry))
        check_resources(memory, disk, self.cache.folder)

    def _simulation_key(self, entry: CohortEntry) -> Any:
        sizes = [entry.name, entry.n_people, entry.n_phenotypes]
        return [sizes, self.study.simulation.model_dump(), self.seed]

    def _simulate(self, entry: CohortEntry) -> Cohort:
        def write(folder: Path, _: Path) -> None:
            self._check_resources()
            sizes = {"n_people": entry.n_people, "n_phenotypes": entry.n_phenotypes}
            cohort = self.population.cohort(entry.name, self.seed, file=folder / "fc.npy", **sizes)
            cohort.phenotypes.to_csv(folder / "phenotypes.tsv", sep="\t")

        folder = self.cache.files("cohort", self._simulation_key(entry), write)
        table = pd.read_csv(folder / "phenotypes.tsv", sep="\t", index_col=0)
        fc = np.load(folder / "fc.npy", mmap_mode="r")
        return Cohort(entry.name, fc, table, parcels=self.population.parcels, simulated=True)

    @cached_property
    def _cohort_keys(self) -> dict[str, Any]:
        return {
            name: [self._simulation_key(entry), entry.columns]
            if entry.simulated
            else fingerprint(self.cohort(name))
            for name, entry in self.study.cohorts.items()
        }

    @property
    def _sources_key(self) -> Any:
        network = self.study.network and self.study.network.model_dump(mode="json")
        cohorts = [[entry.tier, self._cohort_keys[entry.name]] for entry in self.study.sources]
        return [cohorts, network, self.seed, self.device]

    def _protocol(self, name: str) -> Protocol:
        if not self._protocols:
            for target in self.targets.values():  # before the sources are trained, which is slow
                check_k(target.scores(), max(self.study.protocol.ks))
        if name not in self._protocols:
            self._protocols[name] = Protocol(
                self.cohort(name), self.sources, self.study.methods, device=self.device
            )
        return self._protocols[name]

    def _tables(
        self, stage: str, ks: list[int], repeats: int, make: Callable[[Protocol, int], pd.DataFrame]
    ) -> pd.DataFrame:
        def table(name: str, k: int) -> pd.DataFrame:
            key = [self._sources_key, self._cohort_keys[name], self.study.methods, k, repeats]
            return self.cache.table(stage, key, lambda: make(self._protocol(name), k))

        return pd.concat([table(name, k) for name in self.targets for k in ks], ignore_index=True)

    def _scores(self, repeats: int, bootstrap: bool) -> pd.DataFrame:
        def make(protocol: Protocol, k: int) -> pd.DataFrame:
            return protocol.run(k, repeats, self.seed, bootstrap=bootstrap, n_jobs=self.n_jobs)

        stage = "bootstrap" if bootstrap else "scores"
        return self._tables(stage, sorted(self.study.protocol.ks), repeats, make)
