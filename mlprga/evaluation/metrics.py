"""What `evaluate` and the report measure on held-out rows.

A task holds the true targets and the weights of a whole table. There are four kinds, with the
same methods: `Classification`, `Regression`, `Counts` and `SeveralTargets`. `task_for` chooses.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_regressor

from mlprga.evaluation.routing import final_step
from mlprga.search.scoring import Scorer
from mlprga.tables.columns.exposure import deviance_explained, poisson_deviances, times_exposure
from mlprga.tables.columns.labels import read_sample_weight
from mlprga.tables.columns.targets import read_targets, strata_of_targets, with_both_classes

LOWEST_PROBABILITY = 1e-6  # so that one row of a class unseen in training cannot swamp the mean


def format_number(value: float) -> str:
    """Write a number with three decimals, unless they would hide or clutter it.

    An error near 1e-5 keeps three significant digits, and a price of 62,726 has no decimals.
    """
    if 0 < abs(value) < 0.01 or abs(value) >= 1e12:
        return f"{value:.3g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 100 else f"{value:.3f}"


def share_in_words(part: float, whole: float, of_what: str, is_weighted: bool) -> str:
    """Write a share as "46% of the 'Yes' rows (173 of 374)". Weighted rows are not counted."""
    counts = "" if is_weighted else f" ({part:,.0f} of {whole:,.0f})"
    return f"{part / whole:.0%} {of_what}{counts}"


class ModelAnswers(NamedTuple):
    """What one model says of some rows.

    With several targets, both arrays have one more axis for the targets, after the rows.
    """

    predictions: np.ndarray  # class numbers, or values
    probabilities: np.ndarray  # a column for each class of the whole table; none for a regression

    def of_target(self, index: int) -> "ModelAnswers":
        return ModelAnswers(self.predictions[:, index], self.probabilities[:, index])


class Classification:
    """The true classes of a table's rows, to compare a model's answers with.

    `targets` has each row's class number, which is its position in `classes`. Every metric counts
    a row by its weight. `positive` is the class that sensitivity, specificity, F1 and AUC are
    about. By default it is the rarer of two classes; with more, those metrics are averaged.
    """

    exposure = None

    def __init__(
        self, classes: np.ndarray, targets: np.ndarray, weights: np.ndarray, positive: Any = None
    ) -> None:
        self.classes = classes
        self.labels = list(pd.Series(classes))  # as Python's own values, which print plainly
        self.targets = self.strata = targets
        self.truth = classes[targets]
        self.weights = weights
        if positive is None and len(classes) == 2:
            positive = self.labels[int(targets.mean() <= 0.5)]
        self.positive = positive
        # The numbers of the classes that sensitivity, specificity, F1 and AUC are averaged over.
        self.scored_classes = (
            list(range(len(classes))) if positive is None else [self.labels.index(positive)]
        )

    def answers(self, model: Any, X: pd.DataFrame) -> ModelAnswers:
        """Predict `X` with a fitted model. A class that it never saw has a probability of zero."""
        if not hasattr(model, "predict_proba"):
            raise ValueError(
                f"AUC and log loss need probabilities, which {type(model).__name__} does not give. "
                "Wrap it in scikit-learn's CalibratedClassifierCV."
            )
        numbers_of = pd.Index(self.classes).get_indexer
        of_its_classes = model.predict_proba(X)
        probabilities = np.zeros((len(X), len(self.classes)))
        probabilities[:, numbers_of(model.classes_)] = of_its_classes
        if hasattr(model, "classes_for"):  # ours decide without predicting a second time
            return ModelAnswers(numbers_of(model.classes_for(of_its_classes)), probabilities)
        return ModelAnswers(numbers_of(model.predict(X)), probabilities)

    def confusion(self, rows: np.ndarray, answers: ModelAnswers) -> pd.DataFrame:
        """Add up the weights of `rows` by true class (down) and predicted class (across)."""
        names = pd.Index(self.classes)
        weights = self.weights[rows]
        counts = metrics.confusion_matrix(
            self.targets[rows], answers.predictions, labels=range(len(names)), sample_weight=weights
        )
        table = pd.DataFrame(counts, names.rename("true"), names.rename("predicted"))
        return table if (weights % 1).any() else table.astype(int)

    def measure(self, rows: np.ndarray, answers: ModelAnswers) -> dict[str, float]:
        """Return each metric of the `answers` for `rows`, or NaN where it lacks a class."""
        truth = self.targets[rows]
        weights = self.weights[rows]
        predicted, probabilities = answers
        _, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth,
            predicted,
            labels=range(len(self.classes)),
            zero_division=np.nan,
            sample_weight=weights,
        )
        # For each scored class, the rows of the other classes: true negatives and false positives.
        negatives = metrics.multilabel_confusion_matrix(
            truth, predicted, labels=self.scored_classes, sample_weight=weights
        )[:, 0]
        specificities = [right / (right + wrong) for right, wrong in negatives if right + wrong]
        aucs = [
            metrics.roc_auc_score(truth == number, probabilities[:, number], sample_weight=weights)
            for number in self.scored_classes
            if len(np.unique(truth[weights > 0] == number)) == 2
        ]
        of_true_class = np.maximum(probabilities[np.arange(len(rows)), truth], LOWEST_PROBABILITY)
        return {
            "accuracy": metrics.accuracy_score(truth, predicted, sample_weight=weights),
            "balanced_accuracy": _mean_of_known(recall),
            "sensitivity": _mean_of_known(recall[self.scored_classes]),
            "specificity": _mean_of_known(np.array(specificities)),
            "f1": _mean_of_known(f1[self.scored_classes]),
            "auc": _mean_of_known(np.array(aucs)),
            "log_loss": float(np.average(-np.log(of_true_class), weights=weights)),
        }

    def score(self, search: Any, rows: np.ndarray, answers: ModelAnswers) -> float:
        """Score the `answers` for `rows` by the `scoring_` that a fitted search went by."""
        label = getattr(search, "pos_label", None)
        positive = None if label is None else self.labels.index(label)
        scorer = Scorer(
            search.scoring_, self.classes, self.targets[rows], self.weights[rows], positive=positive
        )
        # With these factors the scorer picks the class that the model did, whatever its threshold.
        only_predicted = np.eye(len(self.classes))[answers.predictions]
        return scorer(answers.probabilities, class_factors=only_predicted)


def _mean_of_known(values: np.ndarray) -> float:
    """Return `np.nanmean(values)`, without its warning when none is known."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


