"""Reading a batch's rows from the table into tensors, and writing its outputs back."""

import numpy as np

from mlprga.engines.cpu.planner import input_tensor
from mlprga.engines.training_set import TrainingSet
from mlprga.kernels.declarations import BLOCK, Batch, Call, Floats, Integers, kernel
from mlprga.kernels.tensors import Tensor
from mlprga.kernels.vectors import absolute, first_rows, maximum, minimum, take, take_all, where
from mlprga.tables.encodings.scaling import FARTHEST


def read_training_set(
    training_set: TrainingSet, inputs: Tensor, targets: Tensor, row_weights: Tensor
) -> list[Call]:
    """The calls that fill these tensors, scaling the inputs as `Scaler.transform` does.

    If `inputs` has fewer units than the scaler gives, it gets the first ones.
    """
    matrix = training_set.matrix
    scaler = training_set.scaler
    columns = inputs
    if scaler.pieces:
        columns = input_tensor(len(row_weights.values), len(scaler.scale) + scaler.n_mixed)
    # With a scale of zero, the mixed columns start from nothing.
    scaling = np.pad([scaler.fill, scaler.centre, scaler.scale], ((0, 0), (0, scaler.n_mixed)))
    calls = [
        read_inputs(columns, matrix, matrix.shape[1]),
        _scale(columns, *scaling, FARTHEST, bool(scaler.pieces)),
        read_targets(targets, training_set.targets),
        read_row_weights(row_weights, training_set.weights),
    ]
    if scaler.mixing is not None:
        read, mixed = np.argwhere(scaler.mixing).T.astype(np.int64, order="C")
        factors = scaler.mixing[read, mixed]
        calls.append(_mix(columns, read, mixed + len(scaler.scale), factors, len(factors)))
    if scaler.pieces:
        source, *numbers = scaler.pieces
        calls.append(_piecewise(inputs, columns, source.astype(np.int64), *numbers))
    return calls


def read_targets(targets: Tensor, table: np.ndarray) -> Call:
    """The call that reads a column for each unit, or else makes class numbers one-hot.

    A row may have several class numbers, as for the steps of a sequence.
    """
    table = np.ascontiguousarray(table)
    n_columns = table.size // len(table)
    if n_columns < targets.n_units:
        return _read_classes(targets, table, n_columns, targets.n_units // n_columns)
    return _read_columns(targets, table)


@kernel
def read_inputs(batch: Batch, inputs: Tensor, table: Floats, width: int) -> None:
    """`table` is `widened`. Its spare columns spill into the next block, which is read later."""
    for block in range(batch.n_blocks):
        take_all(inputs.values[block * inputs.n_units :], table, width, batch.rows[block * BLOCK :])


@kernel
def _scale(
    batch: Batch,
    columns: Tensor,
    fill: Floats,
    centre: Floats,
    scale: Floats,
    limit: float,
    has_softsign: bool,
) -> None:
    for block in range(batch.n_blocks):
        values = columns.values[block * columns.n_units :]
        for unit in range(columns.n_units):
            filled = where(values[unit] != values[unit], fill[unit], values[unit])
            scaled = minimum(maximum((filled - centre[unit]) * scale[unit], -limit), limit)
            values[unit] = scaled / (1 + absolute(scaled)) if has_softsign else scaled


@kernel
def _mix(
    batch: Batch, columns: Tensor, read: Integers, mixed: Integers, factors: Floats, n_terms: int
) -> None:
    """Add each term, a factor × the column that it reads, to its mixed column."""
    for block in range(batch.n_blocks):
        values = columns.values[block * columns.n_units :]
        for term in range(n_terms):
            values[mixed[term]] += factors[term] * values[read[term]]


@kernel
def _piecewise(
    batch: Batch,
    inputs: Tensor,
    columns: Tensor,
    source: Integers,
    slope: Floats,
    start: Floats,
    gain: Floats,
    shift: Floats,
) -> None:
    """The same as `PiecewiseLinear.apply`."""
    for block in range(batch.n_blocks):
        for unit in range(inputs.n_units):
            column = columns.values[block * columns.n_units + source[unit]]
            ramp = minimum(maximum(column * slope[unit] + start[unit], 0), 1)
            inputs.values[block * inputs.n_units + unit] = ramp * gain[unit] + shift[unit]


@kernel
def _read_columns(batch: Batch, targets: Tensor, table: Floats) -> None:
    width = targets.n_units
    for block in range(batch.n_blocks):
        rows = batch.rows[block * BLOCK :]
        for unit in range(width):
            targets.values[block * width + unit] = take(table[unit:], width, rows)


@kernel
def _read_classes(
    batch: Batch, targets: Tensor, table: Floats, n_columns: int, n_classes: int
) -> None:
    for block in range(batch.n_blocks):
        for column in range(n_columns):
            labels = take(table[column:], n_columns, batch.rows[block * BLOCK :])
            one_hot = targets.values[block * targets.n_units + column * n_classes :]
            for label in range(n_classes):
                one_hot[label] = where(labels == label, 1, 0)


@kernel
def read_row_weights(batch: Batch, row_weights: Tensor, weights: Floats) -> None:
    """They are divided by the batch's rows, and are zero for those that only fill up a block."""
    for block in range(batch.n_blocks):
        given = take(weights, 1, batch.rows[block * BLOCK :])
        is_real = first_rows(batch.n_rows - block * BLOCK)
        row_weights.values[block] = where(is_real, given * (1 / batch.n_rows), 0)


@kernel
def write_outputs(batch: Batch, table: Floats, outputs: Floats, n_units: int) -> None:
    """Copy the values of a tensor to the batch's rows of a table."""
    for row in range(batch.n_rows):
        cells = outputs[row // BLOCK * n_units * BLOCK + row % BLOCK :]
        for unit in range(n_units):
            table[batch.rows[row] * n_units + unit] = cells[unit * BLOCK]
