"""A first dense layer over bins, by looking rows up in place of multiplying them out.

Whatever its weights, what a column's bins and cuts add to a unit is a piecewise-linear function of that column. So
for each batch it is tabulated at the ends of the bins, the *knots*, and a row interpolates between two of them. That
is the dense layer's own result, at a cost for each row that does not grow with the number of bins.

The table is made for 16 units at a time, which keeps it in the processor's nearest cache.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.batches import aligned_zeros, whole
from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import ZERO, fill
from mlprga.engines.cpu.products import Matrix, combine, correlate
from mlprga.engines.cpu.simd import BLOCK, LANES, Blocks, Emitter, emitted, gather_tile, index
from mlprga.tables.encodings.scaling import Scaler

_ROWS_AT_ONCE = 4  # whose running sums stay in registers
_FEWEST_BINS = 11  # for each column, on average: with fewer, multiplying them out is as quick


class Terms(NamedTuple):
    """A sparse matrix: row `targets[i]` of the result has `factors[i]` × row `sources[i]`."""

    targets: np.ndarray
    sources: np.ndarray
    factors: np.ndarray


class Knots(NamedTuple):
    """Of all columns that have bins, one column after another."""

    columns: np.ndarray
    ends: np.ndarray  # where each column's knots begin, and the last one's end
    values: np.ndarray  # in the units of the column's own input
    slopes: np.ndarray  # 1 / the distance to the next
    rises: Terms  # from the layer's weights to the rise at each knot
    totals: Terms  # from those to their running totals, in place


class BinnedDense(NamedTuple):
    """The knots, and buffers for a batch. Without knots, the layer is multiplied out like any other."""

    n_plain: int  # the inputs before the bins
    knots: Knots
    places: np.ndarray  # for each block, column and row: the knot below it
    weights_below: np.ndarray  # of that knot, in the interpolation
    weights_above: np.ndarray  # of the next
    table: np.ndarray  # knots × 16 units
    by_row: np.ndarray  # 16 rows × 16 units
    by_unit: np.ndarray  # the same, turned
    counting: np.ndarray  # 0 to 15


def binned_dense(
    scaler: Scaler, n_units: int, batch_size: int, may_look_up: bool = True
) -> BinnedDense:
    n_plain, knots = len(scaler.scale), _knots_of(scaler)
    n_products, n_lookups = (
        (scaler.n_outputs - n_plain) * n_units,
        len(knots.columns) * whole(n_units, BLOCK),
    )
    if not may_look_up or n_units < BLOCK or n_products < _FEWEST_BINS * n_lookups:
        knots = _knots_of(None)
    size = whole(batch_size, BLOCK) * len(knots.columns)
    below, above, table, by_row, by_unit = (
        aligned_zeros(1, n_cells)[0]
        for n_cells in (size, size, len(knots.values) * BLOCK, BLOCK**2, BLOCK**2)
    )
    places, counting = np.zeros(size, np.int64), np.arange(BLOCK, dtype=np.int64)
    return BinnedDense(n_plain, knots, places, below, above, table, by_row, by_unit, counting)


@lru_cache(maxsize=64)  # candidates share their folds' scalers
def _knots_of(scaler: Scaler | None) -> Knots:
    columns, ends, values, slopes, rises = [], [0], [], [], []
    if scaler and (pieces := scaler.pieces):
        source, slope, start, gain, shift = (
            pieces.source,
            *(np.asarray(each, float) for each in pieces[1:]),
        )
        inputs = np.arange(len(scaler.scale), len(source))
        for column in np.unique(source[inputs]):
            own = inputs[source[inputs] == column]
            # A bin's upper end is the next one's lower end, but for rounding.
            at = np.sort(np.concatenate([-start[own], 1 - start[own]]) / np.tile(slope[own], 2))
            at = at[np.diff(at, prepend=-np.inf) > 1e-5]
            outputs = (
                np.clip(at[:, None] * slope[own] + start[own], 0, 1).round(4) * gain[own]
                + shift[own]
            )
            steps = np.diff(outputs, axis=0, prepend=0)
            knot, piece_number = np.nonzero(steps)
            rises.append((ends[-1] + knot, own[piece_number], steps[knot, piece_number]))
            values.append((at * slope[column] + start[column]) * gain[column] + shift[column])
            slopes.append(np.append(1 / np.diff(values[-1]), 0))
            columns.append(column)
            ends.append(ends[-1] + len(at))
        if columns:  # the biases follow the last input's weights, and are the same at every knot of one column
            rises.append((np.array([0]), [len(source)], [1.0]))
    later = np.setdiff1d(np.arange(ends[-1]), ends)
    # The columns take turns, so that no sum waits for the one just before it.
    later = later[
        np.argsort(later - np.array(ends)[np.searchsorted(ends, later) - 1], kind="stable")
    ]
    return Knots(
        np.array(columns, np.int64),
        np.array(ends, np.int64),
        _joined(values, f32),
        _joined(slopes, f32),
        Terms(
            *(
                _joined([each[i] for each in rises], kind)
                for i, kind in enumerate((np.int64, np.int64, f32))
            )
        ),
        Terms(later.astype(np.int64), later.astype(np.int64) - 1, np.ones(len(later), f32)),
    )


def _joined(parts: list[Any], dtype: Any) -> np.ndarray:
    return np.concatenate([[], *parts]).astype(dtype)


@emitted
def _add_terms(
    e: Emitter,
    out: Any,
    out_step: Any,
    source: Any,
    source_step: Any,
    terms: Any,
    first: Any,
    step: Any,
    count: Any,
) -> None:
    """out += terms @ source, for 16 units. It takes `count` terms from the `first`, forwards or backwards."""
    terms = Terms(*terms)
    with e.loop(count) as i:
        term = e.ir.add(first, e.ir.mul(i, step))
        target = e.at(out, e.ir.load(e.at(terms.targets, term)), out_step)
        values = e.load(e.at(source, e.ir.load(e.at(terms.sources, term)), source_step), BLOCK)
        e.add_product_to(target, e.spread(terms.factors, term), values)


@emitted
def _locate(e: Emitter, out: Any, values: Any, knots: Any, slopes: Any, n_bins: Any) -> None:
    """For a block of one column: how many bins lie below each value, and the part of its own."""
    total, block = e.zeros(BLOCK), e.load(values, BLOCK)
    with e.loop(n_bins) as i:
        part = e.ir.fmul(e.ir.fsub(block, e.spread(knots, i)), e.spread(slopes, i))
        e.ir.store(e.ir.fadd(e.ir.load(total), e.clipped(part, 0, 1)), total)
    e.store(e.ir.load(total), out)


def _neighbours(e: Emitter, layer: BinnedDense, cell: Any) -> list[tuple[Any, Any]]:
    """The table's two rows around one value, each with its weight."""
    below = e.at(layer.table, e.ir.load(e.at(layer.places, cell)), BLOCK)
    return [
        (below, e.spread(layer.weights_below, cell)),
        (e.at(below, BLOCK), e.spread(layer.weights_above, cell)),
    ]


