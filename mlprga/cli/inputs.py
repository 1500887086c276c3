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
from mlprga.cli.file_options import file_options
from mlprga.cli.target import read_targets
from mlprga.evaluation import metrics
from mlprga.tables.columns.categories import are_yes_or_no
from mlprga.tables.columns.cells import GAPS, Texts, as_text
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.inference import IDENTIFYING, Inferred, infer_column, is_id
from mlprga.tables.columns.labels import per_row, read_sample_weight, similar_labels
from mlprga.tables.columns.numbers import learn_numbers
from mlprga.tables.encodings.schema import Schema, typed_table
from mlprga.tables.files.reading import Cells, find_column, list_columns, read_cells
from mlprga.tables.folds.dependence import Dependence
from mlprga.tables.folds.leakage import Leak, find_leaks
from mlprga.tables.folds.time_order import TimeOrder, time_order

_DROPPED = "left out (--drop)"


@dataclass(frozen=True, eq=False)
class Inputs:
    X: pd.DataFrame  # typed
    y: pd.Series | pd.DataFrame
    weights: np.ndarray | None
    schema: Schema  # of the file's own cells, which knows how they were written
    dependence: Dependence
    leaks: list[Leak]
    estimator: Any
    task: metrics.Task
    summary: str
    columns: pd.DataFrame  # how each was read
    reading: dict[str, Any]  # what `mlprga predict` needs to find the columns in another file
    may_shuffle: bool  # no --time was given

    def describe(self) -> None:
        print(self.summary)
        for kind, names in self.columns.groupby("read as", sort=False)["column"]:
            print(f"  {kind}: {', '.join(names)}", flush=True)

    def notes(self, on_time: str) -> list[str]:
        """What belongs beside the score. `on_time` says what the command does about an order of time."""
        leaks = [leak.message(on_command_line=True) for leak in self.leaks]
        return (
            self.dependence.notes(on_time + " --shuffle overrules that." * self.may_shuffle)
            + leaks
            + similar_labels(self.task.classes)
        )


def _without_totals(cells: Cells) -> Cells:
    cells, rows = cells.without_totals()
    if rows:
        warnings.warn(
            f"Left out, as totals or averages of the other rows: {', '.join(rows)}.", stacklevel=1
        )
    return cells


def read_inputs(options: Namespace) -> Inputs:
    cells, targets, positive = _read(options)
    frame, context = cells.frame, Context(cells.frame, cells.conventions)
    dropped, kept, coded = (
        [find_column(frame, name) for name in names]
        for names in (options.drop, options.keep, options.categories)
    )
    # The target first: too many classes are refused before the other columns are read.
    y, is_regression = read_targets(frame[targets], options.task, coded, context)
    estimator = _estimator(options, is_regression)
    roles: dict[Any, str] = dict.fromkeys(dropped, _DROPPED)
    groups = weights = None
    if options.weight:
        name = _other_column(frame, options.weight, "--weight", targets)
        weights = pd.Series(learn_numbers(frame[name], context)[0], frame.index)
        roles[name], weights = "weight", read_sample_weight(weights, len(y), "--weight")
    positive = _class_named(
        options.positive or positive or (None if is_regression else _usual_positive_label(y)), y
    )
    task = metrics.task_for(estimator, y, len(y), positive, weights)
    if task.classes is not None and len(task.classes) == 2:
        estimator.set_params(pos_label=task.positive)
    if options.groups:
        name = _other_column(frame, options.groups, "--groups", targets)
        is_gap = frame[name].isin(set(GAPS) - {"NA"})  # which may be a region
        roles[name], groups = "groups", per_row(frame[name].mask(is_gap), "--groups", len(y))
    roles |= dict.fromkeys(targets, "target")
    features = frame.drop(columns=list(roles)).astype(
        {name: "category" for name in coded if name not in roles}
    )
    X, schema = typed_table(features, cells.conventions, kept)
    unused = _readable(frame, [name for name in roles if name not in targets], context)
    order = _time_order(
        options,
        cells,
        X.join(pd.DataFrame({name: each.values for name, each in unused.items()}, X.index)),
    )
    dependence = replace(Dependence.of(X, task.targets, schema, groups, None), order=order)
    leaks = find_leaks(X, task.targets, not is_regression, schema, dependence)
    # Dropping a patient's number leaves the patient's other columns to give the target away.
    of_unused = replace(schema, columns=tuple(each.column for each in unused.values()), left_out={})
    leaks += [
        leak
        for leak in find_leaks(frame, task.targets, not is_regression, of_unused, dependence)
        if leak.is_id
    ]
    reading = {
        "header": options.header,
        "separator": cells.conventions.separator,
        "columns": list(frame),
        "target": targets[0] if len(targets) == 1 else targets,
        "not_inputs": list(roles),
        "ids": _ids(frame, schema, roles, context),
    }
    summary = _summary(y, is_regression, options.task)
    return Inputs(
        X,
        y,
        weights,
        schema,
        dependence,
        leaks,
        estimator,
        task,
        summary,
        _columns(frame, schema, roles),
        reading,
        not options.time,
    )


