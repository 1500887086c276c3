"""How a fitted estimator does on rows that were held back from it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from mlprga.evaluation import baselines, metrics
from mlprga.evaluation.routing import fit_with
from mlprga.evaluation.summary import OURS
from mlprga.tables.encodings.novelty import answering_blank_columns
from mlprga.tables.folds.dependence import Dependence

COVERAGES = (0.5, 0.8, 0.9, 0.95)
_SPANS = 10


@dataclass(frozen=True, eq=False)
class Holdout:
    """Of one target."""

    target: Any  # its name, if there are several
    task: metrics.Classification | metrics.Regression
    rows: np.ndarray
    answers: dict[
        str, metrics.Answers
    ]  # by model: ours, the one that always says the same, and other baselines
    scores: pd.DataFrame  # a row per model
    threshold: float | None
    intervals: dict[float, np.ndarray]  # by coverage
    dependence: Dependence  # among these rows

    @property
    def truth(self) -> np.ndarray:
        """Class numbers, or values."""
        return self.task.targets[self.rows]

    @property
    def weights(self) -> np.ndarray:
        return self.task.weights[self.rows]

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def share_inside(self, coverage: float) -> float:
        low, high = self.intervals[coverage].T
        return float(np.average((low <= self.truth) & (self.truth <= high), weights=self.weights))

    def accuracy_interval(self) -> tuple[float, float]:
        is_right = self.answers[OURS].predictions == self.truth
        return wilson_interval(
            self.scores.loc[OURS, "accuracy"],
            _n_independent(is_right, self.weights, self.dependence),
        )


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """At 95%. SciPy's takes only whole counts."""
    pull = norm.ppf(0.975) ** 2 / count
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((middle - reach) / (1 + pull), 0.0), min((middle + reach) / (1 + pull), 1.0)


def hold_out(
    fitted: Any, X: pd.DataFrame, task: metrics.Task, train: np.ndarray, test: np.ndarray, dependence: Dependence,
    seconds: float | None = None,
) -> list[Holdout]:  # fmt: skip
    """One for each target. `fitted` has learnt from the rows `train`, and so will the baselines that can in time."""
    models, started, rows = {OURS: fitted}, time.monotonic(), (X.iloc[train], task.truth[train])
    offered = {"sample_weight": task.weights[train]} if np.ptp(task.weights) else {}
    for place, (name, model) in enumerate(baselines.like(fitted, task.targets.ndim > 1).items()):
        if (
            not place
            or seconds is None
            or baselines.would_fit_in(seconds - (time.monotonic() - started), model, *rows)
        ):
            fit_with(model, *rows, **offered)
            models[name] = model
    with answering_blank_columns():
        answers, intervals = (
            {name: task.answers(model, X.iloc[test]) for name, model in models.items()},
            {},
        )
        for coverage in COVERAGES if task.classes is None else ():
            with suppress(ValueError):  # too few rows for so high a coverage
                intervals[coverage] = fitted.predict_interval(X.iloc[test], coverage)

    def of_target(
        name: Any, part: Any, own: dict[str, metrics.Answers], threshold: Any, ends: Any
    ) -> Holdout:
        scores = pd.DataFrame({model: part.measure(test, each) for model, each in own.items()}).T
        return Holdout(name, part, test, own, scores, threshold, ends, dependence.take(test))

    threshold = getattr(fitted, "threshold_", None)
    if not isinstance(task, metrics.SeveralTargets):
        return [of_target(None, task, answers, threshold, intervals)]
    return [
        of_target(
            name,
            part,
            {model: each.of_target(place) for model, each in answers.items()},
            threshold,
            {coverage: ends[:, place] for coverage, ends in intervals.items()},
        )
        for place, (name, part) in enumerate(zip(task.names, task.parts, strict=True))
    ]


def _n_independent(is_right: np.ndarray, weights: np.ndarray, dependence: Dependence) -> float:
    """A group, or a row with its copies, counts once; unequal ones count as fewer (Kish's effective size)."""
    sizes = (
        weights if (clusters := dependence.clusters()) is None else np.bincount(clusters, weights)
    )
    count = sizes.sum() ** 2 / np.square(sizes).sum()
    if dependence.order and len(is_right) >= 2 * _SPANS:
        # Neighbours in time may err together, which shows in how far the spans' accuracies differ.
        spans = np.array_split(is_right[np.argsort(dependence.order.times, kind="stable")], _SPANS)
        if variance := np.var([span.mean() for span in spans], ddof=1) / _SPANS:
            count = min(count, is_right.var() / variance)
    return float(count)
