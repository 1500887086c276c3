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
from sklearn.base import clone, is_classifier

from mlprga.engines.placement import workers_for
from mlprga.engines.workers import n_cores
from mlprga.estimators.table_estimator import TableEstimator
from mlprga.estimators.tuned import MLPRGARegressor
from mlprga.evaluation import baselines, metrics
from mlprga.evaluation.dated import PlainForecasts, dates_of
from mlprga.evaluation.routing import (
    final_step,
    fit_with,
    is_set_anywhere,
    is_sklearn_search,
    options_for,
    set_everywhere,
    transformed,
)
from mlprga.evaluation.summary import OURS, Evaluation, FoldOutcome, summarise_folds
from mlprga.evolution.base import check_count
from mlprga.search.deadlines import TimeLimitError
from mlprga.search.held_out import StandInRegressor
from mlprga.search.progress import Progress
from mlprga.search.score_names import ScoreName
from mlprga.search.scoring import may_read_rows
from mlprga.tables.columns.exposure import check_counts, learn_exposure, outcomes_of
from mlprga.tables.columns.frames import as_frame
from mlprga.tables.columns.inference import LeftOut
from mlprga.tables.columns.labels import similar_labels
from mlprga.tables.columns.targets import each_target, read_targets
from mlprga.tables.columns.totals import refuse_totals
from mlprga.tables.encodings.novelty import allowing_blank_columns
from mlprga.tables.encodings.schema import Schema, typed_table
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.leakage import find_leaks
from mlprga.tables.folds.splitting import checked_splits, k_folds, latest_rows
from mlprga.tables.folds.time_order import is_auto

ON_TIME = "each fold is a span of the later half, predicted from the rows before it."
_TESTED_SHARE = 0.5  # of rows in order of time; earlier ones have too few before them to learn from

# The shares of a time limit.
_SEARCHES_SHARE = 0.85
_BASELINES_SHARE = 0.1


class _NestedRows(NamedTuple):
    """The whole table, which every outer fold's task is given."""

    X: pd.DataFrame  # for the estimator
    typed: pd.DataFrame  # for the baselines
    y: np.ndarray
    weights: np.ndarray | None
    dependence: Dependence
    seeks_time: bool  # whether a search is left to look for an order of time itself

    def weights_of(self, rows: np.ndarray) -> dict[str, Any]:
        """Return these rows' weights as a keyword argument, if there are any."""
        return {} if self.weights is None else {"sample_weight": self.weights[rows]}


