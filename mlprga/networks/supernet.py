"""The largest network of a family. Smaller ones take their weights from fixed slots in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlprga.networks.layers import perceptron
from mlprga.networks.network import Network
from mlprga.networks.spec import Output, count_weights


class SubNetworks(NamedTuple):
    """A row per network: which inputs are live, the size of each hidden layer, and a value for every slot."""

    inputs: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Supernet:
    """ReLU layers of equal width. A layer of size 0 is skipped; the first live one takes the inputs' slots."""

    widths: tuple[int, ...]
    output: Output

    @property
    def n_slots(self) -> int:
        return count_weights(self.widths)

    def largest(self, weights: np.ndarray) -> Network:
        return self._of(self.widths, weights)

    def _of(self, widths: tuple[int, ...], weights: np.ndarray) -> Network:
        return Network(widths[0], perceptron(widths[1:], "relu"), self.output, weights)

    def network(self, inputs: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> Network:
        """One sub-network, holding just its live weights."""
        layers = self.largest(weights).dense_weights()
        live = np.flatnonzero(sizes)
        widths = (int(inputs.sum()), *sizes[live].tolist(), self.widths[-1])
        parts = []
        for depth, layer in enumerate([0, *live[1:], len(sizes)]):
            (kernel, biases), n_out = layers[layer], widths[depth + 1]
            parts += [
                (kernel[: widths[depth]] if depth else kernel[inputs])[:, :n_out].ravel(),
                biases[:n_out],
            ]
        return self._of(widths, np.concatenate(parts).astype(np.float32))
