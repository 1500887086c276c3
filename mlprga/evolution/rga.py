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
        The distribution index of both operators: the higher, the nearer children stay to their
        parents.
    tournament_size, n_elites
        Individuals per tournament, and how many of the best ever seen join every generation
        unchanged.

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
        stream = Random(random.seed())
        draw = drawing_from(stream, tools.selRandom)
        tournament = drawing_from(stream, tools.selTournament, selRandom=draw)
        crossover = drawing_from(stream, tools.cxSimulatedBinaryBounded)  # Eq. 19-21
        mutation = drawing_from(stream, tools.mutPolynomialBounded)  # Eq. 22-23
        one_gene = 1 / max(len(bounds), 1)
        per_gene = one_gene if self.gene_probability is None else self.gene_probability
        toolbox.register("select", tournament, tournsize=self.tournament_size)
        toolbox.register("mate", crossover, eta=self.eta, low=0.0, up=1.0)
        toolbox.register("mutate", mutation, indpb=per_gene, eta=self.eta, low=0.0, up=1.0)
        toolbox.register(
            "vary",
            drawing_from(stream, algorithms.varAnd),
            toolbox=toolbox,
            cxpb=self.crossover_probability,
            mutpb=self.mutation_probability,
        )
        n_elites = min(self.n_elites, len(population) // 2)
        return _RealCodedRun(bounds, population, random, toolbox, n_kept=n_elites)


class _RealCodedRun(Run):
    def propose(self) -> np.ndarray:
        """Only the children that crossover or mutation has changed need a new loss."""
        individuals = list(map(Individual, self.population.tolist(), self.losses.tolist()))
        parents = self.toolbox.select(individuals, len(individuals) - len(self.hall_of_fame))
        children = self.toolbox.vary(parents)
        self._unchanged = [*self.hall_of_fame, *(each for each in children if each.fitness.valid)]
        changed = [each for each in children if not each.fitness.valid]
        return np.array(changed, self.population.dtype).reshape(len(changed), len(self.bounds))

    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        self.population = np.vstack([self._unchanged, genes], dtype=genes.dtype)
        self.losses = np.vstack([[each.fitness.values for each in self._unchanged], losses])
