"""The command line's options."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mlprga import __version__

MODEL = "model.mlprga"  # in the folder that `fit` writes and `predict` reads
PORTABLE = "portable.keras"  # that `export` adds to it


class SearchOption(NamedTuple):
    flag: str
    type: type
    metavar: str
    help: str


# By the estimator's parameter that each sets. Where one is not given, the estimator has a default.
SEARCH_OPTIONS = {
    "space": SearchOption("--space", str, "NAME", "default or paper"),
    "algorithm": SearchOption("--algorithm", str, "NAME", "rga, ga, pso, odma or random"),
    "population_size": SearchOption("--population", int, "N", "individuals in a generation"),
    "n_generations": SearchOption("--generations", int, "N", "after the initial population"),
    "time_limit": SearchOption(
        "--time-limit", float, "SECONDS", "for all of the command's training"
    ),
    "cv": SearchOption("--cv", int, "N", "folds that score each candidate"),
    "subsample": SearchOption(
        "--subsample", int, "ROWS", "of a longer table, to rank candidates on"
    ),
    "scoring": SearchOption(
        "--scoring", str, "NAME", "a scikit-learn scorer, such as balanced_accuracy"
    ),
    "ensemble_size": SearchOption("--ensemble-size", int, "N", "1 keeps the winner alone"),
    "max_weights": SearchOption("--max-weights", int, "N", "for any one network"),
    "max_features": SearchOption("--max-features", int, "N", "for the methods network and stack"),
    "engine": SearchOption("--engine", str, "NAME", "auto, cpu, batched or keras"),
}
# For an option that takes several columns, and may be given more than once.
_COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


def model_file(path: Path) -> Path:
    """Return the model's file, given either that file or the folder that `fit` wrote."""
    if not path.exists():
        raise FileNotFoundError(
            f"There is no {path}. Give the folder that mlprga fit wrote, or a .mlprga file."
        )
    return path / MODEL if path.is_dir() else path


def decision_settings(options: Namespace) -> dict[str, Any]:
    """Return a classifier's parameter `threshold` or `costs`, if the options give either.

    A cost that is left out is 1.
    """
    costs = {
        "false_positive": options.false_positive_cost,
        "false_negative": options.false_negative_cost,
    }
    if all(cost is None for cost in costs.values()):
        return {} if options.threshold is None else {"threshold": options.threshold}
    if options.threshold is not None:
        raise ValueError("Give --threshold or the costs, not both: the costs decide the threshold.")
    return {"costs": {error: 1.0 if cost is None else cost for error, cost in costs.items()}}


class _Parser(ArgumentParser):
    """Reports a mistake in one line, like every other error, without the whole usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mlprga: error: {message} (see {self.prog} --help)\n")


def parser() -> ArgumentParser:
    """Build the parser of the whole command. The subcommand's name is stored as `command`."""
    root = _Parser(prog="mlprga", description="Evolve multilayer perceptrons for tables.")
    root.add_argument("--version", action="version", version=__version__)
    command = root.add_subparsers(dest="command", required=True).add_parser
    _add_fit(command("fit", help="search, test on held-back rows, and save the model"))
    _add_predict(command("predict", help="apply a saved model to a file"))
    _add_export(command("export", help="write a saved model for TensorFlow, TFLite or ONNX"))
    _add_evaluate(command("evaluate", help="nested cross-validation, beside plain models"))
    _add_reproduce(command("reproduce", help="write the papers' tables and figures"))
    return root


def _add_fit(command: ArgumentParser) -> None:
    _add_table(command)
    command.add_argument(
        "--out", type=Path, metavar="FOLDER", help="default: the data's name and -run"
    )
    command.add_argument(
        "--overwrite", action="store_true", help="start afresh there, in place of resuming"
    )
    _add_decision(command)
    _add_search(command)
    _add_file_options(command)


def _add_predict(command: ArgumentParser) -> None:
    command.add_argument("model", type=Path, help="a .mlprga file, or the folder that fit wrote")
    command.add_argument("data", type=Path, help="a CSV, TSV, Excel or Parquet file")
    command.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv, .xlsx, .parquet or .json; default: standard output",
    )
    command.add_argument("--overwrite", action="store_true", help="replace that file")
    command.add_argument(
        "--id", help="columns to copy into the answers, besides the ids that fit found", **_COLUMNS
    )
    command.add_argument(
        "--exposure",
        metavar="COLUMN",
        help="for counts: a column, or a number such as 1 for the rate; default: fit's column",
    )
    command.add_argument(
        "--interval", type=float, metavar="COVERAGE", help="add low and high, such as for 0.9"
    )
    command.add_argument(
        "--explain",
        type=int,
        nargs="?",
        const=3,
        metavar="N",
        help="add each row's 3, or N, main reasons",
    )
    _add_quiet(command)
    _add_decision(command)
    _add_file_options(command)


