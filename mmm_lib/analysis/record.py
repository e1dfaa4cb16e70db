"""What `run.json` says of an analysis: enough to run it again, and to know that it is the same."""

import hashlib
from typing import Any

import numpy as np

from mmm_lib.analysis.computed import Computed
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import row_blocks
from mmm_lib.data.reading.options import ReadOptions
from mmm_lib.provenance import run_record
from mmm_lib.storage import checksum

FORMAT_VERSION = 1


def describe_run(computed: Computed) -> dict[str, Any]:
    cohort, sources, account = computed.cohort, computed.sources, computed.cohort.account
    reading = ReadOptions(**computed.reading)
    return run_record(
        "mmm-analysis",
        FORMAT_VERSION,
        computed.seed,
        packages=("matplotlib", "nilearn"),
        targets=list(computed.phenotypes),
        options=computed.plan.model_dump(mode="json"),
        used_by_default=computed.by_default,
        reading_options=reading.model_dump(mode="json", exclude_defaults=True),
        simulated={"data": cohort.simulated, "sources": bool(sources and sources.simulated)},
        input_sha256={name: checksum(name) for name in (account.files if account else [])},
        data_sha256=_digest(cohort),
        sources=sources and {"cohorts": [source.name for source in sources.cohorts]},
        account=account and account.to_dict(),
    )


def _digest(cohort: Cohort) -> str:
    """Of the rows as they were analysed, which a cohort made in Python has no file for."""
    digest = hashlib.sha256(cohort.phenotypes.to_csv(lineterminator="\n").encode())
    for rows in row_blocks(cohort.fc):
        digest.update(np.ascontiguousarray(cohort.fc[rows]).data)
    return digest.hexdigest()
