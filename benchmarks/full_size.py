"""The full-size study from a cold cache: time a stage, peak memory, and ridge against its Gram.

It takes an hour or more and 18 GB of disk, so ``make bench`` leaves it out:

    python -m benchmarks.full_size OUT
"""

import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mmm_lib as mmm
from benchmarks.measuring import peak_memory, timed
from mmm_lib.data.simulator import Population
from mmm_lib.evaluation.kshot import Protocol
from mmm_lib.models import network, training
from mmm_lib.models.gram import CentredRows

STUDY = Path(__file__).with_name("paper_on_two_cores.toml")
STAGES = {
    "simulation": (Population, "cohort"),
    "gram": (CentredRows, "gram"),
    "ridge": (training, "fit_source_ridge"),
    "network": (network, "train_network"),
    "draws": (Protocol, "run"),
}


def run(out: Path) -> dict[str, float]:
    calls: dict[str, list[float]] = {stage: [] for stage in STAGES}

    def clocked(stage: str, function: Callable) -> Callable:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            result, seconds = timed(lambda: function(*arguments, **options))
            calls[stage].append(seconds)
            print(f"{stage}: {seconds:.0f} s", flush=True)
            return result

        return wrapper

    out.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for stage, (owner, name) in STAGES.items():
            stack.enter_context(patch.object(owner, name, clocked(stage, getattr(owner, name))))
        cache = stack.enter_context(tempfile.TemporaryDirectory(dir=out.parent))
        peak = stack.enter_context(peak_memory())
        _, total = timed(lambda: mmm.reproduce(STUDY, out=out, cache=cache))
    return {
        **{f"{stage}_seconds": sum(seconds) for stage, seconds in calls.items()},
        "total_seconds": total,
        "peak_gb": peak[0] / 1e9,
        "largest_gram_seconds": calls["gram"][0],
        "largest_ridge_seconds": calls["ridge"][0],
        "ridge_over_gram": calls["ridge"][0] / calls["gram"][0],
    }


if __name__ == "__main__":
    figures = run(Path(sys.argv[1]))
    print(json.dumps(figures, indent=1))
    sys.exit(figures["ridge_over_gram"] > 2.5 or figures["peak_gb"] > 20)
