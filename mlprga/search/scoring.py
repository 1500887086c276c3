"""Scoring stored predictions with any scikit-learn scorer. Higher is better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from mlprga.networks.model import Model
from mlprga.search.held_out import (
    HeldOutRows,
    StandInClassifier,
    StandInMultilabel,
    StandInRegressor,
)
from mlprga.search.score_names import ScoreName
from mlprga.tables.columns.targets import Units, on_the_truth

LOWEST_PROBABILITY = 1e-15
Scoring = str | Callable[..., float]

# A median serves these better than a mean does. The last two go by logarithms, whose mean is near the median.
_OF_MEDIANS = (
    "neg_mean_absolute_error", "neg_median_absolute_error", "neg_mean_absolute_percentage_error",
    "neg_mean_squared_log_error", "neg_root_mean_squared_log_error",
)  # fmt: skip
_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


def wants_median(scoring: Scoring) -> bool:
    """Of a name, or of what `make_scorer` or `get_scorer` made."""
    function = getattr(scoring, "_score_func", None)
    return any(scoring == name or function is get_scorer(name)._score_func for name in _OF_MEDIANS)


def check_scoring(scoring: Any) -> None:
    if not callable(scoring) and scoring not in get_scorer_names():
        raise ValueError(
            f"scoring must be a scorer or one of sklearn.metrics.get_scorer_names(); got {scoring!r}."
        )


def may_read_rows(scoring: Scoring) -> bool:
    """Named scorers and those of `make_scorer` only hand X on to the estimator. A function may do anything."""
    return callable(scoring) and not isinstance(scoring, type(get_scorer("accuracy")))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for a fixed list of rows.

    Without `classes`, targets and predictions are standardised values, and `units` is their (mean, spread).
    Several targets have a column each.
    """

    scoring: Scoring
    classes: np.ndarray | None
    targets: np.ndarray
    weights: np.ndarray
    units: Units = (0.0, 1.0)
    values: np.ndarray | None = (
        None  # a numeric target as it was given: from standardised values, 0 may come back below 0
    )
    rows: HeldOutRows | None = None  # for a scorer that `may_read_rows`
    positive: int | None = (
        None  # the class that a named score such as "f1" is about, if the user has said
    )

    @property
    def has_several_targets(self) -> bool:
        return self.targets.ndim > 1

    @property
    def name(self) -> ScoreName:
        """With the class, for a score that is about one."""
        name = ScoreName.of(self.scoring)
        if self.classes is None or self.has_several_targets or self.scoring not in _OF_ONE_CLASS:
            return name
        labels = self.classes.tolist()
        label = (
            1
            if self._has_a_positive_one
            else labels[-1 if self.positive is None else self.positive]
        )
        return name._replace(name=f"{name.name} for {label!r}")

    @property
    def _has_a_positive_one(self) -> bool:
        """Unless the user has said, named scorers take the label 1 as positive; without one, the later class is."""
        return (
            self.positive is None
            and self.classes is not None
            and self.classes.dtype.kind in "iuf"
            and 1 in self.classes
        )

    def checked(self) -> "Scorer":
        """Fail before any training, not after the first generation."""
        size = 0 if self.classes is None else len(self.classes)
        # Values are a little high, since a deviance takes a target of 0 but not a prediction of 0.
        correct = self.targets.reshape(len(self.targets), -1) + 1e-6
        if size:
            correct = (
                (correct if self.has_several_targets else np.eye(size)[self.targets]) + 1
            ) / (size + 1)
        try:
            if np.isnan(self(correct)):
                raise ValueError("It gives NaN for correct predictions.")
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"scoring={self.scoring!r} cannot score these rows. {error}"
            ) from error
        return self

    def first(self, n_rows: int) -> "Scorer":
        rows = self.rows and self.rows.first(n_rows)
        values = None if self.values is None else self.values[:n_rows]
        return replace(
            self,
            targets=self.targets[:n_rows],
            weights=self.weights[:n_rows],
            values=values,
            rows=rows,
        )

    def __call__(
        self,
        predictions: np.ndarray,
        models: Sequence[Model] = (),
        class_factors: np.ndarray | None = None,
    ) -> float:
        """`models` are the folds', in case the scorer asks about other rows. `class_factors` replace the usual ones."""

        def predict(X: Any) -> np.ndarray:
            return self.rows.predict(X, predictions, models) if self.rows else predictions

        # The usual scores are worked out here: scikit-learn's checks take as long as a small network's training.
        if self.classes is None:
            mean, spread = self.units
            if self.scoring == "neg_root_mean_squared_error" and not self.has_several_targets:
                return -spread * self._mean(np.square(predictions[:, 0] - self.targets)) ** 0.5
            truth = self.targets * spread + mean if self.values is None else self.values
            shape = (-1, *self.targets.shape[1:])
            return self._ask(
                StandInRegressor(lambda X: predict(X).reshape(shape) * spread + mean), truth
            )
        if self.scoring == "neg_log_loss":
            given = on_the_truth(predictions, self.targets, has_classes=True)
            return self._mean(
                np.log(np.maximum(given, LOWEST_PROBABILITY)).reshape(len(given), -1).mean(axis=1)
            )
        class_factors = self.class_factors if class_factors is None else class_factors
        if self.has_several_targets:
            classes = [np.arange(2)] * self.targets.shape[1]
            return self._ask(StandInMultilabel(classes, predict, class_factors), self.targets)
        is_right = (predictions * class_factors).argmax(axis=1) == self.targets
        if self.scoring == "accuracy":
            return self._mean(is_right)  # Eq. 18
        if self.scoring == "balanced_accuracy":
            right = np.bincount(self.targets, self.weights * is_right, len(self.classes))
            return float(np.mean(right[self._totals > 0] / self._totals[self._totals > 0]))
        if self.positive == 0 and len(self.classes) == 2 and isinstance(self.scoring, str):
            turned = StandInClassifier(
                np.arange(2), lambda X: predict(X)[:, ::-1], class_factors[..., ::-1]
            )
            return self._ask(turned, 1 - self.targets)
        keeps_labels = callable(self.scoring) or self._has_a_positive_one
        labels = self.classes if keeps_labels else np.arange(len(self.classes))
        return self._ask(StandInClassifier(labels, predict, class_factors), labels[self.targets])

    @cached_property
    def class_factors(self) -> np.ndarray:
        """What probabilities are multiplied by to choose a class. Balanced accuracy is best served by 1 / prior."""
        return self._against_priors(1.0 if self.scoring == "balanced_accuracy" else 0.0)

    def best_class_factors(self, probabilities: np.ndarray, models: Sequence[Model]) -> np.ndarray:
        """For scores such as F1, whose best threshold is not known beforehand. Ties go to the factors nearest to 1."""
        if self.scoring in ("accuracy", "balanced_accuracy", "neg_log_loss"):
            return self.class_factors
        if len(self._totals) == 2:
            options = [
                np.array([1, np.exp(shift)]) for shift in sorted(np.arange(-16, 17) / 4, key=abs)
            ]
        else:
            options = [self._against_priors(power) for power in (0, 0.25, 0.5, 0.75, 1)]

        def score(option: np.ndarray) -> float:
            try:
                return float(np.fmax(self(probabilities, models, option), -np.inf))
            except Exception:  # such as a division by zero, at a threshold that no row passes
                return -np.inf

        return max(options, key=score)

    @cached_property
    def _totals(self) -> np.ndarray:
        weights = self.weights.repeat(self.targets[0].size)
        return np.bincount(
            self.targets.ravel(), weights, 0 if self.classes is None else len(self.classes)
        )

    def _against_priors(self, power: float) -> np.ndarray:
        return np.where(self._totals > 0, self._totals / self._totals.sum(), 1) ** -power

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def _ask(self, stand_in: Any, truth: np.ndarray) -> float:
        options: dict[str, Any] = {"sample_weight": self.weights} if np.ptp(self.weights) else {}
        X = self.rows.X.copy() if self.rows else np.empty((len(truth), 0))
        return float(get_scorer(self.scoring)(stand_in, X, truth, **options))
