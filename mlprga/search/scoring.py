"""Scoring stored predictions with any scikit-learn scorer. Higher is better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

LOWEST_PROBABILITY = 1e-15
Scoring = str | Callable[..., float]


class _Classifier(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted classifier: it is handed probabilities as X, and hands them back."""

    def __init__(self, classes: np.ndarray, chosen: np.ndarray) -> None:
        self.classes = self.classes_ = classes
        self.chosen = chosen

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.chosen]


class _Regressor(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for a fixed list of rows.

    Without `classes`, targets and predictions are standardised values, and `units` is their (mean, spread).
    """

    scoring: Scoring
    classes: np.ndarray | None
    targets: np.ndarray
    weights: np.ndarray
    units: tuple[float, float] = (0.0, 1.0)

    def checked(self) -> "Scorer":
        """Fail before any training, not after the first generation."""
        if not callable(self.scoring) and self.scoring not in get_scorer_names():
            raise ValueError(
                f"scoring must be a scorer or one of sklearn.metrics.get_scorer_names(); got {self.scoring!r}."
            )
        size = 0 if self.classes is None else len(self.classes)
        try:
            if np.isnan(self((np.eye(size)[self.targets] + 1) / (size + 1) if size else self.targets[:, None])):
                raise ValueError("It gives NaN for correct predictions.")
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"scoring={self.scoring!r} cannot score these rows. {error}") from error
        return self

    def first(self, n_rows: int) -> "Scorer":
        return replace(self, targets=self.targets[:n_rows], weights=self.weights[:n_rows])

    def __call__(self, predictions: np.ndarray, chosen: np.ndarray | None = None) -> float:
        """`chosen` is each row's predicted class, by default the one that `leanings` favours."""
        if self.classes is None:
            return self._score_values(predictions[:, 0])
        # The usual scores are worked out here: scikit-learn's checks take as long as a small network's training.
        if self.scoring == "neg_log_loss":
            given = predictions[np.arange(len(self.targets)), self.targets]
            return self._mean(np.log(np.maximum(given, LOWEST_PROBABILITY)))
        chosen = (predictions * self.leanings).argmax(axis=1) if chosen is None else chosen
        if self.scoring == "accuracy":
            return self._mean(chosen == self.targets)  # Eq. 18
        if self.scoring == "balanced_accuracy":
            right = np.bincount(self.targets, self.weights * (chosen == self.targets), len(self.classes))
            return float(np.mean(right[self._totals > 0] / self._totals[self._totals > 0]))
        # Named scorers such as "f1" take the label 1 as positive; without one, the later class is.
        keeps_labels = callable(self.scoring) or (self.classes.dtype.kind in "iuf" and 1 in self.classes)
        labels = self.classes if keeps_labels else np.arange(len(self.classes))
        return self._ask(_Classifier(labels, chosen), predictions, labels[self.targets])

    @cached_property
    def leanings(self) -> np.ndarray:
        """What probabilities are multiplied by to choose a class. Balanced accuracy is best served by 1 / prior."""
        return self._against_priors(1.0 if self.scoring == "balanced_accuracy" else 0.0)

    def best_leanings(self, probabilities: np.ndarray) -> np.ndarray:
        """For scores such as F1, whose best threshold is not known beforehand. Ties go to the weakest leaning."""
        if self.scoring in ("accuracy", "balanced_accuracy", "neg_log_loss"):
            return self.leanings
        if len(self._totals) == 2:
            options = [np.array([1, np.exp(shift)]) for shift in sorted(np.arange(-16, 17) / 4, key=abs)]
        else:
            options = [self._against_priors(power) for power in (0, 0.25, 0.5, 0.75, 1)]
        return max(options, key=lambda option: self(probabilities, (probabilities * option).argmax(axis=1)))

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.bincount(self.targets, self.weights, 0 if self.classes is None else len(self.classes))

    def _against_priors(self, power: float) -> np.ndarray:
        return np.where(self._totals > 0, self._totals / self._totals.sum(), 1) ** -power

    def _score_values(self, values: np.ndarray) -> float:
        mean, spread = self.units
        if self.scoring == "neg_root_mean_squared_error":
            return -spread * self._mean(np.square(values - self.targets)) ** 0.5
        return self._ask(_Regressor(), values * spread + mean, self.targets * spread + mean)

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def _ask(self, stand_in: BaseEstimator, predictions: np.ndarray, truth: np.ndarray) -> float:
        options: dict[str, Any] = {"sample_weight": self.weights} if np.ptp(self.weights) else {}
        return float(get_scorer(self.scoring)(stand_in, predictions, truth, **options))
