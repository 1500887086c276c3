"""Nested cross-validation: the whole search inside each outer fold, beside plain baselines."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from mlprga import baselines, metrics
from mlprga.data.folds import checked_split, stratified_splits
from mlprga.data.frames import as_frame
from mlprga.data.labels import per_row
from mlprga.data.schema import with_categories_fixed
from mlprga.evolution.base import check_count
from mlprga.networks.workers import n_cores, workers_for
from mlprga.search.progress import Progress

OURS = "mlprga"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` found. Printing it gives the summary.

    Attributes
    ----------
    scores
        A row per model and repeat; each metric is taken over that repeat's held-out predictions together.
    intervals
        Half the width of a 95% interval, a row per model.
    folds
        A row per model, repeat and fold, with the search's own score and whatever `describe` gave.
    confusion
        Held-out rows by true class (down) and predicted class (across), summed over the repeats.
    positive
        The class that sensitivity, specificity and F1 are about; None for means over all classes.
    """

    scores: pd.DataFrame
    intervals: pd.DataFrame
    folds: pd.DataFrame
    confusion: pd.DataFrame | None
    positive: Any

    @property
    def summary(self) -> pd.DataFrame:
        """A row per model, a column per metric."""
        return self.scores.groupby("model", sort=False).mean().drop(columns="repeat")

    def __repr__(self) -> str:
        cells = self.summary.map("{:.3f}".format) + self.intervals.map(" ± {:.3f}".format)
        ours = self.folds[self.folds["model"] == OURS]
        lines = [
            f"Held out: {len(ours)} outer folds, with 95% intervals",
            cells.T.rename_axis(columns=None).to_string(),
        ]
        if self.confusion is not None:
            lines.append(
                "Sensitivity, specificity, F1 and AUC are "
                + ("means over the classes." if self.positive is None else f"for the class {self.positive!r}.")
            )
        if "search_score" in ours:
            own, held_out = ours["search_score"].mean(), ours["search_score_held_out"].mean()
            lines.append(
                f"The search's own score: {own:.3f}, which is no estimate; the same score held out: {held_out:.3f}."
            )
        return "\n".join(lines)


class _Outcome(NamedTuple):
    model: str
    repeat: int
    fold: int
    rows: np.ndarray
    answers: metrics.Answers
    facts: dict[str, Any]


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    n_repeats: int = 1,
    groups: Any = None,
    positive: Any = None,
    with_baselines: bool = True,
    describe: Callable[[Any], dict[str, Any]] | None = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
    verbose: int = 1,
) -> Evaluation:
    """Estimate how `estimator`, search and all, does on new rows.

    Parameters
    ----------
    cv : int or splitter
        The outer folds. A number gives shuffled, stratified folds, drawn anew for each of `n_repeats`.
    groups
        Rows of one group never score each other, in the outer folds or in the search's own.
    positive
        The class that sensitivity, specificity and F1 are about. By default it is the rarer of two
        classes, and with more they are averaged; the result says which.
    with_baselines
        Also score the majority class or the mean, a linear model and gradient boosting, on the same folds.
    describe
        Given each fitted estimator, returns more columns for `folds`.
    n_jobs
        Outer folds at a time, in joblib's processes, or on its Dask backend. It never changes a result.
    random_state
        Seeds the folds, and each search whose own `random_state` is None.
    """
    check_count("n_repeats", n_repeats, 1)
    frame = as_frame(X)
    task = metrics.task_for(estimator, y, len(frame), positive)
    frame = with_categories_fixed(frame)  # and a bad cell is reported now, not from inside a worker
    data = _Data(frame, task.truth, None if groups is None else per_row(groups, "groups", len(frame)).to_numpy())
    models = {OURS: estimator, **(baselines.like(estimator) if with_baselines else {})}
    splits = list(_splits(cv, n_repeats, data, task.strata, np.random.default_rng(random_state)))
    jobs = {
        (name, split.repeat, split.fold): partial(_hold_out, name, model, split, task, describe)
        for name, model in models.items()
        for split in splits
    }
    outcomes = {}
    n_jobs = min(n_cores(n_jobs), len(splits))  # cores beyond that go to the searches' own threads
    with Progress(len(jobs), verbose, "Evaluating") as progress, workers_for(data, n_jobs, "processes") as workers:
        # With more of a cluster than outer folds, the searches take turns here, and each spreads its own networks.
        has_room = workers.is_cluster and workers.count > len(splits) and hasattr(estimator, "engine")
        tasks, n_here = list(jobs.values()), len(splits) if has_room else 0
        for outcome in chain((each(data) for each in tasks[:n_here]), workers.run(tasks[n_here:])):
            outcomes[outcome[:3]] = outcome
            progress.advance(1)
    test_to_train = fmean(len(split.test) / len(split.train) for split in splits)
    return _gather([outcomes[key] for key in jobs], task, test_to_train)


