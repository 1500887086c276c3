"""The plain recurrent cell (Elman, 1990)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mlprga.kernels.declarations import Batch, Kernel, kernel
from mlprga.kernels.tensors import Tensor, Weights
from mlprga.networks.layers.activation import ACTIVATIONS
from mlprga.networks.layers.base import Arrays
from mlprga.networks.layers.cell import Cell, activated
from mlprga.networks.layers.steps import Steps, vectors_at, without_tiny
from mlprga.networks.layers.unrolling import Operand, Unrolling


@dataclass(frozen=True)
class SimpleRNNCell(Cell):
    """A dense layer that reads the inputs, and its own output of the step before."""

    keras_class = "SimpleRNN"
    n_gates = 1

    def predict(self, inputs: np.ndarray, states: Arrays, weights: Arrays) -> Arrays:
        sums = inputs @ weights[0] + states[0] @ weights[1] + weights[2]
        return [activated(self.activation, sums)]

    def plan(
        self, unrolling: Unrolling, hidden: Operand, inputs: Operand, biases: Sequence[Weights]
    ) -> None:
        (sums,) = unrolling.sums(range(1), [hidden, inputs], biases)
        unrolling.add(_forward_kernel(self.activation), _backward, unrolling.hidden, sums)


@cache
def _forward_kernel(activation: str) -> Kernel:
    activate = ACTIVATIONS[activation].with_slope

    def forward(batch: Batch, hidden: Tensor, gate: Steps, step: int) -> None:
        for block in range(batch.n_blocks):
            sums = vectors_at(batch, gate, step, block)
            for unit in range(hidden.n_units):
                value, sums[unit] = activate(sums[unit])
                hidden.values[block * hidden.n_units + unit] = without_tiny(value)

    return Kernel(forward, variant=activation)


@kernel
def _backward(batch: Batch, hidden: Tensor, gate: Steps, step: int) -> None:
    for block in range(batch.n_blocks):
        factors = vectors_at(batch, gate, step, block)
        for unit in range(hidden.n_units):
            i = block * hidden.n_units + unit
            factors[unit] = without_tiny(factors[unit] * hidden.gradient[i])
            hidden.gradient[i] = 0.0
