"""Bringing connectivity into a model's parcel order, or refusing it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mmm_lib.data import atlas
from mmm_lib.data.account import some
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import (
    as_edges,
    count_parcels,
    normalize,
    read_normalized,
    release_pages,
    row_blocks,
    to_matrix,
    vectorize,
)

SAMPLED_PEOPLE = 48
MIN_LAYOUT_FIT = 0.1  # one real scan gives 0.17 or more in its own order, and noise about 0
A_GROUP = 10  # people; fewer have too noisy a mean for the stricter tests
MIN_SHARED_PATTERN = 0.15  # mean r between people's FC; about 0.3 in real data, and 0 in noise
TO_REORDER = (
    "Read the data with --atlas-table (atlas_table= in read_cohort) and a table that maps the "
    "orders, such as XCP-D's atlas-4S456Parcels_dseg.tsv."
)
OTHER_TRIANGLE = (
    "The edges seem to come from the other triangle of the matrix ({}). Read them with "
    "--edge-order upper (edge_order='upper' in read_cohort), or without it if you gave it."
)


class Parcellation(Protocol):
    """What source models record of their parcels."""

    @property
    def n_parcels(self) -> int: ...
    @property
    def parcels(self) -> Sequence[str] | None: ...
    @property
    def mean_fc(self) -> np.ndarray | None: ...
    @property
    def simulated(self) -> bool: ...


class Alignment(NamedTuple):
    """FC in the models' order, and a sentence for each check that ran or was skipped."""

    edges: np.ndarray
    checks: list[str]


def align_to(fc: ArrayLike | Cohort, model: Parcellation) -> Alignment:
    """Match parcels by name where both sides have names, then test the order on the data."""
    edges, names = (fc.fc, fc.parcels) if isinstance(fc, Cohort) else (as_edges(fc), None)
    order, named = _match(edges, names, model, "The source models expect", "fc")
    edges = edges if order is None else reorder_parcels(edges, order)
    return Alignment(edges, [named, *_test_on_data(edges, model)])


def match_parcels(cohort: Cohort, reference_cohort: Cohort) -> Cohort:
    """`cohort` in the parcels of another; itself, if nothing has to change."""
    real = not (cohort.simulated or reference_cohort.simulated)
    mean = _sample_mean(reference_cohort.fc) if real else None
    reference = _Reference(reference_cohort.n_parcels, reference_cohort.parcels, None, not real)
    if mean is not None and mean.shared >= MIN_SHARED_PATTERN:
        reference = reference._replace(mean_fc=mean.edges)
    expects = f"{reference_cohort.name} has"
    order, _ = _match(cohort.fc, cohort.parcels, reference, expects, cohort.name)
    if order is not None:
        cohort = replace(cohort, fc=reorder_parcels(cohort.fc, order), parcels=reference.parcels)
    try:
        _test_on_data(cohort.fc, reference)
    except ValueError as error:
        raise ValueError(f"{cohort.name}, against {reference_cohort.name}: {error}") from None
    return cohort


def reorder_parcels(fc: np.ndarray, order: ArrayLike) -> np.ndarray:
    """FC whose parcel ``i`` is parcel ``order[i]`` of `fc`, of shape (n_people, n_edges)."""
    places = parcel_places(count_parcels(fc.shape[1]), order)
    result = np.empty((len(fc), len(places)), fc.dtype)
    for rows in row_blocks(fc):
        result[rows] = np.take(fc[rows], places, axis=1)
        release_pages(fc)
    return result


def parcel_places(n_parcels: int, order: ArrayLike) -> np.ndarray:
    """Where each edge of the reordered parcels lies in the original vector."""
    return vectorize(_edge_numbers(n_parcels, np.tril_indices(n_parcels, -1))[np.ix_(order, order)])  # type: ignore[arg-type]


def upper_places(n_parcels: int) -> np.ndarray:
    """Where each edge of the lower triangle lies in a vector of the upper one, both by rows."""
    return vectorize(_edge_numbers(n_parcels, np.triu_indices(n_parcels, 1)))


def _edge_numbers(n_parcels: int, ends: tuple[np.ndarray, ...]) -> np.ndarray:
    numbers = np.zeros((n_parcels, n_parcels), np.intp)
    numbers[ends] = np.arange(len(ends[0]))
    return numbers + numbers.T


