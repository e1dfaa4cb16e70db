"""A trained network as plain arrays, so that applying or storing it needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Linear:
    """``inputs @ weight + bias``, with `weight` of shape (n_inputs, n_outputs)."""

    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight + self.bias


@dataclass(frozen=True, eq=False)
class HiddenBlock:
    """Linear, ReLU, then batch norm with its statistics folded into `scale` and `shift`."""

    linear: Linear
    scale: np.ndarray
    shift: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.maximum(self.linear(inputs), 0) * self.scale + self.shift


@dataclass(frozen=True, eq=False)
class NetworkWeights:
    """The source network in evaluation mode. It reads normalised FC."""

    hidden: tuple[HiddenBlock, ...]
    output: Linear

    def frozen_activations(self, unit_fc: np.ndarray) -> np.ndarray:
        """The input of the last hidden block: all that fine-tuning sees of a person."""
        for block in self.hidden[:-1]:
            unit_fc = block(unit_fc)
        return unit_fc

    def __call__(self, unit_fc: np.ndarray) -> np.ndarray:
        return self.output(self.hidden[-1](self.frozen_activations(unit_fc)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Every array, under the name that it has in a saved file."""
        arrays = {"output.weight": self.output.weight, "output.bias": self.output.bias}
        for depth, block in enumerate(self.hidden):
            parts = {**vars(block.linear), "scale": block.scale, "shift": block.shift}
            arrays |= {f"hidden{depth}.{name}": values for name, values in parts.items()}
        return arrays

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "NetworkWeights":
        """The inverse of `to_arrays`. Other names are ignored."""

        def linear(name: str) -> Linear:
            return Linear(arrays[f"{name}.weight"], arrays[f"{name}.bias"])

        def block(name: str) -> HiddenBlock:
            return HiddenBlock(linear(name), arrays[f"{name}.scale"], arrays[f"{name}.shift"])

        n_hidden = sum(name.startswith("hidden") and name.endswith(".scale") for name in arrays)
        hidden = tuple(block(f"hidden{depth}") for depth in range(n_hidden))
        return NetworkWeights(hidden, linear("output"))
