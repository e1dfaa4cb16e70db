"""Transfer learning: fine-tune the network's last two layers, for thousands of small fits at once.

The frozen layers give each person fixed activations X. An SGD step changes the next layer's
weights by ``X[batch].T @ gradient``, so it changes its outputs ``X @ W`` by
``(X @ X[batch].T) @ gradient``. With few people we train those outputs directly, which needs no
forward product; with many, the weights. All phenotypes, rates and folds advance together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mmm_lib.models.network_weights import HiddenBlock, Linear
from mmm_lib.models.splits import validation_mask

MOMENTUM = 0.9
BATCH_SIZE = 32
FRESH_BIAS = 0.01
CHUNK_VALUES = {"cpu": 2**17, "cuda": 2**27}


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
    """The two tuned layers of every phenotype, which is the last axis."""

    block: HiddenBlock
    weights: np.ndarray  # (n_inputs + 1, n_hidden, n_phenotypes); the last row is the bias
    heads: np.ndarray  # (n_hidden + 1, n_phenotypes); the same
    rates: np.ndarray
    offset: np.ndarray  # added to the predictions, in float64

    def predict(self, activations: np.ndarray) -> np.ndarray:
        hidden = _with_ones(activations) @ self.weights.reshape(len(self.weights), -1)
        hidden = np.maximum(hidden, 0, out=hidden).reshape(-1, *self.weights.shape[1:])
        outputs = np.einsum("nhp,hp->np", hidden, self.heads[:-1] * self.block.scale[:, None])
        return outputs + self.block.shift @ self.heads[:-1] + self.heads[-1] + self.offset


def fine_tune(
    block: HiddenBlock, problems: Sequence[Problem], device: str = "cpu", recipe: Recipe = TRANSFER
) -> list[TunedLayers]:
    """Pick each phenotype's rate by cross-validation, then tune `block` and the last layer.

    Dropout is off and batch norm keeps its source statistics. Each fit keeps its best epoch.
    """
    trials = [
        _Fit(problem, schedule, np.repeat(recipe.rates, problem.phenotypes.shape[1]))
        for problem in problems
        for schedule in problem.folds
    ]
    errors = {p: np.zeros((len(recipe.rates), p.phenotypes.shape[1])) for p in problems}
    for fit, (error,) in zip(trials, _train(block, trials, recipe, device, False), strict=True):
        errors[fit.problem] += error.reshape(len(recipe.rates), -1)
    finals = [_Fit(p, p.final, np.take(recipe.rates, errors[p].argmin(axis=0))) for p in problems]
    tuned = _train(block, finals, recipe, device, True)
    return [
        TunedLayers(block, weights, heads, fit.rates, np.zeros(len(fit.rates)))
        for fit, (weights, heads) in zip(finals, tuned, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Fit:
    """One schedule, run for a column a rate: the problem's phenotypes, repeated as needed."""

    problem: Problem
    schedule: Schedule
    rates: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        n_steps = -(-self.schedule.epochs.shape[1] // BATCH_SIZE)
        return len(self.problem.activations), len(self.rates), n_steps

    def columns(self, values: np.ndarray) -> np.ndarray:
        return np.tile(values, len(self.rates) // values.shape[1])


def _with_ones(activations: np.ndarray) -> np.ndarray:
    return np.column_stack([activations, np.ones(len(activations))]).astype(np.float32)


def _product(
    left: torch.Tensor, right: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    # On AMD processors NumPy's BLAS is up to three times as fast as torch's.
    if not left.is_cpu:
        return torch.bmm(left, right, out=out)
    buffer = None if out is None else out.numpy()
    return torch.from_numpy(np.matmul(left.numpy(), right.numpy(), out=buffer))


def _train(
    block: HiddenBlock, fits: Sequence[_Fit], recipe: Recipe, device: str, keep_weights: bool
) -> list[tuple[np.ndarray, ...]]:
    """Run fits of equal shape together, in chunks that stay within the processor's cache."""
    alike: dict[tuple[int, int, int], list[_Fit]] = {}
    for fit in fits:
        alike.setdefault(fit.shape, []).append(fit)
    results: dict[_Fit, tuple[np.ndarray, ...]] = {}
    for (n_people, n_columns, _), group in alike.items():
        n_inputs = len(block.linear.weight) + 1
        rows = n_people + n_inputs if keep_weights else n_people
        weights_only = rows > 2 * n_inputs  # fewer rows, at the price of a forward product
        rows = n_inputs if weights_only else rows
        size = max(1, CHUNK_VALUES[device.split(":")[0]] // (rows * n_columns * len(block.scale)))
        for chunk in (group[start : start + size] for start in range(0, len(group), size)):
            with torch.inference_mode():
                batch = _Batch(block, chunk, recipe, device, keep_weights, weights_only)
                kept = batch.best_epochs()
            arrays = [part.cpu().numpy() for part in kept]
            results |= {fit: tuple(part[i] for part in arrays) for i, fit in enumerate(chunk)}
    return [results[fit] for fit in fits]


class _Batch:
    """SGD with momentum on tensors of shape (fits, rows, hidden units, columns).

    The rows are a fit's people, training people first; or an identity matrix, whose outputs are the
    weights; or both.
    """

    def __init__(
        self,
        block: HiddenBlock,
        fits: Sequence[_Fit],
        recipe: Recipe,
        device: str,
        keep_weights: bool,
        weights_only: bool,
    ) -> None:
        def tensor(values: object) -> torch.Tensor:
            return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)

        self.recipe, self.keep_weights, self.weights_only = recipe, keep_weights, weights_only
        self.n_people, _, n_steps = fits[0].shape
        counts = [fit.schedule.epochs.shape[1] for fit in fits]
        self.judged = slice(min(counts), self.n_people)
        batches = np.zeros((recipe.epochs, len(fits), max(counts)), dtype=int)
        shares = np.zeros((len(fits), max(counts)))  # 0 pads a short last batch
        roles = np.zeros((2, len(fits), self.n_people))
        inputs, phenotypes = [], []
        for i, (fit, count) in enumerate(zip(fits, counts, strict=True)):
            plan = fit.schedule
            order = np.concatenate([plan.epochs[0], plan.validation, plan.held_out])
            batches[:, i, :count] = np.argsort(order)[plan.epochs]
            step = np.arange(count) // BATCH_SIZE
            shares[i, :count] = 2 / np.bincount(step)[step]
            roles[0, i, count : count + len(plan.validation)] = 1
            roles[1, i, count + len(plan.validation) :] = 1
            inputs.append(_with_ones(fit.problem.activations[order]))
            phenotypes.append(fit.columns(fit.problem.phenotypes[order]))

        self.inputs = rows = tensor(inputs)
        if keep_weights or weights_only:
            identity = torch.eye(rows.shape[2], device=device).expand(len(fits), -1, -1)
            rows = identity if weights_only else torch.cat([rows, identity], dim=1)
        self.kernel = (self.inputs @ rows.mT).flatten(0, 1)
        self.phenotypes = tensor(phenotypes)
        self.rates = tensor([fit.rates for fit in fits])[:, None]
        start = rows @ tensor(np.vstack([block.linear.weight, block.linear.bias]))
        self.outputs = start[..., None].repeat(1, 1, 1, self.rates.shape[2])
        self.heads = tensor(
            [f.columns(np.vstack([f.problem.heads, f.problem.biases])) for f in fits]
        )
        self.scale, self.shift = tensor(block.scale)[:, None], tensor(block.shift)[:, None]
        self.roles = tensor(roles)[:, :, self.judged, None]
        self.steps = [slice(i * BATCH_SIZE, (i + 1) * BATCH_SIZE) for i in range(n_steps)]
        self.batches = torch.tensor(batches, device=device)
        self.shares = tensor(shares)[..., None] * self.rates

    def _forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return (
            _product(inputs, self.outputs.flatten(2)).unflatten(2, self.outputs.shape[2:]).relu_()
        )

    def _errors(self, hidden: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        slopes, bias = self.heads[:, :-1], self.heads[:, -1:]
        offset = (slopes * self.shift).sum(1, keepdim=True) + bias
        return (hidden * (slopes * self.scale)[:, None]).sum(2) + (offset - truth)

    def _epochs(self) -> Iterator[int]:
        """Train, and pause at the start and after each epoch with the number done."""
        n_fits, n_rows, n_hidden, n_columns = self.outputs.shape
        # Velocities include the rate, so that columns with different rates update alike.
        velocity, head_velocity = torch.zeros_like(self.outputs), torch.zeros_like(self.heads)
        decay = self.recipe.weight_decay * self.rates
        wide_decay = decay.repeat(1, 1, n_hidden)
        flat_outputs, flat_velocity = self.outputs.flatten(2), velocity.flatten(2)
        gradient = torch.empty_like(flat_outputs)
        fit = torch.arange(n_fits, device=self.outputs.device)[:, None]

        def take(values: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

        yield 0
        for epoch, batches in enumerate(self.batches, start=1):
            for step in self.steps:
                among_people = batches[:, step] + fit * self.n_people
                kernel = take(self.kernel, among_people)
                if self.weights_only:
                    hidden = self._forward(kernel)
                else:
                    hidden = take(
                        self.outputs.flatten(0, 1), batches[:, step] + fit * n_rows
                    ).relu_()
                truth = take(self.phenotypes.view(-1, n_columns), among_people)
                pull = self._errors(hidden, truth) * self.shares[:, step]
                total = pull.sum(1, keepdim=True)
                slopes = (hidden * pull[:, :, None]).sum(1) * self.scale + total * self.shift
                hidden.sign_().mul_(pull[:, :, None])
                hidden.mul_((self.heads[:, :-1] * self.scale)[:, None])
                _product(kernel.mT, hidden.flatten(2), out=gradient)
                torch.add(gradient, flat_velocity, alpha=MOMENTUM, out=flat_velocity)
                flat_outputs.sub_(flat_velocity.addcmul_(flat_outputs, wide_decay))
                head_velocity.mul_(MOMENTUM).add_(torch.cat([slopes, total], dim=1))
                self.heads.sub_(head_velocity.addcmul_(self.heads, decay))
            yield epoch

    def best_epochs(self) -> list[torch.Tensor]:
        """At each column's best epoch: its weights and last layer, or else its held-out error."""
        lowest = torch.full_like(self.rates[:, 0], torch.inf)
        waited = torch.zeros_like(lowest)
        layers = [self.outputs[:, -self.inputs.shape[2] :], self.heads]
        kept = [part.clone() for part in (layers if self.keep_weights else [lowest])]
        for epoch in self._epochs():
            if epoch not in self.recipe.judged_epochs:
                continue
            if self.weights_only:
                hidden = self._forward(self.inputs[:, self.judged])
            else:
                hidden = self.outputs[:, self.judged].relu()
            squares = self._errors(hidden, self.phenotypes[:, self.judged]).square_()
            validation, held_out = (squares * self.roles).sum(2)
            better = (validation < lowest) & (waited < self.recipe.patience)
            lowest = torch.where(better, validation, lowest)
            waited = torch.where(better, 0, waited + 1)
            for old, new in zip(kept, layers if self.keep_weights else [held_out], strict=True):
                mask = better.view(len(better), *[1] * (new.ndim - 2), -1)
                torch.where(mask, new, old, out=old)
        return kept
