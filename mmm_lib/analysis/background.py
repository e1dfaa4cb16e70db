"""The columns that describe people, found by name whether or not they were declared."""

import re
from collections.abc import Collection
from contextlib import suppress

import pandas as pd

from mmm_lib.analysis.inputs import categories, column, labels
from mmm_lib.analysis.roles import frame_columns
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.column_names import words_of

# What a column's name must hold, once it is split into lower-case words.
NAMES = {
    "motion": r"\b((mean|avg|median)?fd(mean)?|framewise|motion|movement|(rel)?rms)\b",
    "age": r"^(?!.*\b(onset|diagnosis|gestational|mother|father|brain|group)\b).*\bage(y\w*)?\b",
    "sex": r"\b(sex|gender|female|male)\b",
}
MAX_SEXES = 5

Background = dict[str, pd.Series]


def find_background(cohort: Cohort, site: str | None, declared: Collection[str]) -> Background:
    """Those of "motion", "age", "sex", "site" and "frames" that the cohort has.

    Each is a Series named for its column, of floats or of text, with a row a scan. Of several
    columns that fit, a `declared` one comes first, then a mean, and then the shortest name.
    """
    found: Background = {}
    for role, pattern in NAMES.items():
        names = [str(name) for name in cohort.phenotypes if re.search(pattern, words_of(name))]
        if not names:
            continue
        name = min(names, key=lambda n: (n not in declared, "mean" not in n.lower(), len(n)))
        # A column that was never declared must not stop a run; the report says what it lacks.
        with suppress(ValueError):
            cells = _spelled(cohort.column(name)) if role == "sex" else cohort.scores(name)[name]
            if cells.notna().any() and (role != "sex" or cells.nunique() <= MAX_SEXES):
                found[role] = cells
    if site is not None:
        found["site"] = _spelled(column(cohort, site))
    if lengths := sorted(frame_columns(cohort), key=lambda name: name not in declared):
        found["frames"] = pd.to_numeric(column(cohort, lengths[0]), errors="coerce").astype(float)
    return {role: cells.reset_index(drop=True) for role, cells in found.items()}


def _spelled(cells: pd.Series) -> pd.Series:
    """Labels in which a category is always written as it first appears."""
    keys = categories(cells)
    spelling = dict(zip(keys[::-1], labels(cells)[::-1], strict=True))
    return keys.map(spelling, na_action="ignore").astype(object)
