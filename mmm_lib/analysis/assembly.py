"""From the statistics of a study to an `Analysis`, with importance and a record of the run."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmm_lib.analysis.computed import Computed, PhenotypeResult
from mmm_lib.analysis.patterns import network_patterns, patterns, scan_weights
from mmm_lib.analysis.record import describe_run
from mmm_lib.analysis.results import Analysis
from mmm_lib.data import atlas
from mmm_lib.data.account import some
from mmm_lib.data.parcel_order import order_in_data
from mmm_lib.models.features import source_outputs


def assemble(computed: Computed) -> Analysis:
    cohort, main = computed.cohort, computed.methods[0]
    networks, notes = _networks(computed)
    importance: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, result in computed.phenotypes.items():
        notes += _left_out(name, result, cohort.phenotypes.index)
        for kind, table in _importance(computed, result, networks).items():
            importance[kind][name] = table
    results, targets = computed.phenotypes, list(computed.phenotypes)
    return Analysis(
        plan=computed.plan,
        summary=computed.summary,
        comparisons=computed.comparisons,
        folds=computed.folds,
        predictions=computed.predictions,
        importance={
            kind: pd.concat(parts, names=["phenotype"]).reset_index(0).reset_index(drop=True)
            for kind, parts in importance.items()
        },
        permuted_r={n: found.permuted[main] for n, found in results.items() if found.permuted},
        model=computed.model,
        notes=computed.notes + notes,
        record=describe_run(
            cohort, computed.sources, targets, computed.plan, computed.reading, computed.seed
        ),
        account=cohort.account,
    )


def _networks(computed: Computed) -> tuple[Sequence[str] | None, list[str]]:
    n_parcels = computed.cohort.n_parcels
    if computed.parcels is None and n_parcels in (atlas.N_CORTICAL, atlas.N_PARCELS):
        order = order_in_data(computed.edges)
        if order is not None:
            networks = [network for _, network, _ in atlas.layout(order)]
            networks += ["Subcortical"] * (n_parcels - atlas.N_CORTICAL)
            note = f"Networks are those of Schaefer's {order}-network order, as the data show."
            return networks, [note]
    return atlas.networks_of(computed.parcels, n_parcels), []


def _left_out(name: str, result: PhenotypeResult, ids: pd.Index) -> list[str]:
    rows, notes = result.design.rows, []
    if len(lacking := ids.delete(rows)):
        notes.append(f"left out {len(lacking)} scans that lack it or a covariate: {some(lacking)}")
    tested = np.concatenate([fold.test for fold in result.folds])
    if len(untested := ids[np.delete(rows, tested)]):
        notes.append(f"sites too small to score were only trained on: {some(untested)}")
    return [f"{name}: {note}." for note in notes]


def _importance(
    computed: Computed, result: PhenotypeResult, networks: Sequence[str] | None
) -> dict[str, pd.DataFrame]:
    """Tables for `edges`, for `networks` and `sources` where known, and of their `stability`."""
    method, sources, parcels = computed.methods[0], computed.sources, computed.parcels
    weights = scan_weights(result.design, computed.features, method, result.folds, computed.seed)
    edges = patterns(weights, computed.edges)
    n_parcels = computed.cohort.n_parcels
    names = np.arange(n_parcels) + 1 if parcels is None else np.array(parcels, object)
    first, second = np.tril_indices(n_parcels, -1)
    found = {"edges": (pd.DataFrame({"parcel_a": names[first], "parcel_b": names[second]}), edges)}
    if networks is not None:
        found["networks"] = network_patterns(edges, networks)
    if sources is not None:
        outputs = pd.DataFrame({"source": sources.feature_names()})
        found["sources"] = outputs, patterns(weights, computed.features.values(source_outputs))
    tables = {kind: labels.join(fits.table()) for kind, (labels, fits) in found.items()}
    stability = [{"features": kind, **fits.stability()} for kind, (_, fits) in found.items()]
    return tables | {"stability": pd.DataFrame(stability)}
