"""Keras's losses, which take a target for each output. Each turns outputs (outputs × rows) into their gradient."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.losses import regression_error, sigmoid_log_loss
from mlprga.engines.cpu.maths import HALF, ZERO, copy, exp, fill, log


class LossKind(IntEnum):
    """The cross-entropies are of logits."""

    BINARY_CROSSENTROPY = 0
    CATEGORICAL_CROSSENTROPY = 1
    MEAN_SQUARED_ERROR = 2
    MEAN_ABSOLUTE_ERROR = 3
    HUBER = 4


class KerasLoss(NamedTuple):
    kind: int
    label_smoothing: float = 0.0
    delta: float = 1.0


@piece
def keras_loss(
    loss: KerasLoss,
    outputs: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Σ share × a row's loss, which for all but the categorical one is a mean over its outputs. `shares` is spent."""
    n_rows = len(shares)
    if loss.kind == LossKind.CATEGORICAL_CROSSENTROPY:
        return _categorical_crossentropy(
            outputs, targets, shares, scratch[:n_rows], scratch[n_rows : 2 * n_rows]
        )
    # `regression_error` halves the square, and Keras does not.
    factor = f32((2 if loss.kind == LossKind.MEAN_SQUARED_ERROR else 1) * n_rows / len(outputs))
    for i in range(n_rows):
        shares[i] *= factor
    total = 0.0
    for start in range(0, len(outputs), n_rows):
        values, wanted = outputs[start : start + n_rows], targets[start : start + n_rows]
        if loss.kind == LossKind.BINARY_CROSSENTROPY:
            total += sigmoid_log_loss(values, wanted, shares)
        elif loss.kind == LossKind.HUBER:
            total += _huber(values, wanted, shares, f32(loss.delta))
        else:
            total += regression_error(
                values, wanted, shares, loss.kind == LossKind.MEAN_SQUARED_ERROR
            )
    return float(f32(total))


@piece
def _huber(values: np.ndarray, targets: np.ndarray, shares: np.ndarray, delta: f32) -> f32:
    total = 0.0
    for i in range(len(targets)):
        error = values[i] - targets[i]
        slope = delta if error > delta else -delta if error < -delta else error
        total += shares[i] * slope * (error - HALF * slope)
        values[i] = shares[i] * slope
    return f32(total)


@piece
def _categorical_crossentropy(
    logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, tops: np.ndarray, sums: np.ndarray
) -> float:
    """Each row's targets sum to one."""
    n_rows, total = len(shares), 0.0
    copy(tops, logits)
    for start in range(n_rows, len(logits), n_rows):
        z = logits[start:]
        for i in range(n_rows):
            tops[i] = z[i] if z[i] > tops[i] else tops[i]
    fill(sums, ZERO)
    for start in range(0, len(logits), n_rows):
        z, wanted = logits[start:], targets[start:]
        for i in range(n_rows):
            shifted = z[i] - tops[i]
            total -= shares[i] * wanted[i] * shifted
            z[i] = exp(shifted)
            sums[i] += z[i]
    for i in range(n_rows):
        total += shares[i] * log(sums[i])
    for start in range(0, len(logits), n_rows):
        odds, wanted = logits[start:], targets[start:]
        for i in range(n_rows):
            odds[i] = shares[i] * (odds[i] / sums[i] - wanted[i])
    return float(f32(total))
