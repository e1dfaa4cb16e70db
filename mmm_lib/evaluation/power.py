"""How often `analyze` finds a real effect, by the size of the study."""

from pathlib import Path

import pandas as pd

TABLE = Path(__file__).with_name("power.tsv")


def stored_power() -> pd.DataFrame:
    """The power of the permutation test in simulated studies, from ``benchmarks.analysis_power``.

    Returns
    -------
    DataFrame
        ``people true_r studies power``. `true_r` is the accuracy, among new people, of the model
        that `bayesian` fits on the whole study. `power` is the share of studies with p < 0.05.
    """
    return pd.read_csv(TABLE, sep="\t")
