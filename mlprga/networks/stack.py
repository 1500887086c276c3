"""Several networks under a meta-learner."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network


class Reader(NamedTuple):
    """A network that reads some of the inputs, by their positions."""

    inputs: np.ndarray
    network: Network

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.logits(inputs[:, self.inputs])

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.predict(inputs[:, self.inputs])

    def over_all(self, n_inputs: int) -> Network:
        """The same function as one network, whose weights from the other inputs are zero."""
        kernel = self.network.dense_weights()[0][0]
        padded = np.zeros((n_inputs, kernel.shape[1]), np.float32)
        padded[self.inputs] = kernel
        return replace(
            self.network,
            n_inputs=n_inputs,
            weights=np.append(padded, self.network.weights[kernel.size :]),
        )


def opinions(bases: tuple[Reader, ...], inputs: np.ndarray, averaged: bool) -> np.ndarray:
    """The networks' mean logits, or else their probabilities side by side (one column each for two classes)."""
    if averaged:
        return np.mean([base.logits(inputs) for base in bases], axis=0)
    return np.hstack([base.predict(inputs)[:, -base.network.widths[-1] :] for base in bases])


@dataclass(frozen=True, eq=False)
class Stack:
    """The meta-learner reads from the inputs followed by the `opinions` of the base networks."""

    n_inputs: int
    bases: tuple[Reader, ...]
    meta: Reader
    averaged: bool

    @property
    def n_weights(self) -> int:
        return sum(reader.network.n_weights for reader in (*self.bases, self.meta))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.meta.predict(np.hstack([inputs, opinions(self.bases, inputs, self.averaged)]))
