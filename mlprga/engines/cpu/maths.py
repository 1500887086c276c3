"""Float32 functions that vectorise. The C library's are called one value at a time."""

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import kernel, piece

ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
_LN2 = f32(np.log(2))
_LOG2E = f32(1 / np.log(2))
_EXP_LIMIT = f32(40)
_PEAK_DENSITY = f32(1 / np.sqrt(2 * np.pi))
_TINY = f32(1e-18)


@piece
def exp(x: f32) -> f32:
    """Relative error under 1e-5. The argument is held to ±40, far from overflow and from denormals."""
    x = -_EXP_LIMIT if x < -_EXP_LIMIT else x
    x = _EXP_LIMIT if x > _EXP_LIMIT else x
    twos = np.floor(x * _LOG2E + HALF)
    r = x - twos * _LN2
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = ONE + r * (ONE + r * (HALF + r * (f32(1 / 6) + r * series)))
    return series * np.int32((np.int32(twos) + 127) << 23).view(f32)


@piece
def log(x: f32) -> f32:
    """For positive, normal x: split off a power of two, then the series of 2 atanh((m − 1) / (m + 1))."""
    bits = f32(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # the constant is √½
    mantissa = np.int32(bits - (twos << 23)).view(f32)
    s = (mantissa - ONE) / (mantissa + ONE)
    q = s * s
    return f32(twos) * _LN2 + s * (TWO + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))


@piece
def sigmoid(x: f32) -> f32:
    return ONE / (ONE + exp(-x))


@piece
def normal_cdf_and_density(x: f32) -> tuple[f32, f32]:
    """The first to within 1e-7, by formula 26.2.17 of Abramowitz and Stegun."""
    density, t = _PEAK_DENSITY * exp(-HALF * x * x), ONE / (ONE + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    return (ONE - tail if x > ZERO else tail), density


@piece
def flushed(x: f32) -> f32:
    """Zero what is on its way to a denormal, on which arithmetic is many times slower."""
    return ZERO if abs(x) < _TINY else x


@piece
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Summed in float64 and then rounded, so that the order of the sum does not show.

    The process that compiles a kernel and those that load it from the cache call differently optimised
    copies of its pieces, which under Numba 0.60 sum in different orders.
    """
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(f32(total))


@piece
def add_scaled(out: np.ndarray, a: np.ndarray, factor: f32, b: np.ndarray) -> None:
    """out = a + factor × b"""
    for i in range(len(out)):
        out[i] = a[i] + factor * b[i]


@piece
def accumulate(total: np.ndarray, factor: f32, values: np.ndarray) -> None:
    """total += factor × values. Apart from `add_scaled`, whose loop turns scalar when its arrays overlap."""
    for i in range(len(total)):
        total[i] += factor * values[i]


@piece
def multiply(values: np.ndarray, factors: np.ndarray) -> None:
    """values *= factors"""
    for i in range(len(values)):
        values[i] *= factors[i]


@piece
def copy(out: np.ndarray, values: np.ndarray) -> None:
    """Slice assignment takes seconds to compile, for the sake of its error messages."""
    for i in range(len(out)):
        out[i] = values[i]


@piece
def fill(out: np.ndarray, value: f32) -> None:
    for i in range(len(out)):
        out[i] = value


@piece
def draw_below(stream: np.ndarray, limit: int) -> int:
    """A whole number in [0, limit) from Knuth's 64-bit linear congruential generator, by its high bits."""
    stream[0] = stream[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(((stream[0] >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def shuffle(order: np.ndarray, stream: np.ndarray) -> None:
    """Fisher-Yates, in place. Every engine takes its batches from this."""
    for i in range(len(order) - 1, 0, -1):
        j = draw_below(stream, i + 1)
        order[i], order[j] = order[j], order[i]
