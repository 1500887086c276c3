"""A network's weights, and its forward pass in NumPy: predicting needs neither Keras nor a compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from mlprga.networks.spec import NetworkSpec, Output, count_weights, output_for

_ACTIVATE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "logistic": expit,
    "silu": lambda z: z * expit(z),
}


@dataclass(frozen=True, eq=False)
class Network:
    """`weights` is one float32 vector in Keras's order: each layer's kernel (in × out), then its biases."""

    widths: tuple[int, ...]
    activation: str
    output: Output
    weights: np.ndarray

    @property
    def n_weights(self) -> int:
        return len(self.weights)

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's (kernel, biases)."""
        layers, start = [], 0
        for n_in, n_out in pairwise(self.widths):
            block = self.weights[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, inputs) -> (rows, classes) probabilities, or (rows, 1) values."""
        return from_logits(self.logits(inputs), self.output)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """In float64, so that a row's answer does not depend on the rows that come with it."""
        *hidden, (kernel, biases) = self.layers()
        values = inputs.astype(np.float64)
        for hidden_kernel, hidden_biases in hidden:
            values = _ACTIVATE[self.activation](values @ hidden_kernel + hidden_biases)
        return values @ kernel + biases


def from_logits(logits: np.ndarray, output: Output) -> np.ndarray:
    if output == "identity":
        return logits
    if output == "sigmoid":
        return expit(logits * (-1.0, 1.0))
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def initial_network(spec: NetworkSpec, n_inputs: int, n_classes: int, seed: int) -> Network:
    """The weights that every engine starts from."""
    output, n_outputs = output_for(n_classes)
    widths = spec.widths(n_inputs, n_outputs)
    weights = np.random.default_rng(seed).random(count_weights(widths), dtype=np.float32)
    network = Network(widths, spec.activation, output, weights)
    if spec.init != "uniform01":
        weights *= 2
        weights -= 1
        for depth, (kernel, biases) in enumerate(network.layers(), 1):
            bound = np.float32(_bound(spec, len(kernel), len(biases), is_last=depth == len(widths) - 1))
            kernel *= bound
            biases *= bound
    return network


def _bound(spec: NetworkSpec, n_in: int, n_out: int, is_last: bool) -> float:
    if spec.init == "he":  # the last layer starts small, so that short training need not undo random answers
        return ((0.06 if is_last else 6) / n_in) ** 0.5
    return ((2 if spec.activation == "logistic" else 6) / (n_in + n_out)) ** 0.5
