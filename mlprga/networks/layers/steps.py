"""Where the vectors of each step of a sequence lie, and kernels that move one step's vectors.

A kernel that works on one step takes the step's number as its last argument. With the others
bound by `functools.partial`, it is a `StepCall`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import Batch, Call, Vector, Vectors, kernel, subroutine
from mlprga.kernels.tensors import new_vectors
from mlprga.kernels.vectors import absolute, where

StepCall = Callable[[int], Call]

_TINY = 1e-18  # the product of two such numbers is not yet a denormal


class Steps(NamedTuple):
    """Some units' vectors for each step and block. Strides are counted in vectors."""

    cells: Vectors
    block_stride: int
    step_stride: int
    is_time_major: bool  # a step's blocks lie together, so `step_stride` counts for each block

    def from_unit(self, unit: int) -> "Steps":
        """The same, without the units before this one."""
        return self._replace(cells=self.cells[unit:])


def new_steps(n_steps: int, n_blocks: int, width: int) -> Steps:
    """Make zeros in time-major order, in which a matrix product can take several steps at once."""
    return Steps(new_vectors(n_steps * n_blocks * width), width, width, True)


def at_every_step(cells: np.ndarray, width: int) -> Steps:
    """The same `width` vectors of each block at every step, as for a state or a mask."""
    return Steps(cells, width, 0, False)


def of_sequence(cells: np.ndarray, n_steps: int, width: int, is_reversed: bool) -> Steps:
    """A tensor's values or gradient, from its first step on, or from its last step back."""
    if is_reversed:
        return Steps(cells[(n_steps - 1) * width :], n_steps * width, -width, False)
    return Steps(cells, n_steps * width, width, False)


@subroutine
def vectors_at(batch: Batch, steps: Steps, step: int, block: int) -> Vectors:
    """The vectors of one step and block."""
    stride = steps.step_stride * (batch.n_blocks if steps.is_time_major else 1)
    return steps.cells[step * stride + block * steps.block_stride :]


@subroutine
def without_tiny(values: Vector) -> Vector:
    """Zero what fades over the steps before it is a denormal, on which arithmetic is very slow."""
    return where(absolute(values) < _TINY, 0, values)


@kernel
def transfer(
    batch: Batch, out: Steps, source: Steps, mask: Steps, width: int, adds: bool, step: int
) -> None:
    """Set out = source × mask at one step, or add that to it."""
    for block in range(batch.n_blocks):
        targets = vectors_at(batch, out, step, block)
        values = vectors_at(batch, source, step, block)
        factors = vectors_at(batch, mask, step, block)
        for unit in range(width):
            product = values[unit] * factors[unit]
            targets[unit] = targets[unit] + product if adds else product


@kernel
def clear(batch: Batch, cells: Vectors, n_units: int) -> None:
    for i in range(batch.n_blocks * n_units):
        cells[i] = 0.0
