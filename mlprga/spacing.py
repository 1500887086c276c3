"""Taking a few of many items at equal steps."""

import numpy as np


def evenly_spaced(n_items: int, count: int) -> np.ndarray:
    """Return `count` positions among `n_items`, from the first to the last.

    Some positions repeat if there are fewer items than that.
    """
    return np.linspace(0, n_items - 1, count).round().astype(int)