def _read(options: Namespace) -> tuple[Cells, list[Any], str | None]:
    path = Path(options.data)
    if options.data in datasets.NAMES and not path.is_file():
        data = datasets.load(options.data)
        cells = Cells(path, data.X.join(data.y), Conventions(), has_own_names=True)
        return (
            cells,
            _targets(cells.frame, options.target or ["class"]),
            None if options.target else data.positive,
        )
    if not path.is_file():
        raise ValueError(
            f"{options.data!r} is not a file, nor one of the data sets: {', '.join(datasets.NAMES)}."
        )
    cells = read_cells(path, file_options(options))
    if options.target is None:
        raise ValueError(
            f"Name the column to predict with --target. The columns are: {list_columns(cells.frame)}."
        )
    return _without_totals(cells), _targets(cells.frame, options.target), None


def _targets(frame: pd.DataFrame, names: list[str]) -> list[Any]:
    return list(dict.fromkeys(find_column(frame, name) for name in names))


def _other_column(frame: pd.DataFrame, name: str, option: str, targets: list[Any]) -> Any:
    if (found := find_column(frame, name)) in targets:
        raise ValueError(f"{option} and --target name the same column.")
    return found


def _ids(frame: pd.DataFrame, schema: Schema, roles: dict[Any, str], context: Context) -> list[Any]:
    """The columns that say who a row is: those left out as ids, the groups, and dropped ones that look like ids."""
    ids = [name for name, reason in schema.left_out.items() if reason in IDENTIFYING]
    ids += [name for name, role in roles.items() if role == "groups"]
    for name in (name for name, role in roles.items() if role == _DROPPED):
        with suppress(
            ValueError, TypeError
        ):  # it may have been dropped just because it cannot be read
            found = infer_column(frame[name], context)
            ids += [name] * (
                is_id(frame[name], found) if isinstance(found, Inferred) else found in IDENTIFYING
            )
    return ids


def _readable(frame: pd.DataFrame, names: list[Any], context: Context) -> dict[Any, Inferred]:
    """A column may have been dropped just because it is not."""
    columns = {}
    for name in names:
        with suppress(ValueError, TypeError):
            if isinstance(found := infer_column(frame[name], context), Inferred):
                columns[name] = found
    return columns


def _time_order(options: Namespace, cells: Cells, typed: pd.DataFrame) -> TimeOrder | None:
    if options.time:
        name = find_column(cells.frame, options.time)
        return time_order(cells.frame, None, name, Context(cells.frame, cells.conventions))
    return None if options.shuffle else time_order(typed, None, "auto")


def _usual_positive_label(y: Any) -> str | None:
    """Of several labels in words other than yes and no: the rarer. None leaves it to the task."""
    if y.ndim == 1:
        return None
    counts = pd.Series(np.ravel(y.astype(object))).value_counts()
    return (
        None
        if are_yes_or_no(map(as_text, counts.index)) or not isinstance(counts.index[0], str)
        else counts.idxmin()
    )


def _class_named(name: str | None, y: Any) -> Any:
    return (
        next(
            (label for label in pd.unique(np.ravel(y.astype(object))) if as_text(label) == name),
            name,
        )
        if name
        else None
    )


def _summary(y: Any, is_regression: bool, chosen: str | None) -> str:
    names = ", ".join(map(repr, y.columns if y.ndim > 1 else [y.name]))
    of_classes = (
        "multi-label classification" if y.ndim > 1 else f"classification into {y.nunique()} classes"
    )
    task = "regression" if is_regression else of_classes
    assumed = "" if chosen else " (assumed; --task changes it)"
    return f"{len(y):,} rows. Predicting {names}: {task}{assumed}."


def _columns(frame: pd.DataFrame, schema: Schema, roles: dict[Any, str]) -> pd.DataFrame:
    kinds = {column.name: column.kind for column in schema.columns} | roles
    kinds |= {name: f"left out ({reason})" for name, reason in schema.left_out.items()}
    rows = []
    for name, values in frame.items():
        rows.append(
            row := {"column": name, "read as": kinds[name], "different values": "", "gaps": ""}
        )
        with suppress(TypeError):  # a dropped column of lists
            texts = Texts.of(values)
            row.update({"different values": len(texts), "gaps": int((texts.codes < 0).sum())})
    return pd.DataFrame(rows)


def _estimator(options: Namespace, is_regression: bool) -> Any:
    if is_regression and options.method != "mlprga":
        raise ValueError(
            f"--method {options.method} is for classes, and the target looks like a quantity. See --task."
        )
    kinds = {"network": "EvolvedMLPClassifier", "stack": "EvolvedStackingClassifier"}
    estimator = getattr(
        mlprga,
        kinds.get(options.method, "MLPRGARegressor" if is_regression else "MLPRGAClassifier"),
    )()
    given = {
        name: value for name in SEARCH_OPTIONS if (value := getattr(options, name)) is not None
    }
    for name in given.keys() - estimator.get_params().keys():
        raise ValueError(f"{SEARCH_OPTIONS[name][0]} does not apply to --method {options.method}.")
    if not 0 < given.get("time_limit", 1) < 1e9:
        raise ValueError(
            f"--time-limit must be a number of seconds above 0; got {options.time_limit:g}."
        )
    if (decision := decision_settings(options)) and is_regression:
        raise ValueError(
            "A threshold and costs are for classes, and the target looks like a quantity. See --task."
        )
    return estimator.set_params(
        **given,
        **decision,
        random_state=options.seed,
        n_jobs=options.n_jobs,
        verbose=options.verbose,
    )
