"""An array as a file holds it, with whatever the file says about it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass
class Stored:
    values: np.ndarray
    parcels: tuple[str, ...] | None = None  # names, or the numbers that head the columns
    ids: list[str] | None = None  # of a stack's rows
    holds: Literal["matrix", "series"] | None = None
    orientation: str | None = None
    fisher_z: bool | None = None
    matlab: bool = False
    phenotypes: np.ndarray | None = None
