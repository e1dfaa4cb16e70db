"""What `run.json` says of an analysis: enough to run it again, and to know that it is the same."""

import hashlib
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from mmm_lib import __version__
from mmm_lib.analysis.plan import Plan
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import row_blocks
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.storage import checksum

PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "matplotlib")


def describe_run(
    cohort: Cohort,
    sources: SourceModel | None,
    targets: Sequence[str],
    plan: Plan,
    reading: dict[str, Any],
    seed: int,
) -> dict[str, Any]:
    account = cohort.account
    return {
        "format": "mmm-analysis",
        "format_version": 1,
        "versions": {"mmm_lib": __version__, "python": platform.python_version()}
        | {name: version(name) for name in PACKAGES},
        "seed": seed,
        "targets": list(targets),
        "options": plan.model_dump(mode="json"),
        "reading_options": ReadOptions(**reading).model_dump(mode="json", exclude_defaults=True),
        "simulated": {"data": cohort.simulated, "sources": bool(sources and sources.simulated)},
        "input_sha256": {name: checksum(name) for name in (account.files if account else [])},
        "data_sha256": _digest(cohort),
        "sources": sources and {"cohorts": [source.name for source in sources.cohorts]},
        "account": account and account.to_dict(),
    }


def _digest(cohort: Cohort) -> str:
    """Of the rows as they were analysed, which a cohort made in Python has no file for."""
    digest = hashlib.sha256(cohort.phenotypes.to_csv(lineterminator="\n").encode())
    for rows in row_blocks(cohort.fc):
        digest.update(np.ascontiguousarray(cohort.fc[rows]).data)
    return digest.hexdigest()
