"""Chromosomes as the Gaussian process sees them: equal if they train the same, and near if they are alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mlprga.tuner.configurations import n_options

_MOST_STEPS = 64  # with more values than this, a hyperparameter is as good as continuous
_NOT_READ = 0.5  # in the middle of the range, and so not far from any value
_ONE_HOT = 0.5  # so that two choices lie about as far apart as two random numbers can


class Features:
    """Every array here is (individuals × genes), and `is_read` says which genes an individual's code read."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self._n_values = np.array(
            [n_options(entry, _MOST_STEPS) or 0 for entry in entries]
        )  # 0 is continuous
        self._has_order = [getattr(entry, "ordered", True) for entry in entries]

    def of(self, genes: np.ndarray, is_read: np.ndarray) -> np.ndarray:
        """A column for each gene, or for each value of a choice that has no order. None for a fixed value."""
        genes, columns = np.where(is_read, self._snapped(genes), np.nan), [genes[:, :0]]
        for place, (n_values, has_order) in enumerate(
            zip(self._n_values, self._has_order, strict=True)
        ):
            column = genes[:, [place]]
            if n_values > 2 and not has_order:
                columns.append(_ONE_HOT * (np.floor(column * n_values) == np.arange(n_values)))
            elif n_values != 1:
                columns.append(np.nan_to_num(column, nan=_NOT_READ))
        return np.hstack(columns)

    def would_be_read(
        self, genes: np.ndarray, known: np.ndarray, is_read: np.ndarray
    ) -> np.ndarray:
        """A guess from the `known` trials: what code reads hangs on its discrete values, such as a number of layers."""
        n_reads, guess = is_read.sum(axis=0), np.tile(is_read.any(axis=0), (len(genes), 1))
        examples, asked = (
            np.nan_to_num(self._snapped(each), nan=-1)
            for each in (np.where(is_read, known, np.nan), genes)
        )
        for gene in np.flatnonzero((n_reads > 0) & (n_reads < len(known))):
            # What it hangs on was read whenever it was, and at other times too.
            causes = (
                (self._n_values > 0)
                & is_read[is_read[:, gene]].all(axis=0)
                & (n_reads > n_reads[gene])
            )
            if causes.any():
                tree = DecisionTreeClassifier(random_state=0).fit(
                    examples[:, causes], is_read[:, gene]
                )
                guess[:, gene] = tree.predict(asked[:, causes])
        return guess

    def _snapped(self, genes: np.ndarray) -> np.ndarray:
        """Each gene of few values, moved to the middle of its value's share."""
        places = np.minimum(np.floor(genes * self._n_values), self._n_values - 1)
        return np.where(self._n_values > 0, (places + 0.5) / np.maximum(self._n_values, 1), genes)
