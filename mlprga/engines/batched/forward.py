"""The forward pass and the losses of every lane at once. Values are lanes × units × rows."""

from typing import Any

import keras
import numpy as np
from keras import ops

from mlprga.engines.batched.padding import ACTIVATION_NAMES, Numbers, Settings, Weights
from mlprga.networks.activations import ACTIVATIONS
from mlprga.networks.spec import LOSSES, Output
from mlprga.tables.encodings.scaling import FARTHEST

_LOG_LOSS, _SQUARED_ERROR = map(LOSSES.index, ("log_loss", "squared_error"))


def numbers_of(settings: Settings) -> Numbers:
    """Each as lanes × 1 × 1."""
    return Numbers(*(settings.numbers[:, i, None, None] for i in range(len(Numbers._fields))))


def inputs_of(matrix: Any, rows: Any, settings: Settings) -> Any:
    """`Scaler.transform` of each lane's rows."""
    (n_lanes, n_rows), n_columns, has_pieces = (
        rows.shape,
        matrix.shape[1],
        numbers_of(settings).has_pieces > 0,
    )
    fill, centre, scale = (settings.scaling[:, i, :, None] for i in range(3))
    slope, start, gain, shift = (settings.pieces[:, i, :, None] for i in range(4))
    cells = ops.transpose(ops.take(matrix, rows, axis=0), (0, 2, 1))
    scaled = ops.clip(
        (ops.where(ops.isnan(cells), fill, cells) - centre) * scale, -FARTHEST, FARTHEST
    )
    scaled = ops.reshape(
        ops.where(has_pieces, ops.softsign(scaled), scaled), (n_lanes * n_columns, n_rows)
    )
    risen = (
        ops.take(scaled, settings.sources + _count(n_lanes)[:, None] * n_columns, axis=0) * slope
        + start
    )
    return ops.where(has_pieces, ops.clip(risen, 0.0, 1.0), risen) * gain + shift


def forward(
    inputs: Any,
    weights: Weights,
    settings: Settings,
    activations: tuple[str, ...],
    dropout_keys: Any = None,
) -> Any:
    """The logits. `activations` are those that some lane may have."""
    numbers, values, last = numbers_of(settings), inputs, 0.0
    for layer, (kernel, biases) in enumerate(zip(weights[:-2:2], weights[1:-2:2], strict=True)):
        values = _activate(
            ops.einsum("lio,lir->lor", kernel, values) + biases, numbers.activation, activations
        )
        is_live = _count(values.shape[1])[:, None] < settings.widths[:, layer, None, None]
        if dropout_keys is not None:
            is_live = is_live & _is_kept(dropout_keys, layer, values.shape, numbers.dropout)
            values = values / (1 - numbers.dropout)
        values = ops.where(is_live, values, 0.0)
        widened = ops.pad(values, ((0, 0), (0, weights[-2].shape[1] - values.shape[1]), (0, 0)))
        last = ops.where(
            ops.equal(numbers.depth, layer + 1), widened, last
        )  # each lane's last hidden layer
    return ops.einsum("lio,lir->lor", weights[-2], last) + weights[-1]


def row_losses(logits: Any, targets: Any, output: Output, loss: Any) -> Any:
    """Lanes × 1 × rows."""
    if output == "softmax":
        wanted = ops.cast(
            ops.equal(targets, _count(logits.shape[1])[:, None].astype("f4")), "float32"
        )
        logarithms = ops.log_softmax(logits, axis=1)
        errors, log_loss = ops.exp(logarithms) - wanted, -_over_units(wanted * logarithms)
    else:
        errors = (ops.sigmoid(logits) if output == "sigmoid" else logits) - targets
        log_loss = ops.softplus(logits) - logits * targets
    absolute = ops.abs(errors) / (2 if output == "softmax" else 1)
    other_loss = _over_units(
        ops.where(ops.equal(loss, _SQUARED_ERROR), 0.5 * errors * errors, absolute)
    )
    return ops.where(ops.equal(loss, _LOG_LOSS), log_loss, other_loss)


def _over_units(values: Any) -> Any:
    return ops.sum(values, axis=1, keepdims=True)


def _count(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.int32)


def _activate(sums: Any, each_lanes: Any, names: tuple[str, ...]) -> Any:
    values, *others = (keras.activations.get(ACTIVATIONS[name].keras_name)(sums) for name in names)
    for name, other in zip(names[1:], others, strict=True):
        values = ops.where(ops.equal(each_lanes, ACTIVATION_NAMES.index(name)), other, values)
    return values


def _is_kept(keys: Any, layer: int, shape: tuple[int, ...], rate: Any) -> Any:
    """A hash of the key, layer, unit and row. A generator's draws would shift with the padding."""
    of_rows = _hashed(_hashed(keys[:, None, None] + layer) + _count(shape[2]))
    draws = ops.bitwise_and(
        ops.right_shift(_hashed(of_rows + _count(shape[1])[:, None]), 8), 2**24 - 1
    )
    return ops.cast(draws, "float32") >= rate * 2**24


def _hashed(values: Any) -> Any:
    """Two rounds of shift and multiply in int32, which wraps around."""
    for _ in range(2):
        values = (
            ops.bitwise_xor(values, ops.bitwise_and(ops.right_shift(values, 16), 0xFFFF))
            * 0x45D9F3B
        )
    return values
