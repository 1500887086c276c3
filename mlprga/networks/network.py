"""A chain of layers with its weights: what the estimators train, store and predict with."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import expit, softmax

from mlprga.networks.graph import Graph, chain
from mlprga.networks.layers import Activation, Dense, Dropout, Layer
from mlprga.networks.spec import NetworkSpec, Output, output_for


@dataclass(frozen=True, eq=False)
class Network:
    """`layers` end in the logits, and `output` makes probabilities or values of those.

    `weights` is one float32 vector, in the order that `Graph` describes.
    """

    n_inputs: int
    layers: tuple[Layer, ...]
    output: Output
    weights: np.ndarray

    @cached_property
    def graph(self) -> Graph:
        return chain(self.n_inputs, self.layers)

    @property
    def n_weights(self) -> int:
        return len(self.weights)

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of inputs, and then the units of each dense layer."""
        return self.n_inputs, *(layer.units for layer in self.layers if isinstance(layer, Dense))

    def weights_by_layer(self) -> list[list[np.ndarray]]:
        """Views of `weights`, as each Keras layer's `get_weights` would list them."""
        return self.graph.weights_by_node(self.weights)

    def dense_weights(self) -> list[list[np.ndarray]]:
        """Views of each dense layer's kernel (inputs × units) and biases."""
        pairs = zip(self.layers, self.weights_by_layer(), strict=True)
        return [weights for layer, weights in pairs if isinstance(layer, Dense)]

    def predict(self, inputs: np.ndarray, may_overwrite: bool = False) -> np.ndarray:
        """Give each row's probability of each class or label, or its value of each target.

        It works in float64. In float32, BLAS would round a row visibly by its place among others.
        """
        inputs = inputs.astype(np.float64, copy=False)
        (logits,) = self.graph.predict([inputs], self.weights, may_overwrite)
        return from_logits(logits, self.output)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Run (rows, inputs) through the layers, without the output function."""
        return self.graph.predict([inputs.astype(np.float64, copy=False)], self.weights)[0]


def from_logits(logits: np.ndarray, output: Output) -> np.ndarray:
    """Apply the output function. One sigmoid unit gives two columns, one for each class."""
    if output == "identity":
        return logits
    if output == "multilabel":
        return expit(logits)
    if output == "sigmoid":
        return expit(logits * (-1.0, 1.0))
    return softmax(logits, axis=1)


@lru_cache(maxsize=256)
def perceptron(widths: tuple[int, ...], activation: str, dropout: float = 0.0) -> tuple[Layer, ...]:
    """The layers of a plain network. `widths` are those of its hidden layers, then its outputs."""
    layers: list[Layer] = []
    for units in widths[:-1]:
        layers += [Dense(int(units)), Activation(activation)]
        if dropout:
            layers.append(Dropout(dropout))
    return *layers, Dense(int(widths[-1]))


def check_for_lbfgs(network: Network) -> None:
    """Refuse all but plain networks: a line search needs the same loss for the same weights."""
    is_plain = all(isinstance(layer, Dense | Activation) for layer in network.layers)
    if not is_plain or not isinstance(network.layers[0], Dense):
        raise ValueError(
            "L-BFGS trains only dense layers with activations between them. Choose another solver."
        )


def initial_network(
    spec: NetworkSpec, n_inputs: int, n_classes: int, seed: int, n_targets: int = 1
) -> Network:
    """The layers that the hyperparameters describe, with the weights every engine starts from."""
    output, n_outputs = output_for(n_classes, n_targets)
    layers = perceptron((*spec.hidden_layer_sizes, n_outputs), spec.activation, spec.dropout)
    return initialised(n_inputs, layers, output, spec, seed)


def initialised(
    n_inputs: int, layers: tuple[Layer, ...], output: Output, spec: NetworkSpec, seed: int
) -> Network:
    """A network of any layers, with its first weights. `spec.init` sets the dense layers'."""
    weights = np.random.default_rng(seed).random(chain(n_inputs, layers).n_weights, np.float32)
    network = Network(n_inputs, layers, output, weights)
    for number, (layer, arrays) in enumerate(zip(layers, network.weights_by_layer(), strict=True)):
        layer.initialise(arrays)
        if isinstance(layer, Dense) and spec.init != "uniform01":
            bound = _bound(spec, len(arrays[0]), layer.units, is_last=number == len(layers) - 1)
            for array in arrays:
                array[:] = (array * 2 - 1) * np.float32(bound)
    return network


def _bound(spec: NetworkSpec, n_in: int, n_out: int, is_last: bool) -> float:
    """The largest first weight of a dense layer, by He's rule or by Glorot's."""
    if spec.init == "he":
        # The last layer starts small, so that short training need not undo random answers.
        return ((0.06 if is_last else 6) / n_in) ** 0.5
    return ((2 if spec.activation == "logistic" else 6) / (n_in + n_out)) ** 0.5