class _OuterFold(NamedTuple):
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    seed: int  # for an estimator that has none


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    n_repeats: int = 1,
    sample_weight: Any = None,
    exposure: Any = None,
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
        Any scikit-learn regressor, or classifier with `predict_proba`. It is cloned for each fold.
    X, y
        As for `fit`. With several targets, each score is the mean of theirs.
    cv : int or splitter
        The outer folds. A number gives shuffled, stratified folds, drawn anew for each of
        `n_repeats`.
    sample_weight
        A number for each row, by which it counts in training and in every score.
    exposure
        As in `MLPRGARegressor.fit`. The scores and the baselines then go by the Poisson deviance.
    groups
        Rows of one group never score each other, in the outer folds or in the search's own.
    time : "auto", a column's name, a time for each row, or None
        Rows in order of time are predicted only from earlier ones. "auto" finds a date that they
        are sorted by. None shuffles them, and a splitter in `cv` overrules this for the outer
        folds.
    keep_copies_together
        False gives the plain outer folds of a published protocol, in which a row's copy may score
        it.
    positive
        The class that sensitivity, specificity and F1 are about, and the estimator's threshold and
        costs. By default it is the estimator's own, or else the rarer of two classes; with more
        they are averaged. The result says which.
    with_baselines
        Also score the majority class or the mean, a linear model and gradient boosting, on the same
        folds. A quantity in order of time also gets each series' mean, and the year before.
    describe
        Given each fitted estimator, returns more columns for `folds`.
    time_limit
        Seconds for all the training, divided among the searches. A baseline that is too slow is
        left out.
    n_jobs
        Outer folds at a time, in joblib's processes, or on its Dask backend. It never changes a
        result.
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
    if exposure is not None:
        frame, exposure = _apart_from_exposure(estimator, frame, exposure)
    task = metrics.task_for(estimator, y, len(frame), positive, sample_weight, exposure)
    if task.classes is None:
        refuse_totals(frame, each_target(task.targets)[0])
    if exposure is not None:
        check_counts(task.targets, exposure, frame)
    if sample_weight is not None and not options_for(estimator, {"sample_weight": None}):
        raise ValueError(
            "sample_weight needs an estimator whose fit takes it, "
            f"and {type(estimator).__name__}'s does not."
        )

    typed, schema = typed_table(frame)  # a bad cell is thus reported now, and not from a worker
    found = Dependence.of(frame, outcomes_of(task.targets, exposure), schema, groups, time)
    is_ours = isinstance(estimator, TableEstimator)
    if schema.sparse_width and not is_ours:
        raise ValueError(
            "evaluate takes a wide sparse X only with this package's estimators. "
            "Use cross_validate."
        )
    data = _NestedRows(
        # Another library's estimator may have its own way to read the table as it was given.
        X=typed if is_ours else _with_categories_fixed(frame, schema),
        typed=typed,
        y=task.truth,
        weights=None if sample_weight is None else task.weights,
        dependence=found,
        seeks_time=is_auto(time) and not found.order,
    )
    outer = replace(
        found,
        copies=found.copies if keep_copies_together else None,
        order=None if hasattr(cv, "split") else found.order,
    )
    folds = list(_outer_folds(cv, n_repeats, data, outer, task.strata, random_state))

    plain = {}
    if with_baselines:
        plain = baselines.like(estimator, task.targets.ndim > 1, exposure is not None)
    models = {OURS: estimator, **plain}
    if time_limit is not None:
        models = _within(time_limit / len(folds), estimator, plain, data, folds[-1])
        n_jobs = 1  # the searches take turns, on their own threads, so no process has to start
    tasks = {
        (name, fold.repeat, fold.fold): partial(_fit_and_test, name, model, fold, task, describe)
        for name, model in models.items()
        for fold in folds
    }
    can_spread = hasattr(estimator, "engine")
    try:
        outcomes = _run(tasks, data, len(folds), can_spread, n_jobs, verbose)
    except TimeLimitError as error:
        raise error.restated(time_limit) from error
    if with_baselines and outer.order and task.classes is None:
        dates = dates_of(outer.order, typed, time)
        forecasts = PlainForecasts(typed, task, outer.order, dates, outer.groups)
        outcomes += _forecast_outcomes(forecasts, folds)

    notes = outer.notes(f"{ON_TIME} time=None shuffles them.")
    notes += _notes_on_table(frame, schema, task, found, is_ours)
    test_to_train = fmean(len(fold.test) / len(fold.train) for fold in folds)
    by_time = outer.order is not None
    has_class_weights = is_set_anywhere(estimator, "class_weight")
    result = summarise_folds(outcomes, task, test_to_train, by_time, notes, has_class_weights)
    return replace(result, too_slow=tuple(name for name in plain if name not in models))


