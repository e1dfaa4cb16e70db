"""False positives, power and interval coverage of `analyze`, over many simulated studies.

Each study draws people from a simulated pool, gets a new phenotype, and goes through the design,
folds and permutation test of `analyze` with the default method. To keep this to a few minutes,
there are 32 parcels, ridge-only sources, 100 permutations, and two repeats of five folds (five
repeats where intervals are measured).
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import mmm_lib as mmm
from mmm_lib.analysis import phenotype
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.designs import make_design, plan_covariates, plan_folds
from mmm_lib.analysis.permutation import p_value
from mmm_lib.analysis.plan import Plan
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.simulator import DESIGNS, N_TRAITS, Population
from mmm_lib.evaluation.metrics import pearson_r
from mmm_lib.models.methods import Views

METHOD = "bayesian"
PLAN = Plan(repeats=2, permutations=100)  # p < 0.05 then has a chance of 5 in 101
POOL, NEW_PEOPLE = 3000, 1000
TRUE_R = 0.4
LIMITS: dict[str, dict[str, tuple[float, ...]]] = {
    "r = 0.4": {
        "true r of the fitted model": (0.39, 0.41),
        "p < 0.05": (0.8,),
        "reported r": (),
        "95% interval holds the true r": (0.92,),
        "paired test finds a gain": (),
    },
    "r = 0": {
        "reported r": (-0.02, 0.02),
        "95% interval holds the true r": (0.92,),
        "paired test finds a gain": (0, 0.07),
    },
}

Study = tuple[Cohort, Plan]


class World:
    """Source models, and a pool of people with two scans and a sibling each."""

    def __init__(self) -> None:
        population, rng = Population(32, structure_seed=1), np.random.default_rng(0)
        tiers = [[population.cohort("UK Biobank", n_people=6000, n_phenotypes=20)]]
        self.sources = mmm.train_sources(tiers, network=None)
        own = rng.standard_normal((2, POOL + NEW_PEOPLE, N_TRAITS))
        traits = [own[0], own[0], 0.7 * own[0] + 0.51**0.5 * own[1]]
        self.first, self.second, self.sibling = (
            population.scan(DESIGNS["HCP-YA"], each, rng) for each in traits
        )
        self.elsewhere = population.scan(DESIGNS["HCP-Aging"], own[0], rng)
        self.body, self.cognition = population.domains[:2] @ own[0].T

    def true_r(self, cohort: Cohort, signal: float) -> float:
        """The r, among new people, of the model that is fitted on a whole study."""
        model = mmm.MetaMatching(self.sources, METHOD).fit(cohort.fc, cohort.phenotypes["y"])
        return signal * float(pearson_r(self.cognition[POOL:], model.predict(self.first[POOL:])))


def _cohort(fc: np.ndarray, ids: np.ndarray, **columns: np.ndarray) -> Cohort:
    return Cohort("study", fc, pd.DataFrame(columns, index=ids), simulated=True)


def with_signal(world: World, rng: np.random.Generator, signal: float, n: int = 100) -> Study:
    who = rng.choice(POOL, n, replace=False)
    y = signal * world.cognition[who] + (1 - signal**2) ** 0.5 * rng.standard_normal(n)
    return _cohort(world.first[who], who, y=y), PLAN


def no_signal(world: World, rng: np.random.Generator) -> Study:
    return with_signal(world, rng, 0, n=60)


def two_scans(world: World, rng: np.random.Generator) -> Study:
    who = rng.choice(POOL, 60, replace=False)
    fc = np.vstack([world.first[who], world.second[who]])
    return _cohort(fc, np.tile(who, 2), y=np.tile(rng.standard_normal(60), 2)), PLAN


def covariate(world: World, rng: np.random.Generator) -> Study:
    who = rng.choice(POOL, 60, replace=False)
    age = world.body[who]
    cohort = _cohort(world.first[who], who, age=age, y=0.8 * age + 0.6 * rng.standard_normal(60))
    return cohort, PLAN.model_copy(update={"covariates": ("age",)})


def undeclared_covariate(world: World, rng: np.random.Generator) -> Study:
    return covariate(world, rng)[0], PLAN


def families_and_sites(world: World, rng: np.random.Generator) -> Study:
    who = rng.choice(POOL, 40, replace=False)
    fc = np.vstack([world.first[who[:20]], world.elsewhere[who[20:]], world.sibling[who[:15]]])
    family = np.r_[0:40, 0:15]
    site = (family >= 20).astype(float)
    y = 2 * site + rng.standard_normal(40)[family] + 0.5 * rng.standard_normal(55)
    cohort = _cohort(fc, np.arange(55), family=family, site=site, y=y)
    return cohort, PLAN.model_copy(update={"groups": "family", "site": "site"})


def diagnosis(world: World, rng: np.random.Generator) -> Study:
    cohort, plan = covariate(world, rng)
    cohort.phenotypes["y"] = 1.0 * (cohort.phenotypes["y"].rank() > 45)
    return cohort, plan


def _prepared(world: World, study: Study, methods: list[str]) -> tuple[Design, Views]:
    cohort, plan = study
    values, covariates = cohort.phenotypes["y"].to_numpy(), plan_covariates(cohort, plan)
    design = make_design(cohort, values, covariates, plan.groups, plan.site)
    return design, Views.of(cohort.fc, world.sources, methods)


def p_of(world: World, study: Study, seed: int) -> float:
    design, views = _prepared(world, study, [METHOD])
    return p_value(phenotype.permute("y", design, views, [METHOD], study[1], seed)[METHOD])


def results_of(world: World, study: Study, seed: int, truth: float) -> dict[str, float]:
    """What one study reports, against the true r of its model."""
    plan, methods = Plan(repeats=5, permutations=PLAN.permutations), [METHOD, "bayesian_fc"]
    design, views = _prepared(world, study, methods)
    scans = phenotype.Scans(study[0].phenotypes.index, study[0].fc, None, views)
    folds = plan_folds("y", design, plan, seed, stratify=False)
    scores, *_ = phenotype.cross_validate(scans, design, methods, folds)
    statistics = phenotype.permute("y", design, views, [METHOD], plan, seed)
    summary = phenotype.summarize(scores[scores["method"] == METHOD], design, statistics).iloc[0]
    gain = phenotype.compare(scores, design).iloc[0]
    return {
        "true r of the fitted model": truth,
        "reported r": summary["r"],
        "p < 0.05": p_value(statistics[METHOD]) < 0.05,
        "95% interval holds the true r": summary["r_low"] <= truth <= summary["r_high"],
        "paired test finds a gain": gain["difference"] > 0 and gain["p"] < 0.05,
    }


def calibrated_signal(world: World) -> float:
    """The signal at which the fitted model's true r averages `TRUE_R`, from studies of its own."""
    signals = np.linspace(0.3, 0.9, 7)

    def accuracy(signal: float, seed: int) -> float:
        return world.true_r(with_signal(world, np.random.default_rng([0, seed]), signal)[0], signal)

    means = [np.mean([accuracy(signal, seed) for seed in range(60)]) for signal in signals]
    return float(np.interp(TRUE_R, means, signals))


