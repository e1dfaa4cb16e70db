"""How often the intervals of `bayesian` hold the phenotype of a person it has not seen."""

from collections.abc import Sequence

import pandas as pd

from mmm_lib.data.cohort import Cohort
from mmm_lib.evaluation.draws import make_draws
from mmm_lib.evaluation.kshot import Protocol
from mmm_lib.models.bayesian import half_width
from mmm_lib.models.methods import fit_bayesian
from mmm_lib.models.sources.model import SourceModel


def interval_coverage(
    target: Cohort,
    sources: SourceModel | None,
    ks: Sequence[int],
    repeats: int,
    seed: int = 0,
    coverage: float = 0.9,
) -> pd.DataFrame:
    """The share of test people inside their interval, on the draws that `kshot` makes.

    Returns
    -------
    DataFrame with the columns ``target k repeat phenotype covered``
    """
    protocol = Protocol(target, sources, ["bayesian"])
    views, values = protocol.views, protocol.scores.to_numpy()
    rows = []
    for k in ks:
        for draw in make_draws(protocol.scores, k, repeats, seed):
            fit = fit_bayesian(views, draw.sample(values))
            predictions = fit.predict(views.features, views.kernels["bayesian"][draw.train].T)
            errors = (values[:, draw.columns] - predictions)[draw.test]
            covered = (abs(errors) <= half_width(fit.scale, fit.dof, coverage)).mean(axis=0)
            for name, share in zip(protocol.scores.columns[draw.columns], covered, strict=True):
                rows.append((target.name, k, draw.repeat, name, share))
    return pd.DataFrame(rows, columns=["target", "k", "repeat", "phenotype", "covered"])
