"""`mlprga fit`: search on four fifths of the rows, test on the rest, then train on all and save."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlprga import plots
from mlprga.atomic import replacing
from mlprga.cli import folder as files
from mlprga.cli.arguments import MODEL, PORTABLE
from mlprga.cli.console import in_one_line
from mlprga.cli.export import write_keras
from mlprga.cli.inputs import Problem, read_problem
from mlprga.estimators.fitting import ColumnLeftOutWarning
from mlprga.estimators.saving import as_trained_on_file, save
from mlprga.evaluation import findings, markup, report
from mlprga.evaluation.errors import times_to_show
from mlprga.evaluation.holdout import Holdout, hold_out
from mlprga.evaluation.metrics import exposure_keyword
from mlprga.evaluation.report_details import ReportedTable
from mlprga.evaluation.routing import options_for
from mlprga.search.checkpoint import CheckpointError, CheckpointInUse
from mlprga.search.deadlines import TimeLimitError
from mlprga.tables.columns.labels import LabelWarning
from mlprga.tables.encodings.schema import NewValuesWarning
from mlprga.tables.folds.leakage import TargetLeakWarning
from mlprga.tables.folds.splitting import Split, k_folds, latest_rows

_PARTS = 5  # of the rows; one of them is held back for the test

_MOST_EFFECTS = 6  # columns whose effect the report shows
_LEAST_IMPORTANCE = 0.01  # of such a column
_ROWS_FOR_EFFECTS = 20_000  # that the values to try are taken from

# The shares of --time-limit. The final training also gets what the others have left.
_SEARCH_SHARE = 0.5
_BASELINES_SHARE = 0.1
_FINAL_SHARE = 0.4

# The command itself says each of the first three, once. Held-back rows are bound to have the last.
_SILENCED = (ColumnLeftOutWarning, TargetLeakWarning, LabelWarning, NewValuesWarning)
_ON_TIME = (
    "the test is on the latest rows, and the search's folds keep neighbours in time together."
)


def run(options: Namespace) -> None:
    """Train a model on the file `options.data`, and write it and its report to a folder."""
    data = read_problem(options)
    folder = options.out or Path(f"{Path(options.data.removesuffix('.gz')).stem}-run")
    with files.taken_over(folder, Path(options.data), options.overwrite):
        data.describe()
        notes = data.notes(_ON_TIME)
        with _saved_if_stopped(data, folder), warnings.catch_warnings():
            for category in _SILENCED:
                warnings.simplefilter("ignore", category)
            held_out = _test_and_train(data, options, notes, folder)
        model = as_trained_on_file(data.estimator, data.schema, data.reading, data.exposure)
        save(model, folder / MODEL)
        (folder / files.UNFINISHED).unlink(missing_ok=True)
        _describe_model(model)
        _write_report(model, data, held_out, notes, Path(options.data).name, folder)
        _write_exports(model, folder)
    written = ", ".join(name for name in files.OUTPUTS if (folder / name).exists())
    print(f"Wrote {written} to {folder}. The saved model learnt from all {len(data.y):,} rows.")


def _test_and_train(
    data: Problem, options: Namespace, notes: list[str], folder: Path
) -> list[Holdout]:
    """Search, test and print the result, and then train on all rows. Return each target's test."""
    estimator = data.estimator
    limit = options.time_limit
    started = time.monotonic()
    searched, held_back = _split(data, options.seed)
    try:
        with files.checkpoints_set_aside(folder) if options.overwrite else nullcontext():
            seconds = limit and limit * _SEARCH_SHARE
            _learn(estimator.fit, data, searched, folder / files.SEARCH_CHECKPOINT, seconds)
        seconds = limit and limit * _BASELINES_SHARE
        held_out = hold_out(
            estimator, data.X, data.task, searched, held_back, data.dependence, seconds, data.dates
        )
        _print_result(held_out, notes)  # now, since what follows takes a while and changes nothing
        seconds = limit and max(limit - (time.monotonic() - started), limit * _FINAL_SHARE)
        # Evolved weights cannot be trained again, only evolved again.
        again = getattr(estimator, "refit", estimator.fit)
        _learn(again, data, np.arange(len(data.y)), folder / files.FINAL_CHECKPOINT, seconds)
    except TimeLimitError as error:
        raise error.restated(limit, "--time-limit") from error
    return held_out


