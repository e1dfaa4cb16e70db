"""Is one method better than another? The bootstrap test behind Tables 2 and 3."""

from itertools import combinations

import numpy as np
import pandas as pd
import scipy  # its `stats` is slow to load, and loads on first use

from mmm_lib.evaluation.kshot import mean_over_phenotypes

FDR = 0.05


def compare_methods(bootstrap_scores: pd.DataFrame) -> pd.DataFrame:
    """Test every pair of methods, at every K, on both metrics.

    A normal is fitted to the paired differences between draws' means over phenotypes. Their spread
    is the uncertainty of one study; a standard error would shrink with the number of draws.
    Benjamini-Hochberg runs over all tests of a target.

    Parameters
    ----------
    bootstrap_scores : DataFrame
        From ``kshot(..., bootstrap=True)``.

    Returns
    -------
    DataFrame with the columns ``target metric method_a method_b k difference sd p q significant``
        `difference` is b minus a.
    """
    methods = list(bootstrap_scores["method"].unique())
    if len(methods) < 2 or bootstrap_scores["repeat"].nunique() < 2:
        raise ValueError(
            f"Expected at least two methods and two draws to compare; got {methods} and "
            f"{bootstrap_scores['repeat'].nunique()}. Run kshot with more."
        )
    tables = []
    for target, draws in mean_over_phenotypes(bootstrap_scores).groupby("target", sort=False):
        wide = draws.pivot(index=["k", "repeat"], columns="method", values=["r", "cod"])
        tests = {
            (target, metric, a, b): (wide[metric, b] - wide[metric, a])
            .groupby("k")
            .agg(["mean", "std"])
            for metric in ("r", "cod")
            for a, b in combinations(methods, 2)
        }
        table = pd.concat(tests, names=["target", "metric", "method_a", "method_b"]).reset_index()
        table = table.rename(columns={"mean": "difference", "std": "sd"})
        z = np.where(table["difference"] == 0, 0, table["difference"].abs() / table["sd"])
        table["p"] = 2 * scipy.stats.norm.sf(z)
        table["q"] = scipy.stats.false_discovery_control(table["p"])
        tables.append(table.assign(significant=table["q"] <= FDR))
    return pd.concat(tables, ignore_index=True)
