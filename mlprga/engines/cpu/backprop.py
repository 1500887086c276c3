"""The loss and gradient of one batch.

Vectors run along the rows, so they are full however narrow a layer is. Each layer's input ends in a
unit that is always one, which lets the matrix products handle the biases.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu import losses
from mlprga.engines.cpu.batches import Batch, aligned_zeros, whole
from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import ONE, TWO, ZERO, accumulate, dot, draw_below, sigmoid
from mlprga.engines.cpu.products import combine, correlate
from mlprga.engines.cpu.simd import BLOCK, Layer
from mlprga.networks.network import Network
from mlprga.networks.spec import ACTIVATIONS, LEAST_SQUARED_NORM, NetworkSpec

_TANH, _RELU, _SILU = map(ACTIVATIONS.index, ("tanh", "relu", "silu"))
_MASK_SHIFTS = 2**14
_LOSSES = (
    ("sigmoid", "log_loss"),
    ("softmax", "log_loss"),
    ("sigmoid", "squared_error"),
    ("softmax", "squared_error"),
    ("sigmoid", "absolute_error"),
    ("softmax", "absolute_error"),
    ("identity", "squared_error"),
    ("identity", "absolute_error"),
)


class Workspace(NamedTuple):
    """One network's shape and the buffers for a batch of it."""

    widths: np.ndarray
    activation: int
    loss: int
    alpha: float
    weights: np.ndarray
    gradient: np.ndarray
    values: np.ndarray  # a row per layer after the inputs
    slopes: np.ndarray  # the activation's derivative at each value
    masks: np.ndarray  # for dropout: 0 or 1 / (1 − rate); empty without it
    stream: np.ndarray


def workspace(network: Network, spec: NetworkSpec, batch_size: int, seed: int = 0) -> Workspace:
    shape = (len(network.widths) - 1, (max(network.widths[1:]) + 1) * whole(batch_size, BLOCK))
    masks = np.empty(0, f32)
    if spec.dropout:
        # Drawn once, and read from a new place at every step: a draw for each cell would cost more than the layer.
        kept = np.random.default_rng([seed, 1]).random(shape[1] + _MASK_SHIFTS, f32) >= spec.dropout
        masks = kept.astype(f32) / f32(1 - spec.dropout)
    return Workspace(
        np.array(network.widths, np.int64),
        ACTIVATIONS.index(network.activation),
        _LOSSES.index((network.output, spec.loss)),
        float(spec.alpha),
        network.weights,
        np.empty_like(network.weights),
        aligned_zeros(*shape),
        aligned_zeros(*shape),
        masks,
        np.array([seed + 1], np.uint64),
    )


@piece
def _activate(activation: int, values: np.ndarray, slopes: np.ndarray) -> None:
    if activation == _RELU:
        for i in range(len(values)):
            slopes[i] = ONE if values[i] > ZERO else ZERO
            values[i] *= slopes[i]
    elif activation == _TANH:
        for i in range(len(values)):
            value = TWO * sigmoid(TWO * values[i]) - ONE
            values[i], slopes[i] = value, ONE - value * value
    elif activation == _SILU:
        for i in range(len(values)):
            gate = sigmoid(values[i])
            value = values[i] * gate
            values[i], slopes[i] = value, gate + value * (ONE - gate)
    else:
        for i in range(len(values)):
            value = sigmoid(values[i])
            values[i], slopes[i] = value, value * (ONE - value)


@piece
def _drop_out(net: Workspace, values: np.ndarray, slopes: np.ndarray) -> None:
    masks = net.masks[draw_below(net.stream, np.int64(_MASK_SHIFTS)) :]
    for i in range(len(values)):
        values[i] *= masks[i]
        slopes[i] *= masks[i]


@piece
def _layer(net: Workspace, inputs: np.ndarray, index: int, n_blocks: int) -> Layer:
    """Layer 0 is the inputs. The logits lie as plain (outputs × rows), which suits the losses."""
    if index == 0:
        return inputs[0], np.int64(BLOCK), inputs.shape[1]
    if index == len(net.widths) - 1:
        return net.values[index - 1], n_blocks * BLOCK, np.int64(BLOCK)
    return net.values[index - 1], np.int64(BLOCK), (net.widths[index] + 1) * BLOCK


