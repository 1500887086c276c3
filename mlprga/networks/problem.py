"""The encoded table and its folds, from which every job takes its scaled rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlprga.networks.scaling import Scaler, fit_scaler
from mlprga.networks.training import Examples

_CACHE_BYTES = 64 * 2**20


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """`matrix` is float32 with NaN for gaps, and `targets` are class numbers."""

    matrix: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    n_classes: int
    folds: list[Fold]
    _scalers: dict[int, Scaler] = field(default_factory=dict, init=False)
    _examples: dict[int, Examples] = field(default_factory=dict, init=False)

    def on_all_rows(self) -> "Problem":
        rows = np.arange(len(self.targets))
        return Problem(self.matrix, self.targets, self.weights, self.n_classes, [Fold(rows, rows[:0])])

    def scaler(self, fold: int) -> Scaler:
        """Fitted on the fold's training rows alone."""
        if fold not in self._scalers:
            self._scalers[fold] = fit_scaler(self.matrix[self.folds[fold].train])
        return self._scalers[fold]

    def examples(self, fold: int) -> Examples:
        """Small folds are kept: scaling one again would take a tenth as long as training on it."""
        if fold in self._examples:
            return self._examples[fold]
        rows = self.folds[fold].train
        inputs, weights = self.scaler(fold).transform(self.matrix[rows]), self.weights[rows]
        examples = Examples(inputs, self.targets[rows].astype("f4"), (weights / weights.mean()).astype("f4"))
        if (len(self._examples) + 1) * inputs.nbytes <= _CACHE_BYTES:
            self._examples[fold] = examples
        return examples
