"""The one loop that drives every algorithm."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mlprga.evolution.base import Run, check_count


def evolve(run: Run, losses_of: Callable[[np.ndarray], ArrayLike], n_generations: int) -> Run:
    """Take `run` through its initial population and up to generation `n_generations`.

    `losses_of` gets a whole generation, a row per individual.
    """
    check_count("n_generations", n_generations, 0)
    while run.generation <= n_generations:
        genes = run.ask()
        run.tell(losses_of(genes) if len(genes) else [])
    return run
