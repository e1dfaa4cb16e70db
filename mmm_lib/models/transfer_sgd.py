"""The inner loop of fine-tuning: SGD with momentum on the last two layers, compiled by Numba.

The frozen layers give each person fixed activations X. A step changes the next layer's weights W by
``X[batch].T @ gradient``, so it changes that layer's outputs ``X @ W`` by
``(X @ X[batch].T) @ gradient``. We train those outputs directly, which needs no forward product.
A unit's gradient is a sum over the people in whom it is active. So the sum over the whole batch is
formed once, and each unit takes its inactive people out of it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

MOMENTUM = np.float32(0.9)
BATCH_SIZE = 32
ZERO: Any = np.float32(0)  # a plain 0.0 would turn sums into float64


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # Sums may be reordered, as in any BLAS, but NaN and infinity keep their meaning.
    jit = partial(njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # no folder is writable, as in some containers
        return jit(cache=False)(function)


class Layer(NamedTuple):
    """The hidden layer, as some rows of inputs see it. The first rows are the people's."""

    kernel: np.ndarray  # (n_people, n_rows): the inner products of their inputs
    outputs: np.ndarray  # (n_hidden, n_rows): before the ReLU, and before any step
    scale: np.ndarray  # (n_hidden,): of batch norm
    shift: np.ndarray


class Course(NamedTuple):
    """Who trains when, and how the states along the way are judged."""

    epochs: np.ndarray  # (n_epochs, n_training)
    validation: np.ndarray
    judged: np.ndarray  # (1 + n_epochs,): whether the state after so many epochs may be kept
    patience: float
    weight_decay: float


class _State(NamedTuple):
    outputs: np.ndarray
    velocity: np.ndarray  # includes the rate
    head: np.ndarray  # (n_hidden + 1,): the last is the bias
    head_velocity: np.ndarray
    predictions: np.ndarray  # (n_rows,)


@compiled
def train(
    layer: Layer, course: Course, heads: np.ndarray, phenotypes: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One fit for each row of `heads`, `phenotypes` and `rates`, each kept at its best epoch.

    Returns
    -------
    predictions : ndarray of shape (n_fits, n_people)
    outputs : ndarray of shape (n_fits, n_hidden, n_rows - n_people)
        Of the rows that are not people's.
    heads : ndarray of shape (n_fits, n_hidden + 1)
    """
    (n_fits, n_people), (n_hidden, n_rows) = phenotypes.shape, layer.outputs.shape
    kept_predictions, kept_heads = np.empty_like(phenotypes), np.empty_like(heads)
    kept_outputs = np.empty((n_fits, n_hidden, n_rows - n_people), np.float32)
    for fit in range(n_fits):
        outputs, head, truth = layer.outputs.copy(), heads[fit].copy(), phenotypes[fit]
        predictions = np.empty(n_rows, np.float32)
        state = _State(outputs, np.zeros_like(outputs), head, np.zeros_like(head), predictions)
        lowest, waited = np.inf, 0
        for epoch in range(len(course.judged)):
            if epoch == 0:  # a step on nobody only predicts
                _step(layer, state, course.validation[:0], truth, 0.0, 0.0)
            else:
                for start in range(0, course.epochs.shape[1], BATCH_SIZE):
                    batch = course.epochs[epoch - 1][start : start + BATCH_SIZE]
                    _step(layer, state, batch, truth, rates[fit], course.weight_decay)
            loss = np.inf
            if course.judged[epoch]:
                loss, waited = 0.0, waited + 1
                for person in course.validation:
                    loss += (predictions[person] - truth[person]) ** 2
            if loss < lowest or epoch == 0:  # the start stands in for a fit that diverges
                lowest, waited = loss, 0
                for person in range(n_people):
                    kept_predictions[fit, person] = predictions[person]
                for unit in range(n_hidden + 1):
                    kept_heads[fit, unit] = head[unit]
                for unit in range(n_hidden):
                    for row in range(n_rows - n_people):
                        kept_outputs[fit, unit, row] = outputs[unit, n_people + row]
            if waited >= course.patience:
                break
    return kept_predictions, kept_outputs, kept_heads


@compiled
def _step(
    layer: Layer,
    state: _State,
    batch: np.ndarray,
    truth: np.ndarray,
    rate: float,
    weight_decay: float,
) -> None:
    """Move `state` down the batch's mean squared error, and predict everyone anew."""
    kernel, _, scale, shift = layer
    outputs, velocity, head, head_velocity, predictions = state
    n_hidden, n_rows = outputs.shape
    decay = np.float32(rate * weight_decay)
    # A person's pull is the loss's slope in their prediction, times the rate.
    pulls, total = np.empty(len(truth), np.float32), ZERO
    for person in batch:
        pulls[person] = (predictions[person] - truth[person]) * np.float32(2 * rate / len(batch))
        total += pulls[person]
    whole, inactive = np.zeros((1, n_rows), np.float32), np.empty_like(batch)
    _add_rows(whole, 0, kernel, batch, len(batch), pulls, np.float32(1))

    head_velocity[-1] = MOMENTUM * head_velocity[-1] + total + decay * head[-1]
    head[-1] -= head_velocity[-1]
    predictions[:], offset = 0, head[-1]
    for unit in range(n_hidden):
        slope, n_inactive = ZERO, np.uint64(0)
        for place in range(len(batch)):
            person = batch[place]
            output = outputs[unit, person]
            slope += pulls[person] * max(output, ZERO)
            inactive[n_inactive] = person
            n_inactive += np.uint64(output <= 0)  # a branch here would be slow
        gain = head[unit] * scale[unit]
        # Divided, since the update below multiplies the velocity by the momentum.
        _add_rows(velocity, unit, kernel, inactive, np.int64(n_inactive), pulls, -gain / MOMENTUM)

        slope = slope * scale[unit] + total * shift[unit]
        head_velocity[unit] = MOMENTUM * head_velocity[unit] + slope + decay * head[unit]
        head[unit] -= head_velocity[unit]
        new_gain = head[unit] * scale[unit]
        offset += head[unit] * shift[unit]
        for row in range(n_rows):
            output = outputs[unit, row]
            change = MOMENTUM * velocity[unit, row] + gain * whole[0, row] + decay * output
            velocity[unit, row], outputs[unit, row] = change, output - change
            predictions[row] += new_gain * max(output - change, ZERO)
    for row in range(n_rows):
        predictions[row] += offset


@njit(inline="always")
def _add_rows(
    sums: np.ndarray,
    unit: int,
    kernel: np.ndarray,
    people: np.ndarray,
    count: int | np.int64,
    pulls: np.ndarray,
    factor: np.float32,
) -> None:
    """``sums[unit] += factor * pulls[some] @ kernel[some]``, for the first `count` of `people`."""
    for group in range(count // 4):  # four rows in one pass take little longer than one
        i, j = people[4 * group], people[4 * group + 1]
        k, m = people[4 * group + 2], people[4 * group + 3]
        a, b, c, d = factor * pulls[i], factor * pulls[j], factor * pulls[k], factor * pulls[m]
        for row in range(kernel.shape[1]):
            sums[unit, row] += (
                a * kernel[i, row] + b * kernel[j, row] + c * kernel[k, row] + d * kernel[m, row]
            )
    for place in range(count - count % 4, count):
        i = people[place]
        a = factor * pulls[i]
        for row in range(kernel.shape[1]):
            sums[unit, row] += a * kernel[i, row]
