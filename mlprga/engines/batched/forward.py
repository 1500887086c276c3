"""The forward and backward pass of every lane at once. Values are lanes × units × rows.

The gradient is written out, since `keras.ops` cannot differentiate.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from mlprga.engines.batched.padding import Numbers, Settings, Weights
from mlprga.networks.spec import ACTIVATIONS, LOSSES, Output
from mlprga.tables.scaling import FARTHEST

_TANH, _RELU, _SILU = map(ACTIVATIONS.index, ("tanh", "relu", "silu"))
_LOG_LOSS, _SQUARED_ERROR = map(LOSSES.index, ("log_loss", "squared_error"))


class Pass(NamedTuple):
    values: list[Any]  # the inputs, and each hidden layer's outputs
    slopes: list[Any]  # of each hidden layer, with its dropout
    last: Any  # each lane's last hidden layer
    logits: Any


def numbers_of(settings: Settings) -> Numbers:
    """Each as lanes × 1 × 1."""
    return Numbers(*(settings.numbers[:, i, None, None] for i in range(len(Numbers._fields))))


def inputs_of(matrix: Any, rows: Any, settings: Settings) -> Any:
    """`Scaler.transform` of each lane's rows."""
    (n_lanes, n_rows), n_columns, has_ramps = rows.shape, matrix.shape[1], numbers_of(settings).has_ramps > 0
    fill, centre, scale = (settings.scaling[:, i, :, None] for i in range(3))
    slope, start, gain, shift = (settings.ramps[:, i, :, None] for i in range(4))
    cells = ops.transpose(ops.take(matrix, rows, axis=0), (0, 2, 1))
    scaled = ops.clip((ops.where(ops.isnan(cells), fill, cells) - centre) * scale, -FARTHEST, FARTHEST)
    scaled = ops.reshape(ops.where(has_ramps, ops.softsign(scaled), scaled), (n_lanes * n_columns, n_rows))
    risen = ops.take(scaled, settings.sources + _count(n_lanes)[:, None] * n_columns, axis=0) * slope + start
    return ops.where(has_ramps, ops.clip(risen, 0.0, 1.0), risen) * gain + shift


def forward(inputs: Any, weights: Weights, settings: Settings, dropout_keys: Any = None) -> Pass:
    trainee, values, slopes, last = numbers_of(settings), [inputs], [], 0.0
    for layer, (kernel, biases) in enumerate(zip(weights[:-2:2], weights[1:-2:2], strict=True)):
        value, slope = _activate(ops.einsum("lio,lir->lor", kernel, values[-1]) + biases, trainee.activation)
        is_live = _count(value.shape[1])[:, None] < settings.widths[:, layer, None, None]
        boost = 1.0
        if dropout_keys is not None:
            is_live = is_live & _is_kept(dropout_keys, layer, value.shape, trainee.dropout)
            boost = 1 / (1 - trainee.dropout)
        values.append(ops.where(is_live, value * boost, 0.0))
        slopes.append(ops.where(is_live, slope * boost, 0.0))
        widened = ops.pad(values[-1], ((0, 0), (0, weights[-2].shape[1] - value.shape[1]), (0, 0)))
        last = ops.where(ops.equal(trainee.depth, layer + 1), widened, last)
    return Pass(values, slopes, last, ops.einsum("lio,lir->lor", weights[-2], last) + weights[-1])


def backward(done: Pass, errors: Any, weights: Weights, settings: Settings) -> Weights:
    """From the gradient of the logits, that of the weights."""
    gradient, depth = _layer_gradient(done.last, errors), numbers_of(settings).depth
    from_logits, from_above = ops.einsum("lio,lor->lir", weights[-2], errors), 0.0
    for layer, slope in reversed(list(enumerate(done.slopes))):
        errors = slope * ops.where(ops.equal(depth, layer + 1), from_logits[:, : slope.shape[1]], from_above)
        gradient = _layer_gradient(done.values[layer], errors) + gradient
        if layer:
            from_above = ops.einsum("lio,lor->lir", weights[2 * layer], errors)
    return gradient


def row_losses(logits: Any, targets: Any, output: Output, loss: Any) -> tuple[Any, Any]:
    """Each row's loss (lanes × 1 × rows), and its gradient in the logits."""
    if output == "softmax":
        wanted = ops.cast(ops.equal(targets, _count(logits.shape[1])[:, None].astype("f4")), "float32")
        log_predictions = ops.log_softmax(logits, axis=1)
        predictions, log_loss, weight = ops.exp(log_predictions), -_over_units(wanted * log_predictions), 0.5
    else:
        predictions = ops.sigmoid(logits) if output == "sigmoid" else logits
        wanted, log_loss, weight = targets, ops.softplus(logits) - logits * targets, 1.0
    errors, is_log, is_squared = predictions - wanted, ops.equal(loss, _LOG_LOSS), ops.equal(loss, _SQUARED_ERROR)
    other_loss = _over_units(ops.where(is_squared, 0.5 * errors * errors, weight * ops.abs(errors)))
    slopes = ops.where(is_squared, errors, weight * ops.sign(errors))
    if output != "identity":
        slopes = predictions * (slopes - _over_units(predictions * slopes))
    return ops.where(is_log, log_loss, other_loss), ops.where(is_log, errors, slopes)


def _over_units(values: Any) -> Any:
    return ops.sum(values, axis=1, keepdims=True)


def _count(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.int32)


def _layer_gradient(below: Any, errors: Any) -> Weights:
    return [ops.einsum("lir,lor->lio", below, errors), ops.sum(errors, axis=2, keepdims=True)]


def _activate(sums: Any, activation: Any) -> tuple[Any, Any]:
    """The values and their slopes. One sigmoid serves three activations."""
    is_tanh, is_relu, is_silu = (ops.equal(activation, kind) for kind in (_TANH, _RELU, _SILU))
    smooth = ops.sigmoid(ops.where(is_tanh, 2 * sums, sums))
    gate, bend = ops.where(is_relu, ops.cast(sums > 0, "float32"), smooth), smooth * (1 - smooth)
    values = ops.where(is_relu | is_silu, sums * gate, ops.where(is_tanh, 2 * gate - 1, gate))
    slopes = ops.where(is_silu, gate + sums * bend, ops.where(is_tanh, 4 * bend, bend))
    return values, ops.where(is_relu, gate, slopes)


def _is_kept(keys: Any, layer: int, shape: tuple[int, ...], rate: Any) -> Any:
    """A hash of the key, layer, unit and row. A generator's draws would shift with the padding."""
    of_rows = _hashed(_hashed(keys[:, None, None] + layer) + _count(shape[2]))
    draws = ops.bitwise_and(ops.right_shift(_hashed(of_rows + _count(shape[1])[:, None]), 8), 2**24 - 1)
    return ops.cast(draws, "float32") >= rate * 2**24


def _hashed(values: Any) -> Any:
    """Two rounds of shift and multiply in int32, which wraps around."""
    for _ in range(2):
        values = ops.bitwise_xor(values, ops.bitwise_and(ops.right_shift(values, 16), 0xFFFF)) * 0x45D9F3B
    return values
