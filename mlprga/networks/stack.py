"""The second paper's ensemble: several base networks under a meta-learner."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network


class SubsetNetwork(NamedTuple):
    """A network that reads only some of a table's inputs, given by their positions."""

    inputs: np.ndarray
    network: Network

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.logits(inputs[:, self.inputs])

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.predict(inputs[:, self.inputs])

    def over_all(self, n_inputs: int) -> Network:
        """The same function as a network of all the inputs, with weights of zero for the others."""
        kernel = self.network.dense_weights()[0][0]
        padded = np.zeros((n_inputs, kernel.shape[1]), np.float32)
        padded[self.inputs] = kernel
        weights = np.append(padded, self.network.weights[kernel.size :])
        return replace(self.network, n_inputs=n_inputs, weights=weights)


def base_predictions(
    bases: tuple[SubsetNetwork, ...], inputs: np.ndarray, averaged: bool
) -> np.ndarray:
    """What the meta-learner is told of the base networks' predictions.

    That is their mean logits if `averaged`. Otherwise it is their probabilities side by side, with
    one column each for two classes.
    """
    if averaged:
        return np.mean([base.logits(inputs) for base in bases], axis=0)
    return np.hstack([base.predict(inputs)[:, -base.network.widths[-1] :] for base in bases])


@dataclass(frozen=True, eq=False)
class Stack:
    """Base networks, and a meta-learner that reads the inputs followed by their predictions."""

    n_inputs: int
    bases: tuple[SubsetNetwork, ...]
    meta: SubsetNetwork
    averaged: bool

    @property
    def n_weights(self) -> int:
        return sum(each.network.n_weights for each in (*self.bases, self.meta))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Give each row's probability of each class."""
        return self.meta.predict(
            np.hstack([inputs, base_predictions(self.bases, inputs, self.averaged)])
        )
