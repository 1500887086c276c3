"""Roulette selection on arrays. DEAP's ignores minimisation, and fails on fitness of zero or less."""

import numpy as np

from mlprga.evolution.uniform import Uniform


def roulette_shares(losses: np.ndarray) -> np.ndarray:
    """Eq. 2, turned round: a share grows with the distance below the worst loss. Failures get none."""
    scored = [loss for loss in losses.tolist() if loss < np.inf]
    if not scored:
        return np.full(len(losses), 1 / len(losses))
    least = (max(scored) - min(scored)) / len(losses) or 1  # so that the worst has a chance too
    merit = np.maximum(max(scored) - losses + least, 0)
    return merit / merit.sum()


def roulette(losses: np.ndarray, count: int, random: Uniform) -> np.ndarray:
    """`count` row numbers, drawn with replacement."""
    return roulette_shares(losses).cumsum()[:-1].searchsorted(random.random(count), side="right")
