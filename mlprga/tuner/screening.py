"""Proposing each trial as the most promising of many children of the best trials so far."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner as kt
import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mlprga.evolution import Bounds, Screened
from mlprga.evolution.surrogate import Surrogate
from mlprga.tuner.configurations import Values, encode, filled, n_options
from mlprga.tuner.results import Result, survivors

_MOST_STEPS = 64  # with more values than this, a hyperparameter is as good as continuous
_MIDDLE = 0.5  # the feature of a hyperparameter that is not read


class Screening:
    """All that it proposes follows from the trials so far, so it has nothing to save."""

    def __init__(self, screened: Screened, population_size: int, n_objectives: int, seed: int) -> None:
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
        for trial_id, *_ in results:
            if len(self._genes.get(trial_id, [()])[0]) != n_genes:  # the space may have grown
                self._genes[trial_id] = encode(space, values[trial_id]), ~np.isnan(encode(space, read[trial_id]))
        known, is_read = map(np.array, zip(*(self._genes[result.trial_id] for result in results), strict=True))
        inherited = np.array(
            [np.where(mask, genes, np.nan) for genes, mask in (self._genes[each.trial_id] for each in parents)]
        )
        cube = Bounds(np.zeros(n_genes), np.ones(n_genes))
        children = self._screened.breed(filled(inherited, random), cube, int(random.integers(2**31)))
        others = np.vstack([*(encode(space, each) for each in running), children])
        features = _Features(space.space)
        untried = features.of(others, features.would_be_read(others, known, is_read))
        losses = np.array([result.losses for result in results])
        losses[~np.isfinite(losses).all(axis=1)] = np.nan
        pending, asked = np.split(untried, [len(running)])
        if not len(asked) or not asked.shape[1]:
            return random.random((1, n_genes))
        promise = self._screened.promise(self._surrogates, features.of(known, is_read), losses, pending, asked, random)
        return children[np.argsort(-promise, kind="stable")]

    def _spread_out(self, number: int, n_genes: int) -> np.ndarray:
        """A Latin hypercube: the first population covers each gene's range evenly."""
        streams = (np.random.default_rng([self._seed, 0, gene]) for gene in range(n_genes))
        return (
            np.array([(each.permutation(self._size) + each.random(self._size))[number] for each in streams])
            / self._size
        )


class _Features:
    """Chromosomes as the Gaussian process sees them: equal if they train the same, and near if they are alike."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self._counts = [n_options(entry, _MOST_STEPS) for entry in entries]
        self._has_order = [getattr(entry, "ordered", True) for entry in entries]

    def of(self, genes: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        columns = [genes[:, :0]]
        for column, counts, count, has_order in zip(
            self._snapped(genes).T, is_read.T, self._counts, self._has_order, strict=True
        ):
            if count and count > 2 and not has_order:
                columns.append(_MIDDLE * (counts[:, None] & (np.floor(column * count)[:, None] == np.arange(count))))
            elif count != 1:
                columns.append(np.where(counts & ~np.isnan(column), column, _MIDDLE)[:, None])
        return np.hstack(columns)

    def would_be_read(self, genes: np.ndarray, known: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        """A guess from the known trials: what code reads hangs on its discrete values, such as a number of layers."""
        guess, varies = np.tile(is_read[0], (len(genes), 1)), is_read.any(axis=0) & ~is_read.all(axis=0)
        deciding = np.array([count is not None for count in self._counts])
        guess[:, varies] = True
        if varies.any() and deciding.any():
            for gene in np.flatnonzero(varies):
                # A hyperparameter is never read more often than the one that it hangs on.
                parents = (
                    deciding & is_read[is_read[:, gene]].all(axis=0) & (is_read.sum(axis=0) > is_read[:, gene].sum())
                )
                if parents.any():
                    inputs = [
                        np.nan_to_num(self._snapped(each)[:, parents], nan=-1)
                        for each in (np.where(is_read, known, np.nan), genes)
                    ]
                    tree = DecisionTreeClassifier(random_state=0).fit(inputs[0], is_read[:, gene])
                    guess[:, gene] = tree.predict(inputs[1])
        return guess

    def _snapped(self, genes: np.ndarray) -> np.ndarray:
        """Each gene of few values, moved to the middle of its value's share."""
        counts = np.array([count or 0 for count in self._counts])
        middles = (np.minimum(np.floor(genes * counts), counts - 1) + 0.5) / np.maximum(counts, 1)
        return np.where(counts > 0, middles, genes)
