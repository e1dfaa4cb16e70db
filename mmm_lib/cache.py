"""The stage cache: costly results, stored under a digest of settings, data and code."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from mmm_lib.storage import PathLike, checksum

PACKAGE = Path(__file__).parent
CHECKSUMS = "checksums.json"


def default_cache() -> Path:
    """``$MMM_CACHE``; else ``data_synthetic/generated`` in a checkout; else ``./.mmm_cache``."""
    if folder := os.environ.get("MMM_CACHE"):
        return Path(folder).expanduser()
    in_checkout = PACKAGE.parent / "data_synthetic"
    return in_checkout / "generated" if in_checkout.is_dir() else Path(".mmm_cache")


@cache
def code_version() -> str:
    """A digest of the code that can change a cached number, and of the libraries under it."""
    digest = hashlib.sha256()
    patterns = ["data/**/*.py", "models/**/*.py", "evaluation/**/*.py", "reproduction/run.py"]
    for path in sorted(path for pattern in patterns for path in PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    for library in ("numpy", "scipy", "torch", "optuna"):
        digest.update(version(library).encode())
    return digest.hexdigest()


class StageCache:
    """A folder of stage results that several runs can share.

    An entry counts only when its checksums, which are written last, match its files. So one that
    was cut short or damaged is computed again.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        self.folder = (default_cache() if folder is None else Path(folder)).resolve()

    def entry(self, stage: str, key: Any) -> Path:
        """Where the result of `stage` for `key`, any JSON value, lies."""
        text = json.dumps([key, code_version()], sort_keys=True)
        return self.folder / f"{stage}-{hashlib.sha256(text.encode()).hexdigest()[:24]}"

    def has(self, stage: str, key: Any) -> bool:
        return (self.entry(stage, key) / CHECKSUMS).is_file()

    def files(self, stage: str, key: Any, write: Callable[[Path, Path], object]) -> Path:
        """The folder that ``write(folder, scratch)`` fills, calling it only if needed.

        `scratch` outlives a run that is killed, so that the next one can resume from it.
        """
        entry = self.entry(stage, key)
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not _is_whole(entry):
                scratch = entry.with_suffix(".scratch")
                shutil.rmtree(entry, ignore_errors=True)
                entry.mkdir()
                scratch.mkdir(exist_ok=True)
                write(entry, scratch)
                (entry / CHECKSUMS).write_text(json.dumps(_checksums(entry)))
                shutil.rmtree(scratch)
        return entry

    def arrays(
        self, stage: str, key: Any, compute: Callable[[Path], dict[str, Any]]
    ) -> dict[str, np.ndarray]:
        """The named arrays that ``compute(scratch)`` returns."""
        entry = self.files(
            stage, key, lambda folder, scratch: np.savez(folder / "a.npz", **compute(scratch))
        )
        with np.load(entry / "a.npz") as stored:
            return dict(stored)

    def table(self, stage: str, key: Any, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The table of numbers and text that ``compute()`` returns, without its index."""

        def columns(_: Path) -> dict[str, np.ndarray]:
            return {name: np.array(values.tolist()) for name, values in compute().items()}

        return pd.DataFrame(self.arrays(stage, key, columns))


def _checksums(entry: Path) -> dict[str, str]:
    files = (path for path in entry.rglob("*") if path.is_file() and path.name != CHECKSUMS)
    return {path.relative_to(entry).as_posix(): checksum(path) for path in files}


def _is_whole(entry: Path) -> bool:
    try:
        return json.loads((entry / CHECKSUMS).read_bytes()) == _checksums(entry)
    except (OSError, ValueError):
        return False
