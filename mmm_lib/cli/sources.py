"""``mmm sources``."""

import argparse
import textwrap
from typing import Any


def add_commands(commands: Any) -> None:
    summary = "list what source models measured, in whom, and how well each is predicted"
    parser = commands.add_parser("sources", help=summary, description=summary)
    parser.add_argument(
        "sources",
        metavar="NAME_OR_DIR",
        nargs="?",
        default="open",
        help="a folder of source models, or open for those that ship (the default)",
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="COHORT",
        help="leave out a cohort's models, for a study of its people; may be repeated",
    )
    parser.add_argument("--out", metavar="DIR", help="save the models in a new or empty folder")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier source models")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from mmm_lib.models.sources.description import for_reading
    from mmm_lib.models.sources.files import MANIFEST
    from mmm_lib.models.sources.model import SourceModel
    from mmm_lib.storage import check_output_folder

    sources = SourceModel.load(arguments.sources)
    if arguments.out is not None:
        assert sources.folder is not None
        inputs = list(sources.folder.iterdir())
        check_output_folder(
            arguments.out, overwrite=arguments.overwrite, marker=MANIFEST, inputs=inputs
        )
    if arguments.without:
        sources = sources.without(*arguments.without)
    print(sources)
    if sources.atlas is None:
        print("They record no atlas, so they take scans in their own parcels only.")
    else:
        print(f"Trained in the atlas {sources.atlas.name}. Scans in another are mapped to it.")
    print(f"\n{for_reading(sources.describe()).to_string(index=False)}")
    if credit := sources.credit():
        print(f"\n{textwrap.fill(credit, 100)}")
    if arguments.out is not None:
        sources.save(arguments.out, overwrite=arguments.overwrite)
        print(f"\nSaved to {arguments.out}.")
