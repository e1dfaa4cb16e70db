"""The paper's seven claims, judged on a run by rules that do not depend on the run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from mmm_lib.models.sources.model import STACKING_METHODS

ABOUT_EQUAL = 0.1


@dataclass(frozen=True)
class _Ordering:
    """Each of `first` is above `second` (below, if `sign` is -1) for low < K < high."""

    claim: str
    first: tuple[str, ...]
    second: str
    sign: int = 1
    low: float = 0
    high: float = np.inf


_ORDERINGS = (
    _Ordering("Stacking beats KRR for K > 10", ("stacking",), "krr", low=10),
    _Ordering("Stacking beats transfer at every K", ("stacking",), "transfer"),
    _Ordering("Transfer is worse than KRR for K < 50", ("transfer",), "krr", sign=-1, high=50),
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


def _ordering(rule: _Ordering, scores: pd.DataFrame, pvalues: pd.DataFrame) -> Finding:
    def in_range(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["k"].between(rule.low, rule.high, inclusive="neither")]

    means = in_range(scores).pivot_table("r", ["target", "k"], "method")
    if not {*rule.first, rule.second} <= set(means):
        return [], ""
    tests = in_range(pvalues)
    forwards = tests["method_b"].isin(rule.first) & (tests["method_a"] == rule.second)
    backwards = tests["method_a"].isin(rule.first) & (tests["method_b"] == rule.second)
    first_minus_second = tests["difference"].where(forwards, -tests["difference"])
    holds = (rule.sign * first_minus_second > 0)[forwards | backwards]
    significant = (holds & tests.loc[holds.index, "significant"]).sum()
    difference = means[list(rule.first)].sub(means[rule.second], axis=0).mean(axis=None)
    return holds.tolist(), (
        f"{'Ahead' if rule.sign > 0 else 'Behind'} in {holds.sum()} of {len(holds)} comparisons, "
        f"{significant} significant; mean difference in r {difference:+.3f}"
    )


def _related(gains: pd.DataFrame | None) -> Finding:
    holds, evidence = [], []
    for target, rows in [] if gains is None else gains.groupby("target", sort=False):
        if len(rows) >= 5:
            rho, p = scipy.stats.spearmanr(rows["relatedness"], rows["gain"])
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
    5 check the direction of each cell of Tables 2 and 3 that they cover; their difference in r is
    Figure 4's. Claim 6 checks, for each target, for a positive rank correlation with p < 0.05.
    Claim 7 checks, for each target, that KRR and the stackers lie within 0.1 of each other, and
    that transfer lies below them all.
    """
    findings = {rule.claim: _ordering(rule, scores, pvalues) for rule in _ORDERINGS}
    findings |= {_RELATED: _related(gains), _IMPORTANCE: _importance(agreement)}
    rows = [(claim, _verdict(holds), evidence) for claim, (holds, evidence) in findings.items()]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), ["claim", "verdict", "evidence"])
