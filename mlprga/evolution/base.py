"""The ask/tell contract, and all that algorithms share: failures, the hall of fame and the logbook."""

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
    """An algorithm's settings. They hold no state, so one instance can start any number of runs."""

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
            Of the run's own random stream.
        first : (individuals, genes) or None
            They take the first places of an otherwise random population.
        toolbox : deap.base.Toolbox or None
            In which to register the operators, if not in a new one.

        Returns
        -------
        Run
            To `ask` and `tell`, or to hand to `evolve`.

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
        return self.new_run(
            bounds,
            population,
            Uniform(int(random.integers(2**63)), population.dtype),
            toolbox or base.Toolbox(),
        )

    @abstractmethod
    def new_run(
        self, bounds: Bounds, population: np.ndarray, random: Uniform, toolbox: base.Toolbox
    ) -> "Run":
        """For a subclass: register its operators in `toolbox`, and return its kind of `Run` with these arguments."""

    def _check_between(self, low: float, high: float, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise ValueError(f"{name} must be a number from {low} to {high}; got {value!r}.")


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def ranking(losses: np.ndarray) -> np.ndarray:
    """Row numbers, best first."""
    return np.lexsort(losses.T[::-1])


def is_better(losses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Row by row, by the first value that differs."""
    rows, deciding = np.arange(len(losses)), (losses != others).argmax(axis=1)
    return losses[rows, deciding] < others[rows, deciding]


class Run(ABC):
    """One search in progress: `ask` for genes, `tell` their losses, and repeat.

    `population` is (individuals × genes) on the unit cube, and `losses` is (individuals × values).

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
        self.bounds, self.population, self.random = bounds, population, random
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
        return self.bounds.from_unit(np.array(self.hall_of_fame[0], self.population.dtype))

    @property
    def best_loss(self) -> float:
        return self.hall_of_fame[0].fitness.values[0]

    def ask(self) -> np.ndarray:
        """The individuals that need a loss, a row each; the same ones until `tell` is called."""
        if self._asked is None:
            self._asked = self.propose()
        return self.bounds.from_unit(self._asked)

    def tell(self, losses: ArrayLike, improved: np.ndarray | None = None) -> None:
        """One loss per row asked, or a row of them in which later ones break ties. NaN ranks last.

        If a local search moved the individuals before they were scored, `improved` is where to.
        """
        if self._asked is None:
            raise RuntimeError("tell() needs an ask() before it.")
        told = self._checked(losses, len(self._asked))
        if improved is not None:
            self._asked = self.bounds.to_unit(improved)
        self._honour(self._asked, told)
        if self.generation == 0:
            self.population, self.losses = self._asked, told
            self.begin()
        else:
            self.absorb(self._asked, told)
        self._asked = None
        self.logbook.record(
            generation=self.generation, evaluations=len(told), **_summary(self.losses[:, 0])
        )

    def offspring(self, count: int) -> np.ndarray:
        """Up to `count` individuals that could come next, on the unit cube, to choose among. The run ends with it."""
        broods = [self.population[:0]]
        while (
            sum(map(len, broods)) < count and len(broods) <= count
        ):  # a generation may change nobody
            broods.append(self.propose())
        return np.vstack(broods)[:count]

    def begin(self) -> None:  # noqa: B027  (optional)
        """For a subclass: called once the initial population has its losses."""

    @abstractmethod
    def propose(self) -> np.ndarray:
        """For a subclass: the next individuals to score, on the unit cube."""

    @abstractmethod
    def absorb(self, genes: np.ndarray, losses: np.ndarray) -> None:
        """For a subclass: bring `population` and `losses` up to date with what `propose` gave."""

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

    def _honour(self, genes: np.ndarray, losses: np.ndarray) -> None:
        """Offer the hall of fame only those who can enter it: an `Individual` is slow to make."""
        hall = self.hall_of_fame
        for row in ranking(losses):
            values = tuple(losses[row].tolist())
            if len(hall) == hall.maxsize and values >= hall[-1].fitness.values:
                break
            hall.update([Individual(genes[row].tolist(), values)])


def _summary(losses: np.ndarray) -> dict[str, float]:
    """Over the individuals that did not fail."""
    finite = [loss for loss in losses.tolist() if loss < np.inf] or [
        np.nan
    ]  # NumPy is slower on so few
    mean = sum(finite) / len(finite)
    spread = (sum((loss - mean) * (loss - mean) for loss in finite) / len(finite)) ** 0.5
    return {"min": min(finite), "mean": mean, "max": max(finite), "std": spread}
