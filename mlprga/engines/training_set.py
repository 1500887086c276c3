"""What every engine is given: rows to learn from, and a way to be stopped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.scaling import Scaler


class Examples(NamedTuple):
    """Rows that are ready to learn from, all in float32."""

    inputs: np.ndarray  # rows × inputs, scaled
    targets: np.ndarray  # class numbers or values
    weights: np.ndarray  # of the rows; they average one


class TrainingSet(NamedTuple):
    """The `rows` of a table that one network learns from. Engines scale them a batch at a time.

    `targets` and `weights` are as in `Examples`, for every row of the table.
    """

    matrix: np.ndarray  # `widened`
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    scaler: Scaler

    @staticmethod
    def of(examples: Examples) -> "TrainingSet":
        """The training set of rows that need no more scaling."""
        inputs, targets, weights = examples
        zeros = np.zeros(inputs.shape[1], "f4")
        as_they_are = Scaler(fill=zeros, centre=zeros, scale=zeros + 1)
        return TrainingSet(widened(inputs), np.arange(len(inputs)), targets, weights, as_they_are)

    def examples(self, rows: np.ndarray) -> Examples:
        """Scale some of the table's rows."""
        inputs = self.scaler.transform(self.matrix[rows, : len(self.scaler.scale)])
        return Examples(inputs, self.targets[rows], self.weights[rows])


def widened(matrix: np.ndarray) -> np.ndarray:
    """Copy a matrix with spare columns up to a multiple of 8, for rows to be read 8 at a time."""
    return np.ascontiguousarray(np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 8))))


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
TrainFunction = Callable[[Network, NetworkSpec, TrainingSet, int, Halt], int]
