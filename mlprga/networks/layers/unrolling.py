"""What all recurrent cells share: the matrix products of a step, and the loop over the steps.

A cell says which *operands* each of its gates reads, and adds kernels for what it does to the
gates' sums. `Unrolling` repeats those calls for each step, and goes back through time.

A step's operands are copied side by side, through their dropout masks, with a 1 for each bias. One
product then gives the sums of several gates, and another gives the gradient of all their weights.

A gate's one buffer holds three things in turn. The product leaves the sums there. The cell's
forward kernel replaces each by its *factor*: the derivative, by that sum, of the state that it
feeds. The backward kernel multiplies that by the state's gradient, which gives the sum's gradient.
So backward kernels are the same for every activation.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Call, Floats, Kernel, Vectors, kernel
from mlprga.kernels.products import Matrix, matmul, outer_product
from mlprga.kernels.tensors import Tensor, Weights, new_tensor, new_vectors
from mlprga.networks.layers.base import LayerPlan
from mlprga.networks.layers.spatial_dropout import new_mask
from mlprga.networks.layers.steps import StepCall, Steps, at_every_step, clear, new_steps, transfer


class Operand(NamedTuple):
    """What gates read through one matrix of weights: the inputs, or a state."""

    values: Steps
    gradient: Steps | None  # which is added to; None if it is not needed
    width: int
    weights: Weights  # `width` rows, each with the columns of every gate
    masks: list[Steps]  # for each gate; without a mask of its own, it has the same as the others


class Unrolling:
    """The calls of one recurrent layer, gathered for one step and then repeated for all.

    The cell calls `sums` and `add` in the order of its forward pass. Going forward, its kernels
    must set `hidden.values`. Going back, they find the gradient of that in `hidden.gradient`, and
    must leave there what reaches the step before by any other way than through the products.
    """

    def __init__(self, plan: LayerPlan, units: int, n_gates: int) -> None:
        self.units = units
        self._forward: list[StepCall] = []
        self._backward: list[StepCall] = []
        self._plan = plan
        self._n_gates = n_gates
        self._n_steps, n_inputs = plan.input_shapes[0]
        self._ones = at_every_step(new_vectors(max(n_inputs, units)), 0)
        self._ones.cells.fill(1)
        self._after_backward: list[Call] = []
        self._states: list[Tensor] = []
        self.hidden = self.new_state()

    def new_state(self) -> Tensor:
        """Make a tensor of `units` whose values and gradient start each pass at zero."""
        self._states.append(new_tensor(self._plan.n_blocks, self.units))
        return self._states[-1]

    def new_factors(self) -> Steps:
        """Make a buffer in which each step keeps `units` vectors for the backward pass."""
        return new_steps(self._n_steps, self._plan.n_blocks, self.units)

    def new_masks(self, width: int, rate: float, is_for_each_gate: bool) -> list[Steps]:
        """Make each gate's dropout mask for an operand. A row keeps it through all its steps."""
        if not rate:
            return [self._ones] * self._n_gates
        masks = []
        for _ in range(self._n_gates if is_for_each_gate else 1):
            mask, draw = new_mask(self._plan, width, rate)
            self._plan.forward.append(draw)
            masks.append(at_every_step(mask, width))
        return masks if is_for_each_gate else masks * self._n_gates

    def add(self, forward: Kernel, backward: Kernel, *arguments: Any) -> None:
        """Add a kernel to each pass. Both take these arguments, and then the step."""
        self._forward.append(partial(forward, *arguments))
        self._backward.insert(0, partial(backward, *arguments))

    def sums(
        self, gates: range, operands: Sequence[Operand], biases: Sequence[Weights]
    ) -> list[Steps]:
        """Add the calls that work out these gates' sums, and return the buffer of each gate.

        Operands that need no gradient must come last.
        """
        if all(each.masks[gates[0]] is each.masks[gates[-1]] for each in operands):
            return self._add_product(gates, operands, biases)
        apart = [range(gate, gate + 1) for gate in gates]
        return [self._add_product(each, operands, biases)[0] for each in apart]

    def _add_product(
        self, gates: range, operands: Sequence[Operand], biases: Sequence[Weights]
    ) -> list[Steps]:
        """Add one matrix product, for gates that have the same masks."""
        widths = [each.width for each in operands]
        n_in = sum(widths) + len(biases)
        n_out = len(gates) * self.units
        n_backward = sum(each.width for each in operands if each.gradient)
        sources = new_steps(self._n_steps, self._plan.n_blocks, n_in)
        sources.cells.fill(1)  # which stays for the biases
        sums = new_steps(self._n_steps, self._plan.n_blocks, n_out)
        errors = at_every_step(new_vectors(self._plan.n_blocks * n_backward), n_backward)
        product = _Product(
            sources.cells,
            sums.cells,
            errors.cells,
            _new_matrix(n_in, n_out),
            _new_matrix(n_in, n_out),
            np.zeros(max(n_in, n_out), np.float32),
            n_backward,
        )
        self._after_backward.append(_weights_gradient(product, self._n_steps))
        self._gather_weights(product, gates[0], [*(each.weights for each in operands), *biases])

        backward: list[StepCall] = [partial(_multiply, product, True)] if n_backward else []
        first = 0
        for values, gradient, width, _, masks in operands:
            mask = masks[gates[0]]
            source = sources.from_unit(first)
            self._forward.append(partial(transfer, source, values, mask, width, False))
            if gradient:
                error = errors.from_unit(first)
                backward.append(partial(transfer, gradient, error, mask, width, True))
            first += width
        self._forward.append(partial(_multiply, product, False))
        self._backward[:0] = backward
        return [sums.from_unit(unit) for unit in range(0, n_out, self.units)]

    def _gather_weights(self, product: "_Product", first_gate: int, arrays: list[Weights]) -> None:
        """Copy the gates' columns of these arrays into one matrix, and their gradient back."""
        own_stride = product.weights.input_step
        n_columns = product.weights.n_out
        stride = self._n_gates * self.units
        column = first_gate * self.units
        start = 0
        for array in arrays:
            n_rows = array.size // stride
            values = (product.weights.cells[start:], own_stride, array.values[column:], stride)
            gradient = (array.gradient[column:], stride, product.gradient.cells[start:], own_stride)
            self._plan.forward.append(_copy_matrix(*values, n_rows, n_columns))
            self._after_backward.append(_copy_matrix(*gradient, n_rows, n_columns))
            start += n_rows * own_stride

    def repeat(self, output: Steps, output_gradient: Steps, output_steps: range) -> None:
        """Add every step's calls to the layer's plan. At `output_steps`, `hidden` is put out."""
        plan = self._plan
        hidden = at_every_step(self.hidden.values, self.units)
        hidden_gradient = at_every_step(self.hidden.gradient, self.units)
        put_out = partial(transfer, output, hidden, self._ones, self.units, False)
        take_in = partial(transfer, hidden_gradient, output_gradient, self._ones, self.units, True)
        for state in self._states:
            plan.forward.append(clear(state.values, self.units))
            plan.backward.append(clear(state.gradient, self.units))
        for step in range(self._n_steps):
            plan.forward += [call(step) for call in self._forward]
            if step in output_steps:
                plan.forward.append(put_out(step))
        for step in reversed(range(self._n_steps)):
            if step in output_steps:
                plan.backward.append(take_in(step))
            plan.backward += [call(step) for call in self._backward]
        plan.backward += self._after_backward


