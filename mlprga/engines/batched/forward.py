"""The forward pass and the losses of every lane at once. Values are lanes × units × rows."""

from typing import Any

import keras
import numpy as np
from keras import ops

from mlprga.engines.batched.padding import LaneSettings, LaneWeights
from mlprga.engines.batched.supported import code_of
from mlprga.engines.embedding import FACTOR
from mlprga.networks.layers import ACTIVATIONS
from mlprga.networks.spec import Output
from mlprga.tables.encodings.scaling import FARTHEST


def scaled_inputs(matrix: Any, rows: Any, settings: LaneSettings) -> Any:
    """Take each lane's `rows` (lanes × rows) from the table, and apply its `Scaler.transform`."""
    n_lanes, n_rows = rows.shape
    has_pieces = settings.scalars.has_pieces > 0
    fill, centre, scale = (settings.scaling[:, i, :, None] for i in range(3))
    slope, start, gain, shift = (settings.pieces[:, i, :, None] for i in range(4))

    cells = ops.transpose(ops.take(matrix, rows, axis=0), (0, 2, 1))
    filled = ops.where(ops.isnan(cells), fill, cells)
    scaled = ops.clip((filled - centre) * scale, -FARTHEST, FARTHEST)
    scaled = ops.where(has_pieces, ops.softsign(scaled), scaled)
    scaled = ops.concatenate([scaled, _dense(scaled, settings.mixing, 0.0)], axis=1)
    n_columns = scaled.shape[1]

    # With all lanes' columns on one axis, one `take` gives every input its own lane's column.
    columns = ops.reshape(scaled, (n_lanes * n_columns, n_rows))
    sources = settings.sources + _positions(n_lanes) * n_columns
    inputs = ops.take(columns, sources, axis=0) * slope + start
    return ops.where(has_pieces, ops.clip(inputs, 0.0, 1.0), inputs) * gain + shift


def forward(
    inputs: Any,
    weights: LaneWeights,
    settings: LaneSettings,
    activations: tuple[str, ...],
    dropout_keys: Any = None,
) -> Any:
    """Return the logits. `activations` are all those that some lane may have.

    Dropout acts only if there are `dropout_keys`, one for each lane.
    """
    scalars = settings.scalars
    of_links, gains, *hidden, output_kernel, output_biases = weights
    embedded = _dense(inputs, of_links * settings.links, 0.0) * gains * FACTOR
    embedded = ops.pad(embedded, ((0, 0), (0, inputs.shape[1] - embedded.shape[1]), (0, 0)))
    values = ops.where(scalars.has_embedding > 0, embedded, inputs)
    last_hidden = 0.0  # for each lane, the values of its own last hidden layer
    for layer, (kernel, biases) in enumerate(zip(hidden[::2], hidden[1::2], strict=True)):
        values = _activate(_dense(values, kernel, biases), scalars.activation, activations)
        is_live = _positions(values.shape[1]) < settings.widths[:, layer, None, None]
        if dropout_keys is not None:
            is_live = is_live & _is_kept(dropout_keys, layer, values.shape, scalars.dropout)
            values = values / (1 - scalars.dropout)
        values = ops.where(is_live, values, 0.0)
        widened = ops.pad(values, ((0, 0), (0, output_kernel.shape[1] - values.shape[1]), (0, 0)))
        last_hidden = ops.where(ops.equal(scalars.depth, layer + 1), widened, last_hidden)
    return _dense(last_hidden, output_kernel, output_biases)


def row_losses(logits: Any, targets: Any, output: Output, loss_codes: Any) -> Any:
    """Return the loss of each row, as lanes × 1 × rows. Each lane has its own kind of loss."""
    if output == "softmax":
        classes = _positions(logits.shape[1]).astype("f4")
        one_hot = ops.cast(ops.equal(targets, classes), "float32")
        logarithms = ops.log_softmax(logits, axis=1)
        errors = ops.exp(logarithms) - one_hot
        log_loss = -ops.sum(one_hot * logarithms, axis=1, keepdims=True)
    else:
        errors = (ops.sigmoid(logits) if output == "sigmoid" else logits) - targets
        log_loss = ops.softplus(logits) - logits * targets
    absolute = ops.abs(errors) / (2 if output == "softmax" else 1)
    is_squared = ops.equal(loss_codes, code_of("loss", "squared_error"))
    error = ops.sum(ops.where(is_squared, 0.5 * errors * errors, absolute), axis=1, keepdims=True)
    return ops.where(ops.equal(loss_codes, code_of("loss", "log_loss")), log_loss, error)


def _positions(count: int) -> np.ndarray:
    """Return 0, 1, 2, ... as a column, which broadcasts along the axis of the units."""
    return np.arange(count, dtype=np.int32)[:, None]


def _dense(values: Any, kernel: Any, biases: Any) -> Any:
    return ops.einsum("lio,lir->lor", kernel, values) + biases


def _activate(sums: Any, codes: Any, names: tuple[str, ...]) -> Any:
    """Apply every one of the named activations, and let each lane keep that of its code."""
    values, *others = (keras.activations.get(ACTIVATIONS[name].keras_name)(sums) for name in names)
    for name, other in zip(names[1:], others, strict=True):
        values = ops.where(ops.equal(codes, code_of("activation", name)), other, values)
    return values


def _is_kept(keys: Any, layer: int, shape: tuple[int, ...], rate: Any) -> Any:
    """Return a dropout mask, from a hash of the lane's key, the layer, the row and the unit.

    A generator's draws would shift with the padding, and so depend on a network's neighbours.
    """
    of_rows = _hashed(_hashed(keys[:, None, None] + layer) + _positions(shape[2]).T)
    of_units = _hashed(of_rows + _positions(shape[1]))
    draws = ops.bitwise_and(ops.right_shift(of_units, 8), 2**24 - 1)
    return ops.cast(draws, "float32") >= rate * 2**24


def _hashed(values: Any) -> Any:
    """Mix the bits by two rounds of shift and multiply in int32, which wraps around."""
    for _ in range(2):
        high_bits = ops.bitwise_and(ops.right_shift(values, 16), 0xFFFF)
        values = ops.bitwise_xor(values, high_bits) * 0x45D9F3B
    return values
