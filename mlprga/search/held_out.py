"""Stand-ins for a fitted estimator, which a scikit-learn scorer is handed during a search.

They answer each held-out row with its out-of-fold prediction.
"""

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
    """Answers by a function of X. `predict` multiplies its probabilities by `class_factors`."""

    def __init__(
        self, classes: Any, probabilities: Callable[[Any], np.ndarray], class_factors: np.ndarray
    ) -> None:
        self.classes = self.classes_ = classes
        self.probabilities = probabilities
        self.class_factors = class_factors

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.probabilities(X) * self.class_factors).argmax(axis=1)]


class StandInMultilabel(StandInClassifier):
    """Answers for several labels. Scorers know that by its `classes`, a [0, 1] for each label."""

    def predict(self, X: Any) -> np.ndarray:
        return (with_both_classes(self.probabilities(X)) * self.class_factors).argmax(axis=2)


class StandInRegressor(RegressorMixin, BaseEstimator):
    """Answers by a function of X."""

    def __init__(self, values: Callable[[Any], np.ndarray]) -> None:
        self.values = values

    def predict(self, X: Any) -> np.ndarray:
        return self.values(X)


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The scored rows as the user gave them, for a scorer that reads, selects or changes X."""

    X: pd.DataFrame | np.ndarray
    folds: np.ndarray  # for each row, the fold that holds it out
    encode: Callable[[Any], np.ndarray]  # from rows like X's to the networks' unscaled inputs

    def first(self, n_rows: int) -> "HeldOutRows":
        X = self.X.iloc[:n_rows] if isinstance(self.X, pd.DataFrame) else self.X[:n_rows]
        return replace(self, X=X, folds=self.folds[:n_rows])

    def predict(self, X: Any, out_of_fold: np.ndarray, models: Sequence[Model]) -> np.ndarray:
        """Answer whatever rows the scorer asks about, with nothing that was learnt from them.

        A held-out row gets its own prediction, wherever it stands in X. A changed row goes to the
        fold's model of the held-out row at the same position.
        """
        matrix = self.encode(X)
        asked = row_hashes(matrix)
        same_position = np.arange(len(matrix)) % len(self.folds)
        known, first_positions = np.unique(self._hashes, return_index=True)
        found = pd.Index(known).get_indexer(asked)
        is_changed = found < 0
        has_moved = ~is_changed & (self._hashes[same_position] != asked)
        answers = out_of_fold[np.where(has_moved, first_positions[found], same_position)]
        for fold, model in enumerate(models):
            rows = is_changed & (self.folds[same_position] == fold)
            if rows.any():
                answers[rows] = model.predict(matrix[rows])
        return answers

    @cached_property
    def _hashes(self) -> np.ndarray:
        return row_hashes(self.encode(self.X))