def run(studies: int = 1000) -> pd.DataFrame:
    records = []

    def record(name: str, values: object, low: float = np.nan, high: float = np.nan) -> None:
        mean, count = np.mean(np.asarray(values)), np.size(np.asarray(values))
        records.append((name, count, mean, low, high, not (mean < low or mean > high)))

    def significant(make: Callable[..., Study], stream: int, count: int) -> list[bool]:
        rngs = (np.random.default_rng([stream, seed]) for seed in range(count))
        return [p_of(world, make(world, rng), seed) < 0.05 for seed, rng in enumerate(rngs)]

    with threadpool_limits(1):
        world = World()
        nulls = [no_signal, two_scans, covariate, families_and_sites, diagnosis]
        for stream, make in enumerate(nulls, 1):
            record(f"p < 0.05, {make.__name__}", significant(make, stream, studies), high=0.07)
        # Shows that the covariate's null is a hard one.
        record("p < 0.05, undeclared_covariate", significant(undeclared_covariate, 3, 100), low=0.5)

        signals = {"r = 0.4": calibrated_signal(world), "r = 0": 0.0}
        for label, signal in signals.items():
            results = []
            for seed in range(studies * 2 // 5):
                study = with_signal(world, np.random.default_rng([9, seed]), signal)
                truth = signal and world.true_r(study[0], signal)
                results.append(results_of(world, study, seed, truth))
            for measure, limits in LIMITS[label].items():
                record(f"{measure}, {label}", [found[measure] for found in results], *limits)
    return pd.DataFrame(records, columns=["measure", "studies", "mean", "low", "high", "holds"])


if __name__ == "__main__":
    result = run()
    print(result.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    sys.exit(not result["holds"].all())
