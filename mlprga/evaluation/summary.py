"""From each outer fold's answers to scores and their intervals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mlprga.evaluation import rare_class
from mlprga.evaluation.baselines import MAJORITY
from mlprga.evaluation.metrics import Classification, ModelAnswers, Task, format_number
from mlprga.search.score_names import ScoreName

OURS = "mlprga"  # the evaluated estimator's name in every table, beside the baselines' names


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` found. Printing it gives the summary.

    Attributes
    ----------
    scores
        A row per model and repeat. Each metric is taken over all of that repeat's held-out
        predictions together. For rows in order of time it is the mean of the folds, since a drift
        between them would flatter R² and AUC.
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
        What was done about copied rows or an order of time, and any column that gives the target
        away.
    too_slow
        The baselines that a `time_limit` left out.
    on_rare_class
        If one class has over four fifths of the rows: what accuracy hides, and what a lower
        threshold would catch. The printed scores then begin with the AUC.
    """

    scores: pd.DataFrame
    intervals: pd.DataFrame
    folds: pd.DataFrame
    confusion: pd.DataFrame | None
    positive: Any
    notes: list[str]
    too_slow: tuple[str, ...] = ()
    on_rare_class: tuple[str, ...] = ()
    score_name: ScoreName = ScoreName()  # noqa: RUF009  (it cannot be changed)

    @property
    def summary(self) -> pd.DataFrame:
        """The mean of `scores` over the repeats: a row per model, and a column per metric."""
        return self.scores.groupby("model", sort=False).mean().drop(columns="repeat")

    def __repr__(self) -> str:
        cells = self.summary.map(format_number) + " ± " + self.intervals.map(format_number)
        if self.on_rare_class:
            cells = cells[["auc", *cells.columns.drop("auc")]]
        ours = self.folds[self.folds["model"] == OURS]
        lines = [
            f"Held out: {len(ours)} outer folds, with 95% intervals",
            cells.T.rename_axis(columns=None).to_string(),
        ]
        if self.confusion is not None:
            of_one_class = f"for the class {self.positive!r}"
            about = "means over the classes" if self.positive is None else of_one_class
            lines.append(f"Sensitivity, specificity, F1 and AUC are {about}.")
        lines += self.on_rare_class
        if "search_score" in ours:
            means = self.score_name.sign * ours[["search_score", "search_score_held_out"]].mean()
            own, held_out = map(format_number, means)
            lines.append(
                f"The search's own {self.score_name.name}: {own}, which is no estimate; "
                f"held out: {held_out}."
            )
        if self.too_slow:
            lines.append(f"The time limit left no room for {' or '.join(self.too_slow)}.")
        return "\n".join(lines + [f"note: {note}" for note in self.notes])


class FoldOutcome(NamedTuple):
    """What one model answered on one outer fold."""

    model: str
    repeat: int
    fold: int
    rows: np.ndarray  # that the fold held out
    answers: ModelAnswers
    facts: dict[str, Any]  # more columns for `Evaluation.folds`
    score_name: ScoreName  # of a search's own score


def summarise_folds(
    outcomes: list[FoldOutcome],
    task: Task,
    test_to_train: float,
    by_time: bool,
    notes: list[str],
    has_class_weights: bool,
) -> Evaluation:
    """Score the outcomes of every model and fold, and put them together.

    `test_to_train` is the mean ratio of a fold's test rows to its training rows. `by_time` says
    that the folds are spans of time, which are the same in every repeat.
    `has_class_weights` says that the estimator's probabilities are shifted towards some class.
    """
    folds = pd.DataFrame(
        {"model": each.model, "repeat": each.repeat, "fold": each.fold}
        | task.measure(each.rows, each.answers)
        | each.facts
        for each in outcomes
    )
    by_repeat = folds.groupby(["model", "repeat"], sort=False)
    scores = pd.DataFrame(
        {"model": model, "repeat": repeat}
        | task.measure(*_concatenated([outcomes[i] for i in its_folds.index]))
        for (model, repeat), its_folds in by_repeat
    )
    metric_names = list(scores.columns[2:])
    distinct_folds = folds
    if by_time:
        scores = by_repeat[metric_names].mean().reset_index()
        distinct_folds = folds.groupby(["model", "fold"], sort=False)[metric_names].mean()
    if "auc" in scores:
        # It ranks no row above another, but taken together its folds' priors would seem to.
        scores.loc[scores["model"] == MAJORITY, "auc"] = 0.5
    intervals = distinct_folds.groupby("model", sort=False)[metric_names].agg(
        lambda values: half_interval(values.dropna().to_numpy(), test_to_train)
    )
    ours = _concatenated([each for each in outcomes if each.model == OURS])
    return Evaluation(
        scores=scores,
        intervals=intervals,
        folds=folds,
        confusion=task.confusion(*ours) if isinstance(task, Classification) else None,
        positive=task.positive,
        notes=notes,
        on_rare_class=_on_rare_class(task, outcomes, scores, has_class_weights),
        score_name=outcomes[0].score_name,
    )


def _on_rare_class(
    task: Task, outcomes: list[FoldOutcome], scores: pd.DataFrame, has_class_weights: bool
) -> tuple[str, ...]:
    """Tell of a rare class by the first repeat, in which each row is scored once at most."""
    if not (isinstance(task, Classification) and rare_class.has_rare_class(task)):
        return ()
    rows, answers = _concatenated(
        [each for each in outcomes if each.model == OURS and not each.repeat]
    )
    accuracy = scores.loc[scores["model"] == OURS, "accuracy"].mean()
    lines = [rare_class.about_accuracy(task, accuracy, rows)]
    # Shifted probabilities would call for a threshold that flags most of the rows.
    threshold = None if has_class_weights else rare_class.useful_threshold(task, rows, answers)
    if len(np.unique(task.targets[rows][task.weights[rows] > 0])) == 1:
        lines.append("The held-out rows are all of one class, so they cannot test a ranking.")
    elif threshold:
        lines.append(rare_class.about_threshold(task, rows, answers, threshold))
        if task.scored_classes[0] == 0:
            lines.append(
                f"Give pos_label={task.positive!r} with it, or the threshold is about "
                f"{task.labels[1]!r}, which sorts later."
            )
    return tuple(lines)


def _concatenated(outcomes: list[FoldOutcome]) -> tuple[np.ndarray, ModelAnswers]:
    """Join the held-out rows of several folds, and the answers for them."""
    answers = ModelAnswers(
        np.concatenate([each.answers.predictions for each in outcomes]),
        np.concatenate([each.answers.probabilities for each in outcomes]),
    )
    return np.concatenate([each.rows for each in outcomes]), answers


def half_interval(fold_scores: np.ndarray, test_to_train: float) -> float:
    """Return half the width of a 95% interval for the mean of the folds' scores.

    It uses Nadeau and Bengio's (2003) corrected variance. Folds have training rows in common, so
    repeating them cannot shrink the interval to nothing.
    """
    if len(fold_scores) < 2:
        return np.nan
    if np.allclose(fold_scores, fold_scores[0], rtol=1e-12, atol=0):  # they differ by rounding
        return 0.0
    variance = (1 / len(fold_scores) + test_to_train) * fold_scores.var(ddof=1)
    return float(stats.t.ppf(0.975, len(fold_scores) - 1) * np.sqrt(variance))
