"""What `evaluate` and the report measure on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_regressor

from mlprga.evaluation.routing import final_step
from mlprga.search.scoring import Scorer
from mlprga.tables.columns.labels import read_sample_weight
from mlprga.tables.columns.targets import read_targets, strata_of_any, with_both_classes

_LOWEST_PROBABILITY = 1e-6  # so that one row of a class unseen in training cannot swamp the mean


def shown(value: float) -> str:
    """With three decimals, unless they would hide a small value, such as an error near 1e-5, or clutter a large one."""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if 100 <= abs(value) < 1000:
        return f"{value:.1f}"
    return f"{value:.3g}" if 0 < abs(value) < 0.01 or abs(value) >= 1e12 else f"{value:.3f}"


class Answers(NamedTuple):
    """With several targets, each has one more axis for them, after the rows."""

    predictions: np.ndarray  # class numbers, or values
    probabilities: np.ndarray  # a column for every class of the whole table

    def of_target(self, place: int) -> "Answers":
        return Answers(self.predictions[:, place], self.probabilities[:, place])


class Classification:
    """The truth about a table's rows, to hold answers against. Every measure counts a row by its weight."""

    def __init__(
        self, classes: np.ndarray, targets: np.ndarray, weights: np.ndarray, positive: Any = None
    ) -> None:
        self.classes, self.targets, self.weights, labels = (
            classes,
            targets,
            weights,
            list(pd.Series(classes)),
        )
        self.truth, self.strata = classes[targets], targets
        if positive is None and len(classes) == 2:
            positive = labels[int(targets.mean() <= 0.5)]
        self.positive = positive
        self.judged = list(range(len(classes))) if positive is None else [labels.index(positive)]

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        position = pd.Index(self.classes).get_indexer
        probabilities = np.zeros((len(X), len(self.classes)))
        probabilities[:, position(model.classes_)] = predictions = model.predict_proba(X)
        labels = (
            model.classes_for(predictions) if hasattr(model, "classes_for") else model.predict(X)
        )
        return Answers(position(labels), probabilities)

    def confusion(self, rows: np.ndarray, answers: Answers) -> pd.DataFrame:
        names, weights = pd.Index(self.classes), self.weights[rows]
        counts = metrics.confusion_matrix(
            self.targets[rows], answers.predictions, labels=range(len(names)), sample_weight=weights
        )
        table = pd.DataFrame(counts, names.rename("true"), names.rename("predicted"))
        return table if (weights % 1).any() else table.astype(int)

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        """NaN where the rows lack a class that a metric needs."""
        truth, chosen, judged, weights = (
            self.targets[rows],
            answers.predictions,
            self.judged,
            self.weights[rows],
        )
        _, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth,
            chosen,
            labels=range(len(self.classes)),
            zero_division=np.nan,
            sample_weight=weights,
        )
        negatives = metrics.multilabel_confusion_matrix(
            truth, chosen, labels=judged, sample_weight=weights
        )[:, 0]
        aucs = [
            metrics.roc_auc_score(
                truth == label, answers.probabilities[:, label], sample_weight=weights
            )
            for label in judged
            if len(np.unique(truth[weights > 0] == label)) == 2
        ]
        given = np.maximum(answers.probabilities[np.arange(len(rows)), truth], _LOWEST_PROBABILITY)
        return {
            "accuracy": metrics.accuracy_score(truth, chosen, sample_weight=weights),
            "balanced_accuracy": _mean(recall),
            "sensitivity": _mean(recall[judged]),
            "specificity": _mean(
                np.array([right / (right + wrong) for right, wrong in negatives if right + wrong])
            ),
            "f1": _mean(f1[judged]),
            "auc": _mean(np.array(aucs)),
            "log_loss": float(np.average(-np.log(given), weights=weights)),
        }

    def score(self, search: Any, rows: np.ndarray, answers: Answers) -> float:
        """By a search's own `scoring_`."""
        label = getattr(search, "pos_label", None)
        positive = None if label is None else list(pd.Series(self.classes)).index(label)
        scorer = Scorer(
            search.scoring_, self.classes, self.targets[rows], self.weights[rows], positive=positive
        )
        # Factors for each row that leave it only the class that the model chose.
        return scorer(
            answers.probabilities, class_factors=np.eye(len(self.classes))[answers.predictions]
        )


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


