"""The one loop that drives every algorithm."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mlprga.evolution.base import Run, check_count


def evolve(
    run: Run,
    losses_of: Callable[[np.ndarray], ArrayLike],
    n_generations: int,
    after_each: Callable[[], bool | None] = lambda: None,
    *,
    improves: bool = False,
) -> Run:
    """Take `run` through its initial population and up to generation `n_generations`.

    `losses_of` gets a whole generation, a row per individual; with `improves`, what it changes in
    those rows is inherited. The run ends early if `after_each` returns True.

    Parameters
    ----------
    run : Run
        From an algorithm's `start`.
    losses_of : function of (individuals, genes) -> a loss for each
    n_generations : int
    after_each : function
    improves : bool

    Returns
    -------
    Run
        The same one, with its `best` and `best_loss`.

    Examples
    --------
    >>> run = ODMA().start(Bounds([-5, -5], [5, 5]), population_size=30, seed=0)
    >>> evolve(run, lambda genes: (genes**2).sum(axis=1), n_generations=100).best
    """
    check_count("n_generations", n_generations, 0)
    while run.generation <= n_generations:
        genes = run.ask()
        run.tell(losses_of(genes) if len(genes) else [], genes if improves else None)
        if after_each():
            break
    return run