@lru_cache(maxsize=8)
def order_by_name(names: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[int, ...]:
    """The position in `names` of each wanted parcel."""
    if names == wanted:
        return tuple(range(len(names)))
    keys, wanted_keys = ([atlas.parcel_key(name) for name in side] for side in (names, wanted))
    orders = atlas.named_order(names), atlas.named_order(wanted)
    if set(keys) != set(wanted_keys) and orders[0] is not None and orders[0] == orders[1]:
        keys[: atlas.N_CORTICAL] = wanted_keys[: atlas.N_CORTICAL]  # renamed, in the same order
    place = {key: position for position, key in enumerate(keys)}
    if len(place) == len(keys) and sorted(keys) == sorted(wanted_keys):
        return tuple(place[key] for key in wanted_keys)
    if orders == (7, 17):
        raise ValueError(
            f"Expected Schaefer's parcels in 17-network order; their names show 7-network order. "
            f"{TO_REORDER}"
        )
    lacking = [name for name, key in zip(wanted, wanted_keys, strict=True) if key not in place]
    extra = [name for name, key in zip(names, keys, strict=True) if key not in wanted_keys]
    raise ValueError(
        f"The parcel names differ: expected {some(lacking, 3) or 'each name once'}; got "
        f"{some(extra, 3) or 'some twice'}. Use the same atlas, or give --atlas-table "
        "(atlas_table= in read_cohort) with a table that maps the names."
    )


class _Reference(NamedTuple):
    n_parcels: int
    parcels: Sequence[str] | None
    mean_fc: np.ndarray | None
    simulated: bool


class _Mean(NamedTuple):
    edges: np.ndarray
    n_people: int
    shared: float  # the mean r between two people; 0 for one person


def _match(
    edges: np.ndarray, names: Sequence[str] | None, model: Parcellation, expects: str, given: str
) -> tuple[tuple[int, ...] | None, str]:
    expected = model.n_parcels * (model.n_parcels - 1) // 2
    if edges.shape[1] != expected:
        n_parcels = round((2 * edges.shape[1]) ** 0.5 + 0.5)
        whole = n_parcels * (n_parcels - 1) // 2 == edges.shape[1]
        remedy = {
            (419, 400): "Add the 19 subcortical structures.",
            (419, 456): "Read XCP-D's 4S456 and HCP time series together, with --atlas-table.",
            (n_parcels - 1, n_parcels): "If the vectors include the diagonal, drop it.",
        }.get((model.n_parcels, n_parcels), "Compute FC with the same atlas.")
        raise ValueError(
            f"{expects} {model.n_parcels} parcels ({expected} edges); {given} has "
            f"{f'{n_parcels} parcels' if whole else 'no whole number of parcels'} "
            f"({edges.shape[1]} edges). {remedy}"
        )
    if names is None or model.parcels is None:
        side = "data" if names is None else "source models"
        return None, f"Parcel names were not compared: the {side} have none."
    if _only_counts(names) != _only_counts(model.parcels) and {*names} != {*model.parcels}:
        return None, "Parcel names were not compared: one side only numbers its parcels."
    order = order_by_name(tuple(names), tuple(model.parcels))
    if order == tuple(range(len(order))):
        return None, "The parcel names agree with the source models'."
    return order, "The parcels were reordered by name to match the source models."


def _only_counts(names: Sequence[str]) -> bool:
    """Whether names are ROI_1, ROI_2 and so on, which say nothing about the brain."""
    found = [re.fullmatch(r"(?i)(?:roi|parcel|region|node)\W?_?(\d+)", name) for name in names]
    numbers = [int(match[1]) for match in found if match]
    return len(numbers) == len(names) and numbers == sorted(numbers)


def _sample_mean(edges: np.ndarray) -> _Mean:
    rows = np.linspace(0, len(edges) - 1, min(len(edges), SAMPLED_PEOPLE)).astype(int)
    mean, n = read_normalized(edges, rows).mean(axis=0), len(rows)
    return _Mean(mean, n, float(n * (mean @ mean) - 1) / (n - 1) if n > 1 else 0.0)


def _other_triangle(edges: np.ndarray) -> list[np.ndarray]:
    """The vector read from the upper triangle, and with such a reading undone."""
    places = upper_places(count_parcels(len(edges)))
    return [edges[places], edges[np.argsort(places)]]


def order_in_data(edges: np.ndarray, least: float = MIN_LAYOUT_FIT) -> int | None:
    """7 or 17, where FC of shape (n_people, n_edges) clearly shows that order of Schaefer's 400."""
    return _clear_order(atlas.layout_fit(to_matrix(_sample_mean(edges).edges)), least)


def _clear_order(fits: dict[int, float], least: float = MIN_LAYOUT_FIT) -> int | None:
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] >= least and fits[best] - min(fits.values()) > 0.04 else None


