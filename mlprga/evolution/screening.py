"""Screening: breed many children, and score only those that a model of past results prefers.

After Emmerich, Giannakoglou and Naujoks (2006), doi:10.1109/TEVC.2005.859463.
"""

from dataclasses import dataclass

import numpy as np
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, check_count, ranking
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.rga import RealCodedGA
from mlprga.evolution.surrogate import Surrogate
from mlprga.evolution.uniform import Uniform

# Bad children cost next to nothing once they are screened, so the operators can be far bolder than
# the paper's.
BOLD_GA = RealCodedGA(
    mutation_probability=1.0, gene_probability=0.6, eta=1.5, tournament_size=4, n_elites=1
)
# A normal score below nearly all others, from which several objectives are measured.
_WORST_SCORE = -3.0


@dataclass(frozen=True)
class Screened(Algorithm):
    """Another algorithm with its children screened by a Gaussian process, for slow losses.

    The parents are always the best individuals so far.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm whose operators breed the children.
    n_children : int
        How many are bred to choose from.
    optimism : float
        A child is judged by its expected score plus so many standard deviations. More explores
        more. The default was chosen for tuning networks, where most searches fail by settling too
        soon.
    generation_size : int or None
        How many are chosen for each generation after the first. None is half the population.

    Examples
    --------
    >>> run = Screened(ODMA()).start(Bounds([-5, -5], [5, 5]), population_size=8, seed=0)
    """

    algorithm: Algorithm = BOLD_GA
    n_children: int = 200
    optimism: float = 3.5
    generation_size: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.algorithm, Algorithm):
            raise ValueError(
                f"algorithm must be an instance such as RealCodedGA(); got {self.algorithm!r}."
            )
        check_count("n_children", self.n_children, 1)
        if self.generation_size is not None:
            check_count("generation_size", self.generation_size, 1)
        self._check_between(0, 10, "optimism")

    def breed(
        self, parents: np.ndarray, bounds: Bounds, seed: int, toolbox: Toolbox | None = None
    ) -> np.ndarray:
        """Return up to `n_children` children of `parents`, which are sorted best first.

        Both are (individuals × genes) on the unit cube.
        """
        size = max(len(parents), 2)
        run = self.algorithm.start(bounds, size, seed, bounds.from_unit(parents), toolbox)
        run.tell(np.arange(size))
        return run.offspring(self.n_children)

    def acquisition(
        self,
        surrogates: list[Surrogate],
        known: np.ndarray,
        losses: np.ndarray,
        pending: np.ndarray,
        children: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Return how much each child is worth scoring (its acquisition value); higher is better.

        `losses` has a row for each `known` individual, and a column for each objective, and so for
        each surrogate. `pending` individuals are chosen already, but have no loss yet. Several
        objectives are weighed along a random direction (Golovin and Zhang, 2020), so that
        successive choices spread over the Pareto front.
        """
        bounds = [
            surrogate.upper_bounds(known, column, pending, children, self.optimism)
            for surrogate, column in zip(surrogates, losses.T, strict=True)
        ]
        direction = np.abs(random.normal(size=(len(bounds), 1)))
        return ((np.array(bounds) - _WORST_SCORE) / direction).min(axis=0)

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        return _ScreenedRun(self, bounds, population, random, toolbox)


class _ScreenedRun(Run):
    def __init__(
        self,
        settings: Screened,
        bounds: Bounds,
        population: np.ndarray,
        random: Uniform,
        toolbox: Toolbox,
    ) -> None:
        super().__init__(bounds, population, random, toolbox)
        self._settings = settings
        self._surrogates = [Surrogate()]

    def begin(self) -> None:
        self._known = self.population
        self._known_losses = self.losses

    def propose(self) -> np.ndarray:
        """Children are chosen one at a time, so that each steers the next away from itself."""
        random = np.random.default_rng(self.random.seed())
        parents = self.population[ranking(self.losses)]
        children = self._settings.breed(parents, self.bounds, self.random.seed(), self.toolbox)
        children = np.unique(children, axis=0)
        chosen = children[:0]
        size = self._settings.generation_size or len(self.population) // 2
        while len(children) and len(chosen) < size and len(self.bounds):
            best = self._settings.acquisition(
                self._surrogates, self._known, self._known_losses[:, :1], chosen, children, random
            ).argmax()
            chosen = np.vstack([chosen, children[best]])
            children = np.delete(children, best, axis=0)
        return chosen

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self._known = np.vstack([self._known, genes])
        self._known_losses = np.vstack([self._known_losses, losses])
        best = ranking(self._known_losses)[: len(self.population)]
        self.population = self._known[best]
        self.losses = self._known_losses[best]
