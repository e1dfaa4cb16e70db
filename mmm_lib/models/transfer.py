"""Transfer learning: fine-tune the network's last two layers, for many phenotypes at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmm_lib.models.features import MAX_SCANS
from mmm_lib.models.network_weights import HiddenBlock, Linear
from mmm_lib.models.splits import validation_mask
from mmm_lib.models.transfer_sgd import Course, Layer, train

FRESH_BIAS = 0.01
VECTOR = 8  # rows of zeros fill up a processor's last vector of values


@dataclass(frozen=True)
class Recipe:
    """How long and how fast to tune, and which states may be kept."""

    rates: tuple[float, ...]
    epochs: int
    weight_decay: float
    judged_epochs: range  # 0 is the untuned network
    patience: float  # judgements without a gain, before a fit stops


TRANSFER = Recipe((1e-3, 1e-4, 1e-5), 10, 1e-5, range(1, 11), patience=5)
FINETUNE = Recipe((1e-3,), 100, 1e-7, range(0, 101, 10), patience=np.inf)


@dataclass(frozen=True, eq=False)
class Schedule:
    """Who does what in one fit, as positions among the K people."""

    epochs: np.ndarray  # (n_epochs, n_training): the order of the training people in each
    validation: np.ndarray
    held_out: np.ndarray

    @staticmethod
    def draw(
        people: np.ndarray,
        held_out: np.ndarray,
        rng: np.random.Generator,
        n_epochs: int = TRANSFER.epochs,
    ) -> "Schedule":
        rest = np.delete(np.arange(len(people)), held_out)
        validation = validation_mask(people[rest], rng)
        epochs = rng.permuted(np.tile(rest[~validation], (n_epochs, 1)), axis=1)
        return Schedule(epochs, rest[validation], held_out)

    def course(self, recipe: Recipe) -> Course:
        # Unsigned, so that the compiled loop need not look for positions from the end.
        epochs, validation = (
            np.array(p, np.uint64, order="C") for p in (self.epochs, self.validation)
        )
        judged = np.array([epoch in recipe.judged_epochs for epoch in range(1 + len(epochs))])
        return Course(epochs, validation, judged, float(recipe.patience), recipe.weight_decay)


@dataclass(frozen=True, eq=False)
class Problem:
    """K people, their z-scored phenotypes, and every random choice of fine-tuning on them."""

    activations: np.ndarray  # (K, n_inputs)
    phenotypes: np.ndarray  # (K, n_phenotypes)
    heads: np.ndarray  # (n_hidden, n_phenotypes): the last layer at the start
    biases: np.ndarray  # (n_phenotypes,): the same
    folds: Sequence[Schedule]
    final: Schedule

    @staticmethod
    def draw(
        block: HiddenBlock,
        activations: np.ndarray,
        phenotypes: np.ndarray,
        people: np.ndarray,
        folds: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> "Problem":
        """For `TRANSFER`: a fresh last layer, and folds that choose the rate."""
        schedules = [Schedule.draw(people, fold, rng) for fold in folds]
        final = Schedule.draw(people, np.empty(0, dtype=int), rng)
        limit = np.sqrt(6 / (len(block.scale) + 1))  # Xavier uniform
        heads = rng.uniform(-limit, limit, (phenotypes.shape[1], len(block.scale))).T
        biases = np.full(phenotypes.shape[1], FRESH_BIAS)
        return Problem(activations, phenotypes, heads, biases, schedules, final)

    @staticmethod
    def continuing(
        output: Linear,
        activations: np.ndarray,
        phenotypes: np.ndarray,
        people: np.ndarray,
        rng: np.random.Generator,
    ) -> "Problem":
        """For `FINETUNE`: each phenotype starts from its column of a trained `output`."""
        final = Schedule.draw(people, np.empty(0, dtype=int), rng, FINETUNE.epochs)
        return Problem(activations, phenotypes, output.weight, output.bias, [], final)


@dataclass(frozen=True, eq=False)
class TunedLayers:
    """The two tuned layers of every phenotype."""

    block: HiddenBlock
    weights: np.ndarray  # (n_phenotypes, n_hidden, n_inputs + 1); the last input is the bias
    heads: np.ndarray  # (n_hidden + 1, n_phenotypes); the last row is the bias
    rates: np.ndarray
    offset: np.ndarray  # added to the predictions, in float64

    def predict(self, activations: np.ndarray) -> np.ndarray:
        inputs, gains = _with_ones(activations).T, self.heads[:-1].T * self.block.scale
        # A phenotype at a time, so that its hidden values stay in the processor's cache.
        pairs = zip(gains, self.weights, strict=True)
        outputs = np.array([gain @ np.maximum(weights @ inputs, 0) for gain, weights in pairs]).T
        return outputs + self.block.shift @ self.heads[:-1] + self.heads[-1] + self.offset


def fine_tune(
    block: HiddenBlock, problems: Sequence[Problem], *, recipe: Recipe = TRANSFER
) -> list[TunedLayers]:
    """Pick each phenotype's rate by cross-validation, then tune `block` and the last layer.

    Dropout is off and batch norm keeps its source statistics. Each fit keeps its best epoch.
    """
    return [_tune(block, problem, recipe) for problem in problems]


def _tune(block: HiddenBlock, problem: Problem, recipe: Recipe) -> TunedLayers:
    _check(block, problem)
    inputs, phenotypes = _with_ones(problem.activations), _float32(problem.phenotypes.T)
    heads = _float32(np.vstack([problem.heads, problem.biases]).T)
    rate, column = np.indices((len(recipe.rates), len(phenotypes))).reshape(2, -1)
    trials = heads[column], phenotypes[column], np.take(recipe.rates, rate)
    layer, errors = _layer(block, inputs, inputs), np.zeros(len(column))
    for schedule in problem.folds:
        predictions, _, _ = train(layer, schedule.course(recipe), *trials)
        errors += np.square(predictions - trials[1])[:, schedule.held_out].sum(axis=1)
    rates = np.take(recipe.rates, errors.reshape(len(recipe.rates), -1).argmin(axis=0))

    # The outputs of an identity matrix are the weights.
    layer = _layer(block, inputs, np.vstack([inputs, np.eye(inputs.shape[1], dtype=np.float32)]))
    _, weights, heads = train(layer, problem.final.course(recipe), heads, phenotypes, rates)
    return TunedLayers(block, weights[..., : inputs.shape[1]], heads.T, rates, np.zeros(len(rates)))


def _check(block: HiddenBlock, problem: Problem) -> None:
    """The compiled loop checks no position, and its kernel grows with the square of the people."""
    n_people, n_phenotypes = problem.phenotypes.shape
    if n_people > MAX_SCANS:
        raise ValueError(
            f"Expected at most {MAX_SCANS:,} people to fine-tune on; got {n_people:,}. "
            "Take a sample, or use a cohort of this size as a source."
        )
    n_inputs, n_hidden = block.linear.weight.shape
    expected = (n_people, n_inputs), (n_hidden, n_phenotypes), (n_hidden,), (n_hidden,)
    given = problem.activations.shape, problem.heads.shape, block.scale.shape, block.shift.shape
    used = [part.ravel() for s in (*problem.folds, problem.final) for part in vars(s).values()]
    positions = np.concatenate(used)
    if given != expected or positions.min() < 0 or positions.max() >= n_people:
        raise ValueError(
            f"Expected activations, heads and batch norm of the shapes {expected}, and schedules "
            f"of {n_people} people; got {given}, and positions up to {positions.max()}. "
            "Give Problem.draw one row for each person in every array."
        )


def _layer(block: HiddenBlock, inputs: np.ndarray, rows: np.ndarray) -> Layer:
    weights = np.vstack([block.linear.weight, block.linear.bias])
    rows = np.pad(rows, [(0, -len(rows) % VECTOR), (0, 0)])
    return Layer(*map(_float32, (inputs @ rows.T, weights.T @ rows.T, block.scale, block.shift)))


def _with_ones(activations: np.ndarray) -> np.ndarray:
    return _float32(np.column_stack([activations, np.ones(len(activations))]))


def _float32(values: np.ndarray) -> np.ndarray:
    """Always a copy of one layout, since Numba would compile anew for each."""
    return np.array(values, np.float32, order="C")
