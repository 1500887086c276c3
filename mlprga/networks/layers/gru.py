"""The gated recurrent unit (Cho et al., 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import Batch, Kernel, kernel
from mlprga.kernels.tensors import Tensor, Weights
from mlprga.networks.layers.activation import ACTIVATIONS
from mlprga.networks.layers.base import Arrays, Shape
from mlprga.networks.layers.cell import Cell, activated
from mlprga.networks.layers.steps import Steps, at_every_step, vectors_at, without_tiny
from mlprga.networks.layers.unrolling import Operand, Unrolling

_UPDATE_AND_RESET = range(2)
_CANDIDATE = range(2, 3)


@dataclass(frozen=True)
class GRUCell(Cell):
    """hidden = update × hidden + (1 − update) × candidate

    The reset gate scales what the candidate reads of the hidden state. With `reset_after` it does
    so after the recurrent kernel, which then has a row of biases of its own, and otherwise before.
    """

    keras_class = "GRU"
    n_gates = 3

    recurrent_activation: str = "logistic"
    reset_after: bool = True

    @property
    def bias_shape(self) -> Shape:
        return (2, 3 * self.units) if self.reset_after else (3 * self.units,)

    def predict(self, inputs: np.ndarray, states: Arrays, weights: Arrays) -> Arrays:
        (hidden,) = states
        biases = weights[2] if self.reset_after else (weights[2], 0)
        of_inputs = np.split(inputs @ weights[0] + biases[0], 3, axis=1)
        of_hidden = np.split(hidden @ weights[1] + biases[1], 3, axis=1)
        update = activated(self.recurrent_activation, of_inputs[0] + of_hidden[0])
        reset = activated(self.recurrent_activation, of_inputs[1] + of_hidden[1])
        if self.reset_after:
            recalled = reset * of_hidden[2]
        else:
            recalled = (reset * hidden) @ weights[1][:, 2 * self.units :]
        candidate = activated(self.activation, of_inputs[2] + recalled)
        return [update * hidden + (1 - update) * candidate]

    def plan(
        self, unrolling: Unrolling, hidden: Operand, inputs: Operand, biases: Sequence[Weights]
    ) -> None:
        update_gate, reset_gate = unrolling.sums(_UPDATE_AND_RESET, [hidden, inputs], biases)
        if self.reset_after:
            (recalled,) = unrolling.sums(_CANDIDATE, [hidden], biases[1:])
            (candidate,) = unrolling.sums(_CANDIDATE, [inputs], biases[:1])
            reset = _reset_after_kernel(self.recurrent_activation)
            unrolling.add(reset, _undo_after, candidate, reset_gate, recalled, self.units)
        else:
            scaled = unrolling.new_state()
            passed = unrolling.new_factors()
            reset = _reset_before_kernel(self.recurrent_activation)
            unrolling.add(reset, _undo_before, scaled, unrolling.hidden, reset_gate, passed)
            hidden = hidden._replace(
                values=at_every_step(scaled.values, self.units),
                gradient=at_every_step(scaled.gradient, self.units),
            )
            (candidate,) = unrolling.sums(_CANDIDATE, [hidden, inputs], biases)
        buffers = _GRUBuffers(unrolling.hidden, update_gate, candidate, unrolling.new_factors())
        update = _update_kernel(self.activation, self.recurrent_activation)
        unrolling.add(update, _undo_update, buffers)


class _GRUBuffers(NamedTuple):
    """What the update reads and writes."""

    hidden: Tensor
    update_gate: Steps
    candidate: Steps
    kept: Steps  # the share of the hidden state that stays


@cache
def _update_kernel(activation: str, recurrent_activation: str) -> Kernel:
    activate = ACTIVATIONS[activation].with_slope
    open_gate = ACTIVATIONS[recurrent_activation].with_slope

    def update(batch: Batch, buffers: _GRUBuffers, step: int) -> None:
        n_units = buffers.hidden.n_units
        for block in range(batch.n_blocks):
            hidden = buffers.hidden.values[block * n_units :]
            update_gate = vectors_at(batch, buffers.update_gate, step, block)
            candidate = vectors_at(batch, buffers.candidate, step, block)
            kept = vectors_at(batch, buffers.kept, step, block)
            for unit in range(n_units):
                share, share_slope = open_gate(update_gate[unit])
                value, slope = activate(candidate[unit])
                update_gate[unit] = share_slope * (hidden[unit] - value)
                candidate[unit] = (1 - share) * slope
                kept[unit] = share
                hidden[unit] = without_tiny(share * hidden[unit] + (1 - share) * value)

    return Kernel(update, variant=f"{activation}_{recurrent_activation}")


@kernel
def _undo_update(batch: Batch, buffers: _GRUBuffers, step: int) -> None:
    n_units = buffers.hidden.n_units
    for block in range(batch.n_blocks):
        of_hidden = buffers.hidden.gradient[block * n_units :]
        update_gate = vectors_at(batch, buffers.update_gate, step, block)
        candidate = vectors_at(batch, buffers.candidate, step, block)
        kept = vectors_at(batch, buffers.kept, step, block)
        for unit in range(n_units):
            error = without_tiny(of_hidden[unit])
            update_gate[unit] = without_tiny(update_gate[unit] * error)
            candidate[unit] = without_tiny(candidate[unit] * error)
            of_hidden[unit] = error * kept[unit]


@cache
def _reset_after_kernel(recurrent_activation: str) -> Kernel:
    open_gate = ACTIVATIONS[recurrent_activation].with_slope

    def reset_after(
        batch: Batch, candidate: Steps, gate: Steps, recalled: Steps, n_units: int, step: int
    ) -> None:
        """Add reset × recalled to the candidate's sums, and leave the factors for those."""
        for block in range(batch.n_blocks):
            sums = vectors_at(batch, candidate, step, block)
            reset_gate = vectors_at(batch, gate, step, block)
            values = vectors_at(batch, recalled, step, block)
            for unit in range(n_units):
                share, slope = open_gate(reset_gate[unit])
                sums[unit] += share * values[unit]
                reset_gate[unit] = slope * values[unit]
                values[unit] = share

    return Kernel(reset_after, variant=recurrent_activation)


