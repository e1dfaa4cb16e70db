"""What one source cohort contributes to source models, and what is known of its people."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmm_lib.models.network_weights import Linear, NetworkWeights


class Ages(NamedTuple):
    """In years."""

    youngest: float
    median: float | None
    oldest: float


class Measured(NamedTuple):
    """Who had a phenotype measured."""

    n_people: int
    ages: Ages | None


@dataclass(frozen=True, eq=False)
class CohortModels:
    """One source cohort's models, each with one output a phenotype.

    `ridge` and `network` read normalised FC. `second_layer` reads the normalised base
    predictions (networks, then ridges) of all earlier tiers. `measured` has an entry for each
    phenotype, or none. `digests` recognise the training scans. `credit`, `terms` and `note` go
    into every methods text that uses the models.
    """

    name: str
    tier: int
    phenotypes: tuple[str, ...]
    ridge: Linear
    network: NetworkWeights | None = None
    second_layer: Linear | None = None
    n_people: int | None = None
    n_sites: int | None = None
    ages: Ages | None = None
    measured: tuple[Measured, ...] = ()
    digests: np.ndarray | None = None
    credit: str = ""
    terms: str = ""
    note: str = ""
