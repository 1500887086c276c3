"""The random numbers that operators draw."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import ndtri


class Uniform:
    """A random stream of numbers that are uniform in (0, 1), in 65,536 steps.

    Operators draw a number or three for every gene. Cutting each 64-bit word into four is cheaper
    than `Generator.random`, by a twentieth of the time of the paper's whole stack. And checkpoints
    of evolved weights can be replayed only with this very stream.
    """

    def __init__(self, seed: int, dtype: DTypeLike) -> None:
        self._words = np.random.SFC64(seed).random_raw
        self._dtype = dtype

    def random(self, shape: int | tuple[int, ...]) -> np.ndarray:
        """Draw uniform numbers in (0, 1)."""
        count = prod(shape) if isinstance(shape, tuple) else shape
        numbers = self._words(count // 4 + 1).view(np.uint16)[:count].astype(self._dtype)
        numbers += 0.5
        numbers *= 2**-16
        return numbers.reshape(shape)

    def normal(self, shape: int | tuple[int, ...]) -> np.ndarray:
        """Draw standard normal numbers, for an algorithm of one's own."""
        return np.asarray(ndtri(self.random(shape)))

    def seed(self) -> int:
        """Draw a seed for another generator."""
        return int(self._words())
