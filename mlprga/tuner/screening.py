"""Proposing each trial as the most promising of many children of the best trials so far."""

from collections.abc import Sequence
from typing import Any

import keras_tuner as kt
import numpy as np

from mlprga.evolution import Bounds, Screened
from mlprga.evolution.surrogate import Surrogate
from mlprga.tuner.configurations import Values, encode, filled
from mlprga.tuner.features import GeneFeatures, genes_of
from mlprga.tuner.ranking import survivors
from mlprga.tuner.results import TrialResult


class ScreeningProposer:
    """Breeds many children for each trial, and ranks them by a Gaussian process."""

    def __init__(
        self, screened: Screened, population_size: int, n_objectives: int, seed: int
    ) -> None:
        self._screened = screened
        self._size = population_size
        self._seed = seed
        self._surrogates = [Surrogate() for _ in range(n_objectives)]
        self._encoded: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def propose(
        self,
        space: kt.HyperParameters,
        results: Sequence[TrialResult],
        running: Sequence[Values],
        random: np.random.Generator,
    ) -> np.ndarray:
        """Chromosomes for the next trial, one in each row, the most promising first."""
        n_started = len(results) + len(running)
        n_genes = len(space.space)
        parents = survivors(results, self._size)
        if n_started < self._size and n_genes:
            return self._first_population(n_genes)[[n_started]]
        if len(parents) < 2 or not n_genes:
            return random.random((1, n_genes))

        genes, is_read = self._encode(space, parents)
        inherited = filled(np.where(is_read, genes, np.nan), random)
        cube = Bounds(np.zeros(n_genes), np.ones(n_genes))
        children = self._screened.breed(inherited, cube, int(random.integers(2**31)))

        features = GeneFeatures(space.space)
        known, is_read = self._encode(space, results)
        untried = np.vstack([*(encode(space, values) for values in running), children])
        of_untried = features.of(untried, features.would_be_read(untried, known, is_read))
        of_running, of_children = np.split(of_untried, [len(running)])
        if not of_children.size:  # the algorithm has bred nothing, or all is fixed
            return random.random((1, n_genes))
        losses = np.array([result.losses for result in results])
        losses[~np.isfinite(losses).all(axis=1)] = np.nan
        scores = self._screened.acquisition(
            self._surrogates, features.of(known, is_read), losses, of_running, of_children, random
        )
        return children[np.argsort(-scores, kind="stable")]

    def assign(self, trial_id: str, genes: list[float]) -> int:
        """Return a new trial's generation, which here only counts populations of trials."""
        return int(trial_id) // self._size

    def get_state(self) -> dict[str, Any]:
        """Return nothing to save: all that is proposed follows from the trials so far."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore nothing; see `get_state`."""

    def _encode(
        self, space: kt.HyperParameters, results: Sequence[TrialResult]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The trials' genes, and whether their code read each. Cached until `space` grows."""
        for result in results:
            kept = self._encoded.get(result.trial_id)
            if kept is None or len(kept[0]) != len(space.space):
                self._encoded[result.trial_id] = genes_of(space, result)
        genes, is_read = zip(*(self._encoded[result.trial_id] for result in results), strict=True)
        return np.array(genes), np.array(is_read)

    def _first_population(self, n_genes: int) -> np.ndarray:
        """A Latin hypercube of (individuals × genes), which covers each gene's range evenly.

        Each gene has a stream of its own, so that it keeps its values when the space grows.
        """
        streams = (np.random.default_rng([self._seed, 0, gene]) for gene in range(n_genes))
        columns = [each.permutation(self._size) + each.random(self._size) for each in streams]
        return np.column_stack(columns) / self._size
