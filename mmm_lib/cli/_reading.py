"""The options of `read_cohort`, for every command that reads connectivity."""

import argparse
from typing import Any

from mmm_lib.data.reading.options import ReadOptions

_FORMS: dict[str, dict[str, Any]] = {
    "where": {"metavar": "CONDITION", "action": "append"},
    "id_column": {"metavar": "COLUMN"},
    "person_column": {"metavar": "COLUMN"},
    "missing": {"metavar": "CODE", "action": "extend", "nargs": "+"},
    "decimal": {"choices": [".", ","], "metavar": "MARK"},
    "ids": {"metavar": "FILE"},
    "orientation": {"choices": ["time_in_rows", "parcels_in_rows"]},
    "n_parcels": {"type": int, "metavar": "N"},
    "fisher_z": {"action": argparse.BooleanOptionalAction},
    "edge_order": {"choices": ["lower", "upper"]},
    "atlas": {"metavar": "ATLAS"},
    "atlas_table": {"metavar": "FILE"},
    "max_dead_share": {"type": float, "metavar": "SHARE"},
}


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "Only for what the files cannot tell.")
    for name, field in ReadOptions.model_fields.items():
        form = _FORMS.get(name, {"metavar": "NAME"})
        group.add_argument(f"--{name.replace('_', '-')}", help=field.description, **form)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as JSON values and keyword arguments of `read_cohort`."""
    given = {name: getattr(arguments, name) for name in ReadOptions.model_fields}
    return {name: value for name, value in given.items() if value is not None}
