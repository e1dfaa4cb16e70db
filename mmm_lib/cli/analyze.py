"""``mmm analyze``."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmm_lib.analysis.plan import Plan
from mmm_lib.cli._reading import add_reading_options, reading_options

_SEVERAL: dict[str, Any] = {"metavar": "COLUMN", "action": "extend", "nargs": "+"}
_FORMS: dict[str, dict[str, Any]] = {
    "covariates": _SEVERAL,
    "categorical": _SEVERAL,
    "groups": {"metavar": "COLUMN"},
    "site": {"metavar": "COLUMN"},
    "ignore": _SEVERAL,
    "leave_site_out": {"action": "store_true"},
    "method": {"metavar": "NAME"},
    "like": _SEVERAL | {"metavar": "TARGET=SOURCE"},
    "positive": _SEVERAL | {"metavar": "TARGET=CLASS"},
    "ordered": _SEVERAL,
    "folds": {"type": int, "metavar": "N"},
    "repeats": {"type": int, "metavar": "N"},
    "permutations": {"type": int, "metavar": "N"},
    "simulated": {"action": "store_true"},
}
_FC = "connectivity or time series: a stack, a folder or a quoted glob"
_SOURCES = "a folder of source models, or open for those that ship; else, no meta-matching"


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "cross-validate, test and interpret predictions in your own study"
    parser = commands.add_parser("analyze", help=summary, description=summary)
    parser.add_argument("--fc", required=True, metavar="PATH", help=_FC)
    parser.add_argument("--phenotypes", metavar="FILE", help="a CSV, TSV or xlsx table")
    parser.add_argument("--target", required=True, help="the columns to predict", **_SEVERAL)
    parser.add_argument("--sources", metavar="DIR", help=_SOURCES)
    parser.add_argument("--out", required=True, metavar="DIR", help="a folder for the results")
    for name, form in _FORMS.items():
        description = Plan.model_fields[name].description
        parser.add_argument(f"--{name.replace('_', '-')}", help=description, **form)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of random choices (0)")
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="folds to fit at once (one per core, up to 8)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    add_reading_options(parser)
    parser.set_defaults(run=_analyze)


@contextmanager
def _showing_steps(log: logging.Logger) -> Iterator[None]:
    """On standard error, so that standard output stays the findings."""
    handler, level = logging.StreamHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _analyze(arguments: argparse.Namespace) -> None:
    from mmm_lib.analysis.workflow import analyze, log

    names = ("fc", "phenotypes", "target", "sources", "out", "overwrite", *_FORMS)
    given = {name: getattr(arguments, name) for name in names}
    options = {name: value for name, value in given.items() if value is not None}
    options |= reading_options(arguments)
    with _showing_steps(log):
        analysis = analyze(**options, random_state=arguments.seed, n_jobs=arguments.jobs)
    print(analysis)
    print(f"\nWrote the tables, figures, report and model to {arguments.out}")