def _add_export(command: ArgumentParser) -> None:
    command.add_argument("model", type=Path, help="a .mlprga file, or the folder that fit wrote")
    command.add_argument(
        "--portable", action="store_true", help="with codes in place of text, for TFLite and ONNX"
    )
    command.add_argument(
        "--out", type=Path, metavar="FILE", help="default: model.keras or portable.keras, beside it"
    )
    command.add_argument("--overwrite", action="store_true", help="replace that file")
    command.add_argument(
        "--data", type=Path, metavar="FILE", help="training's, to list a column of over 100 codes"
    )
    _add_file_options(command)


def _add_decision(command: ArgumentParser) -> None:
    add = command.add_argument_group("deciding between two classes").add_argument
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="say the positive class from this probability on",
    )
    add(
        "--false-negative-cost",
        type=float,
        metavar="COST",
        help="of missing a positive row; it sets the threshold",
    )
    add(
        "--false-positive-cost",
        type=float,
        metavar="COST",
        help="of a false alarm; either cost is 1 if left out",
    )


def _add_evaluate(command: ArgumentParser) -> None:
    _add_table(command)
    command.add_argument(
        "--folds", type=int, default=5, metavar="N", help="outer folds; default: 5"
    )
    command.add_argument("--repeats", type=int, default=1, metavar="N", help="default: 1")
    _add_decision(command)
    _add_search(command)
    _add_file_options(command)


def _add_reproduce(command: ArgumentParser) -> None:
    command.add_argument("paper", nargs="?", choices=["mlprga", "ensemble"], help="default: both")
    command.add_argument(
        "--out", type=Path, default=Path("figures"), metavar="FOLDER", help="default: figures"
    )
    command.add_argument(
        "--quick", action="store_true", help="one seed and fewer folds, written to FOLDER/quick"
    )
    _add_running(command)


def _add_table(command: ArgumentParser) -> None:
    """Add the table to learn from, and the options that give its columns their roles."""
    add = command.add_argument
    add(
        "data",
        help="a CSV, TSV, Excel or Parquet file; "
        "or iris, wine, wdbc, wbcd, wpbc, bccd or hypothyroid",
    )
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="the column to predict; give it again for several",
    )
    add("--task", choices=["classification", "regression"], help="default: by the target's values")
    add(
        "--positive",
        metavar="CLASS",
        help="that the threshold and sensitivity are about; default: the rarer of two",
    )
    add(
        "--weight", metavar="COLUMN", help="how much each row counts, in training and in the scores"
    )
    add(
        "--exposure",
        metavar="COLUMN",
        help="that the target is a count over, such as years insured; 1 for plain counts",
    )
    add("--groups", metavar="COLUMN", help="rows that share its value never score each other")
    row_order = command.add_mutually_exclusive_group()
    row_order.add_argument(
        "--time",
        metavar="COLUMN",
        help="test on the latest rows by it; default: a date that the rows are sorted by",
    )
    row_order.add_argument(
        "--shuffle",
        action="store_true",
        help="test on random rows, although they are in date order",
    )
    add("--drop", help="columns to leave out", **_COLUMNS)
    add("--keep", help="columns to use although they look like a row counter or id", **_COLUMNS)
    add("--categories", help="columns of codes, to be read as categories", **_COLUMNS)


def _add_search(command: ArgumentParser) -> None:
    add = command.add_argument_group("search").add_argument
    add(
        "--method",
        choices=["mlprga", "network", "stack"],
        default="mlprga",
        help="mlprga evolves hyperparameters (the default); "
        "network and stack evolve features and weights",
    )
    for name, option in SEARCH_OPTIONS.items():
        add(option.flag, dest=name, type=option.type, metavar=option.metavar, help=option.help)
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    _add_running(command)


def _add_running(command: ArgumentParser) -> None:
    """Add the options for where the work runs, and whether its progress is shown."""
    command.add_argument(
        "--jobs", dest="n_jobs", type=int, default=-1, metavar="N", help="default: every core"
    )
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on, as tcp://host:8786"
    )
    _add_quiet(command)


def _add_quiet(command: ArgumentParser) -> None:
    command.add_argument(
        "--quiet", dest="verbose", action="store_const", const=0, default=1, help="show no progress"
    )


def _add_file_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for a file that could be read in two ways").add_argument
    add(
        "--header", action=BooleanOptionalAction, help="without one, columns are named 1, 2, 3, ..."
    )
    add("--separator", metavar="CHARACTER", help="or the word tab")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--dates", choices=["day-first", "month-first"])
    add("--times", choices=["h:mm", "m:ss"], help="what a time such as 12:30 is")
