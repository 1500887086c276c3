"""DEAP individuals and operators, without DEAP's globals."""

import random
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from deap import base


class Loss(base.Fitness):
    """A DEAP fitness in which lower is better, and later values break ties in earlier ones."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        values = tuple(values)
        self.weights = (-1.0,) * len(values)
        super().__init__(values)


class Individual(list[float]):
    """Genes on the unit cube. A plain class, because `deap.creator` writes global ones."""

    def __init__(self, genes: Iterable[float], losses: Iterable[float] = ()) -> None:
        super().__init__(genes)
        self.fitness = Loss(losses)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Individual":
        return Individual(self, self.fitness.values)


def drawing_from(
    stream: random.Random, operator: Any, **helpers: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a copy of a DEAP operator that draws from `stream`, not from the `random` module.

    Seeding that module would disturb the user's stream, and any other thread could disturb ours.
    `helpers` replace the other DEAP functions that the operator calls, by name.
    """
    names = {**operator.__globals__, "random": stream, **helpers}
    return FunctionType(
        operator.__code__, names, operator.__name__, operator.__defaults__, operator.__closure__
    )
