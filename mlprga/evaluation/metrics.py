"""What `evaluate` and the report measure on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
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

    def confusion(self, rows: np.ndarray, answers: Answers) -> pd.DataFrame:
        names = pd.Index(self.classes)
        return pd.DataFrame(self._counts(rows, answers), names.rename("true"), names.rename("predicted"))

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        """NaN where the rows lack a class that a metric needs."""
        counts, truth = self._counts(rows, answers), self.targets[rows]
        hits, actual, predictions = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
        recall = _ratio(hits, actual)
        given = answers.probabilities[np.arange(len(rows)), truth]
        return {
            "accuracy": hits.sum() / len(rows),
            "balanced_accuracy": _mean(recall),
            "sensitivity": _mean(recall[self._judged]),
            "specificity": _mean(1 - _ratio(predictions - hits, len(rows) - actual)[self._judged]),
            "f1": _mean(_ratio(2 * hits, actual + predictions)[self._judged]),
            "auc": _mean(np.array([_auc(truth == label, answers.probabilities[:, label]) for label in self._judged])),
            "log_loss": -np.log(np.maximum(given, _LOWEST_PROBABILITY)).mean(),
        }

    def score(self, scoring: Any, rows: np.ndarray, answers: Answers) -> float:
        scorer = Scorer(scoring, self.classes, self.targets[rows], np.ones(len(rows)))
        # Leanings for each row that leave it only the class that the model chose.
        return scorer(answers.probabilities, leanings=np.eye(len(self.classes))[answers.predictions])

    def _counts(self, rows: np.ndarray, answers: Answers) -> np.ndarray:
        size = len(self.classes)
        return np.bincount(self.targets[rows] * size + answers.predictions, minlength=size**2).reshape(size, size)


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Mann and Whitney's U, which unlike `roc_auc_score` takes a fold without positives quietly."""
    n, pairs = is_positive.sum(), is_positive.sum() * (~is_positive).sum()
    return (rankdata(scores)[is_positive].sum() - n * (n + 1) / 2) / pairs if pairs else np.nan


class Regression:
    """As `Classification`, for a numeric target. Answers have no probabilities."""

    positive = None

    def __init__(self, values: np.ndarray) -> None:
        self.truth, self.targets, self.strata = values, values, strata_of(values)

    def answers(self, model: Any, X: pd.DataFrame) -> Answers:
        return Answers(model.predict(X), np.empty((len(X), 0)))

    def confusion(self, rows: np.ndarray, answers: Answers) -> None:
        return None

    def measure(self, rows: np.ndarray, answers: Answers) -> dict[str, float]:
        errors, variance = answers.predictions - self.truth[rows], self.truth[rows].var()
        squared = np.square(errors).mean()
        return {
            "rmse": squared**0.5,
            "mae": np.abs(errors).mean(),
            "r2": 1 - squared / variance if variance else np.nan,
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
