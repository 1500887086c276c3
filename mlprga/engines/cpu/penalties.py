"""What acts on the gradient between the backward pass and the optimizer: penalties and clipping.

A penalty's kernel returns its part of the loss, and adds its part of the gradient.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from mlprga.kernels.declarations import Batch, Call, Doubles, kernel
from mlprga.kernels.maths import add_multiple, dot, scale
from mlprga.kernels.tensors import Weights
from mlprga.networks.spec import LEAST_SQUARED_NORM


@kernel
def l2_penalty(batch: Batch, weights: Weights, strength: float, is_per_row: bool) -> float:
    """strength × Σ weight². If it `is_per_row`, that is divided by the rows of the batch."""
    factor = strength / batch.n_rows if is_per_row else strength
    add_multiple(weights.gradient, 2 * factor, weights.values, weights.size)
    return factor * dot(weights.values, weights.values, weights.size)


@kernel
def l1_penalty(weights: Weights, strength: float) -> float:
    """strength × Σ |weight|"""
    total = 0.0
    for i in range(weights.size):
        total += abs(weights.values[i])
        weights.gradient[i] += f32(strength) * np.sign(weights.values[i])
    return strength * total


@kernel
def group_lasso(weights: Weights, n_units: int, strength: float) -> float:
    """strength × Σ over a dense layer's inputs of the length of each one's weights.

    It switches useless inputs off whole, as a tree does by never splitting on them.
    """
    total = 0.0
    for start in range(0, weights.size, n_units):
        of_input = weights.values[start:]
        length = np.sqrt(dot(of_input, of_input, n_units) + LEAST_SQUARED_NORM)
        add_multiple(weights.gradient[start:], strength / length, of_input, n_units)
        total += length
    return strength * total


@kernel
def clip_by_value(weights: Weights, limit: float) -> None:
    """Hold each number of the gradient within ±limit."""
    for i in range(weights.size):
        if weights.gradient[i] > limit:
            weights.gradient[i] = limit
        elif weights.gradient[i] < -limit:
            weights.gradient[i] = -limit


def clip_by_norm(groups: Sequence[Weights], limit: float) -> list[Call]:
    """The calls that shorten the groups' gradient, taken as one vector, to at most `limit`."""
    squared_norms = np.zeros(len(groups))
    measure = [_measure(group, squared_norms[place:]) for place, group in enumerate(groups)]
    return measure + [_shorten(group, squared_norms, len(groups), limit) for group in groups]


@kernel
def _measure(weights: Weights, squared_norm: Doubles) -> None:
    total = 0.0
    for i in range(weights.size):
        total += weights.squares[i] if weights.has_squares else weights.gradient[i] ** 2
    squared_norm[0] = total


@kernel
def _shorten(weights: Weights, squared_norms: Doubles, n_groups: int, limit: float) -> None:
    total = 0.0
    for group in range(n_groups):
        total += squared_norms[group]
    factor = limit / max(np.sqrt(total), limit)
    scale(weights.gradient, factor, weights.size)
    if weights.has_squares:
        scale(weights.squares, factor * factor, weights.size)
