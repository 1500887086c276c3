"""The encoded table and its folds, which all jobs read."""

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
from mlprga.tables.encodings.mixing import Coordinates
from mlprga.tables.encodings.scaling import Scaler
from mlprga.tables.encodings.statistics import ColumnStatistics
from mlprga.tables.encodings.target_encoding import TargetEncoder

ALL_ROWS = -1  # in place of a fold's number: train on every row, and hold none out
T = TypeVar("T")


class Fold(NamedTuple):
    """The numbers of a fold's training rows, and of the rows that it holds out."""

    train: np.ndarray
    test: np.ndarray


def digest(*arrays: np.ndarray) -> str:
    """Return a SHA-256 hash of the arrays' shapes and contents."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    """A table as numbers, with its folds, and a cache of what is fitted on each fold.

    `matrix` is float32, with NaN for gaps. `targets` are class numbers, or values if `n_classes`
    is 0; several targets have a column each. `weights` are those of the rows. Any number of
    threads may use it at once.
    """

    matrix: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    n_classes: int
    folds: list[Fold]
    target_units: Units | None = None  # the mean and spread that values were standardised by
    # If some inputs are learnt from the target, and so differ from fold to fold.
    target_encoder: TargetEncoder | None = None
    has_rates: bool = False  # the targets are counts / exposure, and the weights are exposures
    coordinates: Coordinates = ()
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _locks: dict[Hashable, Lock] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it without its cache and locks."""
        return EncodedDataset, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def n_targets(self) -> int:
        return count_targets(self.targets)

    def inputs(self, fold: int) -> np.ndarray:
        """Return `matrix` with nothing in it that was learnt from the fold's held-out rows."""
        n_columns = self.matrix.shape[1]
        return self._widened(fold)[:, :n_columns] if self.target_encoder else self.matrix

    def fold(self, number: int) -> Fold:
        """Return one of `folds`, or for `ALL_ROWS` a fold that holds nothing out."""
        if number == ALL_ROWS:
            return Fold(train=np.arange(len(self.targets)), test=np.arange(0))
        return self.folds[number]

    @cached_property
    def n_rows_in_folds(self) -> int:
        """The number of rows that some fold trains on or holds out."""
        is_used = np.zeros(len(self.targets), bool)
        for fold in self.folds:
            is_used[fold.train] = is_used[fold.test] = True
        return int(is_used.sum())

    @cached_property
    def folds_digest(self) -> str:
        """A hash that changes whenever any fold's rows do."""
        return digest(*(rows for fold in self.folds for rows in fold))

    def scaler(self, fold: int, spec: NetworkSpec, made: Scaler | None = None) -> Scaler:
        """Return the scaler that `spec` asks for, fitted on the fold's training rows alone.

        If another process has already `made` it, that one is kept. Equal scalers are one object,
        which is how an ensemble knows to scale a row once for all the members that have it.
        """
        rotated = self.coordinates if spec.rotations else ()
        settings = spec.scaling, spec.n_bins, spec.cuts, spec.whitening, rotated

        def fitted() -> Scaler:
            with one_blas_thread:
                return made or self._statistics(fold).scaler(*settings)

        return self._once(("scaler", fold, settings), fitted)

    def encoder(self, has_pieces: bool) -> Scaler:
        """Return the filling and scaling that come before all of an estimator's Keras models.

        If any of them has bins or cuts (`has_pieces`), the centre is the robust one. Around a mean
        that an outlier has dragged away, float32 could not tell the values in one bin apart.
        """
        standard = self.scaler(ALL_ROWS, NetworkSpec())
        if not has_pieces:
            return standard
        return replace(standard, centre=self.scaler(ALL_ROWS, NetworkSpec(scaling="robust")).centre)

    def training_set(self, fold: int, spec: NetworkSpec) -> TrainingSet:
        """Return what an engine needs to train a network with these settings on the fold."""

        def rows_and_targets() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows = self.fold(fold).train
            scale = self.target_scale(fold, spec)
            targets = scale.to_learn(self.targets)
            weights = self.weights / self.weights[rows].mean() * scale.loss_factor
            return rows, targets.astype("f4"), weights.astype("f4")

        rows, targets, weights = self._once(("rows", fold, spec.log_target), rows_and_targets)
        return TrainingSet(self._widened(fold), rows, targets, weights, self.scaler(fold, spec))

    def target_scale(self, fold: int, spec: NetworkSpec) -> TargetScale:
        """Return the scale of the target, fitted on the fold's training rows. Classes have none."""
        if self.n_classes:
            return TargetScale()

        def fitted() -> TargetScale:
            mean, spread = self.target_units or (0.0, 1.0)
            targets = self.targets[self.fold(fold).train]
            if self.has_rates:
                return TargetScale.fit_rates(targets, self.weights[self.fold(fold).train])
            if self.n_targets > 1:
                return TargetScale.fit_each(targets, zeros=-mean / spread)
            return TargetScale.fit(targets, zero=-mean / spread, wants_log=spec.log_target)

        return self._once(("target scale", fold, spec.log_target), fitted)

    def _widened(self, fold: int) -> np.ndarray:
        """Return the fold's inputs, with the spare columns that the cpu engine needs."""
        encoder = self.target_encoder
        if not encoder or fold == ALL_ROWS:
            return self._once("widened", lambda: widened(self.matrix))

        def learnt() -> np.ndarray:
            matrix = widened(self.matrix)
            with one_blas_thread:
                encoder.fill(matrix, *self.folds[fold])
            return matrix

        return self._once(("widened", fold), learnt)

    def _statistics(self, fold: int) -> ColumnStatistics:
        def measured() -> ColumnStatistics:
            has_classes = self.n_classes > 0
            rows = self.fold(fold).train
            target = as_one_target(self.targets, has_classes, rows)
            return ColumnStatistics(self.inputs(fold), rows, target, has_classes)

        return self._once(("statistics", fold), measured)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the cached result of `make`. A thread waits for one that another is making."""
        with self._locks.setdefault(key, Lock()):
            if key not in self._cache:
                self._cache[key] = make()
        return self._cache[key]
