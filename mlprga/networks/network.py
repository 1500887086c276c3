"""A list of layers with its weights, and its forward pass in NumPy: predicting needs neither Keras nor a compiler."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from mlprga.networks.layers import Activation, BatchNormalization, Dense, Layer, perceptron
from mlprga.networks.spec import NetworkSpec, Output, output_for


class _Layout(NamedTuple):
    places: list[list[tuple[slice, tuple[int, ...]]]]  # of each array of each layer, with its shape
    n_trainable: int
    n_weights: int


@lru_cache(maxsize=4096)
def _layout(n_inputs: int, layers: tuple[Layer, ...]) -> _Layout:
    places: list[list[tuple[slice, tuple[int, ...]]]] = [[] for _ in layers]
    ends = [0]
    for is_trainable in (True, False):
        start, width = ends[-1], n_inputs
        for layer, own in zip(layers, places, strict=True):
            for shape in (
                layer.trainable_shapes(width) if is_trainable else layer.statistics_shapes(width)
            ):
                own.append((slice(start, start + prod(shape)), shape))
                start += prod(shape)
            width = layer.n_outputs(width)
        ends.append(start)
    return _Layout(places, n_trainable=ends[1], n_weights=ends[2])


def n_weights_of(n_inputs: int, layers: tuple[Layer, ...]) -> int:
    return _layout(n_inputs, layers).n_weights


@dataclass(frozen=True, eq=False)
class Network:
    """`layers` end in the logits, and `output` makes probabilities or values of those.

    `weights` is one float32 vector: every layer's trainable weights in Keras's order, and after all of them the
    moving statistics. A solver can then step through the first part in one loop.
    """

    n_inputs: int
    layers: tuple[Layer, ...]
    output: Output
    weights: np.ndarray

    @property
    def n_weights(self) -> int:
        return len(self.weights)

    @property
    def n_trainable(self) -> int:
        return _layout(self.n_inputs, self.layers).n_trainable

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the inputs, and of each dense layer."""
        return self.n_inputs, *(layer.units for layer in self.layers if isinstance(layer, Dense))

    def weights_by_layer(self) -> list[list[np.ndarray]]:
        """Views of `weights`, as each Keras layer's `get_weights` would list them."""
        places = _layout(self.n_inputs, self.layers).places
        return [[self.weights[place].reshape(shape) for place, shape in own] for own in places]

    def dense_weights(self) -> list[list[np.ndarray]]:
        """Views of each dense layer's kernel (inputs × units) and biases."""
        return [
            own
            for layer, own in zip(self.layers, self.weights_by_layer(), strict=True)
            if isinstance(layer, Dense)
        ]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, classes or labels) probabilities, or (rows, targets) values."""
        return from_logits(self.logits(inputs), self.output)

    def logits(self, inputs: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """In float64, a row's answer does not depend on the rows that come with it."""
        values: np.ndarray = inputs.astype(dtype, copy=False)
        for layer, weights in zip(self.layers, self.weights_by_layer(), strict=True):
            values = layer.predict(values, weights)
        return values


def from_logits(logits: np.ndarray, output: Output) -> np.ndarray:
    if output == "identity":
        return logits
    if output == "multilabel":
        return expit(logits)
    return expit(logits * (-1.0, 1.0)) if output == "sigmoid" else softmax(logits, axis=1)


def check_for_lbfgs(network: Network) -> None:
    """Its line search needs a loss that is the same whenever the weights are, and reads the same inputs again."""
    if not isinstance(network.layers[0], Dense) or not all(
        isinstance(each, Dense | Activation) for each in network.layers
    ):
        raise ValueError(
            "L-BFGS trains only dense layers with activations between them. Choose another solver."
        )


def initial_network(
    spec: NetworkSpec, n_inputs: int, n_classes: int, seed: int, n_targets: int = 1
) -> Network:
    """The layers that the hyperparameters describe, with the weights that every engine starts from."""
    output, n_outputs = output_for(n_classes, n_targets)
    layers = perceptron((*spec.hidden_layer_sizes, n_outputs), spec.activation, spec.dropout)
    return initialised(n_inputs, layers, output, spec, seed)


def initialised(
    n_inputs: int, layers: tuple[Layer, ...], output: Output, spec: NetworkSpec, seed: int
) -> Network:
    """Any layers, with random weights by `spec.init`."""
    weights = np.random.default_rng(seed).random(n_weights_of(n_inputs, layers), dtype=np.float32)
    network = Network(n_inputs, layers, output, weights)
    for place, (layer, arrays) in enumerate(
        zip(layers, network.weights_by_layer(), strict=True), 1
    ):
        if isinstance(layer, BatchNormalization):
            for array, value in zip(
                arrays, (1, 0, 0, 1), strict=True
            ):  # so that it changes nothing yet
                array.fill(value)
        elif isinstance(layer, Dense) and spec.init != "uniform01":
            bound = np.float32(
                _bound(spec, len(arrays[0]), layer.units, is_last=place == len(layers))
            )
            for array in arrays:
                array *= 2
                array -= 1
                array *= bound
    return network


def _bound(spec: NetworkSpec, n_in: int, n_out: int, is_last: bool) -> float:
    if (
        spec.init == "he"
    ):  # the last layer starts small, so that short training need not undo random answers
        return ((0.06 if is_last else 6) / n_in) ** 0.5
    return ((2 if spec.activation == "logistic" else 6) / (n_in + n_out)) ** 0.5