class _Data(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None


class _Split(NamedTuple):
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    seed: int


def _splits(cv: Any, n_repeats: int, data: _Data, strata: np.ndarray, random: np.random.Generator) -> Iterator[_Split]:
    if hasattr(cv, "split") and n_repeats > 1:
        raise ValueError("n_repeats needs a number for cv; a splitter would give the same folds again.")
    for repeat in range(n_repeats):
        seed = int(random.integers(2**30))
        if hasattr(cv, "split"):
            folds = [checked_split(fold, len(strata), data.groups) for fold in cv.split(*data)]
        else:
            check_count("cv", cv, 2)
            folds = stratified_splits(strata, cv, seed, data.groups)
        for fold, (train, test) in enumerate(folds):
            yield _Split(repeat, fold, train, test, seed + fold)


def _hold_out(name: str, model: Any, split: _Split, task: metrics.Task, describe: Any, data: _Data) -> _Outcome:
    model = clone(model)
    params = model.get_params()
    model.set_params(**{key: value for key, value in {"verbose": False, "checkpoint": None}.items() if key in params})
    if params.get("random_state", 0) is None:
        model.set_params(random_state=split.seed)
    options = {}
    if data.groups is not None and has_fit_parameter(model, "groups"):
        options["groups"] = data.groups[split.train]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they would come once per fold
        model.fit(data.X.iloc[split.train], data.y[split.train], **options)
    held_out = data.X.iloc[split.test]
    answers, facts = task.answers(model, held_out), {}
    if name == OURS:
        facts = _own_scores(model, split, task, answers, data) | (describe(model) if describe else {})
    return _Outcome(name, split.repeat, split.fold, split.test, answers, facts)


def _own_scores(
    model: Any, split: _Split, task: metrics.Task, answers: metrics.Answers, data: _Data
) -> dict[str, float]:
    """The score that the search went by, and the same measure on the held-out rows."""
    if hasattr(model, "best_score_"):
        return {
            "search_score": model.best_score_,
            "search_score_held_out": task.score(model.scoring_, split.test, answers),
        }
    own = model.score(data.X.iloc[split.train], data.y[split.train])  # evolved weights are chosen on these rows
    return {
        "search_score": own,
        "search_score_held_out": task.score("r2" if is_regressor(model) else "accuracy", split.test, answers),
    }


def _gather(outcomes: list[_Outcome], task: metrics.Task, test_to_train: float) -> Evaluation:
    keys = ["model", "repeat", "fold"]
    folds = pd.DataFrame(
        [dict(zip(keys, each, strict=False)) | task.measure(each.rows, each.answers) | each.facts for each in outcomes]
    )
    pooled = {key: _pooled([outcomes[i] for i in part.index]) for key, part in folds.groupby(keys[:2], sort=False)}
    scores = pd.DataFrame(
        [dict(zip(keys, key, strict=False)) | task.measure(*together) for key, together in pooled.items()]
    )
    by_model = folds.groupby("model", sort=False)[list(scores.columns[2:])]
    intervals = by_model.agg(lambda values: half_interval(values.dropna().to_numpy(), test_to_train))
    confusion = task.confusion(*_pooled([each for each in outcomes if each.model == OURS]))
    return Evaluation(scores, intervals, folds, confusion, task.positive)


def _pooled(outcomes: list[_Outcome]) -> tuple[np.ndarray, metrics.Answers]:
    parts = zip(*(each.answers for each in outcomes), strict=True)
    return np.concatenate([each.rows for each in outcomes]), metrics.Answers(*map(np.concatenate, parts))


def half_interval(fold_scores: np.ndarray, test_to_train: float) -> float:
    """Half of a 95% interval for the mean, by Nadeau and Bengio's (2003) corrected variance.

    Folds share training rows, so repeating them cannot shrink the interval to nothing.
    """
    if len(fold_scores) < 2:
        return np.nan
    variance = (1 / len(fold_scores) + test_to_train) * fold_scores.var(ddof=1)
    return float(stats.t.ppf(0.975, len(fold_scores) - 1) * np.sqrt(variance))
