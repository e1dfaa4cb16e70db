"""Tables that take a result apart: who was analysed, each site, and possible confounds."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mmm_lib.analysis.background import Background
from mmm_lib.analysis.held_out import HeldOut
from mmm_lib.analysis.two_valued import class_scores

EVERYONE = "all"
# The mean of fewer people would come close to giving their own scores.
MIN_DESCRIBED = 5
SITE_COLUMNS = ["site", "n", "r", "r_low", "r_high", "cod", "mae", "auc"]
CONFOUND_COLUMNS = [
    "role",
    "variable",
    "declared",
    "n",
    "measure",
    "observed",
    "predicted",
    "r_left",
]


def site_accuracy(held_out: HeldOut, sites: pd.Series | None, two_valued: bool) -> pd.DataFrame:
    """A row a site. Each repeat is scored over all of the site's people, and then averaged."""
    names = np.full(len(held_out.rows), EVERYONE) if sites is None else sites.values[held_out.rows]
    records = []
    for site in sorted(set(names[pd.notna(names)])):
        here = held_out.select(names == site)
        record = {"site": site, "n": here.n_people}
        if here.n_people >= MIN_DESCRIBED and np.ptp(here.observed) > 0:
            record |= _site_scores(here, two_valued)
        records.append(record)
    return pd.DataFrame(records, columns=SITE_COLUMNS)


def _site_scores(here: HeldOut, two_valued: bool) -> dict[str, float]:
    r, truth = here.r(here.left, here.added), here.observed[:, None]
    z, margin = np.arctanh(np.clip(r, -0.999999, 0.999999)), 1.96 / (here.n_people - 3) ** 0.5
    scores = {"r": r, "r_low": np.tanh(z - margin), "r_high": np.tanh(z + margin)}
    error, reference = (
        here.mean((truth - guess) ** 2) for guess in (here.predicted, here.baseline)
    )
    scores["cod"] = 1 - error / reference
    if not two_valued:
        return scores | {"mae": here.mean(np.abs(truth - here.predicted))}
    positive = here.observed == here.observed.max()
    areas = [class_scores(positive, repeat, 0, here.weights)["auc"] for repeat in here.predicted.T]
    return scores | {"auc": float(np.mean(areas))}


def confounds(
    name: str, held_out: HeldOut, background: Background, declared: Collection[str]
) -> pd.DataFrame:
    """How far the phenotype, and connectivity's part of its prediction, follow each variable.

    The measure is Pearson's r, or the correlation ratio for more than two categories. `r_left` is
    the accuracy that remains when the variable is also regressed out of both sides.
    """
    records = []
    for role, cells in background.items():
        values = cells.iloc[held_out.rows]
        here, values = held_out.select(values.notna().to_numpy()), values.dropna()
        if cells.name == name or here.n_people < MIN_DESCRIBED or values.nunique() < 2:
            continue
        terms = pd.get_dummies(values, drop_first=True) if cells.dtype == object else values
        columns = terms.to_numpy(float).reshape(len(values), -1)
        signed = role != "site" and columns.shape[1] == 1
        observed, predicted = (
            here.r(side, columns) if signed else _correlation_ratio(here, side, columns)
            for side in (here.observed[:, None], here.predicted - here.baseline)
        )
        r_left = here.r(*(_residuals(here, side, columns) for side in (here.left, here.added)))
        measure = "r" if signed else "eta"
        known = role, cells.name, cells.name in declared, here.n_people, measure
        records.append((*known, observed, predicted, r_left))
    return pd.DataFrame(records, columns=CONFOUND_COLUMNS)


def _residuals(here: HeldOut, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    terms, root = np.column_stack([columns, np.ones(len(columns))]), here.weights[:, None] ** 0.5
    return values - terms @ np.linalg.lstsq(terms * root, values * root)[0]


def _correlation_ratio(here: HeldOut, values: np.ndarray, columns: np.ndarray) -> float:
    """The root of the adjusted R squared, which many small sites do not raise by chance."""
    total = here.mean(_residuals(here, values, columns[:, :0]) ** 2)
    dof = here.n_people - 1 - columns.shape[1]
    if total == 0 or dof < 1:
        return np.nan
    unexplained = here.mean(_residuals(here, values, columns) ** 2) / total
    return max(1 - unexplained * (here.n_people - 1) / dof, 0) ** 0.5


def describe_sample(
    people: np.ndarray,
    background: Background,
    held_out: Mapping[str, HeldOut],
    classes: Mapping[str, Mapping[str, float] | None],
) -> pd.DataFrame:
    """A row for each site and class, and one for everyone. Cells are text, ready to print.

    The classes are those of the first two-valued phenotype.
    """
    columns = {
        str(background[role].name): background[role]
        for role in ("age", "sex", "motion")
        if role in background
    }
    for name, found in held_out.items():
        cells = pd.Series(found.observed, found.rows)
        if labelled := classes[name]:
            cells = cells.map({code: label for label, code in labelled.items()}).astype(object)
        columns[name] = cells
    sites = background.get("site")
    keys = [name for name in held_out if classes[name]][:1]
    if sites is not None:
        columns[str(sites.name)] = sites
        keys.insert(0, str(sites.name))

    rows = np.unique(np.concatenate([found.rows for found in held_out.values()]))
    scans = pd.DataFrame(columns).loc[rows]
    summaries = {
        name: "first" if cells.dtype == object else "mean" for name, cells in columns.items()
    }
    table = scans.groupby(people[rows]).agg(summaries)
    parts = list(table.groupby([table[key].fillna("n/a") for key in keys])) if keys else []
    if len(keys) == 2:
        parts += [((EVERYONE, label), part) for label, part in table.groupby(keys[1])]
    parts.append(((EVERYONE,) * len(keys), table))

    described = [name for name in table if name not in keys]
    numeric = {name for name in described if columns[name].dtype != object}
    records = [
        [
            *key,
            len(part),
            *(_mean(part[n], table[n]) if n in numeric else _counts(part[n]) for n in described),
        ]
        for key, part in parts
    ]
    return pd.DataFrame(records, columns=[*keys, "People", *described])


def _mean(values: pd.Series, everyone: pd.Series) -> str:
    if values.count() < MIN_DESCRIBED:
        return "n/a"
    spread = everyone.std()
    decimals = max(1, 1 - int(np.floor(np.log10(spread / 2)))) if spread > 0 else 1
    return f"{values.mean():z.{decimals}f} ({values.std():.{decimals}f})"


def _counts(values: pd.Series) -> str:
    if values.count() < MIN_DESCRIBED:
        return "n/a"
    counts = values.value_counts().sort_index()
    return " / ".join(f"{label}: {count}" for label, count in counts.items())
