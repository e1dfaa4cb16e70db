"""The saved form of source models: JSON for names, safetensors for numbers, and no pickle."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from mmm_lib.models.network_weights import HiddenBlock, Linear, NetworkWeights
from mmm_lib.models.sources.model import CohortModels, SourceModel
from mmm_lib.storage import PathLike, atomic_folder, checksum

FORMAT_VERSION = 1
MANIFEST = "sources.json"
WEIGHTS = "sources.safetensors"


class _Header(BaseModel):
    format: Literal["mmm-sources"]
    format_version: int


class _CohortEntry(BaseModel, extra="forbid"):
    name: str
    tier: int
    phenotypes: tuple[str, ...]
    n_people: int | None
    hidden_layers: int
    second_layer: bool


class _Manifest(_Header, extra="forbid"):
    weights_sha256: str
    simulated: bool
    normalize_second_layer: bool
    cohorts: list[_CohortEntry]
    parcels: tuple[str, ...] | None
    validation_r: dict[str, float]
    notes: dict[str, Any]


def _arrays(cohort: CohortModels) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    linears = {"ridge": cohort.ridge, "second_layer": cohort.second_layer}
    if cohort.network is not None:
        linears["output"] = cohort.network.output
        for depth, block in enumerate(cohort.network.hidden):
            linears[f"hidden{depth}"] = block.linear
            arrays |= {f"hidden{depth}.scale": block.scale, f"hidden{depth}.shift": block.shift}
    for name, linear in linears.items():
        if linear is not None:
            arrays |= {f"{name}.weight": linear.weight, f"{name}.bias": linear.bias}
    return arrays


def _cohort(entry: _CohortEntry, arrays: dict[str, np.ndarray], position: int) -> CohortModels:
    def linear(name: str) -> Linear:
        return Linear(arrays[f"{position}.{name}.weight"], arrays[f"{position}.{name}.bias"])

    def block(name: str) -> HiddenBlock:
        scale, shift = (arrays[f"{position}.{name}.{part}"] for part in ("scale", "shift"))
        return HiddenBlock(linear(name), scale, shift)

    hidden = tuple(block(f"hidden{depth}") for depth in range(entry.hidden_layers))
    return CohortModels(
        entry.name,
        entry.tier,
        entry.phenotypes,
        ridge=linear("ridge"),
        network=NetworkWeights(hidden, linear("output")) if hidden else None,
        second_layer=linear("second_layer") if entry.second_layer else None,
        n_people=entry.n_people,
    )


def save_sources(sources: SourceModel, folder: PathLike, *, overwrite: bool) -> None:
    arrays = {} if sources.mean_fc is None else {"mean_fc": sources.mean_fc}
    entries = []
    for position, cohort in enumerate(sources.cohorts):
        arrays |= {f"{position}.{name}": values for name, values in _arrays(cohort).items()}
        entries.append(
            _CohortEntry(
                name=cohort.name,
                tier=cohort.tier,
                phenotypes=cohort.phenotypes,
                n_people=cohort.n_people,
                hidden_layers=0 if cohort.network is None else len(cohort.network.hidden),
                second_layer=cohort.second_layer is not None,
            )
        )
    with atomic_folder(folder, overwrite=overwrite, marker=MANIFEST) as partial:
        # safetensors writes an array's memory as it lies, so a transposed view must be copied.
        contiguous = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
        safetensors.numpy.save_file(contiguous, partial / WEIGHTS)
        manifest = _Manifest(
            format="mmm-sources",
            format_version=FORMAT_VERSION,
            weights_sha256=checksum(partial / WEIGHTS),
            simulated=sources.simulated,
            normalize_second_layer=sources.normalize_second_layer,
            cohorts=entries,
            parcels=sources.parcels,
            validation_r=sources.validation_r,
            notes=sources.notes,
        )
        (partial / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        (partial / WEIGHTS).chmod((partial / MANIFEST).stat().st_mode)  # safetensors writes 0600


def load_sources(folder: PathLike) -> SourceModel:
    folder = Path(folder)
    if not ((folder / MANIFEST).is_file() and (folder / WEIGHTS).is_file()):
        raise ValueError(
            f"Expected {MANIFEST} and {WEIGHTS} in {folder}; they are not both there. "
            "Give a folder written by `mmm train` or `mmm import-released`."
        )
    damaged = f"The source models in {folder} are damaged: {{}}. Copy or create them again."
    text = (folder / MANIFEST).read_bytes()
    try:
        version = _Header.model_validate_json(text).format_version
        if version != FORMAT_VERSION:
            raise ValueError(
                f"Expected source models of format {FORMAT_VERSION}; {folder} has format "
                f"{version}. Upgrade mmm_lib."
            )
        manifest = _Manifest.model_validate_json(text)
    except ValidationError as error:
        raise ValueError(damaged.format(f"{MANIFEST} is not valid")) from error
    if checksum(folder / WEIGHTS) != manifest.weights_sha256:
        raise ValueError(damaged.format(f"{WEIGHTS} does not match its checksum"))
    arrays = safetensors.numpy.load_file(folder / WEIGHTS)
    try:
        sources = SourceModel(
            tuple(_cohort(entry, arrays, i) for i, entry in enumerate(manifest.cohorts)),
            parcels=manifest.parcels,
            mean_fc=arrays.get("mean_fc"),
            simulated=manifest.simulated,
            normalize_second_layer=manifest.normalize_second_layer,
            validation_r=manifest.validation_r,
            notes=manifest.notes,
        )
        outputs = sources.predict_aligned(np.zeros((1, sources.n_edges)))
        outputs.reshape(len(sources.feature_names()))
    except (KeyError, IndexError, ValueError) as error:
        raise ValueError(damaged.format(f"{MANIFEST} does not describe {WEIGHTS}")) from error
    return sources
