"""Training rows, and batches of them in the block layout of `simd`."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.networks.cpu.compiling import kernel
from mlprga.networks.cpu.maths import ZERO
from mlprga.networks.cpu.simd import BLOCK, LANES, gather_tile
from mlprga.networks.training import Examples


class Batch(NamedTuple):
    """Whole blocks: the rows that only fill up the last one have a share of zero."""

    inputs: np.ndarray  # blocks × (padded inputs × BLOCK)
    targets: np.ndarray
    shares: np.ndarray  # each row's part in the loss


def whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32, starting on a cache line, so that no vector load straddles two."""
    size = shape[0] * shape[1]
    memory = np.zeros(size + BLOCK, f32)
    start = -memory.ctypes.data // 4 % BLOCK
    return memory[start : start + size].reshape(shape)


def padded(examples: Examples) -> Examples:
    """Append the ones that the biases multiply, and go on to a whole number of vectors."""
    n_rows, n_inputs = examples.inputs.shape
    inputs = aligned_zeros(n_rows, whole(n_inputs + 1, LANES))
    inputs[:, :n_inputs], inputs[:, n_inputs] = examples.inputs, 1
    return examples._replace(inputs=inputs)


def empty_batch(examples: Examples, n_rows: int) -> Batch:
    size = whole(n_rows, BLOCK)
    inputs = aligned_zeros(size // BLOCK, examples.inputs.shape[1] * BLOCK)
    return Batch(inputs, np.zeros(size, f32), np.zeros(size, f32))


def row_order(n_rows: int) -> np.ndarray:
    """0 to n − 1, then spare entries for `gather` to fill the last block from."""
    return np.arange(n_rows + BLOCK, dtype=np.int64) % n_rows


@kernel
def gather(batch: Batch, examples: Examples, rows: np.ndarray, n_rows: int) -> int:
    """Fill `batch` from the first `n_rows` of `rows`, and return its number of blocks."""
    n_blocks, width, share = -(-n_rows // BLOCK), examples.inputs.shape[1], f32(1 / n_rows)
    for first in range(0, n_blocks * BLOCK, LANES):
        start = first // BLOCK * width * BLOCK + first % BLOCK
        gather_tile((batch.inputs, start, examples.inputs, width, rows, first))
    for i in range(n_blocks * BLOCK):
        row = np.uint64(rows[i])
        batch.targets[i] = examples.targets[row]
        batch.shares[i] = examples.weights[row] * share if i < n_rows else ZERO
    return n_blocks
