"""An array as a file holds it, with whatever the file says about it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd


@dataclass
class Stored:
    values: np.ndarray  # of objects, for a MATLAB cell array with one scan a cell
    parcels: tuple[str, ...] | None = None  # names, or the numbers that head the columns
    ids: list[str] | None = None  # of a stack's rows
    # Both "vectors" and "edges" have a row a person; "edges" are known to be in our order.
    holds: Literal["matrix", "series", "vectors", "edges"] | None = None
    orientation: str | None = None  # what labels or the format suggest, if this is a time series
    fisher_z: bool | None = None
    matlab: bool = False
    variable: str = ""
    frames: float = np.nan  # behind a matrix, where the files beside it tell
    censored: bool = False  # whether an outliers file removed volumes
    table: pd.DataFrame | None = None  # phenotypes kept in the same file, as text
