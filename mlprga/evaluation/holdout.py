"""How a fitted estimator does on rows that were held back from it, beside the baselines."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from mlprga.evaluation import baselines, rare_class
from mlprga.evaluation.dated import PlainForecasts
from mlprga.evaluation.metrics import (
    Classification,
    ModelAnswers,
    Regression,
    SeveralTargets,
    Task,
    exposure_keyword,
)
from mlprga.evaluation.routing import fit_with
from mlprga.evaluation.summary import OURS
from mlprga.tables.encodings.novelty import allowing_blank_columns
from mlprga.tables.folds.dependence import Dependence

_COVERAGES = (0.5, 0.8, 0.9, 0.95)  # of the prediction intervals that a regressor is tested on
_N_SPANS_OF_TIME = 10
# An AUC is at best about as sure as a share of this many rows for each row of the rarer class.
_MOST_ROWS_PER_RARE_ROW = 4


@dataclass(frozen=True, eq=False)
class Holdout:
    """Every model's answers for one target on the held-back rows, and how good they are."""

    target: Any  # its name, if the table has several; otherwise None
    task: Classification | Regression
    rows: np.ndarray  # the positions of the held-back rows in the table
    answers: dict[str, ModelAnswers]  # by model: ours, the constant one, then the other baselines
    threshold: float | None  # of our model, if it decides between two classes
    intervals: dict[float, np.ndarray]  # our model's low and high end for each row, by coverage
    dependence: Dependence  # among the held-back rows

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each model, in the order of `answers`, and a column for each metric."""
        by_model = {name: self.task.measure(self.rows, each) for name, each in self.answers.items()}
        return pd.DataFrame(by_model).T

    @property
    def truth(self) -> np.ndarray:
        """The class number, or the value, of each held-back row."""
        return self.task.targets[self.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.task.weights[self.rows]

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def share_inside(self, coverage: float) -> float:
        """Return the share of the rows whose value lies in its interval of this `coverage`."""
        low, high = self.intervals[coverage].T
        return float(np.average((low <= self.truth) & (self.truth <= high), weights=self.weights))

    def accuracy_interval(self) -> tuple[float, float]:
        """Return a 95% interval for our accuracy, allowing for rows that depend on each other."""
        return wilson_interval(self.scores.loc[OURS, "accuracy"], self._n_independent_rows())

    def auc_interval(self) -> tuple[float, float]:
        """Return a 95% interval for our AUC of two classes, allowing for dependent rows.

        It is Wilson's, for a share that has DeLong's variance, and so it holds near 1 too.
        """
        auc = self.scores.loc[OURS, "auc"]
        is_second = self.truth == 1
        scores = self.answers[OURS].probabilities[:, 1]
        influences = rare_class.auc_influences(is_second, scores, self.weights)
        clusters = self.dependence.clusters()
        parts = influences if clusters is None else np.bincount(clusters, influences)
        variance = parts @ parts
        if spans := self._spans_of_time():
            of_spans = [influences[span].sum() for span in spans]
            variance = max(variance, len(spans) * np.var(of_spans, ddof=1))
        n_rare = np.bincount(self.truth[self.weights > 0]).min()
        if variance < 1e-20:  # the classes are wholly apart
            return wilson_interval(auc, n_rare)
        count = min(auc * (1 - auc) / variance, _MOST_ROWS_PER_RARE_ROW * n_rare)
        return wilson_interval(auc, count)

    def _spans_of_time(self) -> list[np.ndarray]:
        """Cut the rows into spans, if they are in order of time: neighbours may err together."""
        if not self.dependence.order or len(self.rows) < 2 * _N_SPANS_OF_TIME:
            return []
        by_time = np.argsort(self.dependence.order.times, kind="stable")
        return np.array_split(by_time, _N_SPANS_OF_TIME)

    def _n_independent_rows(self) -> float:
        """Estimate how many independent rows would tell as much as the held-back ones.

        A group, or a row with its copies, counts once. Those of unequal weight count as fewer,
        by Kish's effective sample size.
        """
        clusters = self.dependence.clusters()
        sizes = self.weights if clusters is None else np.bincount(clusters, self.weights)
        count = sizes.sum() ** 2 / np.square(sizes).sum()
        if spans := self._spans_of_time():
            is_right = self.answers[OURS].predictions == self.truth
            if variance := np.var([is_right[span].mean() for span in spans], ddof=1) / len(spans):
                count = min(count, is_right.var() / variance)
        return float(count)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a `share` of `count` rows. SciPy's needs a whole count."""
    pull = norm.ppf(0.975) ** 2 / count  # towards one half
    middle = (share + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(middle - half_width, 0.0), min(middle + half_width, 1.0)


def hold_out(
    fitted: Any,
    X: pd.DataFrame,
    task: Task,
    train: np.ndarray,
    test: np.ndarray,
    dependence: Dependence,
    seconds: float | None = None,
    dates: pd.Series | None = None,
) -> list[Holdout]:
    """Test an estimator and the baselines on the rows `test`, with a result for each target.

    `fitted` has already learnt from the rows `train`. The baselines learn from them here, apart
    from those that would take more than `seconds` in all. `dates` are those of an order of time.
    """
    models = {OURS: fitted} | _fit_baselines(fitted, X, task, train, seconds)
    intervals = {}
    exposure = exposure_keyword(task, test)
    with allowing_blank_columns():
        answers = {
            name: task.answers(model, X.iloc[test], **exposure) for name, model in models.items()
        }
        for coverage in _COVERAGES if task.classes is None else ():
            with suppress(ValueError):  # too few rows for so high a coverage
                intervals[coverage] = fitted.predict_interval(X.iloc[test], coverage, **exposure)
    if dependence.order and task.classes is None:
        forecasts = PlainForecasts(X, task, dependence.order, dates, dependence.groups)
        answers |= forecasts.answers(train, test)
    common: dict[str, Any] = {
        "rows": test,
        "threshold": getattr(fitted, "threshold_", None),
        "dependence": dependence.take(test),
    }
    if not isinstance(task, SeveralTargets):
        return [Holdout(target=None, task=task, answers=answers, intervals=intervals, **common)]
    return [
        Holdout(
            target=target,
            task=task.parts[index],
            answers={name: each.of_target(index) for name, each in answers.items()},
            intervals={coverage: ends[:, index] for coverage, ends in intervals.items()},
            **common,
        )
        for index, target in enumerate(task.names)
    ]


def _fit_baselines(
    estimator: Any, X: pd.DataFrame, task: Task, train: np.ndarray, seconds: float | None
) -> dict[str, Any]:
    """Fit the baselines that there is time for. The first, the constant one, is always fitted."""
    started = time.monotonic()
    rows = X.iloc[train]
    targets = task.truth[train]
    weights = {"sample_weight": task.weights[train]} if np.ptp(task.weights) else {}
    fitted: dict[str, Any] = {}
    for name, model in baselines.like(
        estimator, task.targets.ndim > 1, task.exposure is not None
    ).items():
        spent = time.monotonic() - started
        if (
            not fitted
            or seconds is None
            or baselines.would_fit_in(seconds - spent, model, rows, targets)
        ):
            fit_with(model, rows, targets, **weights, **exposure_keyword(task, train))
            fitted[name] = model
    return fitted
