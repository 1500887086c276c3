"""From the command line's options to a table, a task and an estimator."""

import warnings
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mlprga
from mlprga import datasets
from mlprga.cli.arguments import SEARCH_OPTIONS, decision_settings
from mlprga.cli.console import in_one_line
from mlprga.cli.file_options import file_options
from mlprga.cli.target import describe_target, exposure_named, positive_class, read_target_columns
from mlprga.evaluation import metrics
from mlprga.evaluation.dated import dates_of
from mlprga.tables.columns.cells import GAPS, Texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.exposure import (
    Exposure,
    ExposureSource,
    check_counts,
    columns_holding,
    learn_exposure,
    outcomes_of,
)
from mlprga.tables.columns.inference import IDENTIFYING, Inferred, LeftOut, infer_column, is_id
from mlprga.tables.columns.labels import per_row, read_sample_weight, similar_labels
from mlprga.tables.columns.numbers import learn_numbers
from mlprga.tables.encodings.schema import Schema, typed_table
from mlprga.tables.files.reading import Cells, find_column, list_columns, read_cells
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.leakage import Leak, find_leaks
from mlprga.tables.folds.time_order import TimeOrder, time_order

_DROPPED = "left out (--drop)"
_EXPOSURE = "exposure"
_EXPOSURE_AGAIN = "left out (a multiple of the exposure)"
_CLASSIFIERS = {
    "mlprga": "MLPRGAClassifier",
    "network": "EvolvedMLPClassifier",
    "stack": "EvolvedStackingClassifier",
}


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that `mlprga fit` and `mlprga evaluate` work from, read and checked."""

    X: pd.DataFrame  # the features, already parsed into numbers, dates and categories
    y: pd.Series | pd.DataFrame
    weights: np.ndarray | None
    exposure: ExposureSource | None  # whose values are the task's
    dates: pd.Series | None  # if the rows are in order of dates
    ids: pd.DataFrame  # the columns that say who a row is, as they were written
    schema: Schema  # of the file's own cells, so it knows how they were written
    dependence: Dependence
    leaks: list[Leak]
    estimator: Any  # not yet fitted
    task: metrics.Task
    summary: str  # a line on the number of rows and the task
    columns: pd.DataFrame  # a row for each of the file's columns, on how it was read
    reading: dict[str, Any]  # saved for `mlprga predict`, to find the columns in another file
    may_shuffle: bool  # no --time was given

    def describe(self) -> None:
        """Print the task, and a line on the columns of each kind. The report lists them all."""
        print(self.summary)
        for kind, names in self.columns.groupby("read as", sort=False)["column"]:
            print(in_one_line(f"  {kind}:", list(names)), flush=True)

    def notes(self, on_time: str) -> list[str]:
        """List what the user should know beside the score: dependent rows, leaks and odd labels.

        `on_time` says what the command does about rows that are in order of time.
        """
        remedy = " --shuffle overrules that." if self.may_shuffle else ""
        return [
            *self.dependence.notes(on_time + remedy),
            *(leak.message(on_command_line=True) for leak in self.leaks),
            *similar_labels(self.task.classes),
        ]


def read_problem(options: Namespace) -> Problem:
    """Read the table that the options name, give each column its role, and make the estimator."""
    cells, targets, usual_positive = _read_table(options)
    frame = cells.frame
    context = Context(frame, cells.conventions)
    dropped = _find_columns(frame, options.drop)
    kept = _find_columns(frame, options.keep)
    coded = _find_columns(frame, options.categories)

    # The target comes first, so that too many classes are refused before the rest is parsed.
    if options.exposure and options.task == "classification":
        raise ValueError("--exposure is for a count, and not for --task classification.")
    if options.exposure and options.method != "mlprga":
        raise ValueError(f"--exposure is for a count, and --method {options.method} for classes.")
    task_name = "regression" if options.exposure else options.task
    target = read_target_columns(frame[targets], task_name, coded, context)
    estimator = _make_estimator(options, target.is_regression)
    roles = dict.fromkeys(dropped, _DROPPED)  # of the columns that are not features
    groups = weights = exposure = source = None
    if options.weight:
        name = _other_than(targets, frame, options.weight, "--weight")
        roles[name] = "weight"
        numbers = pd.Series(learn_numbers(frame[name], context)[0], frame.index)
        weights = read_sample_weight(numbers, len(frame), "--weight")
    if options.exposure:
        exposure, source, _ = _read_exposure(options.exposure, frame, targets, context)
        if roles.get(source.column) == "weight":
            raise ValueError("--exposure already weighs each row, so leave out --weight.")
        if source.column is not None:
            roles[source.column] = _EXPOSURE
    positive = positive_class(options.positive or usual_positive, target)
    task = metrics.task_for(estimator, target.y, len(frame), positive, weights, exposure)
    if exposure is not None:
        check_counts(task.targets, exposure, frame)
    if task.classes is not None and len(task.classes) == 2:
        estimator.set_params(pos_label=task.positive)
    if options.groups:
        name = _other_than(targets, frame, options.groups, "--groups")
        roles[name] = "groups"
        is_gap = frame[name].isin(set(GAPS) - {"NA"})  # which may be a region
        groups = per_row(frame[name].mask(is_gap), "--groups", len(frame))
    roles |= dict.fromkeys(targets, "target")

    categories = {name: "category" for name in coded if name not in roles}
    features = frame.drop(columns=list(roles)).astype(categories)
    X, schema = typed_table(features, cells.conventions, kept)
    if exposure is not None and (repeats := list(columns_holding(exposure, X))):
        roles |= dict.fromkeys(repeats, _EXPOSURE_AGAIN)
        X, schema = typed_table(features.drop(columns=repeats), cells.conventions, kept)
    # The columns that are set aside may still give the rows' order, or say who a row is.
    set_aside = _infer_columns(frame, [name for name in roles if name not in targets], context)
    parsed = {name: each for name, each in set_aside.items() if isinstance(each, Inferred)}
    with_others = X.join(
        pd.DataFrame({name: each.values for name, each in parsed.items()}, X.index)
    )
    order = _time_order(options, cells, with_others)
    outcomes = outcomes_of(task.targets, exposure)
    dependence = replace(Dependence.of(X, outcomes, schema, groups, None), order=order)
    ids = _id_columns(frame, schema, roles, set_aside)
    return Problem(
        X=X,
        y=target.y,
        weights=weights,
        exposure=source,
        dates=dates_of(order, with_others),
        ids=frame[ids],
        schema=schema,
        dependence=dependence,
        leaks=_leaks(X, frame, task, schema, parsed, dependence),
        estimator=estimator,
        task=task,
        summary=describe_target(target, is_assumed=not task_name, has_exposure=bool(source)),
        columns=_describe_columns(frame, schema, roles),
        reading={
            "header": options.header,
            "separator": cells.conventions.separator,
            "columns": list(frame),
            "target": targets[0] if len(targets) == 1 else targets,
            "not_inputs": [name for name, role in roles.items() if role != _EXPOSURE],
            "ids": ids,
        },
        may_shuffle=not options.time,
    )


def _read_table(options: Namespace) -> tuple[Cells, list[Any], str | None]:
    """Return the cells of a file or of a named data set, and the names of its targets.

    The third value is a data set's own positive class, if its own target is used.
    """
    path = Path(options.data)
    if not path.is_file():
        if options.data not in datasets.NAMES:
            names = ", ".join(datasets.NAMES)
            raise ValueError(f"{options.data!r} is not a file, nor one of the data sets: {names}.")
        data = datasets.load(options.data)
        cells = Cells(path, data.X.join(data.y), Conventions(), has_own_names=True)
        targets = _find_columns(cells.frame, options.target or ["class"])
        return cells, targets, None if options.target else data.positive
    cells = read_cells(path, file_options(options))
    if options.target is None:
        raise ValueError(
            "Name the column to predict with --target. "
            f"The columns are: {list_columns(cells.frame)}."
        )
    cells, totals = cells.without_totals()
    if totals:
        warnings.warn(
            f"Left out, as totals or averages of the other rows: {', '.join(totals)}.", stacklevel=1
        )
    return cells, _find_columns(cells.frame, options.target), None


def _find_columns(frame: pd.DataFrame, names: list[str]) -> list[Any]:
    """Return the columns that the user's `names` mean, each of them once."""
    return list(dict.fromkeys(find_column(frame, name) for name in names))


