"""Refusing a study of the people who trained the sources, with a way to do without them."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mmm_lib.data import digests
from mmm_lib.data.scores import plain
from mmm_lib.models.sources.files import OPEN, OPEN_FOLDER

if TYPE_CHECKING:
    from mmm_lib.models.sources.model import SourceModel

ABIDE_NUMBER = r"5(?:0\d{3}|1[0-6]\d{2})"
ABIDE_COLUMNS = {"dxgroup", "dsmivtr", "ageatscan", "funcmeanfd"}
ADHD_200_COLUMNS = {"scandirid", "adhdmeasure"}


def seen_by_cohort(
    sources: "SourceModel", edges: np.ndarray, table: pd.DataFrame | None
) -> dict[str, np.ndarray]:
    """For each source cohort that has digests, a mask of the aligned scans that are its own."""
    known = {c.name: c.digests for c in sources.cohorts if c.digests is not None}
    if not known:
        return {}
    of_cohorts = list(known.values())
    blocks = [digests.recognised_by_each(b, of_cohorts) for b in sources.mapped_blocks(edges)]
    seen = dict(zip(known, np.hstack(blocks), strict=True))
    if table is not None:
        for name in seen.keys() & sources.notes.get("whole_cohorts", ()):
            seen[name] |= _in_public_cohort(name, table)
    return seen


def _in_public_cohort(name: str, table: pd.DataFrame) -> np.ndarray:
    """The rows whose IDs and columns are those that a public cohort is published with.

    A digest misses a scan that another pipeline has processed, and these cohorts have many.
    """
    columns = {plain(column) for column in (table.index.name, *table.columns)}
    if name == "ABIDE":
        zeros = "(?:00)?" if columns & ABIDE_COLUMNS else "00"
        found = table.index.astype(str).str.contains(rf"(?<!\d){zeros}{ABIDE_NUMBER}(?!\d)")
        return np.asarray(found & (found.mean() > 0.5))  # another study may use a few such numbers
    return np.full(len(table), name == "ADHD-200" and bool(columns & ADHD_200_COLUMNS))


def refuse(sources: "SourceModel", edges: np.ndarray, table: pd.DataFrame | None) -> list[str]:
    seen = seen_by_cohort(sources, edges, table)
    in_any = np.logical_or.reduce(list(seen.values())) if seen else None
    names = [name for name, found in seen.items() if found.any()]
    if not names or len(names) == len(seen):
        return digests.refuse_overlap(in_any, table)
    remedy = _how_to_do_without(names, sources.folder)
    return digests.refuse_overlap(
        in_any,
        table,
        among=f"the scans of {' and '.join(names)} that trained the sources",
        leave_out=f"{remedy} Or leave them out with --where {{quoted}} (where= in read_cohort).",
        otherwise=remedy,
    )


def _how_to_do_without(names: list[str], folder: Path | None) -> str:
    in_python = f"sources.without({', '.join(map(repr, names))})"
    if folder is None:
        return f"Take the sources without that cohort: {in_python}."
    out = "-".join(["sources-without", *names])
    without = [word for name in names for word in ("--without", name)]
    given = OPEN if folder == OPEN_FOLDER else str(folder)
    command = shlex.join(["mmm", "sources", given, *without, "--out", out])
    return (
        f"Make sources without that cohort by `{command}`, and give --sources {shlex.quote(out)} "
        f"({in_python} in Python)."
    )


def without(sources: "SourceModel", names: Sequence[str]) -> "SourceModel":
    known, unwanted = {plain(c.name) for c in sources.cohorts}, set(map(plain, names))
    if not unwanted or not unwanted < known:
        raise ValueError(
            f"Expected some, but not all, of {', '.join(c.name for c in sources.cohorts)}; got "
            f"{', '.join(names) or 'none'}. Name the cohorts to leave out."
        )
    earliest = min(c.tier for c in sources.cohorts if plain(c.name) in unwanted)
    kept = [c for c in sources.cohorts if plain(c.name) not in unwanted]
    tiers = sorted({c.tier for c in kept})
    kept = [c if c.tier <= earliest else replace(c, second_layer=None) for c in kept]
    kept = [replace(c, tier=tiers.index(c.tier)) for c in kept]
    pooled = sources.pooled
    if pooled is not None:
        pooled = pooled.select([f"{c.name}/{name}" for c in kept for name in c.phenotypes])
        pooled = replace(pooled, geometry=pooled.geometry[:, :0])
    fewer = replace(sources, cohorts=tuple(kept), pooled=pooled, folder=None)
    outputs = set(fewer.feature_names())
    return replace(
        fewer,
        validation_r={name: r for name, r in sources.validation_r.items() if name in outputs},
        notes=sources.notes | {"without": [*sources.notes.get("without", []), *names]},
    )
