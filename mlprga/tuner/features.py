"""Turning chromosomes into the inputs of the Gaussian process that screens them."""

from collections.abc import Sequence
from typing import Any

import keras_tuner as kt
import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mlprga.tuner.configurations import encode, n_options
from mlprga.tuner.results import TrialResult

_MOST_STEPS = 64  # with more values than this, a hyperparameter is as good as continuous
_NOT_READ = 0.5  # in the middle of the range, and so not far from any value
_ONE_HOT = 0.5  # so that two choices lie about as far apart as two random numbers can


def genes_of(space: kt.HyperParameters, result: TrialResult) -> tuple[np.ndarray, np.ndarray]:
    """A trial's genes, and whether its code read each."""
    return encode(space, result.values), ~np.isnan(encode(space, result.read_values))


class GeneFeatures:
    """Gives chromosomes features that are equal if they train the same, and near if they are alike.

    `entries` are those of the search space. Every array that a method takes is (individuals ×
    genes), and `is_read` says which genes an individual's code read.
    """

    def __init__(self, entries: Sequence[Any]) -> None:
        # 0 stands for a continuous hyperparameter.
        self._n_values = np.array([n_options(entry, _MOST_STEPS) or 0 for entry in entries])
        self._has_order = [getattr(entry, "ordered", True) for entry in entries]

    def of(self, genes: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        """The features, with a row for each individual.

        A gene has one column, a choice without order has one for each of its values, and a fixed
        value has none.
        """
        genes = np.where(is_read, self._snapped(genes), np.nan)
        columns = [np.empty((len(genes), 0))]
        for index, n_values in enumerate(self._n_values):
            column = genes[:, [index]]
            if n_values > 2 and not self._has_order[index]:
                columns.append(_ONE_HOT * (np.floor(column * n_values) == np.arange(n_values)))
            elif n_values != 1:
                columns.append(np.nan_to_num(column, nan=_NOT_READ))
        return np.hstack(columns)

    def would_be_read(
        self, genes: np.ndarray, known: np.ndarray, is_read: np.ndarray
    ) -> np.ndarray:
        """Guess which of `genes` the code would read, from what it read of the `known` trials.

        That depends on discrete values, such as a number of layers, so a decision tree learns it.
        """
        n_reads = is_read.sum(axis=0)
        guess = np.tile(n_reads > 0, (len(genes), 1))
        examples = np.nan_to_num(self._snapped(np.where(is_read, known, np.nan)), nan=-1)
        queries = np.nan_to_num(self._snapped(genes), nan=-1)
        for gene in np.flatnonzero((n_reads > 0) & (n_reads < len(known))):
            # A gene that this one depends on was read whenever it was, and at other times too.
            is_read_with_it = is_read[is_read[:, gene]].all(axis=0)
            causes = (self._n_values > 0) & is_read_with_it & (n_reads > n_reads[gene])
            if causes.any():
                tree = DecisionTreeClassifier(random_state=0)
                tree.fit(examples[:, causes], is_read[:, gene])
                guess[:, gene] = tree.predict(queries[:, causes])
        return guess

    def _snapped(self, genes: np.ndarray) -> np.ndarray:
        """The genes, with each discrete one moved to the middle of its value's interval."""
        indices = np.minimum(np.floor(genes * self._n_values), self._n_values - 1)
        return np.where(self._n_values > 0, (indices + 0.5) / np.maximum(self._n_values, 1), genes)
