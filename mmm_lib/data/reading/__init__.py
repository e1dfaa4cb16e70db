"""Readers for connectivity and phenotypes, in the forms that researchers keep them."""

from typing import TYPE_CHECKING, Any

from mmm_lib.data.reading.options import ReadOptions

if TYPE_CHECKING:
    from mmm_lib.data.reading.assembly import read_cohort

__all__ = ["ReadOptions", "read_cohort"]


def __getattr__(name: str) -> Any:
    """Load the readers on first use, so that ``mmm --help`` need not wait for pandas."""
    if name != "read_cohort":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mmm_lib.data.reading.assembly import read_cohort

    return read_cohort
