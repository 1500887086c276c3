"""What all estimators share: how they read tables, and how they predict."""

import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlprga.data.frames import as_frame
from mlprga.data.schema import IDENTIFIER
from mlprga.data.table import Table, read_table
from mlprga.evolution.base import check_count

if TYPE_CHECKING:
    import keras

_KERAS_MODELS = ("model_", "best_model_")


class ColumnLeftOutWarning(UserWarning):
    """A column looks like a name or an id, and is not used."""


class TableClassifier(ClassifierMixin, BaseEstimator, ABC):
    class_weight: Any
    random_state: Any
    population_size: int
    n_generations: int
    n_jobs: int | None

    @abstractmethod
    def _encode(self, matrix: np.ndarray) -> np.ndarray:
        """The schema's matrix -> the Keras models' input."""

    @abstractmethod
    def _predict(self, matrix: np.ndarray) -> np.ndarray:
        """The schema's matrix -> probabilities."""

    @abstractmethod
    def _keras_model(self) -> "keras.Model": ...

    def encode(self, X: Any) -> np.ndarray:
        """The filled and scaled float32 matrix that `model_` takes."""
        return self._encode(self._matrix(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row per row of X, and a column per class of `classes_`."""
        return self._predict(self._matrix(X))

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    @cached_property
    def model_(self) -> "keras.Model":
        """What `predict_proba` computes, as a Keras model over `encode(X)`. First use imports Keras."""
        check_is_fitted(self)
        return self._keras_model()

    def _check_budget(self) -> None:
        check_count("population_size", self.population_size, 2)
        check_count("n_generations", self.n_generations, 0)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a whole number other than 0; got {self.n_jobs!r}.")

    def _seeds(self, count: int) -> list[int]:
        """`random_state=None` takes fresh entropy, and so leaves NumPy's global state alone."""
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            state = state.randint(2**31 - 1)
        elif state is not None and not isinstance(state, np.random.Generator):
            check_count("random_state", state, 0)
        return np.random.default_rng(state).integers(2**62, size=count).tolist()

    def _read(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Table:
        table = read_table(frame, y, sample_weight, self.class_weight)
        for name, reason in table.schema.left_out.items():
            if reason == IDENTIFIER:
                message = f"Column {name!r} is left out: its text is {reason}, like a name or an id."
                warnings.warn(message, ColumnLeftOutWarning, stacklevel=3)
        return table

    def _adopt(self, table: Table) -> None:
        """Called only once training has succeeded, so that a failed `fit` leaves the last model whole."""
        for stale in (*_KERAS_MODELS, "feature_names_in_"):
            self.__dict__.pop(stale, None)
        self._schema, self.classes_ = table.schema, table.classes
        self.n_features_in_, self.left_out_ = len(table.schema.names), dict(table.schema.left_out)
        if all(isinstance(name, str) for name in table.schema.names):
            self.feature_names_in_ = np.array(table.schema.names, dtype=object)

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        frame, names = as_frame(X), self._schema.names
        unnamed = _is_unnamed(tuple(frame.columns)), _is_unnamed(names)
        if any(unnamed) and not (len(frame.columns) == len(names) and set(frame.columns) == set(names)):
            if frame.shape[1] != len(names):
                expected = f"{type(self).__name__} is expecting {len(names)} features as input"
                raise ValueError(f"X has {frame.shape[1]} features, but {expected}.")
            frame = frame.set_axis(pd.Index(names), axis=1)
        return self._schema.encode(frame)

    def __getstate__(self) -> dict[str, Any]:
        """Without the Keras models: they are made again on demand, so unpickling needs no TensorFlow."""
        return {name: value for name, value in super().__getstate__().items() if name not in _KERAS_MODELS}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_unnamed(columns: tuple[Any, ...]) -> bool:
    return columns == tuple(range(len(columns)))