def _split(data: Problem, seed: int) -> Split:
    """Return the rows to search on and to hold back. In an order of time, those are the latest."""
    order = data.dependence.order
    if order:
        return latest_rows(1, 1 / _PARTS, data.task.targets, order, data.dependence)[0]
    return k_folds(data.task.strata, _PARTS, seed, data.dependence)[-1]


def _learn(
    method: Callable[..., Any],
    data: Problem,
    rows: np.ndarray,
    checkpoint: Path,
    seconds: float | None,
) -> None:
    """Call the estimator's `fit` or `refit` on these rows, with a checkpoint and a time limit.

    Those two are set only for the call, so that the saved model does not have them.
    """
    estimator = data.estimator
    dependence = data.dependence.for_a_search_on(rows)
    per_row = {
        "sample_weight": None if data.weights is None else data.weights[rows],
        "groups": dependence.groups,
        "time": dependence.order and dependence.order.times,
        **exposure_keyword(data.task, rows),
    }
    settings = {"checkpoint": checkpoint} | ({"time_limit": seconds} if seconds else {})
    before = {name: getattr(estimator, name) for name in settings}
    estimator.set_params(**settings)
    try:
        method(data.X.iloc[rows], data.y.iloc[rows], **options_for(estimator, per_row))
    except CheckpointInUse:
        raise
    except CheckpointError as error:
        hint = "To start afresh, choose another --out, or add --overwrite."
        raise CheckpointError(f"{error} {hint}") from error
    finally:
        estimator.set_params(**before)


@contextmanager
def _saved_if_stopped(data: Problem, folder: Path) -> Iterator[None]:
    """After Ctrl-C, save any model that the estimator has so far, and say how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        if hasattr(data.estimator, "history_"):
            path = folder / files.UNFINISHED
            save(as_trained_on_file(data.estimator, data.schema, data.reading, data.exposure), path)
            print(f"What was found so far is in {path}.")
        print("The same command resumes the search.")
        raise


def _print_result(targets: list[Holdout], notes: list[str]) -> None:
    for held_out in targets:
        name = "" if held_out.target is None else f"{held_out.target}: "
        print("\n" + name + "\n  ".join(findings.sentences(held_out)))
    print("".join(f"note: {note}\n" for note in notes))


def _describe_model(model: Any) -> None:
    print("Columns that matter most:", findings.main_columns(model))
    print("Winner:", findings.model_in_words(model))
    if not hasattr(model, "refit"):
        print("The score is of the same search without those rows; this winner was evolved on all.")


def _write_report(
    model: Any, data: Problem, held_out: list[Holdout], notes: list[str], title: str, folder: Path
) -> None:
    model_path = (folder / MODEL).as_posix()
    times = times_to_show(data.dependence.order, data.dates, data.X)
    table = ReportedTable(data.X, times, data.ids, _effects(data))
    page = report.page(title, data.summary, data.columns, model, held_out, notes, model_path, table)
    contents = {
        "history.csv": model.history_.to_csv(index=False).encode(),
        "convergence.png": markup.picture(lambda ax: plots.convergence(model, ax)),
        "report.html": page.encode(),
    }
    for name, content in contents.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def _effects(data: Problem) -> dict[Any, pd.DataFrame]:
    """Return the partial dependence of the columns that matter, by the model of all rows."""
    shares = findings.importances_of(data.estimator)
    top = int(np.clip((shares >= _LEAST_IMPORTANCE).sum(), 1, _MOST_EFFECTS))
    weights = data.task.weights
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_ROWS_FOR_EFFECTS]
    with warnings.catch_warnings(action="ignore", category=NewValuesWarning):  # of rare categories
        return data.estimator.partial_dependence(data.X.iloc[rows], None, top, weights[rows])


def _write_exports(model: Any, folder: Path) -> None:
    """Write `model.keras`, and a new portable model if the folder has one of the model before."""
    (folder / "model.keras").unlink(missing_ok=True)
    try:
        names = write_keras(model, folder / "model.keras")
        renamed = [f"{name} (for {column!r})" for column, name in names.items() if name != column]
        if renamed:
            print(in_one_line("Its inputs have the columns' names, but for", renamed))
    except NotImplementedError as error:
        print(f"model.keras is not written. {error}")
    portable = folder / PORTABLE
    if portable.exists() and portable.with_suffix(".json").exists():
        portable.unlink()
        write_keras(model, portable, portable=True)
