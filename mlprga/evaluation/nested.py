"""Nested cross-validation: the whole search inside each outer fold, beside plain baselines."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from mlprga.engines.placement import workers_for
from mlprga.engines.workers import n_cores
from mlprga.estimators.classifier import TableClassifier
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.evaluation import baselines, metrics
from mlprga.evaluation.routing import (
    final_step,
    fit_with,
    is_sklearn_search,
    options_for,
    set_everywhere,
    transformed,
)
from mlprga.evaluation.summary import OURS, Evaluation, Outcome, gather
from mlprga.evolution.base import check_count
from mlprga.search.plan import TimeLimitError
from mlprga.search.progress import Progress
from mlprga.search.score_names import ScoreName
from mlprga.search.scoring import may_read_rows
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.labels import similar_labels
from mlprga.tables.columns.targets import each_target, read_targets
from mlprga.tables.columns.totals import refuse_totals
from mlprga.tables.encodings.novelty import answering_blank_columns
from mlprga.tables.encodings.schema import Schema, typed_table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.leakage import find_leaks
from mlprga.tables.folds.splitting import checked_splits, k_folds, latest_rows
from mlprga.tables.folds.time_order import is_auto

ON_TIME = "each fold is a span of the later half, predicted from the rows before it."
_TESTED_SHARE = (
    0.5  # of rows in order of time; the earlier ones have too little before them to learn from
)
_SEARCHES_SHARE, _BASELINES_SHARE = 0.85, 0.1  # of a time limit


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    n_repeats: int = 1,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = "auto",
    keep_copies_together: bool = True,
    positive: Any = None,
    with_baselines: bool = True,
    describe: Callable[[Any], dict[str, Any]] | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
    verbose: int = 1,
) -> Evaluation:
    """Estimate how `estimator`, search and all, does on new rows.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier or regressor. It is cloned for each fold.
    X, y
        As for `fit`. With several targets, each score is the mean of theirs.
    cv : int or splitter
        The outer folds. A number gives shuffled, stratified folds, drawn anew for each of `n_repeats`.
    sample_weight
        A number for each row, by which it counts in training and in every score.
    groups
        Rows of one group never score each other, in the outer folds or in the search's own.
    time : "auto", a column's name, a time for each row, or None
        Rows in order of time are predicted only from earlier ones. "auto" finds a date that they are sorted by.
        None shuffles them, and a splitter in `cv` overrules this for the outer folds.
    keep_copies_together
        False gives the plain outer folds of a published protocol, in which a row's copy may score it.
    positive
        The class that sensitivity, specificity and F1 are about, and the estimator's threshold and costs. By default
        it is the estimator's own, or else the rarer of two classes; with more they are averaged. The result says which.
    with_baselines
        Also score the majority class or the mean, a linear model and gradient boosting, on the same folds.
    describe
        Given each fitted estimator, returns more columns for `folds`.
    time_limit
        Seconds for all the training, shared out among the searches. A baseline that is too slow is left out.
    n_jobs
        Outer folds at a time, in joblib's processes, or on its Dask backend. It never changes a result.
    random_state
        Seeds the folds, and each search whose own `random_state` is None.

    Returns
    -------
    Evaluation
        Printing it gives each model's scores with their intervals.

    Examples
    --------
    >>> print(evaluate(MLPRGAClassifier(), X, y, groups=patients))
    """
    check_count("n_repeats", n_repeats, 1)
    frame = as_frame(X)
    estimator, positive = _with_one_positive_class(estimator, y, len(frame), positive)
    task = metrics.task_for(estimator, y, len(frame), positive, sample_weight)
    if task.classes is None:
        refuse_totals(frame, each_target(task.targets)[0])
    if sample_weight is not None and not options_for(estimator, {"sample_weight": None}):
        raise ValueError(
            f"sample_weight needs an estimator whose fit takes it, and {type(estimator).__name__}'s does not."
        )
    typed, schema = typed_table(frame)  # and a bad cell is reported now, not from inside a worker
    found = Dependence.of(frame, task.targets, schema, groups, time)
    outer = replace(found, copies=found.copies if keep_copies_together else None)
    outer = replace(outer, order=None) if hasattr(cv, "split") else outer
    if schema.sparse_width and not isinstance(estimator, TableEstimator):
        raise ValueError(
            "evaluate takes a wide sparse X only with this package's estimators. Use cross_validate."
        )
    # Another library's estimator gets the table as it was given, since it may have its own way to read it.
    given = (
        typed if isinstance(estimator, TableEstimator) else _with_categories_fixed(frame, schema)
    )
    data = _Data(
        given,
        typed,
        task.truth,
        None if sample_weight is None else task.weights,
        found,
        seeks_time=is_auto(time) and not found.order,
    )
    splits = list(
        _splits(cv, n_repeats, data, outer, task.strata, np.random.default_rng(random_state))
    )
    models = {
        OURS: estimator,
        **(baselines.like(estimator, task.targets.ndim > 1) if with_baselines else {}),
    }
    wanted = list(models)
    if time_limit is not None:
        models = _within(time_limit / len(splits), models, data, splits[-1])
        n_jobs = 1  # the searches take turns, each on its own threads, so that no process has to be started
    jobs = {
        (name, split.repeat, split.fold): partial(_hold_out, name, model, split, task, describe)
        for name, model in models.items()
        for split in splits
    }
    try:
        outcomes = _run(
            list(jobs.values()), data, len(splits), hasattr(estimator, "engine"), n_jobs, verbose
        )
    except TimeLimitError as error:
        limit = time_limit or error.time_limit
        raise TimeLimitError(limit, error.needed * limit / error.time_limit) from error
    notes = outer.notes(f"{ON_TIME} time=None shuffles them.")
    if ids := [name for name, reason in schema.left_out.items() if reason == LeftOut.ID]:
        if given is typed:
            notes.append(f"Left out as a row counter or id: {', '.join(map(repr, ids))}.")
        else:  # it has learnt from them
            schema = typed_table(frame, kept=ids)[1]
    leaks = find_leaks(frame, task.targets, task.classes is not None, schema, found)
    notes += [leak.message() for leak in leaks] + similar_labels(task.classes)
    if isinstance(task, metrics.SeveralTargets):
        notes.append(f"Each score is the mean over the {len(task.names)} targets.")
    test_to_train = fmean(len(split.test) / len(split.train) for split in splits)
    result = gather(
        [outcomes[key] for key in jobs], task, test_to_train, outer.order is not None, notes
    )
    return replace(result, too_slow=tuple(name for name in wanted if name not in models))


def _with_one_positive_class(estimator: Any, y: Any, n_rows: int, positive: Any) -> tuple[Any, Any]:
    """So that a threshold is about the class whose sensitivity is reported."""
    last = final_step(estimator)
    if not isinstance(last, TableClassifier):
        return estimator, positive
    if positive is not None and last.pos_label not in (None, positive):
        raise ValueError(
            f"positive is {positive!r}, but the estimator's pos_label is {last.pos_label!r}."
        )
    classes = read_targets(y, n_rows, has_classes=True).classes
    if classes is None or len(classes) > 2:
        return estimator, positive
    if positive is None:
        has_threshold = last.threshold is not None or last.costs is not None
        return estimator, list(pd.Series(classes))[
            1
        ] if last.pos_label is None and has_threshold else last.pos_label
    final_step(estimator := clone(estimator)).set_params(pos_label=positive)
    return estimator, positive


def _with_categories_fixed(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return frame.astype(
        {column.name: "category" for column in schema.columns if column.kind == "category"}
    )


class _Data(NamedTuple):
    X: pd.DataFrame
    typed: pd.DataFrame  # for the baselines
    y: np.ndarray
    weights: np.ndarray | None
    dependence: Dependence
    seeks_time: bool  # whether a search is left to look for an order of time itself


class _Split(NamedTuple):
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    seed: int


def _splits(
    cv: Any,
    n_repeats: int,
    data: _Data,
    dependence: Dependence,
    strata: np.ndarray,
    random: np.random.Generator,
) -> Iterator[_Split]:
    if not hasattr(cv, "split"):
        check_count("cv", cv, 2)
    elif n_repeats > 1:
        raise ValueError(
            "n_repeats needs a number for cv; a splitter would give the same folds again."
        )
    for repeat in range(n_repeats):
        seed = int(random.integers(2**30))
        if hasattr(cv, "split"):
            folds = checked_splits(
                cv.split(data.X, data.y, dependence.groups), len(strata), dependence
            )
        elif dependence.order:
            folds = latest_rows(cv, _TESTED_SHARE, strata, dependence.order, dependence)
        else:
            folds = k_folds(strata, cv, seed, dependence)
        for fold, (train, test) in enumerate(folds):
            yield _Split(repeat, fold, train, test, seed + fold)


def _within(seconds: float, models: dict[str, Any], data: _Data, split: _Split) -> dict[str, Any]:
    """The models for a fold of so many seconds."""
    ours, rows = clone(models[OURS]), (data.typed.iloc[split.train], data.y[split.train])
    set_everywhere(ours, "time_limit", seconds * _SEARCHES_SHARE)
    plain = ((name, model) for name, model in models.items() if name != OURS)
    return {OURS: ours} | {
        name: model
        for name, model in plain
        if baselines.would_fit_in(seconds * _BASELINES_SHARE, model, *rows)
    }


def _run(
    tasks: list[Any], data: _Data, n_splits: int, can_spread: bool, n_jobs: int | None, verbose: int
) -> dict[tuple[Any, ...], Outcome]:
    """The first `n_splits` tasks are the searches."""
    outcomes = {}
    n_jobs = min(n_cores(n_jobs), n_splits)  # cores beyond that go to the searches' own threads
    with (
        Progress(len(tasks), verbose, "Evaluating") as progress,
        workers_for(data, n_jobs, "processes") as workers,
    ):
        # With more of a cluster than outer folds, the searches take turns here, and each spreads its own networks.
        has_room = workers.is_cluster and workers.count > n_splits and can_spread
        n_here = len(tasks) if n_jobs == 1 and not workers.is_cluster else n_splits * has_room
        for outcome in chain((each(data) for each in tasks[:n_here]), workers.run(tasks[n_here:])):
            outcomes[outcome[:3]] = outcome
            progress.advance(1)
    return outcomes


def _hold_out(
    name: str, model: Any, split: _Split, task: metrics.Task, describe: Any, data: _Data
) -> Outcome:
    model, dependence = clone(model), data.dependence.for_a_search_on(split.train)
    set_everywhere(model, "verbose", False)
    set_everywhere(model, "checkpoint", None)
    set_everywhere(model, "random_state", split.seed, only_if_none=True)
    offered: dict[str, Any] = {} if dependence.groups is None else {"groups": dependence.groups}
    offered |= _weights_of(split.train, data)
    if not data.seeks_time:
        offered["time"] = dependence.order and dependence.order.times
    # The warnings would come once per fold.
    with warnings.catch_warnings(action="ignore", category=UserWarning), answering_blank_columns():
        X = data.X if name == OURS else data.typed
        fit_with(model, X.iloc[split.train], data.y[split.train], **offered)
        answers, facts = task.answers(model, X.iloc[split.test]), {}
        score_name = ScoreName.of(getattr(final_step(model), "scoring_", None))
        if name == OURS:
            facts = _own_scores(model, split, task, answers, data) | (
                describe(model) if describe else {}
            )
    return Outcome(name, split.repeat, split.fold, split.test, answers, facts, score_name)


def _weights_of(rows: np.ndarray, data: _Data) -> dict[str, Any]:
    return {} if data.weights is None else {"sample_weight": data.weights[rows]}


def _weighted_score(model: Any, rows: np.ndarray, data: _Data) -> float:
    """The model's own; for `GridSearchCV`, by its scorer."""
    X, y, weights = data.X.iloc[rows], data.y[rows], _weights_of(rows, data)
    return (
        model.scorer_(model, X, y, **weights)
        if is_sklearn_search(model) and weights
        else model.score(X, y, **weights)
    )


def _own_scores(
    model: Any, split: _Split, task: metrics.Task, answers: metrics.Answers, data: _Data
) -> dict[str, float]:
    """The score that the search went by, and the same measure on the held-out rows."""
    search, held_out = final_step(model), (data.X.iloc[split.test], data.y[split.test])
    # Evolved weights, and models without a search, are chosen on their training rows.
    own = (
        search.best_score_
        if hasattr(search, "best_score_")
        else _weighted_score(model, split.train, data)
    )
    try:
        if not hasattr(search, "scoring_"):
            score = _weighted_score(model, split.test, data)
        elif may_read_rows(search.scoring_):
            score = search.scoring_(
                search,
                transformed(model, held_out[0]),
                held_out[1],
                **_weights_of(split.test, data),
            )
        else:
            score = task.score(search, split.test, answers)
    except (
        ValueError
    ):  # these few rows lack a class that the scorer needs, or it rejects a prediction
        score = np.nan
    return {"search_score": own, "search_score_held_out": score}