class _Product(NamedTuple):
    """The buffers of one matrix product that is taken at every step."""

    sources: Vectors  # time-major: the operands side by side
    sums: Vectors  # time-major: the gates side by side
    errors: Vectors  # the gradient of the first `n_backward` sources, at the step in hand
    weights: Matrix
    gradient: Matrix
    zeros: Floats
    n_backward: int


def _new_matrix(n_in: int, n_out: int) -> Matrix:
    """Each row takes an odd number of cache lines, so that a column spreads over the cache."""
    n_lines = -(-n_out // BLOCK) | 1
    return Matrix(new_vectors(n_in * n_lines).ravel(), n_in, n_out, n_lines * BLOCK, 1)


@kernel
def _copy_matrix(
    out: Floats, out_stride: int, source: Floats, source_stride: int, n_rows: int, n_columns: int
) -> None:
    for row in range(n_rows):
        for column in range(n_columns):
            out[row * out_stride + column] = source[row * source_stride + column]


@kernel
def _multiply(batch: Batch, product: _Product, is_backward: bool, step: int) -> None:
    """Set a step's sums, or backward its errors. One kernel does both, to compile once."""
    matrix = product.weights
    source = product.sources[step * batch.n_blocks * matrix.n_in :]
    out = product.sums[step * batch.n_blocks * matrix.n_out :]
    if is_backward:
        source = out
        out = product.errors
        matrix = Matrix(
            matrix.cells, matrix.n_out, product.n_backward, matrix.output_step, matrix.input_step
        )
    matmul(out, source, matrix, batch.n_blocks, product.zeros, False)


@kernel
def _weights_gradient(batch: Batch, product: _Product, n_steps: int) -> None:
    """To this one product, the steps are so many more blocks."""
    outer_product(product.gradient, product.sources, product.sums, n_steps * batch.n_blocks, False)
