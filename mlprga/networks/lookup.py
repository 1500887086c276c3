"""Predicting many rows without multiplying their bins out.

What a column's bins add to a unit of the first layer is a piecewise-linear function of that
column. So a row needs one line segment for each column, however many bins there are. And it needs
none for a column in which it has the usual value, as most rows do for a one-hot category.

This is the only part of predicting that is compiled. It works in float64, so that it gives the
answers of the plain product to some twelve digits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlprga.kernels.calls import Memory
from mlprga.kernels.declarations import Doubles, Floats, Integers, kernel, subroutine
from mlprga.networks.layers import Dense
from mlprga.networks.network import Network
from mlprga.tables.encodings.scaling import Scaler

_INPUTS_FOR_A_LOOKUP = 8  # that could be multiplied out in the same time


class _Segments(NamedTuple):
    """Each column's segments, in order. Within one, the first layer's sums are linear."""

    starts: Integers  # of each column's segments, and the end of the last one's
    lower_ends: Doubles
    lines: Doubles  # for each segment, the units' intercepts and then their slopes
    usual_row: Doubles
    n_columns: int
    n_units: int


class LookupNetwork:
    """A network whose first layer is looked up. Its rows are `Scaler.before_pieces`, in float64.

    `usual_row` is any such row. The more cells other rows have in common with it, the quicker.
    """

    def __init__(self, network: Network, scaler: Scaler, usual_row: np.ndarray) -> None:
        assert scaler.pieces
        source = scaler.pieces.source
        slope, start, gain, _ = np.array(scaler.pieces[1:], float)
        weights, biases = network.dense_weights()[0]
        self._above = above_first_layer(network)
        self._usual_sums = scaler.pieces.apply(usual_row[None])[0] @ weights + biases

        # A piece adds its line at its lower end. At its upper end it swaps that for a constant.
        ends = np.concatenate([-start / slope, (1 - start) / slope])
        changes = np.block([[start, 1 - start], [slope, -slope]]) * np.tile(gain, 2)
        order = np.lexsort((ends, np.tile(source, 2)))
        pieces = order % len(source)
        self._segments = _Segments(
            starts=np.searchsorted(source[pieces], np.arange(len(usual_row) + 1)),
            lower_ends=ends[order],
            lines=np.empty((len(order), 2, len(biases))),
            usual_row=np.ascontiguousarray(usual_row),
            n_columns=len(usual_row),
            n_units=len(biases),
        )
        changes = changes.take(order, axis=1)
        Memory().run(_tabulate(self._segments, weights, pieces, *changes, np.empty(len(biases))))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The same as the network's own `predict` on the scaler's outputs."""
        sums = np.empty((len(rows), self._segments.n_units))
        found = np.empty(self._segments.n_columns, np.int64)
        rows = np.ascontiguousarray(rows)
        Memory().run(_look_up(sums, rows, len(rows), self._segments, self._usual_sums, found))
        return self._above.predict(sums, may_overwrite=True)


def is_worth_looking_up(network: Network, sample: np.ndarray, usual_row: np.ndarray) -> bool:
    """Whether lookups would be quicker than the product, for rows like those of the sample."""
    n_lookups = (sample != usual_row).sum(axis=1).mean()
    is_dense = isinstance(network.layers[0], Dense)
    return is_dense and n_lookups * _INPUTS_FOR_A_LOOKUP < network.n_inputs


def above_first_layer(network: Network) -> Network:
    """The network from the sums of its first layer on, which must be a dense one."""
    weights, biases = network.dense_weights()[0]
    rest = network.weights[weights.size + biases.size :]
    return replace(network, n_inputs=len(biases), layers=network.layers[1:], weights=rest)


@subroutine
def _line_at(segments: _Segments, column: int, value: float) -> Doubles:
    """The intercepts and slopes of the segment that a value lies in, by a binary search."""
    segment = segments.starts[column]
    count = segments.starts[column + 1] - segment
    while count > 1:
        half = count // 2
        segment += half * (segments.lower_ends[segment + half] <= value)
        count -= half
    return segments.lines[segment * 2 * segments.n_units :]


@kernel
def _tabulate(
    segments: _Segments,
    weights: Floats,
    pieces: Integers,
    intercept_changes: Doubles,
    slope_changes: Doubles,
    at_usual: Doubles,
) -> None:
    """Fill in the lines, such that each column's give zero at its usual value."""
    n_units = segments.n_units
    for column in range(segments.n_columns):
        first = segments.starts[column]
        for segment in range(first, segments.starts[column + 1]):
            line = segments.lines[2 * segment * n_units :]
            of_piece = weights[pieces[segment] * n_units :]
            for unit in range(n_units):
                line[unit] = intercept_changes[segment] * of_piece[unit]
                line[n_units + unit] = slope_changes[segment] * of_piece[unit]
            for cell in range(2 * n_units if segment > first else 0):
                line[cell] += line[cell - 2 * n_units]
        value = segments.usual_row[column]
        line = _line_at(segments, column, value)
        for unit in range(n_units):
            at_usual[unit] = line[unit] + line[n_units + unit] * value
        for segment in range(first, segments.starts[column + 1]):
            line = segments.lines[2 * segment * n_units :]
            for unit in range(n_units):
                line[unit] -= at_usual[unit]


@kernel
def _look_up(
    out: Doubles, rows: Doubles, n_rows: int, segments: _Segments, usual: Doubles, found: Integers
) -> None:
    """Set each row's sums: the `usual` ones, and a line for each column that is not as usual."""
    n_units = segments.n_units
    for row in range(n_rows):
        values = rows[row * segments.n_columns :]
        n_found = 0
        for column in range(segments.n_columns):
            found[n_found] = column
            n_found += values[column] != segments.usual_row[column]
        sums = out[row * n_units :]
        for unit in range(n_units):
            sums[unit] = usual[unit]
        for place in range(n_found):
            value = values[found[place]]
            line = _line_at(segments, found[place], value)
            for unit in range(n_units):
                sums[unit] += line[unit] + line[n_units + unit] * value
