"""The GA of the ensemble paper (doi:10.1080/08839514.2022.2031820), Eq. 2-5.

That paper appeared in Applied Artificial Intelligence in 2022.
"""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, ranking
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.selection import roulette
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class GA(Algorithm):
    """Roulette selection, differential-evolution crossover around the best, and step mutation.

    Parameters
    ----------
    crossover_rate, mutation_rate
        CR and MR, each a chance per gene.
    scale
        α in the dynamic factor F.
    step
        The largest mutation Δ, as a share of a gene's range. The paper gives none.

    Examples
    --------
    >>> MLPRGAClassifier(algorithm=GA())
    """

    crossover_rate: float = 0.8
    mutation_rate: float = 0.1
    scale: float = 0.15
    step: float = 0.3

    def __post_init__(self) -> None:
        self._check_between(0, 1, "crossover_rate", "mutation_rate", "scale", "step")

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        toolbox.register("select", roulette, random=random)
        toolbox.register(
            "mate",
            differential_crossover,
            rate=self.crossover_rate,
            scale=self.scale,
            random=random,
        )
        toolbox.register(
            "mutate", step_mutation, rate=self.mutation_rate, step=self.step, random=random
        )
        return _GARun(bounds, population, random, toolbox)


def dynamic_factor(
    first: np.ndarray, second: np.ndarray, scale: float, random: Uniform
) -> np.ndarray:
    """Return the factor F of Eq. 4 for parents on the unit cube, kept from passing 1."""
    pull = scale * random.random(first.shape)
    return pull / np.maximum(np.maximum(first, second), pull + 1e-12)


def differential_crossover(
    best: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rate: float,
    scale: float,
    random: Uniform,
) -> np.ndarray:
    """Return `best`, with some genes shifted by a part of the parents' difference (Eq. 3).

    It acts gene by gene, so sections of the genome never mix.
    """
    shift = dynamic_factor(first, second, scale, random) * (first - second)
    return best + shift * (random.random(first.shape) < rate)


def step_mutation(genes: np.ndarray, rate: float, step: float, random: Uniform) -> np.ndarray:
    """Return a copy in which some genes have moved by a Δ that is uniform in ±step (Eq. 5)."""
    chosen = np.flatnonzero(random.random(genes.shape) < rate)
    mutated = genes.copy()
    mutated.ravel()[chosen] += step * (2 * random.random(len(chosen)) - 1)
    return mutated


class _GARun(Run):
    def propose(self) -> np.ndarray:
        self._elite = ranking(self.losses)[:1]
        n_children = len(self.population) - 1
        parents = self.toolbox.select(self.losses[:, 0], 2 * n_children).reshape(2, -1)
        children = self.toolbox.mate(self.population[self._elite], *self.population[parents])
        return self.toolbox.mutate(children).clip(0, 1)

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population = np.vstack([self.population[self._elite], genes])
        self.losses = np.vstack([self.losses[self._elite], losses])
