"""What `evaluate` and the report measure on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import is_regressor

from mlprga.search.scoring import Scorer
from mlprga.tables.labels import read_labels, read_values, strata_of

_LOWEST_PROBABILITY = 1e-6  # so that one row of a class unseen in training cannot swamp the mean


def shown(value: float) -> str:
    """With three decimals, unless they would hide a small value, such as the error in a target near 1e-5."""
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


class Answers(NamedTuple):
    predictions: np.ndarray  # class numbers, or values
    probabilities: np.ndarray  # a column for every class of the whole table


class Classification:
    """The truth about a table's rows, to hold answers against."""

    def __init__(self, classes: np.ndarray, targets: np.ndarray, positive: Any = None) -> None:
        self.classes, self.targets, labels = classes, targets, list(pd.Series(classes))
        self.truth, self.strata = classes[targets], targets
        if positive is None and len(classes) == 2:
            positive = labels[int(targets.mean() <= 0.5)]
        if positive is not None and positive not in labels:
            raise ValueError(f"positive must be one of the classes {labels}; got {positive!r}.")
        self.positive = positive
        self._judged = list(range(len(classes))) if positive is None else [labels.index(positive)]

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        position = pd.Index(self.classes).get_indexer
        probabilities = np.zeros((len(X), len(self.classes)))
        probabilities[:, position(model.classes_)] = predictions = model.predict_proba(X)
        labels = model.classes_for(predictions) if hasattr(model, "classes_for") else model.predict(X)
        return Answers(position(labels), probabilities)

    def loss(self, rows: np.ndarray, answers: Answers) -> float:
        """The log loss, with a floor far above scikit-learn's."""
        given = answers.probabilities[np.arange(len(rows)), self.targets[rows]]
        return float(-np.log(np.maximum(given, _LOWEST_PROBABILITY)).mean())

    def confusion(self, rows: np.ndarray, answers: Answers) -> pd.DataFrame:
        names = pd.Index(self.classes)
        counts = metrics.confusion_matrix(self.targets[rows], answers.predictions, labels=range(len(names)))
        return pd.DataFrame(counts, names.rename("true"), names.rename("predicted"))

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        """NaN where the rows lack a class that a metric needs."""
        truth, chosen, judged = self.targets[rows], answers.predictions, self._judged
        options: dict[str, Any] = {"labels": range(len(self.classes)), "zero_division": np.nan}
        _, recall, f1, _ = metrics.precision_recall_fscore_support(truth, chosen, **options)
        others = metrics.multilabel_confusion_matrix(truth, chosen, labels=judged)[
            :, 0
        ]  # true negatives, false positives
        aucs = [
            metrics.roc_auc_score(truth == label, answers.probabilities[:, label])
            for label in judged
            if 0 < np.sum(truth == label) < len(rows)
        ]
        return {
            "accuracy": metrics.accuracy_score(truth, chosen),
            "balanced_accuracy": _mean(recall),
            "sensitivity": _mean(recall[judged]),
            "specificity": _mean(np.array([right / (right + wrong) for right, wrong in others if right + wrong])),
            "f1": _mean(f1[judged]),
            "auc": _mean(np.array(aucs)),
            "log_loss": self.loss(rows, answers),
        }

    def score(self, scoring: Any, rows: np.ndarray, answers: Answers) -> float:
        scorer = Scorer(scoring, self.classes, self.targets[rows], np.ones(len(rows)))
        # Factors for each row that leave it only the class that the model chose.
        return scorer(answers.probabilities, class_factors=np.eye(len(self.classes))[answers.predictions])


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


class Regression:
    """As `Classification`, for a numeric target. Answers have no probabilities."""

    positive = None

    def __init__(self, values: np.ndarray) -> None:
        self.truth, self.targets, self.strata = values, values, strata_of(values)

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        return Answers(model.predict(X), np.empty((len(X), 0)))

    def loss(self, rows: np.ndarray, answers: Answers) -> float:
        return float(metrics.root_mean_squared_error(self.truth[rows], answers.predictions))

    def confusion(self, rows: np.ndarray, answers: Answers) -> None:
        return None

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        truth, predictions = self.truth[rows], answers.predictions
        return {
            "rmse": self.loss(rows, answers),
            "mae": metrics.mean_absolute_error(truth, predictions),
            "r2": metrics.r2_score(truth, predictions) if np.ptp(truth) else np.nan,
        }

    def score(self, scoring: Any, rows: np.ndarray, answers: Answers) -> float:
        return Scorer(scoring, None, self.truth[rows], np.ones(len(rows)))(answers.predictions[:, None])


Task = Classification | Regression


def task_for(estimator: Any, y: Any, n_rows: int, positive: Any = None) -> Task:
    if not is_regressor(estimator):
        return Classification(*read_labels(y, n_rows), positive)
    if positive is not None:
        raise ValueError("A regression has no positive class.")
    return Regression(read_values(y, n_rows))
