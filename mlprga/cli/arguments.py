"""The command line's options."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any, NoReturn

from mlprga import __version__

MODEL = "model.mlprga"  # in the folder that `fit` writes and `predict` reads
# Each sets the estimator's parameter of that name, whose own default applies when it is not given.
SEARCH_OPTIONS: dict[str, tuple[str, type, str, str]] = {
    "space": ("--space", str, "NAME", "default or paper"),
    "algorithm": ("--algorithm", str, "NAME", "rga, ga, pso, odma or random"),
    "population_size": ("--population", int, "N", "individuals in a generation"),
    "n_generations": ("--generations", int, "N", "after the initial population"),
    "time_limit": ("--time-limit", float, "SECONDS", "for all of the command's training"),
    "cv": ("--cv", int, "N", "folds that score each candidate"),
    "subsample": ("--subsample", int, "ROWS", "of a longer table, to rank candidates on"),
    "scoring": ("--scoring", str, "NAME", "a scikit-learn scorer, such as balanced_accuracy"),
    "ensemble_size": ("--ensemble-size", int, "N", "1 keeps the winner alone"),
    "max_weights": ("--max-weights", int, "N", "for any one network"),
    "max_features": ("--max-features", int, "N", "for the methods network and stack"),
    "engine": ("--engine", str, "NAME", "auto, cpu, batched or keras"),
}
_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mlprga: error: {message} (see {self.prog} --help)\n")


def parser() -> ArgumentParser:
    root = _Parser(prog="mlprga", description="Evolve multilayer perceptrons for tables.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True)
    _add_fit(commands.add_parser("fit", help="search, test on held-back rows, and save the model"))
    _add_predict(commands.add_parser("predict", help="apply a saved model to a file"))
    _add_evaluate(commands.add_parser("evaluate", help="nested cross-validation, beside plain models"))
    _add_reproduce(commands.add_parser("reproduce", help="write the papers' tables and figures"))
    return root


def _add_fit(command: ArgumentParser) -> None:
    _add_table(command)
    command.add_argument("--out", type=Path, metavar="FOLDER", help="default: the data's name and -run")
    command.add_argument("--overwrite", action="store_true", help="start afresh there, in place of resuming")
    _add_search(command)
    _add_file_options(command)


def _add_predict(command: ArgumentParser) -> None:
    command.add_argument("model", type=Path, help="a .mlprga file, or the folder that fit wrote")
    command.add_argument("data", type=Path, help="a CSV, TSV, Excel or Parquet file")
    command.add_argument(
        "--out", type=Path, metavar="FILE", help=".csv, .tsv, .xlsx, .parquet or .json; default: standard output"
    )
    command.add_argument("--overwrite", action="store_true", help="replace that file")
    _add_file_options(command)


def _add_evaluate(command: ArgumentParser) -> None:
    _add_table(command)
    command.add_argument("--folds", type=int, default=5, metavar="N", help="outer folds; default: 5")
    command.add_argument("--repeats", type=int, default=1, metavar="N", help="default: 1")
    _add_search(command)
    _add_file_options(command)


def _add_reproduce(command: ArgumentParser) -> None:
    command.add_argument("paper", nargs="?", choices=["mlprga", "ensemble"], help="default: both")
    command.add_argument("--out", type=Path, default=Path("figures"), metavar="FOLDER", help="default: figures")
    command.add_argument("--quick", action="store_true", help="one seed and fewer folds, written to FOLDER/quick")
    _add_running(command)


def _add_table(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", help="a CSV, TSV, Excel or Parquet file; or iris, wine, wdbc, wbcd, wpbc, bccd or hypothyroid")
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--task", choices=["classification", "regression"], help="default: by the target's values")
    add("--positive", metavar="CLASS", help="that sensitivity is about; default: the rarer of two")
    add("--groups", metavar="COLUMN", help="rows that share its value never score each other")
    order = command.add_mutually_exclusive_group().add_argument
    order("--time", metavar="COLUMN", help="test on the latest rows by it; default: a date that the rows are sorted by")
    order("--shuffle", action="store_true", help="test on random rows, although they are in date order")
    add("--drop", help="columns to leave out", **_COLUMNS)
    add("--keep", help="columns to use although they look like a row counter or id", **_COLUMNS)
    add("--categories", help="columns of codes, to be read as categories", **_COLUMNS)


def _add_search(command: ArgumentParser) -> None:
    add = command.add_argument_group("search").add_argument
    methods = "mlprga evolves hyperparameters (the default); network and stack evolve features and weights"
    add("--method", choices=["mlprga", "network", "stack"], default="mlprga", help=methods)
    for name, (flag, kind, metavar, meaning) in SEARCH_OPTIONS.items():
        add(flag, dest=name, type=kind, metavar=metavar, help=meaning)
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    _add_running(command)


def _add_running(command: ArgumentParser) -> None:
    command.add_argument("--jobs", dest="n_jobs", type=int, default=-1, metavar="N", help="default: every core")
    command.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on, as tcp://host:8786")
    command.add_argument("--quiet", dest="verbose", action="store_const", const=0, default=1, help="show no progress")


def _add_file_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for a file that could be read in two ways").add_argument
    add("--header", action=BooleanOptionalAction, help="without one, columns are named 1, 2, 3, ...")
    add("--separator", metavar="CHARACTER", help="or the word tab")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--dates", choices=["day-first", "month-first"])
