"""The control: every generation is drawn afresh."""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class RandomSearch(Algorithm):
    """Uniform draws within the bounds.

    Examples
    --------
    >>> MLPRGAClassifier(algorithm=RandomSearch())
    """

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        return _RandomRun(bounds, population, random, toolbox)


class _RandomRun(Run):
    def propose(self) -> np.ndarray:
        return self.random.random(self.population.shape)

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population = genes
        self.losses = losses
