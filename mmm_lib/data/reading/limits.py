"""Size limits, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

MAX_SCAN_BYTES = 256 * 2**20
MAX_TEXT_BYTES = 2**30
MAX_STACK_BYTES = 128 * 2**30
BLOCK_VALUES = 2**21


def check_size(n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise ValueError(
            f"Expected at most {limit / 2**20:,.0f} MB; it holds {n_bytes / 2**20:,.0f} MB. "
            "Check that it is the right file, and keep only the parcels or columns you need."
        )


def check_memory(n_bytes: int) -> None:
    if n_bytes > (total := psutil.virtual_memory().total):
        raise ValueError(
            f"Reading this takes {n_bytes / 2**30:.1f} GB; this computer has {total / 2**30:.1f}. "
            "Save Pearson's r as one .npy of shape (people, edges), which stays on disk."
        )


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if type(error).__module__.startswith("mmm_lib") else ValueError
        raise kind(f"{path}: {error}") from error.__cause__


@contextmanager
def decoding(form: str) -> Iterator[None]:
    """Turn whatever a library raises on damaged bytes into one kind of error."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"Expected {form}; the file is cut short, damaged or of another kind "
            f"({str(error)[:120] or type(error).__name__}). Copy or save it again."
        ) from error


def check_file(path: Path, limit: int) -> None:
    if not path.is_file():
        raise ValueError("Expected a file; there is none of this name. Check the path.")
    if not (size := path.stat().st_size):
        raise ValueError("Expected data; the file is empty. Copy or save it again.")
    check_size(size, limit)
