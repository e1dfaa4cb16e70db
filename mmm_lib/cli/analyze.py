"""``mmm analyze``."""

import argparse
from typing import Any, get_args

from mmm_lib.analysis.plan import Method, Plan
from mmm_lib.cli._reading import add_reading_options, reading_options

_SEVERAL: dict[str, Any] = {"metavar": "COLUMN", "action": "extend", "nargs": "+"}
_FORMS: dict[str, dict[str, Any]] = {
    "covariates": _SEVERAL,
    "categorical": _SEVERAL,
    "groups": {"metavar": "COLUMN"},
    "site": {"metavar": "COLUMN"},
    "leave_site_out": {"action": "store_true"},
    "where": {"metavar": "COLUMN=A,B", "action": "append"},
    "like": {"metavar": "TARGET=SOURCE", "action": "extend", "nargs": "+"},
    "positive": {"metavar": "TARGET=CLASS", "action": "extend", "nargs": "+"},
    "method": {"choices": get_args(Method)},
    "simulated": {"action": "store_true"},
}
_FC = "connectivity or time series: a stack, a folder or a quoted glob"


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "cross-validate, test and interpret predictions in your own study"
    parser = commands.add_parser("analyze", help=summary, description=summary)
    parser.add_argument("--fc", required=True, metavar="PATH", help=_FC)
    parser.add_argument("--phenotypes", metavar="FILE", help="a CSV, TSV or xlsx table")
    parser.add_argument("--target", required=True, help="the columns to predict", **_SEVERAL)
    parser.add_argument("--sources", metavar="DIR", help="source models; else, baselines only")
    parser.add_argument("--out", required=True, metavar="DIR", help="a folder for the results")
    for name, field in Plan.model_fields.items():
        form = _FORMS.get(name, {"type": int, "metavar": "N"})
        parser.add_argument(f"--{name.replace('_', '-')}", help=field.description, **form)
    _add_shared(parser)
    parser.set_defaults(run=_analyze)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of random choices (0)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    add_reading_options(parser)


def _shared(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("fc", "phenotypes", "out", "overwrite")}
    return given | {"random_state": arguments.seed} | reading_options(arguments)


def _analyze(arguments: argparse.Namespace) -> None:
    from mmm_lib.analysis.workflow import analyze

    given = {name: getattr(arguments, name) for name in ("target", "sources", *Plan.model_fields)}
    options = {name: value for name, value in given.items() if value is not None}
    print(analyze(**options, **_shared(arguments)))
    print(f"\nWrote the tables, figures, report and model to {arguments.out}")
