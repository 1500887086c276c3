"""The largest network of a family. Smaller ones take their weights from fixed slots in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network, perceptron
from mlprga.networks.spec import Output, count_weights


class SubNetworks(NamedTuple):
    """Networks of one family. Each array has a row for each network."""

    inputs: np.ndarray  # whether each input is live
    sizes: np.ndarray  # of each hidden layer
    weights: np.ndarray  # for every slot, live or not


@dataclass(frozen=True)
class Supernet:
    """ReLU layers of equal width.

    A sub-network skips a layer of size 0, and its first live layer takes the inputs' slots.
    """

    widths: tuple[int, ...]
    output: Output

    @property
    def n_slots(self) -> int:
        return count_weights(self.widths)

    def largest(self, weights: np.ndarray) -> Network:
        """The network in which every slot is live."""
        return self._with_widths(self.widths, weights)

    def network(self, inputs: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> Network:
        """The network that one row of `SubNetworks` describes, holding just its live weights."""
        layers = self.largest(weights).dense_weights()
        live = np.flatnonzero(sizes)
        widths = (int(inputs.sum()), *sizes[live].tolist(), self.widths[-1])
        parts = []
        for depth, layer in enumerate([0, *live[1:], len(sizes)]):
            kernel, biases = layers[layer]
            live_inputs = slice(widths[depth]) if depth else inputs
            n_units = widths[depth + 1]
            parts += [kernel[live_inputs, :n_units].ravel(), biases[:n_units]]
        return self._with_widths(widths, np.concatenate(parts, dtype=np.float32))

    def _with_widths(self, widths: tuple[int, ...], weights: np.ndarray) -> Network:
        return Network(widths[0], perceptron(widths[1:], "relu"), self.output, weights)