def _other_than(targets: list[Any], frame: pd.DataFrame, name: str, option: str) -> Any:
    """Return the column that `option` names, and refuse one of the `targets`."""
    column = find_column(frame, name)
    if column in targets:
        raise ValueError(f"{option} and --target name the same column.")
    return column


def _infer_columns(
    frame: pd.DataFrame, names: list[Any], context: Context
) -> dict[Any, Inferred | LeftOut]:
    """Parse those of `names` that can be. One may have been dropped just because it cannot."""
    columns = {}
    for name in names:
        with suppress(ValueError, TypeError):
            columns[name] = infer_column(frame[name], context)
    return columns


def _read_exposure(
    option: str, frame: pd.DataFrame, targets: list[Any], context: Context
) -> Exposure:
    """Read the column that --exposure names, or give every row the number that it is."""
    named = exposure_named(option, frame)
    if not isinstance(named, float):
        _other_than(targets, frame, option, "--exposure")
    return learn_exposure(named, frame, context)


def _time_order(options: Namespace, cells: Cells, parsed: pd.DataFrame) -> TimeOrder | None:
    """Return the order that --time gives; or, without --shuffle, any that the columns show."""
    if options.time:
        name = find_column(cells.frame, options.time)
        return time_order(cells.frame, None, name, Context(cells.frame, cells.conventions))
    if options.shuffle:
        return None
    return time_order(parsed, None, "auto")


