"""The encoded table and its folds, from which every job takes its scaled rows."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlprga.networks.scaling import Scaler, fit_scaler
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.training import Examples

_CACHE_BYTES = 64 * 2**20
ALL_ROWS = -1  # in place of a fold's number: train on every row, and hold none out


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def digest(*arrays: np.ndarray) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False)
class Problem:
    """`matrix` is float32 with NaN for gaps. `targets` are class numbers, or values if there are no classes."""

    matrix: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    n_classes: int
    folds: list[Fold]
    _scalers: dict[tuple[int, str, int], Scaler] = field(default_factory=dict, init=False)
    _examples: dict[tuple[int, str, int], Examples] = field(default_factory=dict, init=False)

    def fold(self, number: int) -> Fold:
        return Fold(np.arange(len(self.targets)), np.arange(0)) if number == ALL_ROWS else self.folds[number]

    @cached_property
    def folds_digest(self) -> str:
        return digest(*(side for fold in self.folds for side in fold))

    def scaler(self, fold: int, spec: NetworkSpec) -> Scaler:
        """Fitted on the fold's training rows alone."""
        key = (fold, spec.scaling, spec.n_bins)
        if key not in self._scalers:
            self._scalers.setdefault(key, fit_scaler(self.matrix[self.fold(fold).train], *key[1:]))
        return self._scalers[key]

    def target_scale(self, fold: int) -> tuple[float, float]:
        """The mean and spread that a fold's values are standardised by."""
        if self.n_classes:
            return 0.0, 1.0
        values = self.targets[self.fold(fold).train]
        return float(values.mean()), float(values.std()) or 1.0

    def examples(self, fold: int, spec: NetworkSpec) -> Examples:
        """Small folds are kept: scaling one again would take a tenth as long as training on it."""
        key = (fold, spec.scaling, spec.n_bins)
        if key in self._examples:
            return self._examples[key]
        rows, (mean, spread) = self.fold(fold).train, self.target_scale(fold)
        inputs, weights = self.scaler(fold, spec).transform(self.matrix[rows]), self.weights[rows]
        targets = (self.targets[rows] - mean) / spread
        examples = Examples(inputs, targets.astype("f4"), (weights / weights.mean()).astype("f4"))
        if sum(kept.inputs.nbytes for kept in [examples, *self._examples.values()]) <= _CACHE_BYTES:
            self._examples[key] = examples
        return examples
