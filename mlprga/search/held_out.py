"""What a scorer is handed in place of a fitted estimator: one that knows each row's out-of-fold prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from mlprga.networks.model import Model
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.targets import with_both_classes


class StandInClassifier(ClassifierMixin, BaseEstimator):
    def __init__(
        self, classes: Any, probabilities: Callable[[Any], np.ndarray], class_factors: np.ndarray
    ) -> None:
        self.classes = self.classes_ = classes
        self.probabilities, self.class_factors = probabilities, class_factors

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.probabilities(X) * self.class_factors).argmax(axis=1)]


class StandInMultilabel(StandInClassifier):
    """`classes` has a [0, 1] for each label, by which scikit-learn's scorers know the kind."""

    def predict(self, X: Any) -> np.ndarray:
        return (with_both_classes(self.probabilities(X)) * self.class_factors).argmax(axis=2)


class StandInRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, values: Callable[[Any], np.ndarray]) -> None:
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.values(X)


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The scored rows as the user gave them, for a scorer that may read X, select from it, or change it."""

    X: pd.DataFrame | np.ndarray
    folds: np.ndarray  # that holds each out
    encode: Callable[[Any], np.ndarray]

    def first(self, n_rows: int) -> "HeldOutRows":
        X = self.X.iloc[:n_rows] if isinstance(self.X, pd.DataFrame) else self.X[:n_rows]
        return replace(self, X=X, folds=self.folds[:n_rows])

    def predict(self, X: Any, out_of_fold: np.ndarray, models: Sequence[Model]) -> np.ndarray:
        """A held-out row gets its own prediction. A changed one goes to the model of the row in its place."""
        matrix = self.encode(X)
        asked, in_place = row_hashes(matrix), np.arange(len(matrix)) % len(self.folds)
        known, first = np.unique(self._hashes, return_index=True)
        found = pd.Index(known).get_indexer(asked)
        is_new = found < 0
        answers = out_of_fold[
            np.where(is_new | (self._hashes[in_place] == asked), in_place, first[found])
        ]
        for fold, model in enumerate(models):
            if (rows := is_new & (self.folds[in_place] == fold)).any():
                answers[rows] = model.predict(matrix[rows])
        return answers

    @cached_property
    def _hashes(self) -> np.ndarray:
        return row_hashes(self.encode(self.X))
