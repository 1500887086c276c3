"""From the command line's options to a table, a task and an estimator."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import mlprga
from mlprga import datasets, metrics
from mlprga.cli.arguments import SEARCH_OPTIONS
from mlprga.data.cells import as_text, read_numbers
from mlprga.data.dependence import Dependence
from mlprga.data.files import Cells, FileOptions, counts_or_names_rows, find_column, list_columns, read_cells
from mlprga.data.labels import per_row
from mlprga.data.leakage import Leak, find_leaks
from mlprga.data.schema import infer_schema, with_categories_fixed

_MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Inputs:
    X: pd.DataFrame
    y: pd.Series
    dependence: Dependence
    leaks: list[Leak]
    estimator: Any
    task: metrics.Task
    summary: str
    columns: pd.DataFrame  # how each was read
    reading: dict[str, Any]  # what `mlprga predict` needs to read another file the same way

    def describe(self) -> None:
        print(self.summary)
        for kind, names in self.columns.groupby("read as", sort=False)["column"]:
            print(f"  {kind}: {', '.join(names)}", flush=True)

    def notes(self, on_time: str) -> list[str]:
        """What belongs beside the score. `on_time` says what the command does about an order of time."""
        leaks = [leak.message(on_command_line=True) for leak in self.leaks]
        return self.dependence.notes(f"{on_time} --shuffle overrules that.") + leaks


def file_options(options: Namespace) -> FileOptions:
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, or the word tab; got {separator!r}.")
    return FileOptions(
        options.header, separator, options.sheet, options.decimal, options.dates and options.dates == "day-first"
    )


def read_inputs(options: Namespace) -> Inputs:
    cells, target, positive = _read(options)
    dropped, kept, coded = (
        [find_column(cells.frame, name) for name in names] for names in (options.drop, options.keep, options.categories)
    )
    roles = {find_column(cells.frame, options.groups): "groups"} if options.groups else {}
    if target in roles:
        raise ValueError("--groups and --target name the same column.")
    kinds = {
        name: "category" if name in (*coded, *roles) else None
        for name in cells.frame
        if name not in dropped or name in (target, *roles)
    }
    frame, found = cells.typed(kinds)
    frame = frame.astype({name: "category" for name in coded if name in frame})
    y = frame.pop(target)
    groups = per_row(frame.pop(*roles), "--groups", len(y)).to_numpy() if roles else None
    roles |= {
        name: "left out (a row counter or id)"
        for name in frame
        if name not in kept and counts_or_names_rows(frame[name])
    }
    roles |= dict.fromkeys(dropped, "left out (--drop)") | {target: "target"}
    X = with_categories_fixed(frame.drop(columns=list(roles), errors="ignore"))
    is_regression = options.task == "regression" if options.task else _looks_like_quantity(y)
    if not is_regression and y.dtype.kind in "if":
        spelt = cells.frame[target].map(as_text, na_action="ignore")
        if (y % 1 > 0).any() or spelt.str.match(r"0\d").any():  # codes such as 1.10 and 007
            y = spelt
    estimator = _estimator(options, is_regression)
    task = metrics.task_for(estimator, y, len(X), _class_named(options.positive or positive, y))
    schema = infer_schema(X)
    time = None if options.shuffle else "auto"
    if options.time:
        time = cells.typed({(name := find_column(cells.frame, options.time)): None})[0][name]
    dependence = Dependence.of(X, task.targets, schema, groups, time)
    leaks = find_leaks(X, task.targets, not is_regression, schema, dependence)
    reading = {
        "header": found.header,
        "decimal": found.decimal,
        "day_first": found.day_first,
        "columns": list(cells.frame),
        "target": target,
    }
    return Inputs(
        X,
        y,
        dependence,
        leaks,
        estimator,
        task,
        _summary(y, is_regression, options.task),
        _columns(cells.frame, X, roles),
        reading,
    )


def _read(options: Namespace) -> tuple[Cells, Any, str | None]:
    path = Path(options.data)
    if options.data in datasets.NAMES and not path.is_file():
        data = datasets.load(options.data)
        cells = Cells(path, data.X.join(data.y), FileOptions(), is_text=False)
        return (cells, find_column(cells.frame, options.target or "class"), None if options.target else data.positive)
    if not path.is_file():
        raise ValueError(f"{options.data!r} is not a file, nor one of the data sets: {', '.join(datasets.NAMES)}.")
    cells = read_cells(path, file_options(options))
    if options.target is None:
        raise ValueError(f"Name the column to predict with --target. The columns are: {list_columns(cells.frame)}.")
    return cells, find_column(cells.frame, options.target), None


def _looks_like_quantity(y: pd.Series) -> bool:
    if y.nunique() <= 2 or isinstance(y.dtype, pd.CategoricalDtype):
        return False
    if y.dtype.kind not in "iuf":
        if pd.to_numeric(y, errors="coerce").nunique() > _MOST_NUMBERED_CLASSES:
            read_numbers(y)  # names the stray cell
        return False
    return bool((y % 1 > 0).any() or y.nunique() > _MOST_NUMBERED_CLASSES)


def _class_named(name: str | None, y: pd.Series) -> Any:
    return next((label for label in y.drop_duplicates() if as_text(label) == name), name)


def _summary(y: pd.Series, is_regression: bool, chosen: str | None) -> str:
    task = "regression" if is_regression else f"classification into {y.nunique()} classes"
    assumed = "" if chosen else " (assumed; --task changes it)"
    return f"{len(y):,} rows. Predicting {y.name!r}: {task}{assumed}."


def _columns(everything: pd.DataFrame, X: pd.DataFrame, roles: dict[Any, str]) -> pd.DataFrame:
    schema = infer_schema(X)
    kinds = {column.name: column.kind for column in schema.columns} | roles
    kinds |= {name: f"left out ({reason})" for name, reason in schema.left_out.items()}
    facts = {"read as": pd.Series(kinds), "different values": everything.nunique(), "gaps": everything.isna().sum()}
    return pd.DataFrame(facts, everything.columns).rename_axis("column").reset_index()


def _estimator(options: Namespace, is_regression: bool) -> Any:
    if is_regression and options.method != "mlprga":
        raise ValueError(f"--method {options.method} is for classes, and the target looks like a quantity. See --task.")
    kinds = {"network": "EvolvedMLPClassifier", "stack": "EvolvedStackingClassifier"}
    estimator = getattr(mlprga, kinds.get(options.method, "MLPRGARegressor" if is_regression else "MLPRGAClassifier"))()
    given = {name: value for name in SEARCH_OPTIONS if (value := getattr(options, name)) is not None}
    for name in given.keys() - estimator.get_params().keys():
        raise ValueError(f"{SEARCH_OPTIONS[name][0]} does not apply to --method {options.method}.")
    if not 0 < given.get("time_limit", 1) < 1e9:
        raise ValueError(f"--time-limit must be a number of seconds above 0; got {options.time_limit:g}.")
    return estimator.set_params(**given, random_state=options.seed, n_jobs=options.n_jobs, verbose=options.verbose)
