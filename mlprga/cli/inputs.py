"""From the command line's options to a table and an estimator."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import mlprga
from mlprga import datasets
from mlprga.data.files import FileOptions, counts_or_names_rows, find_column, list_columns, read_file

_SEARCH = ("algorithm", "space", "population_size", "n_generations", "cv", "scoring", "engine", "n_jobs", "random_state", "verbose")  # fmt: skip


class Inputs(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    positive: str | None
    set_aside: dict[Any, str]  # columns that are not in X, each with the reason


def file_options(options: Namespace) -> FileOptions:
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator takes one character, or the word tab; got {separator!r}.")
    return FileOptions(
        options.header, separator, options.decimal, options.dates and options.dates == "day-first"
    )


def read_inputs(options: Namespace) -> Inputs:
    frame, target, positive = _read_frame(options)
    y = frame.pop(find_column(frame, target))
    groups = frame.pop(find_column(frame, options.groups)) if options.groups else None
    set_aside = {
        name: "a row counter or id" for name, column in frame.items() if counts_or_names_rows(column)
    }
    set_aside |= {find_column(frame, name): "--drop" for name in options.drop}
    return Inputs(frame.drop(columns=list(set_aside)), y, groups, positive, set_aside)


def _read_frame(options: Namespace) -> tuple[pd.DataFrame, str, str | None]:
    path = Path(options.data)
    if options.data in datasets.NAMES and not path.is_file():
        data = datasets.load(options.data)
        return data.X.join(data.y), options.target or "class", None if options.target else data.positive
    if not path.is_file():
        raise ValueError(
            f"{options.data!r} is not a file, nor one of the data sets: {', '.join(datasets.NAMES)}."
        )
    frame = read_file(path, file_options(options))
    if options.target is None:
        raise ValueError(f"Name the column to predict with --target. The columns are: {list_columns(frame)}.")
    return frame, options.target, None


def make_estimator(options: Namespace) -> Any:
    given = {name: value for name in _SEARCH if (value := getattr(options, name)) is not None}
    return mlprga.MLPRGAClassifier(**given)
