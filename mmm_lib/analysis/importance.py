"""A study's tables of importance: for edges, parcels, network blocks and sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.blocks import MAX_NETWORKS, Blocks, block_correlations, block_test
from mmm_lib.analysis.computed import Computed, PhenotypeResult
from mmm_lib.analysis.patterns import STABLE_SPLIT_HALF_R, Fits, Maps, everyone, parcel_means
from mmm_lib.analysis.permutation import null_outcomes
from mmm_lib.analysis.probabilities import Refit
from mmm_lib.data.atlas import Atlas

FDR = 0.05
ROWS_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Inputs:
    """What importance is computed for. It involves no phenotype.

    `parcels` has the columns ``parcel network x y z``, and `sources` one for each source output.
    """

    edges: np.ndarray
    parcels: pd.DataFrame
    blocks: Blocks | None
    sources: pd.DataFrame | None

    @staticmethod
    def of(edges: np.ndarray, atlas: Atlas, sources: pd.DataFrame | None) -> "Inputs":
        parcels = pd.DataFrame({"parcel": atlas.parcels, "network": atlas.networks})
        parcels[["x", "y", "z"]] = atlas.centroids
        blocks = None
        if atlas.networks and 1 < len(set(atlas.networks)) <= MAX_NETWORKS:
            blocks = Blocks.of(edges, atlas.networks)
        return Inputs(edges, parcels, blocks, sources)


def importance_tables(
    computed: Computed, result: PhenotypeResult, inputs: Inputs, refit: Refit
) -> dict[str, pd.DataFrame]:
    """`edges`, `parcels`, where known `networks` and `sources`, and the `stability` of each."""
    fits = Fits.of(result, refit, len(inputs.edges), computed.seed)
    names = inputs.parcels["parcel"].to_numpy()
    first, second = np.tril_indices(len(names), -1)
    edges = fits.maps(inputs.edges)
    found = {
        "edges": (pd.DataFrame({"parcel_a": names[first], "parcel_b": names[second]}), edges),
        "parcels": (inputs.parcels, Maps(*map(parcel_means, edges))),
    }
    if inputs.blocks is not None:
        found["networks"] = inputs.blocks.labels, fits.maps(inputs.blocks.means)
    if inputs.sources is not None:
        labels = pd.DataFrame({"source": inputs.sources.columns})
        found["sources"] = labels, fits.maps(inputs.sources.to_numpy())
    tables = {kind: labels.join(maps.table()) for kind, (labels, maps) in found.items()}
    tables["parcels"]["strength"] = parcel_means(np.abs(edges.everyone))[0]
    if inputs.blocks is not None:
        tables["networks"][["p", "q"]] = _test_blocks(computed, result, inputs.blocks, refit)
    stability = [{"features": kind, **maps.stability()} for kind, (_, maps) in found.items()]
    return tables | {"stability": pd.DataFrame(stability)}


def _test_blocks(
    computed: Computed, result: PhenotypeResult, blocks: Blocks, refit: Refit
) -> pd.DataFrame | float:
    design, permutations, seed = result.design, computed.plan.permutations, computed.seed
    if not permutations:
        return np.nan
    whole = everyone(len(design.rows), seed)
    statistics = [
        block_correlations(design, blocks, refit(whole, outcomes).added)
        for outcomes in null_outcomes(design, permutations, seed)
    ]
    return block_test(np.hstack(statistics))


def importance_facts(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """The strongest rows of one phenotype's tables, as plain data for the templates."""
    parcels = tables["parcels"].reset_index(drop=True)
    sizes = np.abs(tables["edges"]["importance"].to_numpy())
    strongest = np.argsort(-sizes, kind="stable")[:ROWS_SHOWN]
    first, second = (
        parcels.iloc[end[strongest]].to_dict("records") for end in np.tril_indices(len(parcels), -1)
    )
    halves = tables["stability"].set_index("features")["split_half_r"].to_dict()
    values = tables["edges"]["importance"].iloc[strongest]
    facts = {
        "edges": list(zip(first, second, values, strict=True)),
        "parcels": parcels.nlargest(ROWS_SHOWN, "strength").to_dict("records"),
        "split_half_r": halves,
        "stable": {kind: r >= STABLE_SPLIT_HALF_R for kind, r in halves.items()},
        "blocks": None,
    }
    if (blocks := tables.get("networks")) is not None and blocks["q"].notna().any():
        found = blocks[blocks["q"] < FDR].sort_values("p", kind="stable")
        facts["blocks"] = {"n": len(blocks), "found": found.to_dict("records")}
    return facts