def _schaefer_order(model: Parcellation) -> int | None:
    if model.n_parcels not in (atlas.N_CORTICAL, atlas.N_PARCELS):
        return None
    if model.parcels is not None and atlas.named_order(model.parcels) == 17:
        return 17
    if model.simulated or model.mean_fc is None:
        return None
    return order_in_data(model.mean_fc[None], least=0.35)  # other atlases resemble it a little


def _test_on_data(edges: np.ndarray, model: Parcellation) -> list[str]:
    order, recorded = _schaefer_order(model), model.mean_fc
    skipped = "The comparison with the sources' mean connectivity was skipped: {}."
    if model.simulated or recorded is None:
        recorded, skipped = None, skipped.format("they record no mean from real data")
    elif recorded @ recorded < MIN_SHARED_PATTERN:
        recorded, skipped = None, skipped.format("their people share no clear pattern")
    if order is None and recorded is None:
        return [skipped]
    mean = _sample_mean(edges)
    checks = [_test_layout(mean, order, strict=not model.simulated)] if order else []
    return [*checks, skipped if recorded is None else _test_mean(mean, recorded)]


def _test_layout(mean: _Mean, order: int, strict: bool) -> str:
    fits = atlas.layout_fit(to_matrix(mean.edges))
    found = f"network fit {fits[17]:.2f} in 17-network order, {fits[7]:.2f} in 7-network order"
    shown = _clear_order(fits)
    if shown == order:
        return f"The data show the sources' {order}-network parcel order ({found})."
    if shown is not None:
        raise ValueError(
            f"Expected Schaefer's parcels in {order}-network order; the data are in "
            f"{shown}-network order ({found}). {TO_REORDER if order == 17 else 'Use one order.'}"
        )
    other = max(max(atlas.layout_fit(to_matrix(e)).values()) for e in _other_triangle(mean.edges))
    if other >= max(MIN_LAYOUT_FIT, 2 * fits[order]):
        raise ValueError(
            OTHER_TRIANGLE.format(f"network fit {fits[order]:.2f}, against {other:.2f}")
        )
    if strict and mean.shared >= MIN_SHARED_PATTERN and mean.n_people >= A_GROUP:
        raise ValueError(
            f"Expected Schaefer's parcels in {order}-network order; the data show neither of its "
            f"orders ({found}). Put its 400 parcels first, and subcortical structures after them."
        )
    return f"The parcel order could not be confirmed on the data ({found})."


def _test_mean(mean: _Mean, recorded: np.ndarray) -> str:
    unit = normalize(recorded)
    r = float(normalize(mean.edges) @ unit)
    # What this many of the sources' own people would give; a few scans or edges are noisy.
    shared = min(float(recorded @ recorded), 1.0)
    expected = (shared / (shared + (1 - shared) / mean.n_people)) ** 0.5
    limit = expected * (0.4 if mean.n_people >= A_GROUP else 0.15) - 2 / len(unit) ** 0.5
    other = max(float(normalize(edges) @ unit) for edges in _other_triangle(mean.edges))
    if other > max(r, 0) + 0.2 + 3 / len(unit) ** 0.5:
        raise ValueError(
            OTHER_TRIANGLE.format(f"r = {r:.2f} with the sources, against {other:.2f}")
        )
    if r < limit:
        raise ValueError(
            f"Expected mean connectivity like the sources' (r of {limit:.2f} or more); it is "
            f"unrelated to theirs (r = {r:.2f}). Use their atlas, in their parcel order."
        )
    return f"Mean connectivity agrees with the sources' (r = {r:.2f})."
