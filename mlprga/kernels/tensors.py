"""How a batch's values and a network's weights lie in memory.

BLAS copies both operands into a layout of its own on every call, which for a layer of 10 units
costs four times the arithmetic. Here a batch stays in that kind of layout throughout: blocks of 16
rows, in which each unit's 16 values lie together as one vector. So vectors are full, however
narrow a layer is.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import BLOCK, Floats, Vectors, subroutine

NOTHING = np.zeros(0, np.float32)  # in place of an array that a kernel will not read


class Tensor(NamedTuple):
    """A value for each row of a batch and each unit, and the loss's gradient with respect to it.

    `values[block * n_units + unit]` is a vector of 16 rows. The units of a tensor with several
    axes are in NumPy's usual order. The rows that fill up the last block hold finite values, and
    their gradient is zero.
    """

    values: Vectors
    gradient: Vectors
    n_units: int


class Weights(NamedTuple):
    """An array of weights, flattened, and the loss's gradient with respect to it.

    If it `has_squares`, optimizers and clipping take `squares` for the square of the gradient.
    """

    values: Floats
    gradient: Floats
    size: int
    has_squares: bool = False
    squares: Floats = NOTHING


@subroutine
def count_blocks(n_rows: int) -> int:
    """How many blocks hold this many rows."""
    return (n_rows + BLOCK - 1) // BLOCK


def address_of(array: np.ndarray) -> int:
    """Where an array begins. Where it can, this avoids `array.ctypes`, which is far slower."""
    if array.size and array.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def new_vectors(count: int) -> np.ndarray:
    """Make an array of `count` vectors of zeros, each on one of the processor's cache lines."""
    memory = np.zeros((count + 1) * BLOCK, np.float32)
    start = -address_of(memory) // memory.itemsize % BLOCK
    return memory[start : start + count * BLOCK].reshape(count, BLOCK)


def new_tensor(n_blocks: int, n_units: int) -> Tensor:
    """Make a tensor of zeros."""
    both = new_vectors(2 * n_blocks * n_units)
    return Tensor(both[: n_blocks * n_units], both[n_blocks * n_units :], n_units)
