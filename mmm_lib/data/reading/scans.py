"""Connectivity from a stack."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mmm_lib.data.account import Account
from mmm_lib.data.connectivity import as_edges
from mmm_lib.data.reading.options import ReadOptions


@dataclass
class Scans:
    fc: np.ndarray
    ids: list[str] | None = None
    parcels: tuple[str, ...] | None = None
    table: pd.DataFrame | None = None


def read_scans(path: Path, skip: Path | None, options: ReadOptions, account: Account) -> Scans:
    account.files.append(str(path))
    ids = options.ids or path.with_name(f"{path.stem}_ids.txt")
    fc = as_edges(np.load(path, mmap_mode="r"))
    return Scans(fc, ids.read_text().split() if ids.exists() else None)