class Regression:
    """The true values of a numeric target. Its methods are those of `Classification`."""

    positive = classes = None
    exposure: np.ndarray | None = None

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.truth = self.targets = values
        self.weights = weights
        self.strata = strata_of_targets(values, has_classes=False)

    def answers(self, model: Any, X: pd.DataFrame, **options: Any) -> ModelAnswers:
        return ModelAnswers(model.predict(X, **options), np.empty((len(X), 0)))

    def measure(self, rows: np.ndarray, answers: ModelAnswers) -> dict[str, float]:
        truth = self.truth[rows]
        given = {"y_pred": answers.predictions, "sample_weight": self.weights[rows]}
        return {
            "rmse": metrics.root_mean_squared_error(truth, **given),
            "mae": metrics.mean_absolute_error(truth, **given),
            "r2": metrics.r2_score(truth, **given) if np.ptp(truth) else np.nan,
        }

    def score(self, search: Any, rows: np.ndarray, answers: ModelAnswers) -> float:
        scorer = Scorer(search.scoring_, None, self.truth[rows], self.weights[rows])
        return scorer(answers.predictions[:, None])


class Counts(Regression):
    """The true counts of a table's rows, and the exposure that each was counted over."""

    exposure: np.ndarray

    def __init__(self, counts: np.ndarray, weights: np.ndarray, exposure: np.ndarray) -> None:
        super().__init__(counts, weights)
        self.exposure = exposure

    def measure(self, rows: np.ndarray, answers: ModelAnswers) -> dict[str, float]:
        counts = self.truth[rows]
        exposure = self.exposure[rows]
        weights = self.weights[rows] * (exposure > 0)
        deviances = poisson_deviances(counts, answers.predictions)
        errors = super().measure(rows, answers)
        return {
            "poisson_deviance": float(np.average(deviances, weights=weights)),
            "d2": deviance_explained(counts, answers.predictions, exposure, weights),
            "rmse": errors["rmse"],
            "mae": errors["mae"],
        }

    def score(self, search: Any, rows: np.ndarray, answers: ModelAnswers) -> float:
        return _score_of_counts(search, self, rows, answers)


