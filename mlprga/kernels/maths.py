"""Float32 arithmetic for kernels. The C library's functions would take one value at a time."""

import math

import numpy as np

from mlprga.kernels.declarations import Floats, Integers, Vector, subroutine
from mlprga.kernels.vectors import (
    absolute,
    exponent_of,
    floor,
    maximum,
    minimum,
    power_of_two,
    where,
)

_LOG_OF_2 = math.log(2)
EXP_LIMIT = 40.0  # far from overflow, and from denormals
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
_TINY = np.float32(1e-18)


@subroutine
def exp(x: Vector) -> Vector:
    """The exponential, with a relative error under 1e-5. The argument is held to ±40."""
    x = minimum(EXP_LIMIT, maximum(-EXP_LIMIT, x))  # in this order a NaN stays one
    twos = floor(x * (1 / _LOG_OF_2) + 0.5)
    rest = x - twos * _LOG_OF_2
    series = 1 / 24 + rest * (1 / 120 + rest * (1 / 720))
    series = 1 + rest * (1 + rest * (0.5 + rest * (1 / 6 + rest * series)))
    return series * power_of_two(twos)


@subroutine
def log(x: Vector) -> Vector:
    """The logarithm of a positive x = m × 2 ** n, by the series of 2 atanh((m − 1) / (m + 1))."""
    twos = exponent_of(x)
    mantissa = x * power_of_two(-twos)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return twos * _LOG_OF_2 + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@subroutine
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(-x))


@subroutine
def softplus(x: Vector) -> Vector:
    """log(1 + exp(x)). Far below zero it takes a series, since adding 1 would lose the digits."""
    small = exp(-absolute(x))
    series = small * (1 - small * (1 / 2 - small * (1 / 3 - small * (1 / 4))))
    return maximum(0, x) + where(small < 0.03, series, log(1 + small))


@subroutine
def sign(x: Vector) -> Vector:
    return where(x > 0, 1, 0) - where(x < 0, 1, 0)


@subroutine
def clipped(x: Vector, lowest: float, highest: float) -> Vector:
    """Hold each value within the limits. A NaN stays one."""
    return minimum(highest, maximum(lowest, x))


@subroutine
def normal_cdf_and_density(x: Vector) -> tuple[Vector, Vector]:
    """Of the standard normal. The first is within 1e-7, by Abramowitz and Stegun's 26.2.17."""
    density = _PEAK_DENSITY * exp(-0.5 * x * x)
    t = 1 / (1 + 0.2316419 * absolute(x))
    series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * series))
    return where(x > 0, 1 - tail, tail), density


@subroutine
def flushed(x: np.float32) -> np.float32:
    """Zero a number on its way to a denormal, on which arithmetic is many times slower."""
    return np.float32(0) if abs(x) < _TINY else x


@subroutine
def dot(first: Floats, second: Floats, size: int) -> float:
    """The dot product, summed in float64 and then rounded, so that its order does not show."""
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return float(np.float32(total))


@subroutine
def add_multiple(total: Floats, factor: float, values: Floats, size: int) -> None:
    """total += factor × values"""
    for i in range(size):
        total[i] += np.float32(factor) * values[i]


@subroutine
def scale(values: Floats, factor: float, size: int) -> None:
    """values *= factor"""
    for i in range(size):
        values[i] *= np.float32(factor)


@subroutine
def draw_below(stream: Integers, limit: int) -> int:
    """Draw a whole number from 0 to below `limit`, and move `stream[0]` on.

    The generator is Knuth's 64-bit linear congruential one, of which the high bits are used.
    """
    state = np.uint64(stream[0]) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    stream[0] = state
    high_bits = state >> np.uint64(32)
    return np.int64((high_bits * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]
