"""Batch normalisation (Ioffe and Szegedy, 2015), in place on blocks of rows.

`parameters` and `gradient` begin with the layer's gamma and beta, and `statistics` with its moving mean and variance.
The rows from `n_rows` on only fill up the last block, and have no part in any mean.
"""

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import ONE, ZERO
from mlprga.engines.cpu.simd import BLOCK, Blocks


@piece
def normalise(
    blocks: Blocks, n_units: int, n_rows: int, parameters: np.ndarray, statistics: np.ndarray, momentum: f32,
    epsilon: f32, normalised: np.ndarray, is_training: bool,
) -> None:  # fmt: skip
    """`normalised` keeps the standardised values, and from its end backwards each unit's scale."""
    values, n_blocks = blocks.cells, -(-n_rows // BLOCK)
    for unit in range(n_units):
        total = squares = 0.0
        for block in range(n_blocks if is_training else 0):
            lanes = values[block * blocks.block_step + unit * BLOCK :]
            for lane in range(min(BLOCK, n_rows - block * BLOCK)):
                value = np.float64(lanes[lane])
                total += value
                squares += value * value
        if is_training:
            mean = total / n_rows
            variance = max(squares / n_rows - mean * mean, 0.0)
            statistics[unit] += (ONE - momentum) * (f32(mean) - statistics[unit])
            statistics[n_units + unit] += (ONE - momentum) * (
                f32(variance) - statistics[n_units + unit]
            )
        else:
            mean, variance = statistics[unit], statistics[n_units + unit]
        gamma, beta, scale = (
            parameters[unit],
            parameters[n_units + unit],
            ONE / np.sqrt(f32(variance) + epsilon),
        )
        normalised[len(normalised) - 1 - unit] = scale
        for block in range(n_blocks):
            start = block * blocks.block_step + unit * BLOCK
            lanes, kept = values[start:], normalised[start:]
            for lane in range(BLOCK):
                kept[lane] = (lanes[lane] - f32(mean)) * scale
                lanes[lane] = gamma * kept[lane] + beta


@piece
def back_through_normalisation(
    blocks: Blocks,
    n_units: int,
    n_rows: int,
    parameters: np.ndarray,
    gradient: np.ndarray,
    normalised: np.ndarray,
) -> None:
    """The blocks hold the gradient of the layer's outputs, and get that of its inputs."""
    errors, n_blocks = blocks.cells, -(-n_rows // BLOCK)
    for unit in range(n_units):
        of_gamma = of_beta = 0.0
        for block in range(n_blocks):
            start = block * blocks.block_step + unit * BLOCK
            lanes, kept = errors[start:], normalised[start:]
            for lane in range(BLOCK):
                of_gamma += lanes[lane] * kept[lane]
                of_beta += lanes[lane]
        gradient[unit], gradient[n_units + unit] = of_gamma, of_beta
        gain = parameters[unit] * normalised[len(normalised) - 1 - unit]
        through_mean, through_variance = f32(of_beta / n_rows), f32(of_gamma / n_rows)
        for block in range(n_blocks):
            start = block * blocks.block_step + unit * BLOCK
            lanes, kept = errors[start:], normalised[start:]
            for lane in range(BLOCK):
                error = gain * (lanes[lane] - through_mean - kept[lane] * through_variance)
                lanes[lane] = error if block * BLOCK + lane < n_rows else ZERO
