"""Greedy selection with replacement, by which the estimators and the tuner choose an ensemble.

The method is that of Caruana et al. (2004), "Ensemble selection from libraries of models".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")


def pick_greedily(
    options: Mapping[Key, np.ndarray],
    loss_of: Callable[[np.ndarray], float],
    count: int,
    given: Sequence[Key] = (),
) -> tuple[list[Key], float]:
    """After those `given`, pick each time the option that most lowers the loss of the picks' mean.

    `options` are arrays of one shape, such as held-out predictions. Returns all `count` picks, and
    the loss of their mean.
    """
    keys = list(options)
    picks = list(given)
    total = sum((options[pick] for pick in given), np.zeros(options[keys[0]].shape))
    for size in range(len(picks) + 1, count + 1):
        losses = [loss_of((total + option) / size) for option in options.values()]
        picks.append(keys[np.argmin(losses)])
        total += options[picks[-1]]
    return picks, loss_of(total / count)
