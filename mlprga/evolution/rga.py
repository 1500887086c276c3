"""The real-coded GA of El-Hassani et al. (2024), doi:10.1007/s11063-024-11578-0, section 4."""

from dataclasses import dataclass
from random import Random

import numpy as np
from deap import algorithms, tools
from deap.base import Toolbox

from mlprga.evolution.base import Algorithm, Run, check_count
from mlprga.evolution.bounds import Bounds
from mlprga.evolution.individual import Individual, drawing_from
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class RealCodedGA(Algorithm):
    """Tournaments, simulated binary crossover, polynomial mutation and a hall of fame.

    Parameters
    ----------
    crossover_probability, mutation_probability
        The chance that a pair is crossed, and that a child is mutated.
    gene_probability
        The chance for each gene of a mutated child. None is one gene on average.
    eta
        The distribution index of both operators: the higher, the nearer children stay to their parents.
    tournament_size, n_elites
        Individuals per tournament, and how many of the best ever seen join every generation unchanged.

    Examples
    --------
    >>> MLPRGAClassifier(algorithm=RealCodedGA(mutation_probability=0.3))
    """

    crossover_probability: float = 0.9
    mutation_probability: float = 0.5
    gene_probability: float | None = None
    eta: float = 10.0
    tournament_size: int = 2
    n_elites: int = 3

    def __post_init__(self) -> None:
        self._check_between(0, 1, "crossover_probability", "mutation_probability")
        if self.gene_probability is not None:
            self._check_between(0, 1, "gene_probability")
        self._check_between(0, 1000, "eta")
        check_count("tournament_size", self.tournament_size, 1)
        check_count("n_elites", self.n_elites, 1)

    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: Toolbox
    ) -> Run:
        return _RealCodedRun(self, bounds, population, random, toolbox)


class _RealCodedRun(Run):
    def __init__(
        self,
        settings: RealCodedGA,
        bounds: Bounds,
        population: np.ndarray,
        random: Uniform,
        toolbox: Toolbox,
    ) -> None:
        super().__init__(
            bounds, population, random, toolbox, n_kept=min(settings.n_elites, len(population) // 2)
        )
        stream = Random(random.seed())
        box = {"eta": settings.eta, "low": 0.0, "up": 1.0}
        per_gene = (
            1 / max(len(bounds), 1)
            if settings.gene_probability is None
            else settings.gene_probability
        )
        tournament = drawing_from(
            stream, tools.selTournament, selRandom=drawing_from(stream, tools.selRandom)
        )
        register = self.toolbox.register
        register("select", tournament, tournsize=settings.tournament_size)
        register("mate", drawing_from(stream, tools.cxSimulatedBinaryBounded), **box)  # Eq. 19-21
        register(
            "mutate", drawing_from(stream, tools.mutPolynomialBounded), indpb=per_gene, **box
        )  # Eq. 22-23
        chances = {"cxpb": settings.crossover_probability, "mutpb": settings.mutation_probability}
        register("vary", drawing_from(stream, algorithms.varAnd), toolbox=self.toolbox, **chances)

    def propose(self) -> np.ndarray:
        parents = list(map(Individual, self.population.tolist(), self.losses.tolist()))
        children = self.toolbox.vary(
            self.toolbox.select(parents, len(parents) - len(self.hall_of_fame))
        )
        self._unchanged = [
            *self.hall_of_fame,
            *(child for child in children if child.fitness.valid),
        ]
        changed = [child for child in children if not child.fitness.valid]
        return np.array(changed, self.population.dtype).reshape(len(changed), len(self.bounds))

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population = np.vstack([self._unchanged, genes], dtype=genes.dtype)
        self.losses = np.vstack(
            [[individual.fitness.values for individual in self._unchanged], losses]
        )
