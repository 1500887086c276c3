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
from mlprga.tables.columns.exposure import poisson_deviances, times_exposure
from mlprga.tables.columns.targets import Units, true_probability_or_error

LOWEST_PROBABILITY = 1e-15
POISSON_DEVIANCE = "neg_mean_poisson_deviance"
Scoring = str | Callable[..., float]

# A median serves these better than a mean does. The last two go by logarithms, whose mean is near
# the median.
_OF_MEDIANS = (
    "neg_mean_absolute_error",
    "neg_median_absolute_error",
    "neg_mean_absolute_percentage_error",
    "neg_mean_squared_log_error",
    "neg_root_mean_squared_log_error",
)
_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


def wants_median(scoring: Scoring) -> bool:
    """Return whether a score, given by name or as a scorer, favours predicting the median."""
    function = getattr(scoring, "_score_func", None)
    return any(scoring == name or function is get_scorer(name)._score_func for name in _OF_MEDIANS)


def check_scoring(scoring: Any) -> None:
    if not callable(scoring) and scoring not in get_scorer_names():
        raise ValueError(
            "scoring must be a scorer or one of sklearn.metrics.get_scorer_names(); "
            f"got {scoring!r}."
        )


def may_read_rows(scoring: Scoring) -> bool:
    """Return whether a scorer may look at X itself.

    Named scorers and those of `make_scorer` only hand X on to the estimator. A function of the
    user's own may do anything.
    """
    return callable(scoring) and not isinstance(scoring, type(get_scorer("accuracy")))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for a fixed list of rows.

    With `classes`, `targets` are positions among them, and predictions are probabilities. Without,
    both are standardised values, and `units` is their (mean, spread). Several targets have a
    column each. The usual scores are worked out here, since scikit-learn's checks take as long as
    a small network's training. For any other, the scorer is handed a stand-in for an estimator.
    """

    scoring: Scoring
    classes: np.ndarray | None
    targets: np.ndarray
    weights: np.ndarray
    units: Units = (0.0, 1.0)
    # A numeric target as it was given. From standardised values, 0 may come back below 0.
    values: np.ndarray | None = None
    rows: HeldOutRows | None = None  # for a scorer that `may_read_rows`
    # The class that a named score such as "f1" is about, if the user has said.
    positive: int | None = None
    # If the targets and predictions are rates. `weights` then include it, and `values` are counts.
    exposure: np.ndarray | None = None

    @property
    def has_several_targets(self) -> bool:
        return self.targets.ndim > 1

    @property
    def name(self) -> ScoreName:
        """The name of the score, with its class if it is about one."""
        name = ScoreName.of(self.scoring)
        if self.classes is None or self.has_several_targets or self.scoring not in _OF_ONE_CLASS:
            return name
        place = -1 if self.positive is None else self.positive
        label = 1 if self._label_1_is_positive else self.classes.tolist()[place]
        return name._replace(name=f"{name.name} for {label!r}")

    @property
    def _n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def _label_1_is_positive(self) -> bool:
        """Named scorers take the label 1 as positive, unless the user has named another class.

        Where there is no such label, the last class is positive.
        """
        return (
            self.positive is None
            and self.classes is not None
            and self.classes.dtype.kind in "iuf"
            and 1 in self.classes
        )

    def checked(self) -> "Scorer":
        """Return this scorer after trying it on correct predictions.

        One that cannot score these rows then fails before any training, not after a generation.
        """
        # Values are a little high, since a deviance takes a target of 0 but not a prediction of 0.
        correct = self.targets.reshape(len(self.targets), -1) + 1e-6
        if self._n_classes:
            certain = correct if self.has_several_targets else np.eye(self._n_classes)[self.targets]
            correct = (certain + 1) / (self._n_classes + 1)
        try:
            if np.isnan(self(correct)):
                raise ValueError("It gives NaN for correct predictions.")
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"scoring={self.scoring!r} cannot score these rows. {error}"
            ) from error
        return self

    def first(self, n_rows: int) -> "Scorer":
        """Return a scorer for just the first rows."""
        return replace(
            self,
            targets=self.targets[:n_rows],
            weights=self.weights[:n_rows],
            values=None if self.values is None else self.values[:n_rows],
            exposure=None if self.exposure is None else self.exposure[:n_rows],
            rows=self.rows and self.rows.first(n_rows),
        )

    def __call__(
        self,
        predictions: np.ndarray,
        models: Sequence[Model] = (),
        class_factors: np.ndarray | None = None,
    ) -> float:
        """Return the score of `predictions`, which has a row for each of the scorer's rows.

        `models` are those of the folds, in case the scorer asks about other rows. `class_factors`
        replace the usual ones.
        """

        def predict(X: Any) -> np.ndarray:
            return self.rows.predict(X, predictions, models) if self.rows else predictions

        if self.exposure is not None:
            return self._score_counts(self.exposure, predictions, predict)
        if self.classes is None:
            return self._score_values(predictions, predict)
        if self.scoring == "neg_log_loss":
            given = true_probability_or_error(predictions, self.targets, has_classes=True)
            logarithms = np.log(np.maximum(given, LOWEST_PROBABILITY))
            return self._mean(logarithms.reshape(len(given), -1).mean(axis=1))
        class_factors = self.class_factors if class_factors is None else class_factors
        if self.has_several_targets:
            classes = [np.arange(2)] * self.targets.shape[1]
            return self._call_scorer(
                StandInMultilabel(classes, predict, class_factors), self.targets
            )
        is_right = (predictions * class_factors).argmax(axis=1) == self.targets
        if self.scoring == "accuracy":
            return self._mean(is_right)  # Eq. 18
        if self.scoring == "balanced_accuracy":
            right = np.bincount(self.targets, self.weights * is_right, self._n_classes)
            occurs = self._class_totals > 0
            return float(np.mean(right[occurs] / self._class_totals[occurs]))
        if self.positive == 0 and self._n_classes == 2 and isinstance(self.scoring, str):
            # A named scorer is about the second class, so the two change places.
            swapped = StandInClassifier(
                np.arange(2), lambda X: predict(X)[:, ::-1], class_factors[..., ::-1]
            )
            return self._call_scorer(swapped, 1 - self.targets)
        keeps_labels = callable(self.scoring) or self._label_1_is_positive
        labels = self.classes if keeps_labels else np.arange(self._n_classes)
        return self._call_scorer(
            StandInClassifier(labels, predict, class_factors), labels[self.targets]
        )

    def _score_values(self, predictions: np.ndarray, predict: Callable[[Any], np.ndarray]) -> float:
        """Score a regression, in the units that the user gave its target in."""
        mean, spread = self.units
        if self.scoring == "neg_root_mean_squared_error" and not self.has_several_targets:
            return -spread * self._mean(np.square(predictions[:, 0] - self.targets)) ** 0.5
        truth = self.targets * spread + mean if self.values is None else self.values
        shape = (-1, *self.targets.shape[1:])
        return self._call_scorer(
            StandInRegressor(lambda X: predict(X).reshape(shape) * spread + mean), truth
        )

    def _score_counts(
        self, exposure: np.ndarray, rates: np.ndarray, predict: Callable[[Any], np.ndarray]
    ) -> float:
        """Score predicted rates by the counts that they come to."""
        assert self.values is not None
        of_counts = replace(self, weights=self.weights / exposure)
        shape = (-1, *self.targets.shape[1:])
        _, mean_rate = self.units

        def as_counts(scaled: np.ndarray) -> np.ndarray:
            return times_exposure(scaled.reshape(shape) * mean_rate, exposure)

        if self.scoring == POISSON_DEVIANCE:
            deviances = poisson_deviances(self.values, as_counts(rates))
            return -of_counts._mean(deviances.reshape(len(exposure), -1).mean(axis=1))
        stand_in = StandInRegressor(lambda X: as_counts(predict(X)))
        return of_counts._call_scorer(stand_in, self.values)

    @cached_property
    def class_factors(self) -> np.ndarray:
        """What the probabilities are multiplied by, before the largest is chosen as the class.

        Balanced accuracy is best served by 1 / prior. For other scores they are all 1.
        """
        return self._inverse_priors(power=1.0 if self.scoring == "balanced_accuracy" else 0.0)

    def best_class_factors(self, probabilities: np.ndarray, models: Sequence[Model]) -> np.ndarray:
        """Return the class factors that score best on these probabilities.

        This is for scores such as F1, whose best threshold is not known beforehand. Ties go to the
        factors that are nearest to 1.
        """
        if self.scoring in ("accuracy", "balanced_accuracy", "neg_log_loss"):
            return self.class_factors
        if len(self._class_totals) == 2:
            shifts = sorted(np.arange(-16, 17) / 4, key=abs)
            options = [np.array([1, np.exp(shift)]) for shift in shifts]
        else:
            options = [self._inverse_priors(power) for power in (0, 0.25, 0.5, 0.75, 1)]

        def score(option: np.ndarray) -> float:
            try:
                return float(np.fmax(self(probabilities, models, option), -np.inf))
            except Exception:  # such as a division by zero, at a threshold that no row passes
                return -np.inf

        return max(options, key=score)

    @cached_property
    def _class_totals(self) -> np.ndarray:
        """The summed weight of each class's rows, over all labels if there are several."""
        weights = self.weights.repeat(self.targets[0].size)
        return np.bincount(self.targets.ravel(), weights, self._n_classes)

    def _inverse_priors(self, power: float) -> np.ndarray:
        totals = self._class_totals
        return np.where(totals > 0, totals / totals.sum(), 1) ** -power

    def _mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def _call_scorer(self, stand_in: Any, truth: np.ndarray) -> float:
        """Equal weights are left out, since a function of the user's own may not take any."""
        options: dict[str, Any] = {"sample_weight": self.weights} if np.ptp(self.weights) else {}
        X = self.rows.X.copy() if self.rows else np.empty((len(truth), 0))
        return float(get_scorer(self.scoring)(stand_in, X, truth, **options))
