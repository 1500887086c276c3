"""The command line's options."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import NoReturn

from mlprga import __version__

DATA_SETS = "iris, wine, wdbc, wbcd, wpbc, bccd, hypothyroid"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mlprga: error: {message} (see {self.prog} --help)\n")


def parser() -> ArgumentParser:
    root = _Parser(prog="mlprga", description="Evolve multilayer perceptrons for tables.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True)
    _add_fit(commands.add_parser("fit", help="search, test on held-back rows, and save the model"))
    return root


def _add_fit(command: ArgumentParser) -> None:
    _add_table(command)
    command.add_argument("--out", type=Path, metavar="FOLDER", help="default: a new folder, mlprga-run")
    command.add_argument("--overwrite", action="store_true", help="replace the results in that folder")
    _add_search(command)
    _add_file_options(command)


def _add_table(command: ArgumentParser) -> None:
    command.add_argument("data", help=f"a file, or one of: {DATA_SETS}")
    command.add_argument("--target", metavar="COLUMN", help="the column to predict")
    command.add_argument(
        "--drop", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to leave out"
    )
    command.add_argument(
        "--groups", metavar="COLUMN", help="rows that share its value never score each other"
    )


def _add_search(command: ArgumentParser) -> None:
    """Each `dest` is the estimator's parameter, whose own default applies when the option is not given."""
    add = command.add_argument_group("search").add_argument
    add("--algorithm", metavar="NAME", help="rga or random")
    add("--space", metavar="NAME", help="paper")
    add("--population", dest="population_size", type=int, metavar="N")
    add("--generations", dest="n_generations", type=int, metavar="N", help="after the initial population")
    add("--cv", type=int, metavar="N", help="folds that score each candidate")
    add("--scoring", metavar="NAME", help="a scikit-learn scorer, such as balanced_accuracy")
    add("--engine", metavar="NAME", help="auto, cpu or keras")
    add("--jobs", dest="n_jobs", type=int, metavar="N", help="default: every core")
    add("--seed", dest="random_state", type=int, default=0, metavar="N", help="default: 0")
    add("--quiet", dest="verbose", action="store_const", const=0, default=1, help="show no progress")


def _add_file_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("for a file that could be read in two ways").add_argument
    add("--header", action=BooleanOptionalAction, help="without one, columns are named 1, 2, 3, ...")
    add("--separator", metavar="CHARACTER", help="or the word tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--dates", choices=["day-first", "month-first"])
