"""Dense layers and their penalties.

A layer's input ends in a unit that is always one, which lets the matrix products handle the biases. `weights` and
`gradient` begin with the layer's kernel, and go on with its biases.
"""

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import ONE, accumulate, dot
from mlprga.engines.cpu.products import Matrix, combine, correlate
from mlprga.engines.cpu.simd import BLOCK, Blocks
from mlprga.networks.spec import LEAST_SQUARED_NORM


@piece
def through_dense(
    below: Blocks, n_in: int, above: Blocks, n_out: int, weights: np.ndarray, n_blocks: int
) -> None:
    for block in range(n_blocks):  # the layers before have treated the ones like any other unit
        ones = below.cells[block * below.block_step + n_in * BLOCK :]
        for lane in range(BLOCK):
            ones[lane] = ONE
    combine(above, n_out, below, n_in + 1, Matrix(weights, np.int64(1), n_out), n_blocks)


@piece
def dense_gradient(
    below: Blocks, n_in: int, above: Blocks, n_out: int, gradient: np.ndarray, n_blocks: int
) -> None:
    """`above` holds the gradient of the layer's outputs."""
    correlate(gradient, below, n_in + 1, above, n_out, n_blocks)


@piece
def back_through_dense(
    below: Blocks, n_in: int, above: Blocks, n_out: int, weights: np.ndarray, n_blocks: int
) -> None:
    """The layer's inputs are replaced by their gradient."""
    combine(below, n_in, above, n_out, Matrix(weights, n_out, np.int64(1)), n_blocks)


@piece
def penalise_kernel(kernel: np.ndarray, gradient: np.ndarray, l1: float, l2: float) -> float:
    """Return l1 × Σ |weight| + l2 × Σ weight², and add its gradient."""
    penalty = 0.0
    if l2:
        penalty += l2 * dot(kernel, kernel)
        accumulate(gradient, f32(2 * l2), kernel)
    for i in range(len(kernel) if l1 else 0):
        penalty += l1 * abs(kernel[i])
        gradient[i] += f32(l1) * np.sign(kernel[i])
    return penalty


@piece
def group_lasso(kernel: np.ndarray, gradient: np.ndarray, n_units: int, strength: float) -> float:
    """Return strength × Σ over the inputs of the length of each one's weights, and add its gradient.

    It switches useless inputs off whole, as a tree does by never splitting on them.
    """
    total = 0.0
    for start in range(0, len(kernel) if strength else 0, n_units):
        weights = kernel[start : start + n_units]
        length = np.sqrt(dot(weights, weights) + LEAST_SQUARED_NORM)
        accumulate(gradient[start : start + n_units], f32(strength / length), weights)
        total += length
    return strength * total
