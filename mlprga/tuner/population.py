"""Proposing trials a generation at a time, as the algorithms were published: without screening."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import keras_tuner as kt
import numpy as np

from mlprga.evolution import Algorithm, Bounds, Run
from mlprga.tuner.configurations import Values, encode, filled
from mlprga.tuner.ranking import survivors
from mlprga.tuner.results import TrialResult

_Generation = list[tuple[list[float], float | None]]  # each individual's genes and loss


@dataclass
class _Lineage:
    """One run of an algorithm over a fixed number of genes, which is fed one trial at a time.

    It starts from `parents`, earlier trials whose `parent_losses` are known; the rest of its
    first population is random. `generations` holds those that have been scored, and `current` the
    (genes, trial id) of the one that is being handed out. All but `algorithm` is plain data, from
    which the run is replayed after a restart.
    """

    algorithm: Algorithm
    seed: list[int]
    n_genes: int
    size: int
    parents: list[list[float]]
    parent_losses: list[float]
    generations: list[_Generation] = field(default_factory=list)
    current: list[tuple[list[float], str]] = field(default_factory=list)

    @cached_property
    def _run(self) -> Run:
        bounds = Bounds(np.zeros(self.n_genes), np.ones(self.n_genes))
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        run = self.algorithm.start(bounds, self.size, seed, self.parents or None)
        for generation in self.generations:
            _tell(run, generation)
        return run

    def next_genes(self) -> np.ndarray | None:
        """The next individual to try, or None once the whole generation has been handed out."""
        n_known = 0 if self.generations else len(self.parents)
        waiting = self._run.ask()[n_known + len(self.current) :]
        return waiting[0] if len(waiting) else None

    def add_trial(self, trial_id: str, genes: list[float]) -> None:
        self.current.append((genes[: self.n_genes], trial_id))

    def close_generation(self, losses: dict[str, float]) -> None:
        """Tell the algorithm the current generation's `losses`, which are by trial id."""
        generation: _Generation = []
        if not self.generations:
            generation += zip(self.parents, self.parent_losses, strict=True)
        for genes, trial_id in self.current:
            generation.append((genes, losses[trial_id] if np.isfinite(losses[trial_id]) else None))
        _tell(self._run, generation)
        self.generations.append(generation)
        self.current = []

    def get_state(self) -> dict[str, Any]:
        return {
            name: each for name, each in vars(self).items() if name not in ("algorithm", "_run")
        }


def _tell(run: Run, generation: list[Any]) -> None:
    """Tell a run its losses, and the genes tried, which differ where they had to avoid a repeat."""
    tried = np.reshape([genes for genes, _ in generation], run.ask().shape)
    run.tell([loss for _, loss in generation], tried)


class GenerationalProposer:
    """Hands out an algorithm's generations one trial at a time.

    It never waits for a generation's last results: KerasTuner's workers spin while they are idle,
    and one may have died. Instead it starts a new run from the best trials so far. That is also
    how late results, new hyperparameters and NSGA-II's selection come in.
    """

    def __init__(self, algorithm: Algorithm, population_size: int, seed: int) -> None:
        self._algorithm = algorithm
        self._size = population_size
        self._seed = seed
        self._lineage: _Lineage | None = None
        self._generation = 0
        self._must_restart = False  # the run began while trials were under way, and lacks them

    def propose(
        self,
        space: kt.HyperParameters,
        results: Sequence[TrialResult],
        running: Sequence[Values],
        random: np.random.Generator,
    ) -> np.ndarray:
        """One chromosome for the next trial, as an array with one row."""
        restart = partial(self._restart, space, results, running, random)
        lineage = self._lineage or restart(n_parents=self._size)
        while (genes := lineage.next_genes()) is None:
            self._generation += bool(lineage.current)
            # An algorithm takes one loss. With several objectives, every generation is a new run.
            losses = {each.trial_id: each.losses[0] for each in results if len(each.losses) == 1}
            lacks_losses = any(trial_id not in losses for _, trial_id in lineage.current)
            is_outdated = self._must_restart or running or lineage.n_genes < len(space.space)
            if lineage.current and (is_outdated or lacks_losses):
                lineage = restart(n_parents=self._size)
            else:
                lineage.close_generation(losses)
                if not lineage.generations[-1]:  # it proposed nothing, and must not stall
                    lineage = restart(n_parents=1)
        self._lineage = lineage
        # Hyperparameters that have appeared since the run began are random until it restarts.
        return np.append(genes, random.random(len(space.space) - len(genes)))[None]

    def _restart(
        self,
        space: kt.HyperParameters,
        results: Sequence[TrialResult],
        running: Sequence[Values],
        random: np.random.Generator,
        n_parents: int,
    ) -> _Lineage:
        """A new run from the best trials. With several objectives, a parent's loss is its rank."""
        self._must_restart = bool(running)
        best = survivors(results, n_parents)
        return _Lineage(
            self._algorithm,
            seed=[self._seed, len(results) + len(running)],
            n_genes=len(space.space),
            size=self._size,
            parents=[filled(encode(space, each.read_values), random).tolist() for each in best],
            parent_losses=[
                each.losses[0] if len(each.losses) == 1 else float(rank)
                for rank, each in enumerate(best)
            ],
        )

    def assign(self, trial_id: str, genes: list[float]) -> int:
        """Note the genes that a trial has for the latest proposal, and return its generation."""
        assert self._lineage
        self._lineage.add_trial(trial_id, genes)
        return self._generation

    def get_state(self) -> dict[str, Any]:
        return {
            "lineage": self._lineage and self._lineage.get_state(),
            "generation": self._generation,
            "must_restart": self._must_restart,
            "algorithm": repr(self._algorithm),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on with the stored run, if there is one of this algorithm.

        Otherwise, as after screening, the next generation starts from the best trials.
        """
        if state.get("lineage") and state["algorithm"] == repr(self._algorithm):
            self._lineage = _Lineage(self._algorithm, **state["lineage"])
            self._generation = state["generation"]
            self._must_restart = state["must_restart"]
        else:
            self._lineage = None
            self._generation = max(state["generations"].values(), default=-1) + 1
