"""Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import Batch, Kernel, kernel
from mlprga.kernels.tensors import Tensor, Weights
from mlprga.networks.layers.activation import ACTIVATIONS
from mlprga.networks.layers.base import Arrays
from mlprga.networks.layers.cell import Cell, activated
from mlprga.networks.layers.steps import Steps, vectors_at, without_tiny
from mlprga.networks.layers.unrolling import Operand, Unrolling


@dataclass(frozen=True)
class LSTMCell(Cell):
    """carry = forget × carry + input × candidate, and hidden = output × activation(carry)."""

    keras_class = "LSTM"
    n_gates = 4
    n_states = 2

    recurrent_activation: str = "logistic"

    def predict(self, inputs: np.ndarray, states: Arrays, weights: Arrays) -> Arrays:
        hidden, carry = states
        sums = np.split(inputs @ weights[0] + hidden @ weights[1] + weights[2], 4, axis=1)
        input_gate = activated(self.recurrent_activation, sums[0])
        forget_gate = activated(self.recurrent_activation, sums[1])
        candidate = activated(self.activation, sums[2])
        output_gate = activated(self.recurrent_activation, sums[3])
        carry = forget_gate * carry + input_gate * candidate
        return [output_gate * activated(self.activation, carry), carry]

    def plan(
        self, unrolling: Unrolling, hidden: Operand, inputs: Operand, biases: Sequence[Weights]
    ) -> None:
        gates = unrolling.sums(range(4), [hidden, inputs], biases)
        factors = (unrolling.new_factors(), unrolling.new_factors())
        buffers = _LSTMBuffers._make((unrolling.hidden, unrolling.new_state(), *gates, *factors))
        forward = _forward_kernel(self.activation, self.recurrent_activation)
        unrolling.add(forward, _backward, buffers)


class _LSTMBuffers(NamedTuple):
    """The output gate's factors are for the hidden state, and the other gates' for the carry."""

    hidden: Tensor
    carry: Tensor
    input_gate: Steps
    forget_gate: Steps
    candidate: Steps
    output_gate: Steps
    kept: Steps  # the derivative of the carry by the one before
    shown: Steps  # the derivative of the hidden state by the carry


@cache
def _forward_kernel(activation: str, recurrent_activation: str) -> Kernel:
    activate = ACTIVATIONS[activation].with_slope
    open_gate = ACTIVATIONS[recurrent_activation].with_slope

    def forward(batch: Batch, buffers: _LSTMBuffers, step: int) -> None:
        n_units = buffers.hidden.n_units
        for block in range(batch.n_blocks):
            hidden = buffers.hidden.values[block * n_units :]
            carry = buffers.carry.values[block * n_units :]
            input_gate = vectors_at(batch, buffers.input_gate, step, block)
            forget_gate = vectors_at(batch, buffers.forget_gate, step, block)
            candidate = vectors_at(batch, buffers.candidate, step, block)
            output_gate = vectors_at(batch, buffers.output_gate, step, block)
            kept = vectors_at(batch, buffers.kept, step, block)
            shown = vectors_at(batch, buffers.shown, step, block)
            # Short loops let the processor work on several units at once.
            for unit in range(n_units):
                kept[unit], slope = open_gate(forget_gate[unit])
                forget_gate[unit] = slope * carry[unit]
            for unit in range(n_units):
                share, share_slope = open_gate(input_gate[unit])
                value, slope = activate(candidate[unit])
                input_gate[unit] = share_slope * value
                candidate[unit] = share * slope
                carry[unit] = without_tiny(kept[unit] * carry[unit] + share * value)
            for unit in range(n_units):
                share, share_slope = open_gate(output_gate[unit])
                value, slope = activate(carry[unit])
                output_gate[unit] = share_slope * value
                shown[unit] = share * slope
                hidden[unit] = without_tiny(share * value)

    return Kernel(forward, variant=f"{activation}_{recurrent_activation}")


@kernel
def _backward(batch: Batch, buffers: _LSTMBuffers, step: int) -> None:
    n_units = buffers.hidden.n_units
    for block in range(batch.n_blocks):
        of_hidden = buffers.hidden.gradient[block * n_units :]
        of_carry = buffers.carry.gradient[block * n_units :]
        input_gate = vectors_at(batch, buffers.input_gate, step, block)
        forget_gate = vectors_at(batch, buffers.forget_gate, step, block)
        candidate = vectors_at(batch, buffers.candidate, step, block)
        output_gate = vectors_at(batch, buffers.output_gate, step, block)
        kept = vectors_at(batch, buffers.kept, step, block)
        shown = vectors_at(batch, buffers.shown, step, block)
        for unit in range(n_units):
            error = without_tiny(of_carry[unit] + of_hidden[unit] * shown[unit])
            input_gate[unit] = without_tiny(input_gate[unit] * error)
            forget_gate[unit] = without_tiny(forget_gate[unit] * error)
            candidate[unit] = without_tiny(candidate[unit] * error)
            output_gate[unit] = without_tiny(output_gate[unit] * of_hidden[unit])
            of_carry[unit] = error * kept[unit]
            of_hidden[unit] = 0.0
