"""The kinds of layer, with Keras's names and settings. A layer holds no weights: its network does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from mlprga.networks.activations import ACTIVATIONS

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Layer:
    """As it stands, one that keeps the width of its input and has no weights."""

    kind: ClassVar[str]  # its name in a model file

    def n_outputs(self, n_inputs: int) -> int:
        return n_inputs

    def trainable_shapes(self, n_inputs: int) -> Shapes:
        return []

    def statistics_shapes(self, n_inputs: int) -> Shapes:
        """Of weights that are measured and not trained."""
        return []

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        """(rows, inputs) -> (rows, outputs). `weights` are in Keras's order: trainable ones, then statistics."""
        return values


@dataclass(frozen=True)
class Dense(Layer):
    """`l1` and `l2` add Σ |weight| and Σ weight² of the kernel to the loss, as `keras.regularizers.L1L2` does."""

    kind = "dense"
    units: int
    l1: float = 0.0
    l2: float = 0.0

    def n_outputs(self, n_inputs: int) -> int:
        return self.units

    def trainable_shapes(self, n_inputs: int) -> Shapes:
        return [(n_inputs, self.units), (self.units,)]

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        kernel, biases = weights
        return values @ kernel + biases


@dataclass(frozen=True)
class Activation(Layer):
    kind = "activation"
    name: str

    def __post_init__(self) -> None:
        if self.name not in ACTIVATIONS:
            raise ValueError(
                f"There is no activation {self.name!r}. The names are: {', '.join(ACTIVATIONS)}."
            )

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        return ACTIVATIONS[self.name].apply(values)


@dataclass(frozen=True)
class LeakyReLU(Layer):
    """`Activation("leaky_relu")`, with any slope."""

    kind = "leaky_relu"
    negative_slope: float

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        return np.where(values > 0, values, self.negative_slope * values)


@dataclass(frozen=True)
class Dropout(Layer):
    kind = "dropout"
    rate: float


@dataclass(frozen=True)
class BatchNormalization(Layer):
    kind = "batch_normalization"
    momentum: float = 0.99
    epsilon: float = 1e-3

    def trainable_shapes(self, n_inputs: int) -> Shapes:
        return [(n_inputs,), (n_inputs,)]  # gamma and beta

    def statistics_shapes(self, n_inputs: int) -> Shapes:
        return [(n_inputs,), (n_inputs,)]  # the moving mean and variance

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        gamma, beta, mean, variance = weights
        return (values - mean) / np.sqrt(variance + self.epsilon) * gamma + beta


@dataclass(frozen=True)
class Exponential(Layer):
    """exp(min(value, highest)) + offset. It is put after a network that has learnt a logarithm."""

    kind = "exponential"
    highest: float
    offset: float

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        return np.exp(np.minimum(values, self.highest)) + self.offset


@dataclass(frozen=True)
class Floor(Layer):
    """max(value, lowest). It is put after a network whose target cannot be negative."""

    kind = "floor"
    lowest: float | tuple[float, ...]  # one for each of several targets

    def predict(self, values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
        return np.maximum(values, self.lowest)


LAYERS: dict[str, type[Layer]] = {
    each.kind: each
    for each in (Dense, Activation, LeakyReLU, Dropout, BatchNormalization, Exponential, Floor)
}


@lru_cache(maxsize=256)
def perceptron(widths: tuple[int, ...], activation: str, dropout: float = 0.0) -> tuple[Layer, ...]:
    """The layers of a plain network. `widths` are those of its hidden layers, and then its outputs."""
    after_each = (
        (Activation(activation), Dropout(dropout)) if dropout else (Activation(activation),)
    )
    hidden = (layer for units in widths[:-1] for layer in (Dense(int(units)), *after_each))
    return *hidden, Dense(int(widths[-1]))
