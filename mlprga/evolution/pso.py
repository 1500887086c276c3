"""The particle swarm of the ensemble paper (doi:10.1080/08839514.2022.2031820), Eq. 6-9."""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, is_better, ranking
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class PSO(Algorithm):
    """Particle swarm optimisation, in which a random draw decides whether a gene moves.

    Binary genes are drawn afresh at every step.

    Parameters
    ----------
    inertia, cognitive, social
        ω, c1 and c2: the pull of the old velocity, of a particle's own best, and of the swarm's.
    gated
        False moves every gene at every step (Eq. 7), in place of Eq. 8 and 9.

    Examples
    --------
    >>> MLPRGAClassifier(algorithm=PSO(gated=False))
    """

    inertia: float = 0.7
    cognitive: float = 0.5
    social: float = 0.5
    gated: bool = True

    def __post_init__(self) -> None:
        self._check_between(0, 1, "inertia")
        self._check_between(0, 4, "cognitive", "social")

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        toolbox.register("accelerate", accelerate, settings=self, random=random)
        if self.gated:
            toolbox.register("move", gated_move, binary=bounds.binary, random=random)
        else:
            toolbox.register("move", plain_move)
        return _PSORun(bounds, population, random, toolbox)


def accelerate(
    velocity: np.ndarray,
    to_own_best: np.ndarray,
    to_swarm_best: np.ndarray,
    settings: PSO,
    random: Uniform,
) -> np.ndarray:
    """Return the new velocity, by Eq. 6 with the old velocity on its right side."""
    r1, r2 = random.random((2, *velocity.shape))
    return (
        settings.inertia * velocity
        + settings.cognitive * r1 * to_own_best
        + settings.social * r2 * to_swarm_best
    )


def plain_move(genes: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """Move every gene by its velocity (Eq. 7)."""
    return genes + velocity


def gated_move(
    genes: np.ndarray, velocity: np.ndarray, binary: np.ndarray, random: Uniform
) -> np.ndarray:
    """Move each gene with a chance of the sigmoid of its velocity.

    A gene whose position is listed in `binary` is instead set to 1 with that chance, or else to 0.
    """
    drawn = random.random(genes.shape) * (1 + np.exp(-velocity)) < 1
    moved = genes + velocity * drawn  # Eq. 9, with the velocity as its Δ
    moved[:, binary] = drawn[:, binary]  # Eq. 8
    return moved


class _PSORun(Run):
    def __init__(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> None:
        super().__init__(bounds, population, random, toolbox)
        self._velocity = random.random(population.shape) - population  # towards a random point

    def begin(self) -> None:
        self._own_best = self.population.copy()
        self._own_losses = self.losses.copy()

    def propose(self) -> np.ndarray:
        swarm_best = self._own_best[ranking(self._own_losses)[0]]
        self._velocity = self.toolbox.accelerate(
            self._velocity, self._own_best - self.population, swarm_best - self.population
        )
        return self.toolbox.move(self.population, self._velocity).clip(0, 1)

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population = genes
        self.losses = losses
        better = is_better(losses, self._own_losses)
        self._own_best[better] = genes[better]
        self._own_losses[better] = losses[better]
