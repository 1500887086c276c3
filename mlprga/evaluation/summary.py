"""From each outer fold's answers to scores and their intervals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mlprga.evaluation import metrics
from mlprga.search.score_names import ScoreName

OURS = "mlprga"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` found. Printing it gives the summary.

    Attributes
    ----------
    scores
        A row per model and repeat; each metric is taken over that repeat's held-out predictions together.
        For rows in order of time it is the mean of the folds, since a drift between them would flatter R² and AUC.
    intervals
        Half the width of a 95% interval, a row per model.
    folds
        A row per model, repeat and fold, with the search's own score and whatever `describe` gave.
    confusion
        Held-out rows by true class (down) and predicted class (across), summed over the repeats.
        With `sample_weight`, their weights.
    positive
        The class that sensitivity, specificity and F1 are about; None for means over all classes.
    notes
        What was done about copied rows or an order of time, and any column that gives the target away.
    too_slow
        The baselines that a `time_limit` left out.
    """

    scores: pd.DataFrame
    intervals: pd.DataFrame
    folds: pd.DataFrame
    confusion: pd.DataFrame | None
    positive: Any
    notes: list[str]
    too_slow: tuple[str, ...] = ()
    score_name: ScoreName = ScoreName()  # noqa: RUF009  (it cannot be changed)

    @property
    def summary(self) -> pd.DataFrame:
        """A row per model, a column per metric."""
        return self.scores.groupby("model", sort=False).mean().drop(columns="repeat")

    def __repr__(self) -> str:
        cells = self.summary.map(metrics.shown) + " ± " + self.intervals.map(metrics.shown)
        ours = self.folds[self.folds["model"] == OURS]
        lines = [
            f"Held out: {len(ours)} outer folds, with 95% intervals",
            cells.T.rename_axis(columns=None).to_string(),
        ]
        if self.confusion is not None:
            lines.append(
                "Sensitivity, specificity, F1 and AUC are "
                + (
                    "means over the classes."
                    if self.positive is None
                    else f"for the class {self.positive!r}."
                )
            )
        if "search_score" in ours:
            own, held_out = (
                metrics.shown(self.score_name.sign * ours[name].mean())
                for name in ("search_score", "search_score_held_out")
            )
            lines.append(
                f"The search's own {self.score_name.name}: {own}, which is no estimate; held out: {held_out}."
            )
        if self.too_slow:
            lines.append(f"The time limit left no room for {' or '.join(self.too_slow)}.")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


class Outcome(NamedTuple):
    model: str
    repeat: int
    fold: int
    rows: np.ndarray
    answers: metrics.Answers
    facts: dict[str, Any]
    score_name: ScoreName  # of a search's own score


def gather(
    outcomes: list[Outcome],
    task: metrics.Task,
    test_to_train: float,
    by_time: bool,
    notes: list[str],
) -> Evaluation:
    keys = ["model", "repeat", "fold"]
    folds = pd.DataFrame(
        [
            dict(zip(keys, each, strict=False)) | task.measure(each.rows, each.answers) | each.facts
            for each in outcomes
        ]
    )
    pooled = {
        key: _pooled([outcomes[i] for i in part.index])
        for key, part in folds.groupby(keys[:2], sort=False)
    }
    scores = pd.DataFrame(
        [
            dict(zip(keys, key, strict=False)) | task.measure(*together)
            for key, together in pooled.items()
        ]
    )
    names, independent = list(scores.columns[2:]), folds
    if by_time:
        scores = folds.groupby(keys[:2], sort=False)[names].mean().reset_index()
        independent = (
            folds.groupby(["model", "fold"], sort=False)[names].mean().reset_index()
        )  # repeats share folds
    by_model = independent.groupby("model", sort=False)[names]
    intervals = by_model.agg(
        lambda values: half_interval(values.dropna().to_numpy(), test_to_train)
    )
    confusion = task.confusion(*_pooled([each for each in outcomes if each.model == OURS]))
    return Evaluation(
        scores, intervals, folds, confusion, task.positive, notes, score_name=outcomes[0].score_name
    )


def _pooled(outcomes: list[Outcome]) -> tuple[np.ndarray, metrics.Answers]:
    parts = zip(*(each.answers for each in outcomes), strict=True)
    return np.concatenate([each.rows for each in outcomes]), metrics.Answers(
        *map(np.concatenate, parts)
    )


def half_interval(fold_scores: np.ndarray, test_to_train: float) -> float:
    """Half of a 95% interval for the mean, by Nadeau and Bengio's (2003) corrected variance.

    Folds share training rows, so repeating them cannot shrink the interval to nothing.
    """
    if len(fold_scores) < 2:
        return np.nan
    variance = (1 / len(fold_scores) + test_to_train) * fold_scores.var(ddof=1)
    return float(stats.t.ppf(0.975, len(fold_scores) - 1) * np.sqrt(variance))
