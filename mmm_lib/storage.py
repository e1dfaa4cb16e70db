"""Atomic writes and checksums: a reader sees the old content or the new, never a part."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

PathLike = str | os.PathLike[str]


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds."""
    partial = _beside(Path(path))
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_output_folder(path: PathLike, *, overwrite: bool, marker: str) -> None:
    """Refuse a folder whose content would be lost.

    Even with `overwrite`, only a folder of our own, known by its `marker` file, is replaced.
    """
    folder = Path(path)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ValueError(f"Expected a folder to write to; {folder} is a file. Choose another name.")
    if not any(folder.iterdir()):
        return
    if not (folder / marker).exists():
        raise ValueError(
            f"Expected a new or empty folder; {folder} holds other files. Choose another folder."
        )
    if not overwrite:
        raise ValueError(
            f"{folder} holds earlier results. Choose another folder, or replace them with "
            "--overwrite (overwrite=True in Python)."
        )


@contextmanager
def atomic_folder(path: PathLike, *, overwrite: bool, marker: str) -> Iterator[Path]:
    """Yield a folder to fill, whose content moves to `path` if the block succeeds.

    Earlier entries of the same names are replaced; anything else in the folder stays.
    """
    check_output_folder(path, overwrite=overwrite, marker=marker)
    folder = Path(path).resolve()
    partial = _beside(folder)
    partial.mkdir()
    try:
        yield partial
        check_output_folder(folder, overwrite=overwrite, marker=marker)
        if folder.exists():
            _move_into(partial, folder, marker)
        else:
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _move_into(source: Path, folder: Path, marker: str) -> None:
    # The marker leaves first and arrives last, so a mix of old and new never looks complete.
    (folder / marker).unlink(missing_ok=True)
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name == marker):
        if (folder / entry.name).is_dir():
            shutil.rmtree(folder / entry.name)
        entry.replace(folder / entry.name)


def checksum(path: PathLike, algorithm: str = "sha256") -> str:
    """The hexadecimal digest of a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a TSV in which no text can become a spreadsheet formula."""

    def as_text(cell: object) -> object:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    safe = table.rename(columns=as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(as_text)
    with atomic_file(path) as partial:
        safe.to_csv(partial, sep="\t", index=False, na_rep="n/a", float_format="%.10g")
