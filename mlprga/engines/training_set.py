"""What every engine is given: rows to learn from, and a way to be stopped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.scaling import Scaler


class Examples(NamedTuple):
    """All float32: scaled inputs (rows × inputs), class numbers or values, and row weights that average one."""

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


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
        (n_rows, n_inputs), zeros = examples.inputs.shape, np.zeros(examples.inputs.shape[1], "f4")
        as_they_are = Scaler(zeros, zeros, np.ones(n_inputs, "f4"))
        return TrainingSet(
            widened(examples.inputs),
            np.arange(n_rows),
            examples.targets,
            examples.weights,
            as_they_are,
        )

    def examples(self, rows: np.ndarray) -> Examples:
        inputs = self.scaler.transform(self.matrix[rows, : len(self.scaler.scale)])
        return Examples(inputs, self.targets[rows], self.weights[rows])


def widened(matrix: np.ndarray) -> np.ndarray:
    """With spare columns up to a multiple of 8, so that a row can be read as whole vectors."""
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
Trainer = Callable[[Network, NetworkSpec, TrainingSet, int, Halt], int]
