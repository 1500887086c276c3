"""The ask/tell interface, and what all algorithms have in common.

That is the handling of failed evaluations, the hall of fame and the logbook.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike

from mlprga.evolution.bounds import Bounds
from mlprga.evolution.individual import Individual
from mlprga.evolution.uniform import Uniform


@dataclass(frozen=True)
class Algorithm(ABC):
    """An algorithm's settings. It holds no state, so one instance can start many runs."""

    def start(
        self,
        bounds: Bounds,
        population_size: int,
        seed: int | None = None,
        first: ArrayLike | None = None,
        toolbox: base.Toolbox | None = None,
    ) -> "Run":
        """Begin a run.

        Parameters
        ----------
        bounds : Bounds
        population_size : int
        seed : int or None
            The seed of the run's own random stream.
        first : (individuals, genes) or None
            Individuals that take the first places of an otherwise random population.
        toolbox : deap.base.Toolbox or None
            The toolbox in which to register the operators. None makes a new one.

        Returns
        -------
        Run
            Call its `ask` and `tell` in turn, or hand it to `evolve`.

        Examples
        --------
        >>> run = PSO().start(Bounds([-5, -5], [5, 5]), population_size=30, seed=0)
        """
        check_count("population_size", population_size, 2)
        random = np.random.default_rng(seed)
        population = random.random((population_size, len(bounds)), bounds.low.dtype)
        if first is not None:
            given = bounds.to_unit(first)[:population_size]
            population[: len(given)] = given
        stream = Uniform(int(random.integers(2**63)), population.dtype)
        return self.new_run(bounds, population, stream, toolbox or base.Toolbox())

    @abstractmethod
    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: base.Toolbox
    ) -> "Run":
        """Register the algorithm's operators in `toolbox`, and return its kind of `Run`.

        A subclass implements this, and passes all four arguments on to the run.
        """

    def _check_between(self, low: float, high: float, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise ValueError(f"{name} must be a number from {low} to {high}; got {value!r}.")


def check_count(name: str, value: Any, least: int) -> None:
    """Raise a ValueError that names the parameter, unless it is an integer of `least` or more."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def ranking(losses: np.ndarray) -> np.ndarray:
    """Return the row numbers of `losses`, best first. Later columns break ties."""
    return np.lexsort(losses.T[::-1])


def is_better(losses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return whether each row of `losses` beats that of `others`. Later columns break ties."""
    rows = np.arange(len(losses))
    deciding = (losses != others).argmax(axis=1)
    return losses[rows, deciding] < others[rows, deciding]


class Run(ABC):
    """One search in progress: `ask` for genes, `tell` their losses, and repeat.

    `population` is (individuals × genes) on the unit cube, and `losses` is (individuals × values).
    The hall of fame holds the `n_kept` best individuals ever seen.

    Examples
    --------
    >>> genes = run.ask()
    >>> run.tell((genes**2).sum(axis=1))
    """

    def __init__(
        self,
        bounds: Bounds,
        population: np.ndarray,
        random: Uniform,
        toolbox: base.Toolbox,
        n_kept: int = 1,
    ) -> None:
        self.bounds = bounds
        self.population = population
        self.random = random
        self.losses = np.empty((0, 1))
        self.toolbox = toolbox
        self.hall_of_fame = tools.HallOfFame(n_kept)
        self.logbook = tools.Logbook()
        self.logbook.header = ("generation", "evaluations", "min", "mean", "max", "std")
        self._asked: np.ndarray | None = population

    @property
    def generation(self) -> int:
        """The number of the generation that is asked for next; the initial population is 0."""
        return len(self.logbook)

    @property
    def best(self) -> np.ndarray:
        """The genes of the best individual so far."""
        return self.bounds.from_unit(np.array(self.hall_of_fame[0], self.population.dtype))

    @property
    def best_loss(self) -> float:
        return self.hall_of_fame[0].fitness.values[0]

    def ask(self) -> np.ndarray:
        """Return the individuals that need a loss, a row each. They stay the same until `tell`."""
        if self._asked is None:
            self._asked = self.propose()
        return self.bounds.from_unit(self._asked)

    def tell(self, losses: ArrayLike, improved: np.ndarray | None = None) -> None:
        """Take in a loss for each individual asked for, and finish the generation.

        An individual may have a row of losses, in which later ones break ties. NaN ranks last.
        If a local search moved the individuals before they were scored, `improved` holds their
        new genes, which are then inherited.
        """
        if self._asked is None:
            raise RuntimeError("tell() needs an ask() before it.")
        told = self._checked(losses, len(self._asked))
        if improved is not None:
            self._asked = self.bounds.to_unit(improved)
        self._update_hall_of_fame(self._asked, told)
        if self.generation == 0:
            self.population = self._asked
            self.losses = told
            self.begin()
        else:
            self.absorb(self._asked, told)
        self._asked = None
        self.logbook.record(
            generation=self.generation, evaluations=len(told), **_summary(self.losses[:, 0])
        )

    def offspring(self, count: int) -> np.ndarray:
        """Breed up to `count` individuals that could come next, on the unit cube.

        They are for a caller that chooses among them. The run cannot be continued afterwards.
        """
        children = self.population[:0]
        for _ in range(count):  # a limit, since a generation may change nobody
            if len(children) < count:
                children = np.vstack([children, self.propose()])
        return children[:count]

    def begin(self) -> None:  # noqa: B027  (optional)
        """Let a subclass set up its state, once the initial population has its losses."""

    @abstractmethod
    def propose(self) -> np.ndarray:
        """Return the next individuals to score, on the unit cube. A subclass implements this."""

    @abstractmethod
    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        """Update `population` and `losses` from the proposed `genes`. A subclass implements it."""

    def _checked(self, losses: ArrayLike, count: int) -> np.ndarray:
        told = np.array(losses, float, ndmin=1)
        if len(told) != count:
            raise ValueError(
                f"tell() needs a loss for each of the {count} individuals asked; got {len(told)}."
            )
        told = told.reshape(count, -1) if count else self.losses[:0]
        # In DEAP a NaN wins tournaments and evicts the best from the hall of fame.
        if not np.isfinite(told.sum()):
            told[~np.isfinite(told).all(axis=1)] = np.inf
        return told

    def _update_hall_of_fame(self, genes: np.ndarray, losses: np.ndarray) -> None:
        """Only the rows that can enter it become an `Individual`, which is slow to make."""
        hall = self.hall_of_fame
        for row in ranking(losses):
            values = tuple(losses[row].tolist())
            if len(hall) == hall.maxsize and values >= hall[-1].fitness.values:
                break
            hall.update([Individual(genes[row].tolist(), values)])


def _summary(losses: np.ndarray) -> dict[str, float]:
    """Return the logbook's statistics, over the individuals that did not fail."""
    # In plain Python, since NumPy is slower on so few numbers.
    finite = [loss for loss in losses.tolist() if loss < np.inf] or [np.nan]
    mean = sum(finite) / len(finite)
    spread = (sum((loss - mean) * (loss - mean) for loss in finite) / len(finite)) ** 0.5
    return {"min": min(finite), "mean": mean, "max": max(finite), "std": spread}