def _apart_from_exposure(
    estimator: Any, frame: pd.DataFrame, exposure: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table without any column that holds the exposure, and each row's exposure."""
    if not isinstance(final_step(estimator), MLPRGARegressor):
        raise ValueError("exposure needs an MLPRGARegressor, alone or at the end of a Pipeline.")
    found = learn_exposure(exposure, frame)
    return frame.drop(columns=found.columns), found.values


def _forecast_outcomes(forecasts: PlainForecasts, folds: list[_OuterFold]) -> list[FoldOutcome]:
    """Return the outcomes of those plain forecasts that every fold has the history for."""
    of_folds = [forecasts.answers(fold.train, fold.test) for fold in folds]
    return [
        FoldOutcome(name, fold.repeat, fold.fold, fold.test, answers[name], {}, ScoreName())
        for name in of_folds[0]
        if all(name in answers for answers in of_folds)
        for fold, answers in zip(folds, of_folds, strict=True)
    ]


def _with_one_positive_class(estimator: Any, y: Any, n_rows: int, positive: Any) -> tuple[Any, Any]:
    """Return the estimator and `positive`, made to agree on which of two classes is positive.

    The estimator's threshold is then about the class whose sensitivity is reported.
    """
    last = final_step(estimator)
    if not (isinstance(last, TableEstimator) and is_classifier(last)):
        return estimator, positive
    if positive is not None and last.pos_label not in (None, positive):
        raise ValueError(
            f"positive is {positive!r}, but the estimator's pos_label is {last.pos_label!r}."
        )
    classes = read_targets(y, n_rows, has_classes=True).classes
    if classes is None or len(classes) > 2:
        return estimator, positive
    if positive is not None:
        estimator = clone(estimator)
        final_step(estimator).set_params(pos_label=positive)
        return estimator, positive
    has_threshold = last.threshold is not None or last.costs is not None
    later_class = list(pd.Series(classes))[1]
    return estimator, later_class if last.pos_label is None and has_threshold else last.pos_label


def _with_categories_fixed(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give each column of categories that dtype, so that every fold knows all its values."""
    names = [column.name for column in schema.columns if column.kind == "category"]
    return frame.astype(dict.fromkeys(names, "category"))


def _notes_on_table(
    frame: pd.DataFrame, schema: Schema, task: metrics.Task, dependence: Dependence, is_ours: bool
) -> list[str]:
    """Return what belongs beside the scores: ids, leaks, labels that look alike, and targets."""
    notes = []
    ids = [name for name, reason in schema.left_out.items() if reason == LeftOut.ID]
    if ids and is_ours:
        notes.append(f"Left out as a row counter or id: {', '.join(map(repr, ids))}.")
    elif ids:  # another library's estimator has learnt from them, so they too may be leaks
        _, schema = typed_table(frame, kept=ids)
    leaks = find_leaks(frame, task.targets, task.classes is not None, schema, dependence)
    notes += [leak.message() for leak in leaks] + similar_labels(task.classes)
    if isinstance(task, metrics.SeveralTargets):
        notes.append(f"Each score is the mean over the {len(task.names)} targets.")
    return notes


def _outer_folds(
    cv: Any,
    n_repeats: int,
    data: _NestedRows,
    dependence: Dependence,
    strata: np.ndarray,
    random_state: int | None,
) -> Iterator[_OuterFold]:
    if not hasattr(cv, "split"):
        check_count("cv", cv, 2)
    elif n_repeats > 1:
        raise ValueError(
            "n_repeats needs a number for cv; a splitter would give the same folds again."
        )
    random = np.random.default_rng(random_state)
    for repeat in range(n_repeats):
        seed = int(random.integers(2**30))
        if hasattr(cv, "split"):
            given = cv.split(data.X, data.y, dependence.groups)
            splits = checked_splits(given, len(strata), dependence)
        elif dependence.order:
            splits = latest_rows(cv, _TESTED_SHARE, strata, dependence.order, dependence)
        else:
            splits = k_folds(strata, cv, seed, dependence)
        for fold, (train, test) in enumerate(splits):
            yield _OuterFold(repeat, fold, train, test, seed + fold)


def _within(
    seconds: float, estimator: Any, plain: dict[str, Any], data: _NestedRows, fold: _OuterFold
) -> dict[str, Any]:
    """Return the models for folds of so many seconds: ours with a limit, and quick baselines."""
    limited = clone(estimator)
    set_everywhere(limited, "time_limit", seconds * _SEARCHES_SHARE)
    rows = data.typed.iloc[fold.train], data.y[fold.train]
    quick = {
        name: model
        for name, model in plain.items()
        if baselines.would_fit_in(seconds * _BASELINES_SHARE, model, *rows)
    }
    return {OURS: limited, **quick}


def _run(
    tasks: dict[tuple[str, int, int], Any],
    data: _NestedRows,
    n_folds: int,
    can_spread: bool,
    n_jobs: int | None,
    verbose: int,
) -> list[FoldOutcome]:
    """Run the tasks, here or on workers, and return their outcomes in the same order.

    They are by model, repeat and fold, and the first `n_folds` are the searches. A search that
    `can_spread` is able to send its own networks to a cluster.
    """
    outcomes = {}
    calls = list(tasks.values())
    n_jobs = min(n_cores(n_jobs), n_folds)  # cores beyond that go to the searches' own threads
    with (
        Progress(len(calls), verbose, "Evaluating") as progress,
        workers_for(data, n_jobs, "processes") as workers,
    ):
        if workers.is_cluster:
            # If it has more threads than there are folds, the searches take turns here to fill it.
            n_here = n_folds if can_spread and workers.count > n_folds else 0
        else:
            n_here = len(calls) if n_jobs == 1 else 0
        for outcome in chain((call(data) for call in calls[:n_here]), workers.run(calls[n_here:])):
            outcomes[outcome.model, outcome.repeat, outcome.fold] = outcome
            progress.advance(1)
    return [outcomes[key] for key in tasks]


def _fit_and_test(
    name: str, model: Any, fold: _OuterFold, task: metrics.Task, describe: Any, data: _NestedRows
) -> FoldOutcome:
    """Fit a clone of the model on one outer fold, and return its answers for the held-out rows."""
    model = clone(model)
    set_everywhere(model, "verbose", False)
    set_everywhere(model, "checkpoint", None)
    set_everywhere(model, "random_state", fold.seed, only_if_none=True)
    dependence = data.dependence.for_a_search_on(fold.train)
    per_row = data.weights_of(fold.train) | metrics.exposure_keyword(task, fold.train)
    if dependence.groups is not None:
        per_row["groups"] = dependence.groups
    if not data.seeks_time:
        per_row["time"] = dependence.order and dependence.order.times
    X = data.X if name == OURS else data.typed
    # The warnings would come once for each fold.
    with warnings.catch_warnings(action="ignore", category=UserWarning), allowing_blank_columns():
        fit_with(model, X.iloc[fold.train], data.y[fold.train], **per_row)
        answers = task.answers(
            model, X.iloc[fold.test], **metrics.exposure_keyword(task, fold.test)
        )
        facts = _own_scores(model, fold, task, answers, data) if name == OURS else {}
        if name == OURS and describe:
            facts |= describe(model)
    score_name = ScoreName.of(getattr(final_step(model), "scoring_", None))
    return FoldOutcome(name, fold.repeat, fold.fold, fold.test, answers, facts, score_name)


def _own_scores(
    model: Any,
    fold: _OuterFold,
    task: metrics.Task,
    answers: metrics.ModelAnswers,
    data: _NestedRows,
) -> dict[str, float]:
    """Return the score that the search went by, and the same measure on the held-out rows."""
    search = final_step(model)
    # Evolved weights, and models without a search, are chosen on their training rows.
    has_search = hasattr(search, "best_score_")
    in_search = search.best_score_ if has_search else _weighted_score(model, fold.train, data)
    try:
        if not hasattr(search, "scoring_"):
            held_out = _weighted_score(model, fold.test, data)
        elif may_read_rows(search.scoring_):
            X = transformed(model, data.X.iloc[fold.test])
            scored = search
            if exposure := metrics.exposure_keyword(task, fold.test):
                scored = StandInRegressor(partial(search.predict, **exposure))
            held_out = search.scoring_(scored, X, data.y[fold.test], **data.weights_of(fold.test))
        else:
            held_out = task.score(search, fold.test, answers)
    except ValueError:  # these few rows lack a class that the scorer needs, or it rejects an answer
        held_out = np.nan
    return {"search_score": in_search, "search_score_held_out": held_out}


def _weighted_score(model: Any, rows: np.ndarray, data: _NestedRows) -> float:
    """Return the model's own `score` of these rows. That of `GridSearchCV` takes no weights."""
    weights = data.weights_of(rows)
    score = partial(model.scorer_, model) if weights and is_sklearn_search(model) else model.score
    return score(data.X.iloc[rows], data.y[rows], **weights)
