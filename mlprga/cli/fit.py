"""`mlprga fit`: search on four fifths of the rows, test on the rest, then train on all and save."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import mlprga
from mlprga import plots
from mlprga.atomic import replacing
from mlprga.cli import folder as files
from mlprga.cli.arguments import MODEL, PORTABLE
from mlprga.cli.export import write_keras
from mlprga.cli.inputs import Inputs, read_inputs
from mlprga.estimators.table_estimator import ColumnLeftOutWarning
from mlprga.evaluation import findings, markup, report
from mlprga.evaluation.holdout import Holdout, hold_out
from mlprga.evaluation.routing import options_for
from mlprga.search.checkpoint import CheckpointError, CheckpointInUse
from mlprga.search.plan import TimeLimitError
from mlprga.tables.columns.labels import LabelWarning
from mlprga.tables.encodings.schema import NewValuesWarning
from mlprga.tables.folds.leakage import TargetLeakWarning
from mlprga.tables.folds.splitting import Split, k_folds, latest_rows

_PARTS = 5  # one of them is held back
_SEARCH_SHARE, _BASELINES_SHARE, _FINAL_SHARE = (
    0.5,
    0.1,
    0.4,
)  # of --time-limit; the last also gets what is left


def run(options: Namespace) -> None:
    data = read_inputs(options)
    folder = options.out or Path(f"{Path(options.data.removesuffix('.gz')).stem}-run")
    with files.taken_over(folder, Path(options.data), options.overwrite):
        data.describe()
        notes = data.notes(
            "the test is on the latest rows, and the search's folds keep neighbours in time together."
        )
        with _kept_if_stopped(data, folder), warnings.catch_warnings():
            # The command says each of the first three once. New values are to be expected in the held-back rows.
            for category in (
                ColumnLeftOutWarning,
                TargetLeakWarning,
                LabelWarning,
                NewValuesWarning,
            ):
                warnings.simplefilter("ignore", category)
            held_out = _test_and_train(data, options, notes, folder)
        _save(data, folder / MODEL)
        (folder / files.UNFINISHED).unlink(missing_ok=True)
        _describe_model(data.estimator)
        _write(data, held_out, notes, Path(options.data).name, folder)
    written = [name for name in files.OUTPUTS if (folder / name).exists()]
    print(
        f"Wrote {', '.join(written)} to {folder}. The saved model learnt from all {len(data.y):,} rows."
    )


def _test_and_train(
    data: Inputs, options: Namespace, notes: list[str], folder: Path
) -> list[Holdout]:
    estimator, limit, started = data.estimator, options.time_limit, time.monotonic()
    searched, held_back = _split(data, options.seed)
    try:
        with files.checkpoints_set_aside(folder) if options.overwrite else nullcontext():
            _learn(
                estimator.fit,
                data,
                searched,
                folder / files.SEARCH_CHECKPOINT,
                limit and limit * _SEARCH_SHARE,
            )
        seconds = limit and limit * _BASELINES_SHARE
        held_out = hold_out(
            estimator, data.X, data.task, searched, held_back, data.dependence, seconds
        )
        _tell_result(
            held_out, notes
        )  # now, since training on all rows takes a while and changes none of it
        seconds = limit and max(limit - (time.monotonic() - started), limit * _FINAL_SHARE)
        # Evolved weights cannot be trained again, only evolved again.
        again = getattr(estimator, "refit", estimator.fit)
        _learn(again, data, np.arange(len(data.y)), folder / files.FINAL_CHECKPOINT, seconds)
    except TimeLimitError as error:
        raise TimeLimitError(
            limit, error.needed * limit / error.time_limit, "--time-limit"
        ) from error
    return held_out


def _split(data: Inputs, seed: int) -> Split:
    if not (order := data.dependence.order):
        return k_folds(data.task.strata, _PARTS, seed, data.dependence)[-1]
    return latest_rows(1, 1 / _PARTS, data.task.targets, order, data.dependence)[0]


def _learn(
    method: Callable[..., Any],
    data: Inputs,
    rows: np.ndarray,
    checkpoint: Path,
    seconds: float | None,
) -> None:
    estimator, dependence = data.estimator, data.dependence.for_a_search_on(rows)
    offered = {"groups": dependence.groups, "time": dependence.order and dependence.order.times}
    offered["sample_weight"] = None if data.weights is None else data.weights[rows]
    settings = {"checkpoint": checkpoint} | ({"time_limit": seconds} if seconds else {})
    before = {name: getattr(estimator, name) for name in settings}
    estimator.set_params(**settings)
    try:
        method(data.X.iloc[rows], data.y.iloc[rows], **options_for(estimator, offered))
    except CheckpointError as error:
        hint = (
            ""
            if isinstance(error, CheckpointInUse)
            else " To start afresh, choose another --out, or add --overwrite."
        )
        raise CheckpointError(f"{error}{hint}") from error
    finally:
        estimator.set_params(**before)


@contextmanager
def _kept_if_stopped(data: Inputs, folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if hasattr(data.estimator, "history_"):
            _save(data, folder / files.UNFINISHED)
            print(f"What was found so far is in {folder / files.UNFINISHED}.")
        print("The same command resumes the search.")
        raise


def _save(data: Inputs, path: Path) -> None:
    data.estimator.remember_file(data.schema, data.reading)
    mlprga.save(data.estimator, path)


def _tell_result(targets: list[Holdout], notes: list[str]) -> None:
    for held_out in targets:
        first, *rest = findings.sentences(held_out)
        print(
            "\n" + (first if held_out.target is None else f"{held_out.target}: {first}"),
            *rest,
            sep="\n  ",
        )
    print(*(f"note: {note}\n" for note in notes), sep="")


def _describe_model(estimator: Any) -> None:
    print("Columns that matter most:", findings.main_columns(estimator))
    print("Winner:", findings.model_in_words(estimator))
    if not hasattr(estimator, "refit"):
        print(
            "The accuracy is of the same search without those rows; this winner was evolved on all."
        )


def _write(
    data: Inputs, held_out: list[Holdout], notes: list[str], title: str, folder: Path
) -> None:
    estimator, model_path = data.estimator, (folder / MODEL).as_posix()
    contents = {
        "history.csv": estimator.history_.to_csv(index=False).encode(),
        "convergence.png": markup.picture(lambda ax: plots.convergence(estimator, ax)),
        "report.html": report.page(
            title, data.summary, data.columns, estimator, held_out, notes, model_path
        ).encode(),
    }
    for name, content in contents.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)
    (folder / "model.keras").unlink(missing_ok=True)
    try:
        write_keras(estimator, folder / "model.keras")
    except NotImplementedError as error:
        print(f"model.keras is not written. {error}")
    if (folder / PORTABLE).exists() and (folder / PORTABLE).with_suffix(
        ".json"
    ).exists():  # of the model before
        (folder / PORTABLE).unlink()
        write_keras(estimator, folder / PORTABLE, portable=True)
