"""What a recurrent layer does at one step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlprga.kernels.tensors import Weights
from mlprga.networks.layers.activation import ACTIVATIONS
from mlprga.networks.layers.base import Arrays, Shape
from mlprga.networks.layers.unrolling import Operand, Unrolling


@dataclass(frozen=True)
class Cell:
    """One step of a `Recurrent` layer. Its fields are named as the arguments of Keras's layer.

    Its weights are a kernel, a recurrent kernel and perhaps biases. Along the last axis of each,
    the gates lie side by side.
    """

    keras_class: ClassVar[str]
    n_gates: ClassVar[int]
    n_states: ClassVar[int] = 1  # the first is the hidden state, which is also the output

    units: int
    activation: str = "tanh"

    @property
    def bias_shape(self) -> Shape:
        return (self.n_gates * self.units,)

    def predict(self, inputs: np.ndarray, states: Arrays, weights: Arrays) -> Arrays:
        """The states after one step, in NumPy. `weights` include the biases, if only as zeros."""
        raise NotImplementedError

    def plan(
        self, unrolling: Unrolling, hidden: Operand, inputs: Operand, biases: Sequence[Weights]
    ) -> None:
        """Add the calls of one step to `unrolling`. `biases` has one array for each row of them."""
        raise NotImplementedError


def activated(name: str, sums: np.ndarray) -> np.ndarray:
    """Apply an activation in NumPy, and leave its argument as it is."""
    return ACTIVATIONS[name].apply(sums.copy())
