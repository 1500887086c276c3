"""Proposing each trial as the most promising of many children of the best trials so far."""

from collections.abc import Mapping, Sequence

import keras_tuner as kt
import numpy as np

from mlprga.evolution import Bounds, Screened
from mlprga.evolution.surrogate import Surrogate
from mlprga.tuner.configurations import Values, encode, filled
from mlprga.tuner.features import Features
from mlprga.tuner.results import Result, survivors


class Screening:
    """All that it proposes follows from the trials so far, so it has nothing to save."""

    def __init__(
        self, screened: Screened, population_size: int, n_objectives: int, seed: int
    ) -> None:
        self._screened, self._size, self._seed = screened, population_size, seed
        self._surrogates = [Surrogate() for _ in range(n_objectives)]
        self._genes: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def candidates(
        self,
        space: kt.HyperParameters,
        results: Sequence[Result],
        values: Mapping[str, Values],
        read: Mapping[str, Values],
        running: Sequence[Values],
        random: np.random.Generator,
    ) -> np.ndarray:
        """Chromosomes, the most promising first. `values` has all of each trial's, and `read` those that mattered."""
        number, n_genes = len(results) + len(running), len(space.space)
        parents = survivors(results, self._size)
        if number < self._size and n_genes:
            return self._spread_out(number, n_genes)[None]
        if len(parents) < 2 or not n_genes:
            return random.random((1, n_genes))
        known, is_read = self._encoded(space, results, values, read)
        inherited = np.where(is_read, known, np.nan)[[results.index(parent) for parent in parents]]
        cube = Bounds(np.zeros(n_genes), np.ones(n_genes))
        children = self._screened.breed(
            filled(inherited, random), cube, int(random.integers(2**31))
        )

        features, untried = (
            Features(space.space),
            np.vstack([*(encode(space, each) for each in running), children]),
        )
        pending, asked = np.split(
            features.of(untried, features.would_be_read(untried, known, is_read)), [len(running)]
        )
        if not asked.size:  # the algorithm has bred nothing, or all is fixed
            return random.random((1, n_genes))
        losses = np.array([result.losses for result in results])
        losses[~np.isfinite(losses).all(axis=1)] = np.nan
        promise = self._screened.promise(
            self._surrogates, features.of(known, is_read), losses, pending, asked, random
        )
        return children[np.argsort(-promise, kind="stable")]

    def _encoded(
        self,
        space: kt.HyperParameters,
        results: Sequence[Result],
        values: Mapping[str, Values],
        read: Mapping[str, Values],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The trials' genes, and whether each was read. They are kept until the space grows."""
        for name in (result.trial_id for result in results):
            if name not in self._genes or len(self._genes[name][0]) != len(space.space):
                self._genes[name] = (
                    encode(space, values[name]),
                    ~np.isnan(encode(space, read[name])),
                )
        genes, is_read = zip(*(self._genes[result.trial_id] for result in results), strict=True)
        return np.array(genes), np.array(is_read)

    def _spread_out(self, number: int, n_genes: int) -> np.ndarray:
        """A Latin hypercube: the first population covers each gene's range evenly."""
        streams = (np.random.default_rng([self._seed, 0, gene]) for gene in range(n_genes))
        places = np.array(
            [each.permutation(self._size) + each.random(self._size) for each in streams]
        )
        return places[:, number] / self._size
