"""Which rows must stay together: scans of one person, and one scan under two IDs."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmm_lib.data.connectivity import normalize, release_pages, row_blocks
from mmm_lib.data.scores import PERSON_COLUMN, plain

SEARCH_EDGES = 96
COMPARED_EDGES = 1024
OCCASION = re.compile(r"[_\s-](ses|visit|run)(?:sion)?(?:-([a-z0-9]+)|_?(\d+))(?![a-z0-9])", re.I)


class Scan(NamedTuple):
    """An ID taken apart. An empty session or run agrees with any."""

    person: str
    session: str = ""
    run: str = ""


def person_key(label: str) -> str:
    """One spelling for a person's ID.

    >>> {person_key(label) for label in ("50772", "0050772", "sub-0050772", "50772.0")}
    {'50772'}
    """
    key = re.sub(r"^sub(j|ject)?([\W_]+|(?=\d))|(?<=\d)[.,]0$", "", label.strip().casefold())
    key = re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", key)  # 1_11 and 11_1 must stay apart
    key = re.sub(r"[\W_]+", "-", key)
    return re.sub(r"^(\D*)0+(?=\d+$)", r"\1", key)


def take_apart(label: str) -> Scan:
    found = {
        kind.lower() == "run": person_key(word or number)
        for kind, word, number in OCCASION.findall(label)
    }
    return Scan(OCCASION.sub("", label), found.get(False, ""), found.get(True, ""))


def person_keys(labels: Sequence[str]) -> list[str]:
    """Keys that are equal for the scans of one person, and never for two spellings in one list."""
    people = [take_apart(label).person for label in labels]
    keys = [person_key(person) for person in people]
    return keys if len(set(keys)) == len(set(people)) else people


def person_labels(table: pd.DataFrame) -> list[Any]:
    """What a table says about whose row each is: its index, and columns such as participant_id."""
    columns = [cells for name, cells in table.items() if PERSON_COLUMN.fullmatch(plain(name))]
    return [
        pd.Series(person_keys(list(map(str, cells)))).mask(pd.isna(np.asarray(cells)))
        for cells in (table.index.to_flat_index(), *columns)
    ]


def same_scans(fc: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of rows that are identical, or far more alike than neighbours are in this cohort.

    Each row's nearest earlier row is found on a few edges and then compared on more, so 37,000
    people take seconds.
    """
    edges = np.random.default_rng(0).permutation(fc.shape[1])[:COMPARED_EDGES]
    sample = np.empty((len(fc), len(edges)), np.float32)
    for rows in row_blocks(fc, 2**22):
        sample[rows] = normalize(np.nan_to_num(fc[rows][:, edges], posinf=0, neginf=0), np.float32)
        release_pages(fc)
    search = normalize(sample[:, :SEARCH_EDGES], np.float32)
    nearest, distance = np.zeros(len(fc), int), np.ones(len(fc))
    for start in range(1, len(fc), 256):
        rows = slice(start, min(start + 256, len(fc)))
        similarity = search[rows] @ search[: rows.stop].T
        similarity[:, start:][np.triu_indices(rows.stop - start)] = -np.inf
        nearest[rows] = similarity.argmax(axis=1)
        distance[rows] = np.square(sample[rows] - sample[nearest[rows]]).sum(axis=1) / 2  # 1 - r
    usual = np.median(distance)
    # With few edges, or where everyone is alike, strangers come close by chance.
    telling = len(edges) > SEARCH_EDGES and usual > 0.1
    limit = min(0.1, usual / 5) if telling else 1e-12
    found = np.flatnonzero((distance < limit) & sample.any(axis=1))
    return [(int(nearest[row]), int(row)) for row in found]


def join_groups(labels: Iterable[ArrayLike], pairs: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """One integer a row, equal for rows linked by a pair or by a value of any of the labels."""
    links = [np.array(list(pairs), int).reshape(-1, 2)]
    for label in labels:
        codes = pd.factorize(pd.Series(label))[0]
        rows = np.flatnonzero(codes >= 0)
        first = rows[np.unique(codes[rows], return_index=True)[1]]
        links.append(np.column_stack([first[codes[rows]], rows]))
    ends = np.vstack(links)
    graph = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(codes), len(codes)))
    return connected_components(graph, directed=False)[1].astype(np.intp)
