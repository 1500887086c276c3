"""Activation layers."""

from enum import IntEnum

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import ONE, TWO, ZERO, exp, normal_cdf_and_density, sigmoid
from mlprga.networks.activations import SELU_ALPHA, SELU_SCALE


class KnownActivation(IntEnum):
    TANH = 0
    RELU = 1
    LOGISTIC = 2
    SILU = 3
    GELU = 4
    ELU = 5
    SELU = 6
    LEAKY_RELU = 7
    LINEAR = 8


@piece
def activate(activation: int, leaky_slope: f32, values: np.ndarray, slopes: np.ndarray) -> None:
    """In place. `slopes` gets the derivative at each value, which is all that the backward pass needs."""
    if activation == KnownActivation.RELU:
        _straight(values, slopes, ZERO)
    elif activation == KnownActivation.LEAKY_RELU:
        _straight(values, slopes, leaky_slope)
    elif activation == KnownActivation.LINEAR:
        _straight(values, slopes, ONE)
    elif activation == KnownActivation.ELU:
        _exponential(values, slopes, ONE, ONE)
    elif activation == KnownActivation.SELU:
        _exponential(values, slopes, f32(SELU_ALPHA), f32(SELU_SCALE))
    elif activation == KnownActivation.TANH:
        for i in range(len(values)):
            value = TWO * sigmoid(TWO * values[i]) - ONE
            values[i], slopes[i] = value, ONE - value * value
    elif activation == KnownActivation.LOGISTIC:
        for i in range(len(values)):
            value = sigmoid(values[i])
            values[i], slopes[i] = value, value * (ONE - value)
    elif activation == KnownActivation.SILU:
        for i in range(len(values)):
            gate = sigmoid(values[i])
            value = values[i] * gate
            values[i], slopes[i] = value, gate + value * (ONE - gate)
    elif activation == KnownActivation.GELU:
        for i in range(len(values)):
            gate, density = normal_cdf_and_density(values[i])
            values[i], slopes[i] = values[i] * gate, gate + values[i] * density


@piece
def _straight(values: np.ndarray, slopes: np.ndarray, slope_below_zero: f32) -> None:
    for i in range(len(values)):
        slopes[i] = ONE if values[i] > ZERO else slope_below_zero
        values[i] *= slopes[i]


@piece
def _exponential(values: np.ndarray, slopes: np.ndarray, alpha: f32, scale: f32) -> None:
    for i in range(len(values)):
        is_above, bend = values[i] > ZERO, alpha * exp(values[i])
        values[i], slopes[i] = (
            scale * (values[i] if is_above else bend - alpha),
            scale * (ONE if is_above else bend),
        )
