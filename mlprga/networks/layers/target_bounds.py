"""Layers that are put after a trained regression network, and so need no backward pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.networks.layers.base import Arrays, Layer


@dataclass(frozen=True)
class Exponential(Layer):
    """exp(min(value, highest)) + offset. It is put after a network that has learnt a logarithm."""

    kind = "exponential"

    highest: float
    offset: float

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return np.exp(np.minimum(inputs[0], self.highest, dtype=float)) + self.offset

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [
            *_keras_bound(self.highest, -1.0, name),
            layers.Activation("exponential", name=name),
            layers.Rescaling(1.0, self.offset, name=f"{name}_offset"),
        ]


@dataclass(frozen=True)
class Floor(Layer):
    """max(value, lowest). It is put after a network whose target cannot be negative."""

    kind = "floor"

    lowest: float | tuple[float, ...]  # one for each of several targets

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return np.maximum(inputs[0], self.lowest, dtype=float)

    def to_keras(self, name: str, seed: int) -> list[Any]:
        return _keras_bound(self.lowest, 1.0, name)


def _keras_bound(bound: Any, sign: float, name: str) -> list[Any]:
    """A `ReLU` between two shifts is a bound from below or, with a `sign` of -1, from above."""
    from keras import layers

    return [
        layers.Rescaling(sign, np.multiply(-sign, bound).tolist(), name=f"{name}_from_bound"),
        layers.ReLU(name=f"{name}_bound"),
        layers.Rescaling(sign, np.array(bound).tolist(), name=f"{name}_bounded"),
    ]
