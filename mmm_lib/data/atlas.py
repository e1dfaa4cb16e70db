"""The paper's 419 parcels, and what parcel names say about networks."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

N_CORTICAL, N_PARCELS = 400, 419

# Schaefer et al. (2018), 400 parcels: each network's parcel count, left and right.
NETWORK_SIZES = {
    17: {
        "VisCent": (12, 12), "VisPeri": (12, 11), "SomMotA": (19, 20), "SomMotB": (16, 15),
        "DorsAttnA": (13, 14), "DorsAttnB": (13, 12), "SalVentAttnA": (15, 19),
        "SalVentAttnB": (8, 9), "LimbicB": (5, 6), "LimbicA": (7, 6), "ContA": (13, 11),
        "ContB": (10, 15), "ContC": (5, 7), "DefaultA": (18, 16), "DefaultB": (21, 11),
        "DefaultC": (7, 6), "TempPar": (6, 10),
    },
    7: {
        "Vis": (31, 30), "SomMot": (37, 40), "DorsAttn": (23, 23), "SalVentAttn": (22, 25),
        "Limbic": (13, 13), "Cont": (22, 30), "Default": (52, 39),
    },
}  # fmt: skip
_DEEP = ("Cerebellum-Cortex", "Thalamus-Proper", "Caudate", "Putamen", "Pallidum")
_LOW = ("Hippocampus", "Amygdala", "Accumbens-area", "VentralDC")
SUBCORTEX = (
    *(f"Left-{name}" for name in _DEEP),
    "Brain-Stem",
    *(f"Left-{name}" for name in _LOW),
    *(f"Right-{name}" for name in _DEEP + _LOW),
)
_CORTICAL_NAME = re.compile(r"(?:^|[_.])([LR]H)_([A-Za-z]+)_(\w*?)(\d*)$")


@cache
def layout(n_networks: int) -> tuple[tuple[str, str, int], ...]:
    """The hemisphere, network and number of each cortical parcel, in 7- or 17-network order."""
    return tuple(
        (hemisphere, network, number + 1)
        for side, hemisphere in enumerate(("LH", "RH"))
        for network, sizes in NETWORK_SIZES[n_networks].items()
        for number in range(sizes[side])
    )


def paper_parcels() -> tuple[str, ...]:
    """Names for the paper's order; cortical parcels are numbered within their network."""
    return (*("17Networks_{}_{}_{}".format(*parcel) for parcel in layout(17)), *SUBCORTEX)


def _structure(name: str) -> frozenset[str]:
    words = re.findall(r"[a-z]+", name.casefold().replace("ventraldc", "diencephalon ventral"))
    return frozenset(words) - {"cortex", "proper", "area", "cifti", "structure"}


_STRUCTURES = {_structure(name): name for name in SUBCORTEX}


def parcel_key(name: str) -> str:
    """One spelling for a parcel: FreeSurfer's and CIFTI's names for a structure are the same.

    >>> parcel_key("DIENCEPHALON_VENTRAL_LEFT") == parcel_key("Left-VentralDC")
    True
    """
    known = None if re.search(r"\d", name) else _STRUCTURES.get(_structure(name))
    return re.sub(r"[\s_-]+", "_", (known or name).strip().casefold())


def named_order(parcels: Sequence[str]) -> int | None:
    """7 or 17, if the names are Schaefer's 400, in that order, before any others."""
    parts = [part for name in parcels[:N_CORTICAL] if (part := _CORTICAL_NAME.search(name))]
    if any(
        a.group(1, 2, 3) == b.group(1, 2, 3) and int(b[4] or 0) != int(a[4] or 0) + 1
        for a, b in pairwise(parts)
    ):
        return None
    # Before September 2019, LimbicA and LimbicB were both named Limbic.
    found = [(part[1], re.sub("^Limbic.", "Limbic", part[2])) for part in parts]
    for order in NETWORK_SIZES:
        if found == [(side, re.sub("^Limbic.", "Limbic", net)) for side, net, _ in layout(order)]:
            return order
    return None


def networks_of(parcels: Sequence[str] | None, n_parcels: int) -> list[str] | None:
    """A network for each parcel, where most names have the form ``..._LH_Network_...``."""
    if parcels is None or len(parcels) != n_parcels:
        return None
    parts = [_CORTICAL_NAME.search(name) for name in parcels]
    if sum(map(bool, parts)) <= n_parcels / 2:
        return None
    deep = {parcel_key(name) for name in SUBCORTEX}
    return [
        part[2] if part else "Subcortical" if parcel_key(name) in deep else "Other"
        for name, part in zip(parcels, parts, strict=True)
    ]


def layout_fit(matrix: np.ndarray) -> dict[int, float]:
    """For each order, the r between left-to-right connectivity and being in the same network."""
    half = N_CORTICAL // 2
    across = matrix[:half, half:N_CORTICAL].ravel()
    fits = {}
    for order in NETWORK_SIZES:
        networks = np.unique([network for _, network, _ in layout(order)], return_inverse=True)[1]
        same = networks[:half, None] == networks[half:]
        fits[order] = float(np.corrcoef(across, same.ravel())[0, 1]) if np.ptp(across) else 0.0
    return fits