class Regression:
    """As `Classification`, for a numeric target. Answers have no probabilities."""

    positive = classes = None

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.truth, self.targets, self.weights = values, values, weights
        self.strata = strata_of_any(values, has_classes=False)

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        return Answers(model.predict(X), np.empty((len(X), 0)))

    def confusion(self, rows: np.ndarray, answers: Answers) -> None:
        return None

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        pair, weights = (self.truth[rows], answers.predictions), self.weights[rows]
        return {
            "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
            "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
            "r2": metrics.r2_score(*pair, sample_weight=weights) if np.ptp(pair[0]) else np.nan,
        }

    def score(self, search: Any, rows: np.ndarray, answers: Answers) -> float:
        return Scorer(search.scoring_, None, self.truth[rows], self.weights[rows])(
            answers.predictions[:, None]
        )


class SeveralTargets:
    """Its measures are the means of its `parts`'. Of a label's two `classes`, the second is the positive one."""

    def __init__(
        self, classes: np.ndarray | None, targets: np.ndarray, weights: np.ndarray, names: list[Any]
    ) -> None:
        self.classes, self.targets, self.weights, self.names = classes, targets, weights, names
        self.truth = targets if classes is None else classes[targets]
        self.strata = strata_of_any(targets, classes is not None)
        self.positive = None if classes is None else classes.tolist()[1]
        self.parts: list[Classification | Regression] = [
            Regression(each, weights)
            if classes is None
            else Classification(classes, each, weights, self.positive)
            for each in targets.T
        ]

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        predictions = np.asarray(model.predict(X))
        if self.classes is None:
            return Answers(predictions, np.empty((*predictions.shape, 0)))
        probabilities = model.predict_proba(X)
        if isinstance(
            probabilities, list
        ):  # as most of scikit-learn's give them: a table for each label
            tables = zip(probabilities, model.classes_, strict=True)
            probabilities = np.column_stack(
                [table @ (classes == self.positive) for table, classes in tables]
            )
        elif getattr(final_step(model), "pos_label", None) is None and self.positive != max(
            self.classes.tolist()
        ):
            probabilities = 1 - probabilities  # they were of the later value
        return Answers((predictions == self.positive).astype(int), with_both_classes(probabilities))

    def confusion(self, rows: np.ndarray, answers: Answers) -> None:
        return None

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        each = pd.DataFrame(
            [part.measure(rows, answers.of_target(i)) for i, part in enumerate(self.parts)]
        )
        return each.mean().to_dict()

    def score(self, search: Any, rows: np.ndarray, answers: Answers) -> float:
        scorer = Scorer(search.scoring_, self.classes, self.targets[rows], self.weights[rows])
        if self.classes is None:
            return scorer(answers.predictions)
        return scorer(answers.probabilities[..., 1], class_factors=np.eye(2)[answers.predictions])


Task = Classification | Regression | SeveralTargets


def task_for(
    estimator: Any, y: Any, n_rows: int, positive: Any = None, sample_weight: Any = None
) -> Task:
    classes, targets, names = read_targets(y, n_rows, not is_regressor(estimator), positive)
    weights = read_sample_weight(sample_weight, n_rows)
    if positive is not None and classes is None:
        raise ValueError("A regression has no positive class.")
    if (
        positive is not None
        and classes is not None
        and positive not in (labels := list(pd.Series(classes)))
    ):
        raise ValueError(f"positive must be one of the classes {labels}; got {positive!r}.")
    if names:
        return SeveralTargets(classes, targets, weights, names)
    return (
        Regression(targets, weights)
        if classes is None
        else Classification(classes, targets, weights, positive)
    )
