"""The two matrix products of backpropagation, cut into tiles."""

import numpy as np

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.simd import (
    COMBINE_UNITS,
    CORRELATE_INPUTS,
    CORRELATE_UNITS,
    Layer,
    combine_tile,
    correlate_tile,
)


@piece
def combine(
    out: Layer, n_out: int, source: Layer, n_in: int, matrix: tuple[np.ndarray, int, int, int], n_blocks: int
) -> None:
    """out = matrix @ source. `matrix` is (array, start, step between outputs, step between inputs)."""
    # Tiles of even size: one of a single unit would wait on its own running sum.
    size = -(-n_out // -(-n_out // COMBINE_UNITS))
    for block in range(n_blocks):
        for first in range(0, n_out, size):
            combine_tile((out, source, matrix, block, first, min(size, n_out - first), n_in))


@piece
def correlate(
    out: np.ndarray, start: int, below: Layer, n_below: int, above: Layer, n_above: int, n_blocks: int
) -> None:
    """out[start:] (n_below × n_above) = below @ above.T"""
    last = n_below - 1
    for i in range(0, n_below, CORRELATE_INPUTS):
        inputs = (i, min(i + 1, last), min(i + 2, last))
        for first in range(0, n_above, CORRELATE_UNITS):
            size = min(CORRELATE_UNITS, n_above - first)
            correlate_tile(((out, start, n_above), below, above, inputs, first, size, n_blocks))
