"""An ask/tell run, fed one trial at a time, and rebuilt from plain data after a restart."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mlprga.evolution import Algorithm, Bounds, Run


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
        bounds, seed = (Bounds(np.zeros(state.n_genes), np.ones(state.n_genes)), np.random.SeedSequence(state.seed))
        run = self._algorithm.start(bounds, state.size, int(seed.generate_state(1)[0]), state.parents or None)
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
        told: list[Any] = [] if state.generations else list(zip(state.parents, state.parent_losses, strict=True))
        told += [
            (genes, loss if np.isfinite(loss) else None) for (genes, _), loss in zip(state.current, losses, strict=True)
        ]
        self._tell(self._run, told)
        state.generations.append(told)
        state.current = []

    @staticmethod
    def _tell(run: Run, generation: list[Any]) -> None:
        """The genes may differ from those asked, where one would have repeated a trial."""
        shape = run.ask().shape
        run.tell([loss for _, loss in generation], np.reshape([genes for genes, _ in generation], shape))
