"""``mmm predict``."""

import argparse

from mmm_lib.analysis.plan import Plan
from mmm_lib.cli._reading import add_reading_options, reading_options


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "apply the model of an analysis to new people"
    parser = commands.add_parser("predict", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help="the model/ folder of an analysis")
    parser.add_argument(
        "--fc",
        required=True,
        metavar="PATH",
        help="connectivity or time series: a stack, a folder or a quoted glob",
    )
    parser.add_argument(
        "--phenotypes", metavar="FILE", help="a table of covariates, and of scores to test against"
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="a .tsv or .csv file to write")
    parser.add_argument(
        "--coverage", type=float, default=0.9, metavar="SHARE", help="of the intervals (0.9)"
    )
    found = "(one that is plainly so; or none)"
    parser.add_argument("--site", metavar="COLUMN", help=f"sites, to score within {found}")
    parser.add_argument("--groups", metavar="COLUMN", help=f"families, for the test {found}")
    parser.add_argument(
        "--ignore",
        metavar="COLUMN",
        action="extend",
        nargs="+",
        help=Plan.model_fields["ignore"].description,
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of random choices (0)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    add_reading_options(parser)
    parser.set_defaults(run=_predict)


def _predict(arguments: argparse.Namespace) -> None:
    from mmm_lib.analysis.prediction import predict

    result = predict(
        arguments.model,
        arguments.fc,
        arguments.phenotypes,
        arguments.out,
        coverage=arguments.coverage,
        site=arguments.site,
        groups=arguments.groups,
        ignore=arguments.ignore,
        random_state=arguments.seed,
        overwrite=arguments.overwrite,
        **reading_options(arguments),
    )
    print(result)
    beside = "" if result.scores.empty else ", and its scores and report beside it"
    print(f"\nWrote {arguments.out}{beside}")
