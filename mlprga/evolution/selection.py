"""Roulette selection on arrays.

DEAP's ignores minimisation, and fails on a fitness of zero or less.
"""

import numpy as np

from mlprga.evolution.uniform import Uniform


def roulette_shares(losses: np.ndarray) -> np.ndarray:
    """Return each individual's share of the wheel. One that failed gets none.

    This is Eq. 2 turned round: a share grows with the distance below the worst loss.
    """
    scored = [loss for loss in losses.tolist() if loss < np.inf]
    if not scored:
        return np.full(len(losses), 1 / len(losses))
    least = (max(scored) - min(scored)) / len(losses) or 1  # so that the worst has a chance too
    merit = np.maximum(max(scored) - losses + least, 0)
    return merit / merit.sum()


def roulette(losses: np.ndarray, count: int, random: Uniform) -> np.ndarray:
    """Draw `count` positions in `losses` with replacement, favouring the low losses."""
    return roulette_shares(losses).cumsum()[:-1].searchsorted(random.random(count), side="right")
