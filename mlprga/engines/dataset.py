"""The encoded table and its folds, which all jobs share."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mlprga.engines.targets import TargetScale
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import TrainingSet, widened
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.columns.targets import Units, as_one_target, count_targets
from mlprga.tables.encodings.scaling import Scaler
from mlprga.tables.encodings.statistics import ColumnStatistics
from mlprga.tables.encodings.target_encoding import TargetEncoder

ALL_ROWS = -1  # in place of a fold's number: train on every row, and hold none out
T = TypeVar("T")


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
class EncodedDataset:
    """`matrix` is float32 with NaN for gaps. `targets` are class numbers, or values if there are no classes.

    Several targets have a column each.
    """

    matrix: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    n_classes: int
    folds: list[Fold]
    target_units: Units | None = None  # the mean and spread that values were standardised by
    target_encoder: TargetEncoder | None = (
        None  # if some inputs are learnt, and so differ from fold to fold
    )
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _locks: dict[Hashable, Lock] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodedDataset, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def n_targets(self) -> int:
        return count_targets(self.targets)

    def inputs(self, fold: int) -> np.ndarray:
        """`matrix`, with nothing in it that was learnt from the fold's held-out rows."""
        return (
            self._widened(fold)[:, : self.matrix.shape[1]] if self.target_encoder else self.matrix
        )

    def fold(self, number: int) -> Fold:
        return (
            Fold(np.arange(len(self.targets)), np.arange(0))
            if number == ALL_ROWS
            else self.folds[number]
        )

    @cached_property
    def n_rows_in_folds(self) -> int:
        is_used = np.zeros(len(self.targets), bool)
        for fold in self.folds:
            is_used[fold.train] = is_used[fold.test] = True
        return int(is_used.sum())

    @cached_property
    def folds_digest(self) -> str:
        return digest(*(side for fold in self.folds for side in fold))

    def scaler(self, fold: int, spec: NetworkSpec, made: Scaler | None = None) -> Scaler:
        """Fitted on the fold's training rows alone, unless another process has `made` it.

        Equal scalers are one object, by which an ensemble's members share the work.
        """
        settings = spec.scaling, spec.n_bins, spec.cuts
        return self._once(
            ("scaler", fold, settings), lambda: made or self._statistics(fold).scaler(*settings)
        )

    def encoder(self, has_pieces: bool) -> Scaler:
        """The filling and scaling that all of an estimator's Keras models come after."""
        standard = self.scaler(ALL_ROWS, NetworkSpec())
        # Around a mean that an outlier has dragged away, float32 could not tell the values in one bin apart.
        return (
            replace(standard, centre=self.scaler(ALL_ROWS, NetworkSpec(scaling="robust")).centre)
            if has_pieces
            else standard
        )

    def training_set(self, fold: int, spec: NetworkSpec) -> TrainingSet:
        rows = self._once(("rows", fold, spec.log_target), lambda: self._rows(fold, spec))
        return TrainingSet(self._widened(fold), *rows, self.scaler(fold, spec))

    def target_scale(self, fold: int, spec: NetworkSpec) -> TargetScale:
        if self.n_classes:
            return TargetScale()
        mean, spread = self.target_units or (0.0, 1.0)
        key = "target scale", fold, spec.log_target
        fit = TargetScale.fit if self.n_targets == 1 else TargetScale.fit_each
        return self._once(
            key, lambda: fit(self.targets[self.fold(fold).train], -mean / spread, spec.log_target)
        )

    def _widened(self, fold: int) -> np.ndarray:
        if not (encoder := self.target_encoder) or fold == ALL_ROWS:
            return self._once("widened", lambda: widened(self.matrix))

        def learnt() -> np.ndarray:
            matrix = widened(self.matrix)
            with one_blas_thread:
                encoder.fill(matrix, *self.folds[fold])
            return matrix

        return self._once(("widened", fold), learnt)

    def _statistics(self, fold: int) -> ColumnStatistics:
        def measured() -> ColumnStatistics:
            has_classes, rows = self.n_classes > 0, self.fold(fold).train
            return ColumnStatistics(
                self.inputs(fold), rows, as_one_target(self.targets, has_classes, rows), has_classes
            )

        return self._once(("statistics", fold), measured)

    def _rows(self, fold: int, spec: NetworkSpec) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.fold(fold).train
        targets, weights = (
            self.target_scale(fold, spec).to_learn(self.targets),
            self.weights / self.weights[rows].mean(),
        )
        return rows, targets.astype("f4"), weights.astype("f4")

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        """A thread that wants what another is making waits for it."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._kept:
                self._kept[key] = make()
        return self._kept[key]