@piece
def _forward(net: Workspace, inputs: np.ndarray, n_blocks: int) -> None:
    start, last = 0, len(net.widths) - 2
    for index in range(last + 1):
        n_in, n_out = net.widths[index] + 1, net.widths[index + 1]
        below, above = _layer(net, inputs, index, n_blocks), _layer(net, inputs, index + 1, n_blocks)
        combine(above, n_out, below, n_in, (net.weights, start, np.int64(1), n_out), n_blocks)
        start += n_in * n_out
        if index < last:
            values, _, block_step = above
            _activate(net.activation, values[: n_blocks * block_step], net.slopes[index])
            if len(net.masks):
                _drop_out(net, values[: n_blocks * block_step], net.slopes[index])
            for block in range(1, n_blocks + 1):
                for lane in range(BLOCK):
                    values[np.uint64(block * block_step - BLOCK + lane)] = ONE


@piece
def _loss(net: Workspace, targets: np.ndarray, shares: np.ndarray) -> f32:
    logits, scratch = net.values[-1][: net.widths[-1] * len(targets)], net.slopes[-1]
    if net.loss == 0:
        return losses.sigmoid_log_loss(logits, targets, shares)
    if net.loss == 1:
        return losses.softmax_log_loss(logits, targets, shares, scratch)
    if net.loss == 2:
        return losses.sigmoid_squared_error(logits, targets, shares)
    if net.loss == 3:
        return losses.softmax_squared_error(logits, targets, shares, scratch)
    if net.loss == 4:
        return losses.sigmoid_absolute_error(logits, targets, shares)
    if net.loss == 5:
        return losses.softmax_absolute_error(logits, targets, shares, scratch)
    return losses.regression_error(logits, targets, shares, net.loss == 6)


@piece
def _backward(net: Workspace, inputs: np.ndarray, n_blocks: int) -> None:
    """Each layer's values are replaced by the loss's gradient with respect to them."""
    start = len(net.weights)
    for index in range(len(net.widths) - 2, -1, -1):
        n_in, n_out = net.widths[index], net.widths[index + 1]
        below, above = _layer(net, inputs, index, n_blocks), _layer(net, inputs, index + 1, n_blocks)
        start -= (n_in + 1) * n_out
        correlate(net.gradient, start, below, n_in + 1, above, n_out, n_blocks)
        if index:
            combine(below, n_in, above, n_out, (net.weights, start, n_out, np.int64(1)), n_blocks)
            values, slopes = below[0], net.slopes[index - 1]
            for i in range(n_blocks * below[2]):
                values[i] *= slopes[i]


@piece
def backpropagate(net: Workspace, batch: Batch, first: int, n_blocks: int) -> float:
    """Return Σ share × loss over `n_blocks` blocks from `first`, and put its gradient in `net.gradient`."""
    inputs, start, end = batch.inputs[first:], first * BLOCK, (first + n_blocks) * BLOCK
    _forward(net, inputs, n_blocks)
    loss = _loss(net, batch.targets[start:end], batch.shares[start:end])
    _backward(net, inputs, n_blocks)
    return float(loss)


@piece
def penalise(net: Workspace, n_rows: int) -> float:
    """Return alpha / (2 × rows) × Σ weight², biases excluded, and add its gradient."""
    strength, squares, start = net.alpha / n_rows, 0.0, 0
    if strength == 0:
        return 0.0
    for layer in range(len(net.widths) - 1):
        end = start + net.widths[layer] * net.widths[layer + 1]
        squares += dot(net.weights[start:end], net.weights[start:end])
        accumulate(net.gradient[start:end], f32(strength), net.weights[start:end])
        start = end + net.widths[layer + 1]
    return 0.5 * strength * squares


@piece
def measure(net: Workspace, batch: Batch, n_rows: int, chunk: int) -> float:
    """The penalised loss over a whole batch, `chunk` blocks at a time. `net.gradient` is left meaningless."""
    total = 0.0
    for first in range(0, len(batch.inputs), chunk):
        n_blocks = min(chunk, len(batch.inputs) - first)
        _forward(net, batch.inputs[first:], n_blocks)
        total += _loss(net, batch.targets[first * BLOCK :][: n_blocks * BLOCK], batch.shares[first * BLOCK :])
    return total + penalise(net, n_rows)


@piece
def thin_out(net: Workspace, strength: float) -> float:
    """Return strength × Σ over the inputs of the length of each one's weights, and add its gradient.

    This group lasso switches useless inputs off whole, as a tree does by never splitting on them.
    """
    total, width = 0.0, net.widths[1]
    for start in range(0, net.widths[0] * width if strength else 0, width):
        weights = net.weights[start : start + width]
        length = np.sqrt(dot(weights, weights) + LEAST_SQUARED_NORM)
        accumulate(net.gradient[start : start + width], f32(strength / length), weights)
        total += length
    return strength * total