@kernel
def _undo_after(
    batch: Batch, candidate: Steps, gate: Steps, recalled: Steps, n_units: int, step: int
) -> None:
    for block in range(batch.n_blocks):
        errors = vectors_at(batch, candidate, step, block)
        reset_gate = vectors_at(batch, gate, step, block)
        shares = vectors_at(batch, recalled, step, block)
        for unit in range(n_units):
            reset_gate[unit] = without_tiny(reset_gate[unit] * errors[unit])
            shares[unit] = without_tiny(shares[unit] * errors[unit])


@cache
def _reset_before_kernel(recurrent_activation: str) -> Kernel:
    open_gate = ACTIVATIONS[recurrent_activation].with_slope

    def reset_before(
        batch: Batch, scaled: Tensor, hidden: Tensor, gate: Steps, passed: Steps, step: int
    ) -> None:
        """Set scaled = reset × hidden, and leave the factors for that."""
        for block in range(batch.n_blocks):
            reset_gate = vectors_at(batch, gate, step, block)
            shares = vectors_at(batch, passed, step, block)
            for unit in range(hidden.n_units):
                i = block * hidden.n_units + unit
                shares[unit], slope = open_gate(reset_gate[unit])
                reset_gate[unit] = slope * hidden.values[i]
                scaled.values[i] = without_tiny(shares[unit] * hidden.values[i])

    return Kernel(reset_before, variant=recurrent_activation)


@kernel
def _undo_before(
    batch: Batch, scaled: Tensor, hidden: Tensor, gate: Steps, passed: Steps, step: int
) -> None:
    for block in range(batch.n_blocks):
        reset_gate = vectors_at(batch, gate, step, block)
        shares = vectors_at(batch, passed, step, block)
        for unit in range(hidden.n_units):
            i = block * hidden.n_units + unit
            reset_gate[unit] = without_tiny(reset_gate[unit] * scaled.gradient[i])
            hidden.gradient[i] += shares[unit] * scaled.gradient[i]
            scaled.gradient[i] = 0.0
