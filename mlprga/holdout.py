"""How a fitted estimator does on rows that were held back from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from mlprga import baselines, metrics

_CELLS_TO_SHUFFLE = 20_000  # rows × columns; every column costs a prediction of those rows


@dataclass(frozen=True, eq=False)
class Holdout:
    scores: pd.DataFrame  # a row per model, ours first
    importances: pd.Series  # how much the loss rises when a column is shuffled
    confusion: pd.DataFrame | None
    truth: np.ndarray
    predictions: np.ndarray
    positive: Any

    def sentence(self) -> str:
        ours, rows = self.scores.iloc[0], f"on {len(self.truth):,} rows that the search never saw"
        if self.confusion is None:
            return f"RMSE {rows}: {ours['rmse']:.4g} (R² {ours['r2']:.3f})"
        low, high = binomtest(int(np.trace(self.confusion)), len(self.truth)).proportion_ci(method="wilson")
        return f"Accuracy {rows}: {ours['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"


def hold_out(fitted: Any, X: pd.DataFrame, task: metrics.Task, train: np.ndarray, test: np.ndarray) -> Holdout:
    """`fitted` has learnt from the rows `train`, and so will the baselines."""
    plain = {name: model.fit(X.iloc[train], task.truth[train]) for name, model in baselines.like(fitted).items()}
    answers = {name: task.answers(model, X.iloc[test]) for name, model in {"mlprga": fitted, **plain}.items()}
    scores = pd.DataFrame({name: task.measure(test, each) for name, each in answers.items()}).T
    ours = answers["mlprga"]
    importances = _importances(fitted, X, task, test)
    return Holdout(scores, importances, task.confusion(test, ours), task.truth[test], ours.predictions, task.positive)


def _importances(fitted: Any, X: pd.DataFrame, task: metrics.Task, test: np.ndarray) -> pd.Series:
    random = np.random.default_rng(0)
    used = getattr(fitted, "selected_features_", [name for name in X.columns if name not in fitted.left_out_])
    rows = random.permutation(test)[: max(50, _CELLS_TO_SHUFFLE // len(used))]
    sample, loss = X.iloc[rows], "rmse" if isinstance(task, metrics.Regression) else "log_loss"

    def loss_with(changes: dict[str, Any]) -> float:
        changed = sample.copy()
        for name, values in changes.items():
            changed[name] = values
        return task.measure(rows, task.answers(fitted, changed))[loss]

    if len(used) > 300:  # each column would need a pass over all the others
        return pd.Series(dtype=float, name=loss)
    rises = {name: loss_with({name: sample[name].array[random.permutation(len(rows))]}) for name in used}
    return pd.Series(rises, name=loss) - loss_with({})
