"""A first dense layer over bins, by looking rows up in place of multiplying them out.

Whatever its weights, what a column's bins and cuts add to a unit is a piecewise-linear function of
that column. So for each batch it is tabulated at the ends of the bins, the *knots*, and a row
interpolates between two of them. That is the dense layer's own result, at a cost for each row that
does not grow with the number of bins.

The table is made for 16 units at a time, which keeps it in the processor's nearest cache. So here
a vector holds 16 units of one row or knot, and not 16 rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlprga.engines.cpu.knots import Knots, knots_of
from mlprga.kernels.declarations import (
    BLOCK,
    Batch,
    Floats,
    Integers,
    Vectors,
    intrinsic,
    kernel,
    subroutine,
)
from mlprga.kernels.tensors import Tensor, Weights, count_blocks, new_vectors
from mlprga.kernels.vectors import LANES, floor, load, maximum, minimum, store
from mlprga.networks.layers import Dense
from mlprga.networks.layers.base import LayerPlan, Shape
from mlprga.networks.network import Network
from mlprga.tables.encodings.scaling import Scaler

_FEWEST_BINS = 11  # for each column, on average: with fewer, multiplying them out is as quick


def looking_bins_up(network: Network, scaler: Scaler) -> Network:
    """The same function and weights, with a `BinnedDense` first layer if that is quicker.

    It then takes only the scaler's plain inputs, which come before the bins.
    """
    first = network.layers[0]
    n_plain = len(scaler.scale)
    if not isinstance(first, Dense) or first.units < BLOCK or scaler.n_outputs == n_plain:
        return network
    if scaler.n_mixed:  # their bins may reach beyond the plain input, which is clipped
        return network
    n_products = (scaler.n_outputs - n_plain) * first.units
    n_lookups = knots_of(scaler).n_columns * count_blocks(first.units) * BLOCK
    if n_products < _FEWEST_BINS * n_lookups:
        return network
    binned = BinnedDense(first.units, scaler=scaler)
    return replace(network, n_inputs=n_plain, layers=(binned, *network.layers[1:]))


@dataclass(frozen=True, kw_only=True)
class BinnedDense(Dense):
    """It has the weights of a dense layer over all the scaler's outputs, and is only trained."""

    scaler: Scaler

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return super().trainable_shapes([(self.scaler.n_outputs,)])

    def plan(self, plan: LayerPlan) -> None:
        super().plan(plan)  # for the plain inputs, whose weights are the kernel's first rows
        knots = knots_of(self.scaler)
        n_vectors = plan.n_blocks * knots.n_columns
        lookup = _Lookup(
            knots=knots,
            knots_below=np.zeros(n_vectors * BLOCK, np.int64),
            weights_below=new_vectors(n_vectors),
            weights_above=new_vectors(n_vectors),
            table=new_vectors(knots.n_knots),
            by_row=new_vectors(BLOCK),
            by_unit=new_vectors(BLOCK),
        )
        (inputs,) = plan.inputs
        kernel = plan.weights[0]
        plan.forward.append(_locate(inputs, lookup, lookup.weights_below, lookup.weights_above))
        plan.forward.append(_forward(plan.output, kernel, lookup))
        plan.backward.append(_backward(plan.output, kernel, inputs.n_units, lookup))


class _Lookup(NamedTuple):
    """The knots, and buffers for a batch."""

    knots: Knots
    knots_below: Integers  # for each block, column and row
    weights_below: Floats  # of that knot, in the interpolation
    weights_above: Floats  # of the next knot
    table: Vectors  # for each knot, 16 units
    by_row: Vectors  # for each row of a block, 16 units
    by_unit: Vectors  # the same, transposed


@kernel
def _locate(batch: Batch, inputs: Tensor, lookup: _Lookup, below: Vectors, above: Vectors) -> None:
    """Find the two knots around each value, and their weights."""
    knots = lookup.knots
    for block in range(batch.n_blocks):
        for column in range(knots.n_columns):
            values = inputs.values[block * inputs.n_units + knots.columns[column]]
            first = knots.starts[column]
            n_bins = knots.starts[column + 1] - first - 1
            position = 0.0  # how many bins lie below, and the part of its own
            for knot in range(first, first + n_bins):
                part = (values - knots.values[knot]) * knots.slopes[knot]
                position += minimum(maximum(part, 0), 1)
            whole_bins = minimum(floor(position), n_bins - 1)
            vector = block * knots.n_columns + column
            below[vector] = whole_bins  # for a moment, so that they can be read one by one
            for cell in range(vector * BLOCK, (vector + 1) * BLOCK):
                lookup.knots_below[cell] = first + int(lookup.weights_below[cell])
            above[vector] = position - whole_bins
            below[vector] = 1 - above[vector]


