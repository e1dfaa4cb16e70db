"""False positives, power and interval coverage in simulated people, with 32 parcels."""

from typing import Any

import numpy as np
import pandas as pd

import mmm_lib as mmm
from benchmarks.null_studies import Rates, SmallStudy, blend, generators, signal_for
from mmm_lib.data.simulator import DESIGNS, N_TRAITS, Population
from mmm_lib.evaluation.metrics import pearson_r
from mmm_lib.models.features import Features

POOL, NEW_PEOPLE = 3000, 1000
LIMITS: dict[float, dict[str, tuple[float, ...]]] = {
    0.4: {
        "true r of the fitted model": (0.39, 0.41),
        "p < 0.05": (0.85,),
        "reported r": (),
        "95% interval holds the true r": (0.92,),
        "paired test finds a gain": (),
    },
    0: {
        "reported r": (-0.02, 0.02),
        "95% interval holds the true r": (0.92,),
        "paired test finds a gain": (0, 0.07),
    },
}


class World:
    """Ridge-only source models, and a pool of people with two scans and a sibling each."""

    def __init__(self) -> None:
        population, rng = Population(32, structure_seed=1), np.random.default_rng(0)
        tiers = [[population.cohort("UK Biobank", n_people=6000, n_phenotypes=20)]]
        self.sources = mmm.train_sources(tiers, network=None, digests=False)
        own = rng.standard_normal((2, POOL + NEW_PEOPLE, N_TRAITS))
        traits = [own[0], own[0], 0.7 * own[0] + 0.51**0.5 * own[1]]
        self.first, self.second, self.sibling = (
            population.scan(DESIGNS["HCP-YA"], each, rng) for each in traits
        )
        self.elsewhere = population.scan(DESIGNS["HCP-Aging"], own[0], rng)
        self.body, self.cognition = population.domains[:2] @ own[0].T
        self.new_people = Features(self.first[POOL:], self.sources)

    def study(self, fc: np.ndarray, table: pd.DataFrame, **options: Any) -> SmallStudy:
        return SmallStudy.of(Features(fc, self.sources), np.arange(len(fc)), table, **options)

    def with_signal(
        self, signal: float, n: int, rng: np.random.Generator, **options: Any
    ) -> SmallStudy:
        who = rng.choice(POOL, n, replace=False)
        table = pd.DataFrame({"y": blend(self.cognition[who], signal, rng)})
        return self.study(self.first[who], table, **options)

    def true_r(self, study: SmallStudy, signal: float) -> float:
        """The r, among new people, of the model that is fitted on a whole study."""
        predicted = study.fit("bayesian").export(study.features).predict(self.new_people)
        return signal * float(pearson_r(self.cognition[POOL:], predicted))

    def signals(self, accuracies: list[float], n: int) -> np.ndarray:
        return signal_for(accuracies, lambda s, rng: self.true_r(self.with_signal(s, n, rng), s))


def no_signal(world: World, rng: np.random.Generator) -> SmallStudy:
    return world.with_signal(0, 60, rng)


def two_scans(world: World, rng: np.random.Generator) -> SmallStudy:
    who = rng.choice(POOL, 60, replace=False)
    table = pd.DataFrame({"y": np.tile(rng.standard_normal(60), 2)}, np.tile(who, 2))
    return world.study(np.vstack([world.first[who], world.second[who]]), table)


def families_and_sites(world: World, rng: np.random.Generator) -> SmallStudy:
    who = rng.choice(POOL, 40, replace=False)
    fc = np.vstack([world.first[who[:20]], world.elsewhere[who[20:]], world.sibling[who[:15]]])
    family = np.r_[0:40, 0:15]
    site = (family >= 20).astype(float)
    y = 2 * site + rng.standard_normal(40)[family] + 0.5 * rng.standard_normal(55)
    return world.study(fc, pd.DataFrame({"family": family, "site": site, "y": y}))


def diagnosis_by_age(world: World, rng: np.random.Generator) -> SmallStudy:
    who = rng.choice(POOL, 60, replace=False)
    table = pd.DataFrame({"age": world.body[who], "y": blend(world.body[who], 0.8, rng)})
    table["y"] = 1.0 * (table["y"].rank() > 45)
    return world.study(world.first[who], table, covariates="age")


def run(studies: int = 500) -> pd.DataFrame:
    world, rates = World(), Rates()
    for stream, make in enumerate([no_signal, two_scans, families_and_sites, diagnosis_by_age], 1):
        found = [
            make(world, rng).significant(["bayesian"], seed)["bayesian"]
            for seed, rng in generators(stream, studies)
        ]
        rates.add(make.__name__, "p < 0.05", found, high=0.07)
    for accuracy, signal in zip(LIMITS, world.signals(list(LIMITS), 100), strict=True):
        reports = []
        for seed, rng in generators(9, studies * 3 // 5):
            study = world.with_signal(signal, 100, rng, repeats=5)
            reports.append(study.reported(seed, world.true_r(study, signal)))
        for measure, limits in LIMITS[accuracy].items():
            rates.add(f"r = {accuracy}", measure, [each[measure] for each in reports], *limits)
    return rates.table()
