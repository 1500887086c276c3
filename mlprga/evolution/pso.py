"""Particle swarm optimisation as in the ensemble paper (doi:10.1080/08839514.2022.2031820), Eq. 6-9."""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, is_better, ranking
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class PSO(Algorithm):
    """A swarm whose binary genes are drawn afresh, and whose other genes move when a draw lets them.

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
        return _PSORun(self, bounds, population, random, toolbox)


def accelerate(
    velocity: np.ndarray,
    to_own_best: np.ndarray,
    to_swarm_best: np.ndarray,
    settings: PSO,
    random: Uniform,
) -> np.ndarray:
    """Eq. 6, with the old velocity on its right side."""
    r1, r2 = random.random((2, *velocity.shape))
    return (
        settings.inertia * velocity
        + settings.cognitive * r1 * to_own_best
        + settings.social * r2 * to_swarm_best
    )


def plain_move(genes: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    return genes + velocity  # Eq. 7


def gated_move(
    genes: np.ndarray, velocity: np.ndarray, binary: np.ndarray, random: Uniform
) -> np.ndarray:
    drawn = (
        random.random(genes.shape) * (1 + np.exp(-velocity)) < 1
    )  # below the sigmoid of the velocity
    moved = genes + velocity * drawn  # Eq. 9, with the velocity as its Δ
    moved[:, binary] = drawn[:, binary]  # Eq. 8
    return moved


class _PSORun(Run):
    def __init__(
        self,
        settings: PSO,
        bounds: Bounds,
        population: np.ndarray,
        random: Uniform,
        toolbox: Toolbox,
    ) -> None:
        super().__init__(bounds, population, random, toolbox)
        self._velocity = random.random(population.shape) - population  # towards a random point
        self.toolbox.register("accelerate", accelerate, settings=settings, random=random)
        if settings.gated:
            self.toolbox.register("move", gated_move, binary=bounds.binary, random=random)
        else:
            self.toolbox.register("move", plain_move)

    def begin(self) -> None:
        self._own_best, self._own_losses = self.population.copy(), self.losses.copy()

    def propose(self) -> np.ndarray:
        genes, swarm_best = self.population, self._own_best[ranking(self._own_losses)[0]]
        self._velocity = self.toolbox.accelerate(
            self._velocity, self._own_best - genes, swarm_best - genes
        )
        return self.toolbox.move(genes, self._velocity).clip(0, 1)

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population, self.losses = genes, losses
        better = is_better(losses, self._own_losses)
        self._own_best[better], self._own_losses[better] = genes[better], losses[better]
