"""What a reader did to the files it was given."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + f" and {len(names) - limit} more" * (len(names) > limit)


@dataclass(repr=False)
class Account:
    """Print it for a summary; `to_dict` gives every ID, as JSON values.

    Attributes
    ----------
    files : list of str
        Every file that was read.
    n_scans, n_kept : int
        Scans found, and scans that can be used.
    matched_by : str
        How scans were joined to the table's rows.
    scans_without_row, rows_without_scan : list of str
        The IDs that found no match on each side.
    left_out : dict
        The reason, for each ID whose connectivity cannot be used.
    filled : dict
        For each ID with missing edges, how many were set to 0.
    same_scans : list of [str, str]
        Pairs of IDs whose connectivity is identical or nearly so.
    notes : list of str
        Conversions and choices, a sentence each.
    """

    files: list[str] = field(default_factory=list)
    n_scans: int = 0
    n_kept: int = 0
    matched_by: str = ""
    scans_without_row: list[str] = field(default_factory=list)
    rows_without_scan: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)
    same_scans: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lists = {
            "Scans with no table row": self.scans_without_row,
            "Table rows with no scan": self.rows_without_scan,
            "Left out": [f"{scan} ({reason})" for scan, reason in self.left_out.items()],
            "Scans with missing edges, filled with 0": list(self.filled),
            "The same scan under two IDs, kept in one fold": list(map(" = ".join, self.same_scans)),
        }
        lines = [f"Kept {self.n_kept} of {self.n_scans} scans."]
        lines += [f"Matched to the table by {self.matched_by}."] * bool(self.matched_by)
        lines += [f"{title} ({len(ids)}): {some(ids, 10)}." for title, ids in lists.items() if ids]
        return "\n".join(lines + self.notes)
