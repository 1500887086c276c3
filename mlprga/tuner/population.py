"""An ask/tell run, fed one trial at a time, and rebuilt from plain data after a restart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import keras_tuner as kt
import numpy as np

from mlprga.evolution import Algorithm, Bounds, Run
from mlprga.tuner.configurations import Values, encode, filled
from mlprga.tuner.results import Result, survivors


@dataclass
class PopulationState:
    """One run over a fixed number of genes. Its fields are all that a checkpoint needs.

    It starts from `parents`, earlier trials whose `parent_losses` are known; the rest of its first
    population is random. `generations` holds each (genes, loss) that has been told, and `current` the
    (genes, trial id) of the generation that is being handed out.
    """

    seed: list[int]
    n_genes: int
    size: int
    parents: list[list[float]]
    parent_losses: list[float]
    generations: list[list[tuple[list[float], float | None]]] = field(default_factory=list)
    current: list[tuple[list[float], str]] = field(default_factory=list)


class Population:
    def __init__(self, algorithm: Algorithm, state: PopulationState) -> None:
        self._algorithm, self.state = algorithm, state

    @cached_property
    def _run(self) -> Run:
        state = self.state
        bounds, seed = (
            Bounds(np.zeros(state.n_genes), np.ones(state.n_genes)),
            np.random.SeedSequence(state.seed),
        )
        run = self._algorithm.start(
            bounds, state.size, int(seed.generate_state(1)[0]), state.parents or None
        )
        for generation in state.generations:
            self._tell(run, generation)
        return run

    def next_genes(self) -> np.ndarray | None:
        """None once the whole generation has been handed out."""
        known = 0 if self.state.generations else len(self.state.parents)
        waiting = self._run.ask()[known + len(self.state.current) :]
        return waiting[0] if len(waiting) else None

    def close_generation(self, losses: list[float]) -> None:
        state = self.state
        told: list[Any] = (
            [] if state.generations else list(zip(state.parents, state.parent_losses, strict=True))
        )
        told += [
            (genes, loss if np.isfinite(loss) else None)
            for (genes, _), loss in zip(state.current, losses, strict=True)
        ]
        self._tell(self._run, told)
        state.generations.append(told)
        state.current = []

    @staticmethod
    def _tell(run: Run, generation: list[Any]) -> None:
        """The genes may differ from those asked, where one would have repeated a trial."""
        shape = run.ask().shape
        run.tell(
            [loss for _, loss in generation], np.reshape([genes for genes, _ in generation], shape)
        )


class Generations:
    """Proposing trials a whole generation at a time, as the algorithm was published: without screening."""

    def __init__(self, algorithm: Algorithm, size: int, seed: int) -> None:
        self._algorithm, self._size, self._seed = algorithm, size, seed
        self._population: Population | None = None
        self.generation, self._must_restart = 0, False

    def candidates(
        self,
        space: kt.HyperParameters,
        results: Sequence[Result],
        values: Mapping[str, Values],
        read: Mapping[str, Values],
        running: Sequence[Values],
        random: np.random.Generator,
    ) -> np.ndarray:
        """One chromosome. It never waits for a trial: KerasTuner's workers spin while idle, and one may have died."""

        def restart(n_parents: int = self._size) -> Population:
            """A new run from the best trials so far: how new genes, late results and NSGA-II come in."""
            best, self._must_restart = survivors(results, n_parents), bool(running)
            parents = [
                filled(encode(space, read[result.trial_id]), random).tolist() for result in best
            ]
            losses = [
                float(place) if result.losses[1:] else result.losses[0]
                for place, result in enumerate(best)
            ]
            seed = [self._seed, len(results) + len(running)]
            return Population(
                self._algorithm,
                PopulationState(seed, len(space.space), self._size, parents, losses),
            )

        population = self._population or restart()
        while (genes := population.next_genes()) is None:
            state, losses = population.state, {result.trial_id: result.losses for result in results}
            self.generation += bool(state.current)
            is_behind = self._must_restart or bool(running) or state.n_genes < len(space.space)
            if state.current and (
                is_behind or any(len(losses.get(name, ())) != 1 for _, name in state.current)
            ):
                population = restart()
            else:
                population.close_generation([losses[name][0] for _, name in state.current])
                if not state.generations[
                    -1
                ]:  # an algorithm that proposes nothing must not stall the search
                    population = restart(n_parents=1)
        self._population = population
        # Hyperparameters that have appeared since the run began are drawn at random until it restarts.
        return np.append(genes, random.random(len(space.space) - len(genes)))[None]

    def hand_out(self, genes: list[float], trial_id: str) -> None:
        """The chromosome that was tried in place of the latest candidate."""
        assert self._population
        self._population.state.current.append((genes[: self._population.state.n_genes], trial_id))

    def get_state(self) -> dict[str, Any]:
        lineage = self._population and vars(self._population.state)
        progress = {
            "lineage": lineage,
            "generation": self.generation,
            "must_restart": self._must_restart,
        }
        return progress | {"algorithm": repr(self._algorithm)}

    def set_state(self, state: dict[str, Any]) -> None:
        """After another algorithm, or after screening, it starts again from the best trials."""
        self._population, self.generation = None, max(state["generations"].values(), default=-1) + 1
        if state.get("lineage") and state.get("algorithm", repr(self._algorithm)) == repr(
            self._algorithm
        ):
            self._population = Population(self._algorithm, PopulationState(**state["lineage"]))
            self.generation, self._must_restart = state["generation"], state["must_restart"]
