"""Output functions and losses. Each turns logits (outputs × rows) into their gradient, in place."""

from enum import IntEnum

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import HALF, ONE, ZERO, copy, exp, fill, log, sigmoid


class KnownLoss(IntEnum):
    """An output function, and the loss after it."""

    SIGMOID_LOG_LOSS = 0
    SOFTMAX_LOG_LOSS = 1
    SIGMOID_SQUARED_ERROR = 2
    SOFTMAX_SQUARED_ERROR = 3
    SIGMOID_ABSOLUTE_ERROR = 4
    SOFTMAX_ABSOLUTE_ERROR = 5
    IDENTITY_SQUARED_ERROR = 6
    IDENTITY_ABSOLUTE_ERROR = 7
    ZERO_ONE = 8  # after any output function; it has no gradient


@piece
def loss_and_gradient(
    loss: int, logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, scratch: np.ndarray
) -> f32:
    if loss == KnownLoss.SIGMOID_LOG_LOSS:
        return sigmoid_log_loss(logits, targets, shares)
    if loss == KnownLoss.SOFTMAX_LOG_LOSS:
        return softmax_log_loss(logits, targets, shares, scratch)
    if loss == KnownLoss.SIGMOID_SQUARED_ERROR:
        return sigmoid_squared_error(logits, targets, shares)
    if loss == KnownLoss.SOFTMAX_SQUARED_ERROR:
        return softmax_squared_error(logits, targets, shares, scratch)
    if loss == KnownLoss.SIGMOID_ABSOLUTE_ERROR:
        return sigmoid_absolute_error(logits, targets, shares)
    if loss == KnownLoss.SOFTMAX_ABSOLUTE_ERROR:
        return softmax_absolute_error(logits, targets, shares, scratch)
    if loss == KnownLoss.ZERO_ONE:
        return zero_one_loss(logits, targets, shares)
    return regression_error(logits, targets, shares, loss == KnownLoss.IDENTITY_SQUARED_ERROR)


@piece
def sigmoid_log_loss(logits: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> f32:
    total = 0.0
    for i in range(len(targets)):
        z = logits[i]
        odds = exp(-abs(z))
        above = z if z > ZERO else ZERO
        total += shares[i] * (above - z * targets[i] + log(ONE + odds))
        logits[i] = shares[i] * ((ONE if z > ZERO else odds) / (ONE + odds) - targets[i])
    return f32(total)


@piece
def sigmoid_squared_error(logits: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> f32:
    total = 0.0
    for i in range(len(targets)):
        p = sigmoid(logits[i])
        error = p - targets[i]
        total += shares[i] * HALF * error * error
        logits[i] = shares[i] * error * p * (ONE - p)
    return f32(total)


@piece
def _exponentiate(
    logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, sums: np.ndarray
) -> f32:
    """Leave exp(z − max z) in `logits` and its sum over classes in `sums`; return the log loss."""
    n = len(targets)
    tops = sums[n : 2 * n]
    copy(tops, logits)
    for start in range(n, len(logits), n):
        z = logits[start:]
        for i in range(n):
            tops[i] = z[i] if z[i] > tops[i] else tops[i]
    fill(sums[:n], ZERO)
    total = 0.0
    for label in range(len(logits) // n):
        z = logits[label * n :]
        for i in range(n):
            shifted = z[i] - tops[i]
            total -= shares[i] * shifted * f32(targets[i] == f32(label))
            z[i] = exp(shifted)
            sums[i] += z[i]
    for i in range(n):
        total += shares[i] * log(sums[i])
    return f32(total)


@piece
def softmax_log_loss(
    logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, scratch: np.ndarray
) -> f32:
    n = len(targets)
    total = _exponentiate(logits, targets, shares, scratch)
    for label in range(len(logits) // n):
        odds = logits[label * n :]
        for i in range(n):
            odds[i] = shares[i] * (odds[i] / scratch[i] - f32(targets[i] == f32(label)))
    return f32(total)


@piece
def softmax_squared_error(
    logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, scratch: np.ndarray
) -> f32:
    n = len(targets)
    _exponentiate(logits, targets, shares, scratch)
    mean_error = scratch[n : 2 * n]  # Σ p × error, the softmax Jacobian's shared term
    fill(mean_error, ZERO)
    total = 0.0
    for label in range(len(logits) // n):
        p = logits[label * n :]
        for i in range(n):
            p[i] /= scratch[i]
            error = p[i] - f32(targets[i] == f32(label))
            total += shares[i] * HALF * error * error
            mean_error[i] += p[i] * error
    for label in range(len(logits) // n):
        p = logits[label * n :]
        for i in range(n):
            p[i] *= shares[i] * (p[i] - f32(targets[i] == f32(label)) - mean_error[i])
    return f32(total)


@piece
def sigmoid_absolute_error(logits: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> f32:
    total = ZERO
    for i in range(len(targets)):
        p, sign = sigmoid(logits[i]), ONE - targets[i] - targets[i]
        total += shares[i] * sign * (p - targets[i])
        logits[i] = shares[i] * sign * p * (ONE - p)
    return total


@piece
def softmax_absolute_error(
    logits: np.ndarray, targets: np.ndarray, shares: np.ndarray, scratch: np.ndarray
) -> f32:
    """The probability given to wrong classes: with two classes, the same as the sigmoid's error."""
    n = len(targets)
    _exponentiate(logits, targets, shares, scratch)
    right = scratch[n : 2 * n]
    total = 0.0
    for i in range(n):
        right[i] = logits[int(targets[i]) * n + i] / scratch[i]
        total += shares[i] * (ONE - right[i])
    for label in range(len(logits) // n):
        odds = logits[label * n :]
        for i in range(n):
            odds[i] = shares[i] * right[i] * (odds[i] / scratch[i] - f32(targets[i] == f32(label)))
    return f32(total)


@piece
def zero_one_loss(logits: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> f32:
    """The share of rows whose likeliest class is wrong."""
    n, total = len(targets), 0.0
    if len(logits) == n:
        for i in range(n):
            total += shares[i] * f32((logits[i] > ZERO) != (targets[i] > ZERO))
        return f32(total)
    for i in range(n):
        likeliest = 0
        for label in range(1, len(logits) // n):
            likeliest = label if logits[label * n + i] > logits[likeliest * n + i] else likeliest
        total += shares[i] * f32(f32(likeliest) != targets[i])
    return f32(total)


@piece
def regression_error(
    values: np.ndarray, targets: np.ndarray, shares: np.ndarray, squared: bool
) -> f32:
    total = 0.0
    for i in range(len(targets)):
        error = values[i] - targets[i]
        total += shares[i] * (HALF * error * error if squared else abs(error))
        values[i] = shares[i] * (error if squared else np.sign(error))
    return f32(total)
