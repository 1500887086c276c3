"""How a fitted estimator does on rows that were held back from it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from mlprga.evaluation import baselines, metrics
from mlprga.tables.dependence import Dependence

_CELLS_TO_SHUFFLE = 20_000  # rows × columns; every column costs a prediction of those rows
_SPANS = 10


@dataclass(frozen=True, eq=False)
class Holdout:
    scores: pd.DataFrame  # a row per model, ours first
    importances: pd.Series  # how much the loss rises when a column is shuffled
    confusion: pd.DataFrame | None
    truth: np.ndarray
    predictions: np.ndarray
    positive: Any
    n_groups: int | None
    n_independent: float  # rows that would say as much as these do
    is_latest: bool

    def sentence(self) -> str:
        ours, count = self.scores.iloc[0], f"{'the latest ' * self.is_latest}{len(self.truth):,} rows"
        groups = f" of {self.n_groups:,} group{'s' * (self.n_groups > 1)}" if self.n_groups else ""
        rows = f"on {count}{groups} that the search never saw"
        if self.confusion is None:
            return f"RMSE {rows}: {ours['rmse']:.4g} (R² {ours['r2']:.3f})"
        low, high = wilson_interval(ours["accuracy"], self.n_independent)
        return f"Accuracy {rows}: {ours['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """At 95%. SciPy's takes only whole counts."""
    pull = norm.ppf(0.975) ** 2 / count
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((middle - reach) / (1 + pull), 0.0), min((middle + reach) / (1 + pull), 1.0)


def hold_out(
    fitted: Any, X: pd.DataFrame, task: metrics.Task, train: np.ndarray, test: np.ndarray, dependence: Dependence,
    seconds: float | None = None,
) -> Holdout:  # fmt: skip
    """`fitted` has learnt from the rows `train`, and so will the baselines that can in so many `seconds`."""
    models, started, rows = {"mlprga": fitted}, time.monotonic(), (X.iloc[train], task.truth[train])
    for name, model in baselines.like(fitted).items():
        if seconds is None or baselines.would_fit_in(seconds - (time.monotonic() - started), model, *rows):
            models[name] = model.fit(*rows)
    answers = {name: task.answers(model, X.iloc[test]) for name, model in models.items()}
    scores = pd.DataFrame({name: task.measure(test, each) for name, each in answers.items()}).T
    ours, tested = answers["mlprga"], dependence.take(test)
    return Holdout(
        scores,
        _importances(fitted, X, task, test),
        task.confusion(test, ours),
        task.truth[test],
        ours.predictions,
        task.positive,
        None if tested.groups is None else len(pd.unique(tested.groups)),
        _n_independent(ours.predictions == task.targets[test], tested),
        tested.order is not None,
    )


def _n_independent(is_right: np.ndarray, dependence: Dependence) -> float:
    """A group, or a row with its copies, counts once; unequal ones count as fewer (Kish's effective size)."""
    sizes = np.ones(len(is_right)) if (clusters := dependence.clusters()) is None else np.bincount(clusters)
    count = sizes.sum() ** 2 / np.square(sizes).sum()
    if dependence.order and len(is_right) >= 2 * _SPANS:
        # Neighbours in time may err together, which shows in how far the spans' accuracies differ.
        spans = np.array_split(is_right[np.argsort(dependence.order.times, kind="stable")], _SPANS)
        if variance := np.var([span.mean() for span in spans], ddof=1) / _SPANS:
            count = min(count, is_right.var() / variance)
    return float(count)


def _importances(fitted: Any, X: pd.DataFrame, task: metrics.Task, test: np.ndarray) -> pd.Series:
    random = np.random.default_rng(0)
    used = getattr(fitted, "selected_features_", [name for name in X.columns if name not in fitted.left_out_])
    rows = random.permutation(test)[: max(50, _CELLS_TO_SHUFFLE // len(used))]
    sample, loss = X.iloc[rows], "rmse" if isinstance(task, metrics.Regression) else "log_loss"

    def loss_with(changes: dict[str, Any]) -> float:
        changed = sample.copy()
        for name, values in changes.items():
            changed[name] = values
        return task.loss(rows, task.answers(fitted, changed))

    if len(used) > 300:  # each column would need a pass over all the others
        return pd.Series(dtype=float, name=loss)
    rises = {name: loss_with({name: sample[name].array[random.permutation(len(rows))]}) for name in used}
    return pd.Series(rises, name=loss) - loss_with({})
