"""Train source models on tiers of cohorts."""

import json
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmm_lib import __version__
from mmm_lib.cache import StageCache
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.fingerprint import fingerprint
from mmm_lib.data.parcel_order import match_parcels
from mmm_lib.models.devices import resolve_device
from mmm_lib.models.gram import mean_row
from mmm_lib.models.network_weights import HiddenBlock, Linear, NetworkWeights
from mmm_lib.models.sources.model import CohortModels, SourceModel
from mmm_lib.models.sources.network_settings import NetworkSettings
from mmm_lib.models.sources.ridge import RidgeFit, fit_source_ridge
from mmm_lib.models.splits import seed_of, validation_mask
from mmm_lib.storage import PathLike

MIN_TRAINING, MIN_VALIDATION = 5, 2
PUBLISHED_NETWORK = NetworkSettings()


def train_sources(
    tiers: Sequence[Sequence[Cohort]],
    *,
    network: NetworkSettings | dict[str, Any] | None = PUBLISHED_NETWORK,
    random_state: int | None = 0,
    device: str = "auto",
    cache: PathLike | None = None,
) -> SourceModel:
    """Train a ridge model for every source phenotype, a network, and the second layer.

    Parameters
    ----------
    tiers : list of lists of Cohort
        Largest cohorts first. Each later tier also learns from the predictions of earlier ones.
        Every numeric column of a cohort's table is a source phenotype.
    network : NetworkSettings, dict or None
        The network of the first tier; by default the published one. None gives ridge only.
    random_state : int
    device : str
        "auto", "cpu" or a CUDA device.
    cache : path, optional
        A folder that keeps finished steps, so that a stopped run resumes.
    """
    if cache is None:
        with tempfile.TemporaryDirectory() as folder:
            return train_sources(
                tiers, network=network, random_state=random_state, device=device, cache=folder
            )
    settings = None if network is None else NetworkSettings.model_validate(network)
    cohorts = _checked_cohorts(tiers, settings is not None)
    steps = [
        _CohortTrainer(cohort, seed_of(random_state), resolve_device(device), StageCache(cache))
        for _, cohort in cohorts
    ]

    models: list[CohortModels] = []
    validation_r: dict[str, float] = {}
    notes: dict[str, Any] = {"mmm_lib": __version__, "seed": random_state, "alphas": {}}
    for (tier, cohort), step in zip(cohorts, steps, strict=True):
        fits = {"ridge": step.ridge()}
        if tier > 0:
            fits["second_layer"] = step.second_layer([m for m in models if m.tier < tier])
        linears = {kind: Linear(fit.weight, fit.bias) for kind, fit in fits.items()}
        model = CohortModels(
            cohort.name,
            tier,
            step.names,
            linears["ridge"],
            second_layer=linears.get("second_layer"),
            n_people=len(np.unique(cohort.people)),
        )
        accuracy = {kind: fit.validation_r for kind, fit in fits.items()}
        if tier == 0 and settings is not None:
            weights, accuracy["network"], notes["network"] = step.network(settings)
            model = replace(model, network=weights)
        models.append(model)
        for kind, values in accuracy.items():
            outputs = (f"{cohort.name}/{kind}/{name}" for name in step.names)
            validation_r |= zip(outputs, values.tolist(), strict=True)
        notes["alphas"] |= {f"{cohort.name}/{k}": fit.alpha.tolist() for k, fit in fits.items()}

    named = next((cohort.parcels for _, cohort in cohorts if cohort.parcels is not None), None)
    sizes = [len(cohort) for _, cohort in cohorts]
    mean_fc = np.average([mean_row(cohort.fc) for _, cohort in cohorts], axis=0, weights=sizes)
    return SourceModel(
        tuple(models),
        parcels=None if named is None else tuple(named),
        mean_fc=mean_fc.astype(np.float32),
        simulated=any(cohort.simulated for _, cohort in cohorts),
        validation_r=validation_r,
        notes=notes,
    )


def _checked_cohorts(
    tiers: Sequence[Sequence[Cohort]], with_network: bool
) -> list[tuple[int, Cohort]]:
    nested = isinstance(tiers, Sequence) and all(isinstance(tier, Sequence) for tier in tiers)
    if not (
        nested and tiers and all(tiers) and all(isinstance(c, Cohort) for t in tiers for c in t)
    ):
        raise ValueError(
            "Expected tiers to be lists of cohorts, none empty, such as [[large], [small, other]]; "
            f"got {tiers!r:.200}."
        )
    if with_network and len(tiers[0]) > 1:
        raise ValueError(
            f"Expected one cohort in the first tier, to train the network on; got {len(tiers[0])}. "
            "Move the others to the next tier, or pass network=None."
        )
    cohorts = [(index, cohort) for index, tier in enumerate(tiers) for cohort in tier]
    names = [cohort.name for _, cohort in cohorts]
    if len(set(names)) < len(names):
        raise ValueError(f"Expected each cohort to have its own name; got {names}. Rename one.")
    reference = next((c for _, c in cohorts if c.parcels is not None), cohorts[0][1])
    return [(t, c if c is reference else match_parcels(c, reference)) for t, c in cohorts]


