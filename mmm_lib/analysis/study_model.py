"""A study's final model, and its folder: JSON, safetensors and a copy of the sources.

It holds weights, covariate effects and one rounded mean of connectivity. It holds no ID, no row of
anyone's, and no mean of the people with one phenotype: two such means could differ by one person.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from mmm_lib.analysis.covariates import CovariateFit, Levels
from mmm_lib.models.gram import mean_row
from mmm_lib.models.linear_model import LinearModel
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.storage import PathLike, atomic_folder, checksum

FORMAT_VERSION = 2
MANIFEST = "model.json"
WEIGHTS = "model.safetensors"
SOURCES = "sources"


@dataclass(frozen=True, eq=False)
class PhenotypeModel:
    """Predicts ``covariates + connectivity``, in the phenotype's units.

    `classes` maps the labels of a two-valued phenotype to its two numbers, the lower first.
    `baseline_sd` is how much the covariates' part varied in the study.
    """

    levels: Levels
    covariates: CovariateFit
    connectivity: LinearModel
    mean: float
    baseline_sd: float
    n_people: int
    classes: dict[str, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class StudyModel:
    """What `analyze` fitted on everyone, for `predict`."""

    phenotypes: dict[str, PhenotypeModel]
    sources: SourceModel | None
    site: str | None
    n_parcels: int
    parcels: tuple[str, ...] | None
    mean_fc: np.ndarray
    simulated: bool  # whether the study's own data were

    def __repr__(self) -> str:
        return f"StudyModel({', '.join(self.phenotypes)}: {self.n_parcels} parcels)"

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that `predict` needs nothing else for."""
        arrays, entries = {"mean_fc": self.mean_fc}, []
        for place, (name, model) in enumerate(self.phenotypes.items()):
            linear = model.connectivity
            arrays[f"{place}.covariate_effects"] = model.covariates.effects[:, 0]
            arrays[f"{place}.feature_weights"] = linear.feature_weights
            arrays[f"{place}.edge_weights"] = linear.edge_weights
            if linear.log_fc_weights is not None:
                arrays[f"{place}.log_fc_weights"] = linear.log_fc_weights
            entries.append(
                {
                    "name": name,
                    "method": linear.method,
                    "n_people": model.n_people,
                    "mean": model.mean,
                    "baseline_sd": model.baseline_sd,
                    "classes": model.classes,
                    "covariates": model.levels,
                    "knots": model.covariates.knots,
                    "covariate_intercept": model.covariates.intercept.item(),
                    "intercept": linear.intercept,
                    "interval_scale": linear.interval_scale,
                    "interval_dof": linear.interval_dof,
                }
            )
        with atomic_folder(folder, overwrite=overwrite, marker=MANIFEST) as partial:
            contiguous = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
            (partial / WEIGHTS).write_bytes(safetensors.numpy.save(contiguous))
            if self.sources is not None:
                self.sources.save(partial / SOURCES)
            manifest = _Manifest(
                format="mmm-model",
                format_version=FORMAT_VERSION,
                sha256=_checksums(partial, self.sources is not None),
                simulated=self.simulated,
                site=self.site,
                phenotypes=[_Entry.model_validate(entry) for entry in entries],
                n_parcels=self.n_parcels,
                parcels=self.parcels,
            )
            (partial / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")

    @staticmethod
    def load(folder: PathLike) -> "StudyModel":
        """Read a model's folder, or the results folder around it. No code in it is ever run."""
        path = Path(folder).expanduser()
        path = path / "model" if (path / "model" / MANIFEST).is_file() else path
        if not (path / MANIFEST).is_file():
            raise ValueError(
                f"Expected {MANIFEST} in {path}; it is not there. Give the model/ folder that "
                "`mmm analyze` wrote."
            )
        damaged = f"The model in {path} is damaged or incomplete. Copy the whole folder again."
        try:
            text = (path / MANIFEST).read_bytes()
            version = _Header.model_validate_json(text).format_version
            if not 1 <= version <= FORMAT_VERSION:
                raise ValueError(
                    f"Expected a model of format 1 to {FORMAT_VERSION}; {path} has format "
                    f"{version}. Upgrade mmm_lib."
                )
            manifest = _Manifest.model_validate_json(text)
            has_sources = len(manifest.sha256) > 1
            if _checksums(path, has_sources) != manifest.sha256:
                raise ValueError(damaged)
            arrays = safetensors.numpy.load_file(path / WEIGHTS)
            return StudyModel(
                {e.name: e.model(arrays, place) for place, e in enumerate(manifest.phenotypes)},
                SourceModel.load(path / SOURCES) if has_sources else None,
                manifest.site,
                manifest.n_parcels,
                manifest.parcels,
                arrays["mean_fc"],
                manifest.simulated,
            )
        except (ValidationError, KeyError, FileNotFoundError) as error:
            raise ValueError(damaged) from error


def coarse_mean(edges: np.ndarray) -> np.ndarray:
    """Mean normalised FC, to check the parcel order of new data against.

    It is rounded, so that the means of two runs that differ by one person do not give their scan.
    """
    mean = mean_row(edges)
    step = mean.std() / 2
    return (np.round(mean / step) * step if step > 0 else mean).astype(np.float32)


def _checksums(folder: Path, has_sources: bool) -> dict[str, str]:
    names = [WEIGHTS, *[f"{SOURCES}/sources.safetensors"] * has_sources]
    return {name: checksum(folder / name) for name in names}


class _Header(BaseModel):
    format: Literal["mmm-model"]
    format_version: int


class _Entry(BaseModel, extra="forbid"):
    name: str
    method: str
    n_people: int
    mean: float
    baseline_sd: float
    classes: dict[str, float] | None
    covariates: dict[str, tuple[str, ...] | None]
    knots: dict[str, tuple[float, ...]] = {}
    covariate_intercept: float
    intercept: float
    interval_scale: float
    interval_dof: float

    def model(self, arrays: dict[str, np.ndarray], place: int) -> PhenotypeModel:
        effects = arrays[f"{place}.covariate_effects"][:, None]
        linear = LinearModel(
            self.method,
            arrays[f"{place}.feature_weights"],
            arrays[f"{place}.edge_weights"],
            self.intercept,
            self.interval_scale,
            self.interval_dof,
            arrays.get(f"{place}.log_fc_weights"),
        )
        fit = CovariateFit(effects, np.array([self.covariate_intercept]), self.knots)
        return PhenotypeModel(
            self.covariates, fit, linear, self.mean, self.baseline_sd, self.n_people, self.classes
        )


class _Manifest(_Header, extra="forbid"):
    sha256: dict[str, str]
    simulated: bool
    site: str | None
    phenotypes: list[_Entry]
    n_parcels: int
    parcels: tuple[str, ...] | None