def _score_of_counts(search: Any, task: Any, rows: np.ndarray, answers: ModelAnswers) -> float:
    """Score as a search does, which leaves out the rows that have no exposure."""
    is_exposed = task.exposure[rows] > 0
    rows = rows[is_exposed]
    exposure = task.exposure[rows]
    counts = task.targets[rows]
    weights = task.weights[rows] * exposure
    scorer = Scorer(search.scoring_, None, counts, weights, values=counts, exposure=exposure)
    return scorer(times_exposure(answers.predictions[is_exposed], 1 / exposure))


class SeveralTargets:
    """Several numeric targets, or several labels. Each metric is the mean over its `parts`.

    `targets` has a column for each of `names`. Labels all have the same two `classes`, of which
    the second is the positive one. The methods are those of `Classification`.
    """

    def __init__(
        self,
        classes: np.ndarray | None,
        targets: np.ndarray,
        weights: np.ndarray,
        names: list[Any],
        exposure: np.ndarray | None = None,
    ) -> None:
        self.classes = classes
        self.exposure = exposure
        self.targets = targets
        self.weights = weights
        self.names = names
        self.truth = targets if classes is None else classes[targets]
        self.strata = strata_of_targets(targets, classes is not None)
        self.positive = None if classes is None else classes.tolist()[1]
        self.parts = [
            _one_target(classes, each, weights, self.positive, exposure) for each in targets.T
        ]

    def answers(self, model: Any, X: pd.DataFrame, **options: Any) -> ModelAnswers:
        predictions = np.asarray(model.predict(X, **options))
        if self.classes is None:
            return ModelAnswers(predictions, np.empty((*predictions.shape, 0)))
        probabilities = model.predict_proba(X)
        has_pos_label = getattr(final_step(model), "pos_label", None) is not None
        if isinstance(probabilities, list):
            # Most of scikit-learn's estimators give a table of classes for each label.
            tables = zip(probabilities, model.classes_, strict=True)
            probabilities = np.column_stack(
                [table @ (classes == self.positive) for table, classes in tables]
            )
        elif not has_pos_label and self.positive != max(self.classes.tolist()):
            probabilities = 1 - probabilities  # the model's were of the value that sorts last
        class_numbers = (predictions == self.positive).astype(int)
        return ModelAnswers(class_numbers, with_both_classes(probabilities))

    def measure(self, rows: np.ndarray, answers: ModelAnswers) -> dict[str, float]:
        by_target = [part.measure(rows, answers.of_target(i)) for i, part in enumerate(self.parts)]
        return pd.DataFrame(by_target).mean().to_dict()

    def score(self, search: Any, rows: np.ndarray, answers: ModelAnswers) -> float:
        if self.exposure is not None:
            return _score_of_counts(search, self, rows, answers)
        scorer = Scorer(search.scoring_, self.classes, self.targets[rows], self.weights[rows])
        if self.classes is None:
            return scorer(answers.predictions)
        return scorer(answers.probabilities[..., 1], class_factors=np.eye(2)[answers.predictions])


Task = Classification | Regression | SeveralTargets


def exposure_keyword(task: Task, rows: np.ndarray) -> dict[str, Any]:
    """Return these rows' exposure as a keyword for `fit` and `predict`, if the task has one."""
    return {} if task.exposure is None else {"exposure": task.exposure[rows]}


def task_for(
    estimator: Any,
    y: Any,
    n_rows: int,
    positive: Any = None,
    sample_weight: Any = None,
    exposure: np.ndarray | None = None,
) -> Task:
    """Check `y`, `positive` and `sample_weight`, and return the task that they set `estimator`."""
    classes, targets, names = read_targets(y, n_rows, not is_regressor(estimator), positive)
    weights = read_sample_weight(sample_weight, n_rows)
    if positive is not None:
        if classes is None:
            raise ValueError("A regression has no positive class.")
        labels = list(pd.Series(classes))
        if positive not in labels:
            raise ValueError(f"positive must be one of the classes {labels}; got {positive!r}.")
    if names:
        return SeveralTargets(classes, targets, weights, names, exposure)
    return _one_target(classes, targets, weights, positive, exposure)


def _one_target(
    classes: np.ndarray | None,
    targets: np.ndarray,
    weights: np.ndarray,
    positive: Any,
    exposure: np.ndarray | None,
) -> Classification | Regression:
    if exposure is not None:
        return Counts(targets, weights, exposure)
    if classes is None:
        return Regression(targets, weights)
    return Classification(classes, targets, weights, positive)
