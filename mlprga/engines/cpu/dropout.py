"""Dropout layers. Masks are drawn once and read from a new place at every step: a draw for each cell would cost
more than a dense layer.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.maths import draw_below

_N_PLACES = 2**14


def masks_for(rates: Sequence[float], n_cells: int, seed: int) -> np.ndarray:
    """A row for each rate, of 0 and 1 / (1 − rate)."""
    draws = (
        np.random.default_rng([seed, 1]).random(n_cells + _N_PLACES, f32)
        if rates
        else np.empty(0, f32)
    )
    return np.array([(draws >= rate).astype(f32) / f32(1 - rate) for rate in rates], f32).reshape(
        len(rates), len(draws)
    )


@piece
def draw_place(stream: np.ndarray) -> int:
    """From where a mask is read in this step, forwards and backwards alike."""
    return draw_below(stream, np.int64(_N_PLACES))