class _CohortTrainer:
    """The models of one cohort, which share an 80/20 split and its z-scores."""

    def __init__(self, cohort: Cohort, seed: int, device: str, cache: StageCache) -> None:
        self.cohort, self.seed, self.device, self.cache = cohort, seed, device, cache
        rng = np.random.default_rng([seed, zlib.crc32(cohort.name.encode())])
        self.validation = validation_mask(cohort.people, rng)
        scores = cohort.scores()
        self.names = tuple(map(str, scores))
        if not self.names or len(set(self.names)) < len(self.names):
            raise ValueError(
                f"{cohort.name}: expected numeric phenotypes with distinct names; got {self.names}."
            )
        train, held_out = scores[~self.validation], scores[self.validation]
        unusable = (train.count() < MIN_TRAINING) | (held_out.count() < MIN_VALIDATION)
        unusable |= train.nunique() < 2
        if unusable.any():
            raise ValueError(
                f"{cohort.name}: a source phenotype must vary, with at least {MIN_TRAINING} "
                f"training and {MIN_VALIDATION} validation people; "
                f"{list(scores.columns[unusable])} are constant or too sparse. Leave them out."
            )
        self.phenotypes = ((scores - train.mean()) / train.std(ddof=0)).to_numpy()
        self.key = [fingerprint(cohort), seed, device]

    def ridge(self) -> RidgeFit:
        def compute(_: Path) -> dict[str, np.ndarray]:
            fc = self.cohort.fc
            return asdict(
                fit_source_ridge(fc, self.phenotypes, self.validation, device=self.device)
            )

        return RidgeFit(**self.cache.arrays("ridge", self.key, compute))

    def second_layer(self, earlier: list[CohortModels]) -> RidgeFit:
        base = SourceModel(tuple(replace(model, second_layer=None) for model in earlier))
        inputs = base.predict_aligned(self.cohort.fc)
        return fit_source_ridge(inputs, self.phenotypes, self.validation, fit_intercept=False)

    def network(self, settings: NetworkSettings) -> tuple[NetworkWeights, np.ndarray, Any]:
        """The network, its validation r for each phenotype, and a record of its training."""
        key = [self.key, settings.model_dump(mode="json")]
        stored = self.cache.arrays("network", key, lambda scratch: self._train(settings, scratch))
        hidden = tuple(
            HiddenBlock(
                Linear(stored[f"weight{i}"], stored[f"bias{i}"]),
                stored[f"scale{i}"],
                stored[f"shift{i}"],
            )
            for i in range(sum(name.startswith("scale") for name in stored))
        )
        weights = NetworkWeights(hidden, Linear(stored["weight"], stored["bias"]))
        return weights, stored["validation_r"], json.loads(stored["record"].item())

    def _train(self, settings: NetworkSettings, scratch: Path) -> dict[str, Any]:
        from mmm_lib.models.network import TrainingData, train_network, validation_r
        from mmm_lib.models.sources.network_search import search_network

        data = TrainingData(self.cohort.fc, self.phenotypes, self.validation)
        chosen = settings.hyperparameters()
        trials: list[dict[str, Any]] = []
        try:
            if settings.trials:
                chosen, trials = search_network(data, settings, scratch, self.seed, self.device)
            weights, history = train_network(
                data,
                chosen,
                max_epochs=settings.max_epochs,
                patience=settings.patience,
                seed=self.seed,
                device=self.device,
                checkpoint=scratch / f"checkpoint-{zlib.crc32(chosen.model_dump_json().encode())}",
            )
        except FloatingPointError as error:
            raise ValueError(f"{self.cohort.name}: {error}. Lower its learning_rate.") from error
        cod = [value for value in history if np.isfinite(value)]
        record = {"hyperparameters": chosen.model_dump(), "cod": cod, "trials": trials}
        arrays: dict[str, Any] = {"record": json.dumps(record), **vars(weights.output)}
        for i, block in enumerate(weights.hidden):
            parts = {**vars(block.linear), "scale": block.scale, "shift": block.shift}
            arrays |= {f"{name}{i}": values for name, values in parts.items()}
        return arrays | {"validation_r": validation_r(weights, data)}
