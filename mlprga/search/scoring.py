"""Scoring stored predictions with any scikit-learn scorer. Higher is better."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

LOWEST_PROBABILITY = 1e-15


def _accuracy(targets: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    return weights[probabilities.argmax(axis=1) == targets].sum() / weights.sum()  # Eq. 18


def _balanced_accuracy(targets: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    right, totals = (
        np.bincount(targets, weights * (probabilities.argmax(axis=1) == targets)),
        np.bincount(targets, weights),
    )
    return float(np.mean(right[totals > 0] / totals[totals > 0]))


def _neg_log_loss(targets: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    given = probabilities[np.arange(len(targets)), targets]
    return (weights * np.log(np.maximum(given, LOWEST_PROBABILITY))).sum() / weights.sum()


# scikit-learn's input checks take about as long as training a small network does.
_DIRECT = {"accuracy": _accuracy, "balanced_accuracy": _balanced_accuracy, "neg_log_loss": _neg_log_loss}


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted classifier: it is handed probabilities as X, and hands them back."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X.argmax(axis=1)]


class Scorer:
    """Scores probabilities for a fixed list of rows."""

    def __init__(
        self,
        scoring: str | Callable[..., float],
        classes: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._direct = _DIRECT.get(scoring) if isinstance(scoring, str) else None
        self._targets, self._weights = targets, weights
        # Named scorers such as "f1" take the label 1 as positive; without one, the later class is.
        keeps_labels = not isinstance(scoring, str) or (classes.dtype.kind in "iuf" and 1 in classes)
        self._answers = _Answers(classes if keeps_labels else np.arange(len(classes)))
        self._options: dict[str, Any] = {"sample_weight": weights} if np.ptp(weights) else {}
        if not callable(scoring) and scoring not in get_scorer_names():
            raise ValueError(
                f"scoring must be a scorer or one of sklearn.metrics.get_scorer_names(); got {scoring!r}."
            )
        self._scorer = get_scorer(scoring)
        try:
            self._try_out(len(classes))
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"scoring={scoring!r} cannot score these rows. {error}") from error

    def __call__(self, probabilities: np.ndarray) -> float:
        if self._direct:
            return float(self._direct(self._targets, probabilities, self._weights))
        return float(
            self._scorer(self._answers, probabilities, self._answers.classes_[self._targets], **self._options)
        )

    def _try_out(self, n_classes: int) -> None:
        """Fail before any training, not after the first generation."""
        if np.isnan(self((np.eye(n_classes)[self._targets] + 1) / (n_classes + 1))):
            raise ValueError("It gives NaN for correct predictions.")
