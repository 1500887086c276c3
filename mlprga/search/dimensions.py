"""The dimensions of a search space, each of which stands for one gene in [0, 1].

A dimension's `decode` gives the value of a gene, and `encode` the gene of the nearest value, or NaN
if there is none. Its `extremes` are the values that must be checked for it to be valid throughout.
"""

import math
import numbers
from dataclasses import dataclass
from typing import Any, cast

import numpy as np


@dataclass(frozen=True)
class Real:
    """A number from `low` to `high`; with `log=True`, every factor of ten is as likely.

    Parameters
    ----------
    low, high : float
    log : bool

    Examples
    --------
    >>> space = {"learning_rate_init": Real(0.001, 0.03, log=True)}
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self, numbers.Real, "finite numbers")

    def decode(self, gene: float) -> float:
        value = _value_at(gene, self.low, self.high, self.log)
        return float(min(max(value, self.low), self.high))

    def encode(self, value: float) -> float:
        return _gene_of(value, self.low, self.high, self.log)

    def extremes(self) -> tuple[Any, ...]:
        return self.decode(0), self.decode(1)


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included and as likely as any between.

    Parameters
    ----------
    low, high : int
    log : bool
        Make every factor of ten as likely.

    Examples
    --------
    >>> space = {"hidden_layer_sizes": [Integer(8, 256, log=True), Integer(-32, 64)]}
    """

    low: int
    high: int
    log: bool = False

    def __post_init__(self) -> None:
        _check_range(self, numbers.Integral, "whole numbers")

    def decode(self, gene: float) -> int:
        value = round(_value_at(gene, self.low - 0.5, self.high + 0.5, self.log))
        return int(min(max(value, self.low), self.high))

    def encode(self, value: float) -> float:
        return _gene_of(value, self.low - 0.5, self.high + 0.5, self.log)

    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high


@dataclass(frozen=True, init=False)
class Choice:
    """One of some values, each as likely as the others.

    Parameters
    ----------
    *options
        The values, or one list of them.

    Examples
    --------
    >>> space = {"activation": Choice("relu", "tanh")}
    >>> space = {"hidden_layer_sizes": Choice([(8,), (16, 8)])}
    """

    options: tuple[Any, ...]

    def __init__(self, *options: Any) -> None:
        if len(options) == 1 and isinstance(options[0], list | tuple | range | np.ndarray):
            options = tuple(options[0])
        if not options:
            raise ValueError("Choice needs at least one option.")
        object.__setattr__(self, "options", options)

    def decode(self, gene: float) -> Any:
        return self.options[min(int(gene * len(self.options)), len(self.options) - 1)]

    def encode(self, value: Any) -> float:
        if value not in self.options:
            return math.nan
        return (self.options.index(value) + 0.5) / len(self.options)

    def extremes(self) -> tuple[Any, ...]:
        return self.options


Dimension = Real | Integer | Choice


def _value_at(gene: float, low: float, high: float, log: bool) -> float:
    return low * (high / low) ** gene if log else low + gene * (high - low)


def _gene_of(value: float, low: float, high: float, log: bool) -> float:
    if not (isinstance(value, numbers.Real) and low < high):
        return math.nan
    value = min(max(value, low), high)
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)


def _check_range(dimension: Real | Integer, kind: type, wanted: str) -> None:
    ends: tuple[Any, Any] = dimension.low, dimension.high
    if not all(isinstance(end, kind) and math.isfinite(cast(float, end)) for end in ends):
        raise ValueError(f"{dimension}: low and high must be {wanted}.")
    if dimension.low > dimension.high:
        raise ValueError(f"{dimension}: low must not be above high.")
    if dimension.log and dimension.low <= 0:
        raise ValueError(f"{dimension}: a log scale needs low above 0.")
