"""The paper's seven claims, judged on a run by rules that do not depend on the run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mmm_lib.models.sources.model import STACKING_METHODS

ABOUT_EQUAL = 0.1


@dataclass(frozen=True)
class _Ordering:
    """Each of `better` has a higher mean than `worse`, on both metrics, for low < K < high."""

    claim: str
    better: tuple[str, ...]
    worse: str
    low: float = 0
    high: float = np.inf


_ORDERINGS = (
    _Ordering("Stacking beats KRR for K > 10", ("stacking",), "krr", low=10),
    _Ordering("Stacking beats transfer at every K", ("stacking",), "transfer"),
    _Ordering("Transfer is worse than KRR for K < 50", ("krr",), "transfer", high=50),
    _Ordering(
        "Both multi-source methods beat stacking for K > 20",
        ("dataset_stacking", "multilayer"),
        "stacking",
        low=20,
    ),
    _Ordering("Multilayer modestly beats dataset stacking", ("multilayer",), "dataset_stacking"),
)
_RELATED = "The gain varies by phenotype, with its relatedness to the sources"
_IMPORTANCE = "Importance is about equally good for KRR and meta-matching, and worst for transfer"

Finding = tuple[list[bool], str]


def _ordering(rule: _Ordering, means: pd.DataFrame, pvalues: pd.DataFrame) -> Finding:
    k = means.index.get_level_values("k")
    means = means[(k > rule.low) & (k < rule.high)]
    if means.empty or not {*rule.better, rule.worse} <= set(means["r"]):
        return [], ""
    gains = pd.concat([means["r", better] - means["r", rule.worse] for better in rule.better])
    holds = [
        bool(cell)
        for metric in ("r", "cod")
        for better in rule.better
        for cell in means[metric, better] > means[metric, rule.worse]
    ]
    tests = pvalues[pvalues["significant"] & (pvalues["k"] > rule.low) & (pvalues["k"] < rule.high)]
    b_wins = tests["difference"] > 0
    winner = tests["method_b"].where(b_wins, tests["method_a"])
    loser = tests["method_a"].where(b_wins, tests["method_b"])
    significant = (winner.isin(rule.better) & (loser == rule.worse)).sum()
    return holds, (
        f"In that order in {sum(holds)} of {len(holds)} comparisons, {significant} significant; "
        f"mean difference in r {gains.mean():+.3f}"
    )


def _related(gains: pd.DataFrame | None) -> Finding:
    holds, evidence = [], []
    for target, rows in [] if gains is None else gains.groupby("target", sort=False):
        if len(rows) >= 5:
            rho, p = stats.spearmanr(rows["relatedness"], rows["gain"])
            holds.append(bool(rho > 0 and p < 0.05))
            evidence.append(f"{target}: rank correlation {rho:.2f}, p = {p:.1g}")
    return holds, "; ".join(evidence)


def _importance(agreement: pd.DataFrame) -> Finding:
    means = agreement.pivot_table("agreement", "target", "method", sort=False)
    rivals = ["krr", *STACKING_METHODS]
    if not {"transfer", *rivals} <= set(means):
        return [], ""
    holds, evidence = [], []
    for target, row in means.iterrows():
        low, high = row[rivals].min(), row[rivals].max()
        holds += [bool(high - low < ABOUT_EQUAL), bool(row["transfer"] < low)]
        stackers = row[list(STACKING_METHODS)]
        evidence.append(
            f"{target}: KRR {row['krr']:.2f}, meta-matching {stackers.min():.2f} to "
            f"{stackers.max():.2f}, transfer {row['transfer']:.2f}"
        )
    return holds, "; ".join(evidence)


def _verdict(holds: list[bool]) -> str:
    if not holds:
        return "not tested"
    if all(holds):
        return "reproduced"
    return "partly" if np.mean(holds) >= 0.5 else "not reproduced"


def scorecard(
    scores: pd.DataFrame, pvalues: pd.DataFrame, gains: pd.DataFrame | None, agreement: pd.DataFrame
) -> pd.DataFrame:
    """A row a claim: ``claim verdict evidence``.

    A claim is *reproduced* if all of its checks hold, and *partly* if at least half do. Claims 1 to
    5 check the order of two means for each target, K and metric. Claim 6 checks, for each target,
    for a positive rank correlation with p < 0.05. Claim 7 checks, for each target, that KRR and the
    stackers lie within 0.1 of each other, and that transfer lies below them all.
    """
    means = scores.pivot_table(["r", "cod"], ["target", "k"], "method")
    findings = {rule.claim: _ordering(rule, means, pvalues) for rule in _ORDERINGS}
    findings |= {_RELATED: _related(gains), _IMPORTANCE: _importance(agreement)}
    rows = [(claim, _verdict(holds), evidence) for claim, (holds, evidence) in findings.items()]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), ["claim", "verdict", "evidence"])