@kernel
def _forward(batch: Batch, output: Tensor, weights: Weights, lookup: _Lookup) -> None:
    """Add what the bins give to the output."""
    knots = lookup.knots
    table = lookup.table
    for start in range(0, output.n_units, BLOCK):
        first = min(start, output.n_units - BLOCK)  # the last 16 units overlap those before them
        for knot in range(knots.n_knots):
            table[knot] = 0.0
        rises = knots.rises
        for term in range(rises.n_terms):
            of_bin = load(weights.values, rises.columns[term] * output.n_units + first)
            table[rises.rows[term]] += rises.factors[term] * of_bin
        for i in range(knots.n_later):
            table[knots.later[i]] += table[knots.later[i] - 1]
        for block in range(batch.n_blocks):
            _interpolate(lookup, block * knots.n_columns * BLOCK)
            _transpose(lookup.by_unit, lookup.by_row)
            for unit in range(start - first, BLOCK):
                output.values[block * output.n_units + first + unit] += lookup.by_unit[unit]


@subroutine
def _interpolate(lookup: _Lookup, first_cell: int) -> None:
    """Fill `by_row` from the table, two rows at a time, so that no sum waits for the last."""
    for row in range(0, BLOCK, 2):
        even_below = even_above = odd_below = odd_above = 0.0
        for column in range(lookup.knots.n_columns):
            cell = first_cell + column * BLOCK + row
            even = lookup.table[lookup.knots_below[cell] :]
            odd = lookup.table[lookup.knots_below[cell + 1] :]
            even_below += lookup.weights_below[cell] * even[0]
            even_above += lookup.weights_above[cell] * even[1]
            odd_below += lookup.weights_below[cell + 1] * odd[0]
            odd_above += lookup.weights_above[cell + 1] * odd[1]
        lookup.by_row[row] = even_below + even_above
        lookup.by_row[row + 1] = odd_below + odd_above


@kernel
def _backward(
    batch: Batch, output: Tensor, weights: Weights, n_plain: int, lookup: _Lookup
) -> None:
    """Set the gradient of the bins' weights, by each step of `_forward` in reverse."""
    knots = lookup.knots
    table = lookup.table
    for i in range(n_plain * output.n_units, weights.size):
        weights.gradient[i] = 0
    for start in range(0, output.n_units, BLOCK):
        first = min(start, output.n_units - BLOCK)
        for knot in range(knots.n_knots):
            table[knot] = 0.0
        for block in range(batch.n_blocks):
            errors = output.gradient[block * output.n_units + first :]
            for unit in range(start - first):
                errors[unit] = 0.0  # those units are done
            _transpose(lookup.by_row, errors)
            for row in range(BLOCK):
                error = lookup.by_row[row]
                for column in range(knots.n_columns):
                    cell = (block * knots.n_columns + column) * BLOCK + row
                    pair = table[lookup.knots_below[cell] :]
                    pair[0] += lookup.weights_below[cell] * error
                    pair[1] += lookup.weights_above[cell] * error
        for i in range(knots.n_later - 1, -1, -1):
            table[knots.later[i] - 1] += table[knots.later[i]]
        rises = knots.rises
        for term in range(rises.n_terms):
            cell = rises.columns[term] * output.n_units + first
            added = rises.factors[term] * table[rises.rows[term]]
            store(weights.gradient, cell, load(weights.gradient, cell) + added)


@intrinsic
def _transpose(e: Any, out: Vectors, source: Vectors) -> None:
    """Transpose 16 vectors, as four squares of 8 by 8."""
    for row in (0, LANES):
        for lane in (0, LANES):
            square = [e.load(e.at(source, (row + i) * BLOCK + lane), LANES) for i in range(LANES)]
            for i, values in enumerate(e.transposed(square)):
                e.store(values, e.at(out, (lane + i) * BLOCK + row))
