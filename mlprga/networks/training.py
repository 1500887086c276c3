"""What every engine is given: rows to learn from, and a way to be stopped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec


class Examples(NamedTuple):
    """All float32: scaled inputs (rows × inputs), class numbers, and row weights that average one."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class Halt:
    """A flag that compiled code reads between batches, since it cannot see Python's signals."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.bool_)

    def set(self) -> None:
        self.flag[0] = True

    def __bool__(self) -> bool:
        return bool(self.flag[0])


# Trains a network's weights in place from a seed, and returns the iterations run.
# Weights that are not all finite afterwards mean that training diverged.
Trainer = Callable[[Network, NetworkSpec, Examples, int, Halt], int]
