"""Algorithms by name."""

from mlprga.evolution.base import Algorithm
from mlprga.evolution.ga import GA
from mlprga.evolution.odma import ODMA
from mlprga.evolution.pso import PSO
from mlprga.evolution.random_search import RandomSearch
from mlprga.evolution.rga import RealCodedGA

ALGORITHMS: dict[str, Algorithm] = {
    "rga": RealCodedGA(),
    "ga": GA(),
    "pso": PSO(),
    "odma": ODMA(),
    "random": RandomSearch(),
}


def as_algorithm(algorithm: str | Algorithm, rga: Algorithm = ALGORITHMS["rga"]) -> Algorithm:
    """Return the algorithm that a name stands for; an instance comes back as it is.

    Parameters
    ----------
    algorithm : "rga", "ga", "pso", "odma", "random" or an Algorithm
    rga : Algorithm
        What "rga" stands for: the real-coded GA with settings that suit the caller's budget.
        By default they are the paper's.

    Returns
    -------
    Algorithm

    Examples
    --------
    >>> as_algorithm("pso")
    """
    if isinstance(algorithm, Algorithm):
        return algorithm
    if isinstance(algorithm, str) and algorithm in ALGORITHMS:
        return rga if algorithm == "rga" else ALGORITHMS[algorithm]
    names = ", ".join(map(repr, ALGORITHMS))
    raise ValueError(
        f"algorithm must be one of {names}, or an instance such as RealCodedGA(); "
        f"got {algorithm!r}."
    )