def _leaks(
    X: pd.DataFrame,
    frame: pd.DataFrame,
    task: metrics.Task,
    schema: Schema,
    set_aside: dict[Any, Inferred],
    dependence: Dependence,
) -> list[Leak]:
    """Find the features of `X`, and the ids that were set aside, that give the target away.

    Such an id still counts: dropping a patient's number leaves the patient's other columns to give
    the target away.
    """
    has_classes = task.classes is not None
    of_features = find_leaks(X, task.targets, has_classes, schema, dependence)
    others = replace(schema, columns=tuple(each.column for each in set_aside.values()), left_out={})
    of_others = find_leaks(frame, task.targets, has_classes, others, dependence)
    return of_features + [leak for leak in of_others if leak.is_id]


def _id_columns(
    frame: pd.DataFrame,
    schema: Schema,
    roles: dict[Any, str],
    set_aside: dict[Any, Inferred | LeftOut],
) -> list[Any]:
    """List the columns that say who a row is, which `mlprga predict` copies into its answers.

    They are those left out as ids, the groups, and dropped ones that look like ids.
    """
    ids = [name for name, reason in schema.left_out.items() if reason in IDENTIFYING]
    ids += [name for name, role in roles.items() if role == "groups"]
    dropped = {name: found for name, found in set_aside.items() if roles[name] == _DROPPED}
    for name, found in dropped.items():
        with suppress(ValueError, TypeError):  # as in `_infer_columns`
            if is_id(frame[name], found) if isinstance(found, Inferred) else found in IDENTIFYING:
                ids.append(name)
    return ids


def _describe_columns(frame: pd.DataFrame, schema: Schema, roles: dict[Any, str]) -> pd.DataFrame:
    """Return a row for each column: what it was read as, and how many values and gaps it has."""
    kinds = {column.name: column.kind for column in schema.columns} | roles
    kinds |= {name: f"left out ({reason})" for name, reason in schema.left_out.items()}
    rows = []
    for name, values in frame.items():
        counts: tuple[Any, Any] = ("", "")
        with suppress(TypeError):  # a dropped column of lists
            texts = Texts.of(values)
            counts = (len(texts), int((texts.codes < 0).sum()))
        rows.append((name, kinds[name], *counts))
    return pd.DataFrame(rows, columns=["column", "read as", "different values", "gaps"])


def _make_estimator(options: Namespace, is_regression: bool) -> Any:
    """Return the estimator that the options describe, and refuse any that do not apply to it."""
    not_for_regression = "for classes, and the target looks like a quantity. See --task."
    if is_regression and options.method != "mlprga":
        raise ValueError(f"--method {options.method} is {not_for_regression}")
    class_name = "MLPRGARegressor" if is_regression else _CLASSIFIERS[options.method]
    estimator = getattr(mlprga, class_name)()
    params = {
        name: getattr(options, name)
        for name in SEARCH_OPTIONS
        if getattr(options, name) is not None
    }
    for name in params.keys() - estimator.get_params().keys():
        raise ValueError(
            f"{SEARCH_OPTIONS[name].flag} does not apply to --method {options.method}."
        )
    if not 0 < params.get("time_limit", 1) < 1e9:
        raise ValueError(
            f"--time-limit must be a number of seconds above 0; got {options.time_limit:g}."
        )
    decision = decision_settings(options)
    if decision and is_regression:
        raise ValueError(f"A threshold and costs are {not_for_regression}")
    return estimator.set_params(
        **params,
        **decision,
        random_state=options.seed,
        n_jobs=options.n_jobs,
        verbose=options.verbose,
    )