@emitted
def _interpolate(e: Emitter, layer: Any, first_cell: Any, n_columns: Any) -> None:
    """From `table` to `by_row`."""
    layer = BinnedDense(*layer)
    with e.loop(index(BLOCK // _ROWS_AT_ONCE)) as group:
        rows = [
            e.ir.add(e.ir.mul(group, index(_ROWS_AT_ONCE)), index(i)) for i in range(_ROWS_AT_ONCE)
        ]
        totals = [e.zeros(BLOCK) for _ in rows]
        with e.loop(n_columns) as column:
            cell = e.ir.add(first_cell, e.ir.mul(column, index(BLOCK)))
            for row, total in zip(rows, totals, strict=True):
                for values, weight in _neighbours(e, layer, e.ir.add(cell, row)):
                    e.add_product(total, weight, e.load(values, BLOCK))
        for row, total in zip(rows, totals, strict=True):
            e.store(e.ir.load(total), e.at(layer.by_row, row, BLOCK))


@emitted
def _share_out(e: Emitter, layer: Any, first_cell: Any, n_columns: Any) -> None:
    """The reverse: add the gradient in `by_row` to the `table`."""
    layer = BinnedDense(*layer)
    with e.loop(index(BLOCK)) as row:
        gradient, cell = e.load(e.at(layer.by_row, row, BLOCK), BLOCK), e.ir.add(first_cell, row)
        with e.loop(n_columns) as column:
            for values, weight in _neighbours(
                e, layer, e.ir.add(cell, e.ir.mul(column, index(BLOCK)))
            ):
                e.add_product_to(values, weight, gradient)


@piece
def _turn(out: np.ndarray, tile: np.ndarray, counting: np.ndarray) -> None:
    for start in range(0, BLOCK, LANES):
        gather_tile((out, start, tile, BLOCK, counting, start))


@piece
def _find_places(layer: BinnedDense, inputs: Blocks, n_blocks: int) -> None:
    knots, cell = layer.knots, 0
    for block in range(n_blocks):
        for i in range(len(knots.columns)):
            first, n_bins = knots.ends[i], knots.ends[i + 1] - knots.ends[i] - 1
            values = inputs.cells[block * inputs.block_step + knots.columns[i] * BLOCK :]
            places, below, above = (
                layer.places[cell:],
                layer.weights_below[cell:],
                layer.weights_above[cell:],
            )
            _locate((above, values, knots.values[first:], knots.slopes[first:], n_bins))
            for row in range(BLOCK):
                whole_bins = min(np.int64(above[row]), n_bins - 1)
                places[row] = first + whole_bins
                above[row] -= f32(whole_bins)
                below[row] = f32(1) - above[row]
            cell += BLOCK


@piece
def through_bins(
    layer: BinnedDense, inputs: Blocks, sums: Blocks, n_out: int, weights: np.ndarray, n_blocks: int
) -> None:
    """`inputs` has only the plain ones."""
    rises, totals, n_columns = layer.knots.rises, layer.knots.totals, len(layer.knots.columns)
    combine(sums, n_out, inputs, layer.n_plain, Matrix(weights, np.int64(1), n_out), n_blocks)
    _find_places(layer, inputs, n_blocks)
    for new in range(0, n_out, BLOCK):
        first = min(new, n_out - BLOCK)  # the last 16 units overlap those before them
        fill(layer.table, ZERO)
        _add_terms((layer.table, BLOCK, weights[first:], n_out, rises, 0, 1, len(rises.factors)))
        _add_terms((layer.table, BLOCK, layer.table, BLOCK, totals, 0, 1, len(totals.factors)))
        for block in range(n_blocks):
            _interpolate((layer, block * n_columns * BLOCK, n_columns))
            _turn(layer.by_unit, layer.by_row, layer.counting)
            added, out = (
                layer.by_unit[(new - first) * BLOCK :],
                sums.cells[block * sums.block_step + new * BLOCK :],
            )
            for i in range(len(added)):
                out[i] += added[i]


@piece
def bins_gradient(
    layer: BinnedDense,
    inputs: Blocks,
    sums: Blocks,
    n_out: int,
    gradient: np.ndarray,
    n_blocks: int,
) -> None:
    """`sums` holds their gradient, and `gradient` is the whole layer's. Each step of `through_bins`, in reverse."""
    knots, n_columns = layer.knots, len(layer.knots.columns)
    to_weights = Terms(knots.rises.sources, knots.rises.targets, knots.rises.factors)
    to_rises, n_totals = (
        Terms(knots.totals.sources, knots.totals.targets, knots.totals.factors),
        len(knots.totals[0]),
    )
    correlate(gradient, inputs, layer.n_plain, sums, n_out, n_blocks)
    of_bins = gradient[layer.n_plain * n_out :]
    fill(of_bins, ZERO)
    for new in range(0, n_out, BLOCK):
        first = min(new, n_out - BLOCK)
        fill(layer.table, ZERO)
        for block in range(n_blocks):
            tile = sums.cells[block * sums.block_step + first * BLOCK :]
            fill(tile[: (new - first) * BLOCK], ZERO)  # those units are done
            _turn(layer.by_row, tile, layer.counting)
            _share_out((layer, block * n_columns * BLOCK, n_columns))
        _add_terms((layer.table, BLOCK, layer.table, BLOCK, to_rises, n_totals - 1, -1, n_totals))
        _add_terms(
            (gradient[first:], n_out, layer.table, BLOCK, to_weights, 0, 1, len(to_weights.factors))
        )
