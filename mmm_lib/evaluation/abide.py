"""The K-shot protocol on ABIDE: each large site in turn is the target, and the rest are sources."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from mmm_lib.cache import StageCache
from mmm_lib.data.abide import read_abide
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.fingerprint import fingerprint
from mmm_lib.evaluation.coverage import interval_coverage
from mmm_lib.evaluation.kshot import kshot
from mmm_lib.evaluation.useless_sources import shuffled, unrelated
from mmm_lib.models.sources.training import train_sources
from mmm_lib.progress import progress
from mmm_lib.storage import PathLike

TARGET_SITES = ("NYU", "UM", "UCLA")
TARGET_PHENOTYPES = ("age", "FIQ", "VIQ", "PIQ", "diagnosis")
KS = (10, 20, 50)
MIN_SOURCE_PEOPLE = 40
COMPARED = ("krr", "multilayer", "bayesian", "bayesian_fc")

# What leaves the sources together. The symptom scales are what a diagnosis is made from.
FAMILIES = (
    ("age",),
    ("FIQ", "VIQ", "PIQ"),
    ("diagnosis", "ADOS", "ADI-R social", "ADI-R verbal", "SRS"),
)
CONTROLS = {"shuffled": shuffled, "unrelated": unrelated}
VARIANTS = ("included", "removed", *CONTROLS)
STORED = Path(__file__).with_name("abide_draws.tsv")


def as_source(people: Cohort, name: str, without: Sequence[str] = ()) -> Cohort:
    """Keep the phenotypes that vary and that enough of these people have, but for `without`."""
    scores = people.scores().drop(columns=list(without))
    usable = (scores.count() >= MIN_SOURCE_PEOPLE) & (scores.nunique() > 1)
    return replace(people.select(columns=list(scores.columns[usable])), name=name)


def split_sites(
    abide: Cohort, site: str, without: Sequence[str] = ()
) -> tuple[list[list[Cohort]], Cohort]:
    """The source tiers and the target: the small sites pooled, then the two other large ones."""
    if site not in TARGET_SITES:
        raise ValueError(f"Expected a target site among {TARGET_SITES}; got {site!r}.")
    sites = abide.column("site").to_numpy()
    members = {"small sites": ~np.isin(sites, TARGET_SITES)}
    members |= {other: sites == other for other in TARGET_SITES if other != site}
    sources = [as_source(abide.select(rows), name, without) for name, rows in members.items()]
    target = replace(abide.select(sites == site, TARGET_PHENOTYPES), name=site)
    return [sources[:1], sources[1:]], target


def abide_scores(
    abide: Cohort,
    variants: Sequence[str] = ("included", "removed"),
    repeats: int = 100,
    seed: int = 0,
    *,
    n_jobs: int | None = None,
    cache: StageCache | None = None,
) -> pd.DataFrame:
    """Score the methods on every target site, with ridge-only sources.

    Parameters
    ----------
    abide : Cohort
        From `read_abide`.
    variants : list of str
        What the sources know. "included": every phenotype, the target's among them. "removed": all
        but the target's family. "shuffled" and "unrelated": nothing of use. All share their draws.

    Returns
    -------
    DataFrame
        The table of `kshot`, with ``sources`` for the variant. ``covered`` is the share of test
        people inside the 90% intervals of `bayesian`; diagnosis has none.
    """
    if not variants or not set(variants) <= set(VARIANTS):
        raise ValueError(f"Expected a list of variants among {VARIANTS}; got {variants!r}.")
    digest = fingerprint(abide)

    # The cohort is an argument, so that workers share its FC instead of each task copying it.
    def task(cohort: Cohort, variant: str, site: str, without: tuple[str, ...]) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            with threadpool_limits(1):  # so that rounding does not depend on the workers
                return _score_site(cohort, variant, site, without, repeats, seed)

        key = [digest, variant, site, without, repeats, seed]
        return compute() if cache is None else cache.table("abide", key, compute)

    tasks = [
        delayed(task)(abide, variant, site, without)
        for variant in variants
        for site in TARGET_SITES
        for without in (FAMILIES if variant == "removed" else [()])
    ]
    tables = Parallel(n_jobs=n_jobs, return_as="generator")(tasks)
    return pd.concat(progress(tables, "ABIDE", len(tasks)), ignore_index=True)


def _score_site(
    abide: Cohort, variant: str, site: str, without: tuple[str, ...], repeats: int, seed: int
) -> pd.DataFrame:
    tiers, target = split_sites(abide, site, without)
    methods = ["krr", "stacking", "dataset_stacking", "multilayer", "bayesian", "bayesian_fc"]
    if variant in CONTROLS:
        rng = np.random.default_rng([seed, TARGET_SITES.index(site)])
        tiers = [[CONTROLS[variant](cohort, rng) for cohort in tier] for tier in tiers]
        methods = list(COMPARED)
    if without:
        target = target.select(columns=[name for name in without if name in TARGET_PHENOTYPES])
    sources = train_sources(tiers, network=None, random_state=seed, device="cpu")
    scores = kshot(target, sources, methods, KS, repeats, seed).assign(sources=variant)
    covered = interval_coverage(target, sources, KS, repeats, seed).assign(method="bayesian")
    return scores.merge(covered[covered["phenotype"] != "diagnosis"], how="left")


def mean_of_draws(scores: pd.DataFrame) -> pd.DataFrame:
    """`abide_scores`, averaged over sites and phenotypes, for the methods of the stored table."""
    kept = scores[scores["method"].isin(COMPARED)]
    draws = kept.groupby(["sources", "method", "k", "repeat"], sort=False)
    return draws[["r", "cod", "covered"]].mean().round(5).reset_index()


def abide_draws(
    folder: PathLike,
    repeats: int = 100,
    seed: int = 0,
    *,
    n_jobs: int | None = None,
    cache: StageCache | None = None,
) -> tuple[pd.DataFrame, bool]:
    """`mean_of_draws` for every variant, and whether it was computed from `folder`.

    If there is no such folder, it is the table that ships with the library: 100 draws of seed 0.
    """
    if not Path(folder).expanduser().exists():
        return pd.read_csv(STORED, sep="\t"), False
    scores = abide_scores(read_abide(folder), VARIANTS, repeats, seed, n_jobs=n_jobs, cache=cache)
    return mean_of_draws(scores), True
