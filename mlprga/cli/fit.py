"""`mlprga fit`: search on four fifths of the rows, test on the rest, then train on all and save."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

import mlprga
from mlprga import plots, report
from mlprga.cli.arguments import MODEL
from mlprga.cli.inputs import Inputs, read_inputs
from mlprga.data.atomic import replacing
from mlprga.data.folds import stratified_splits
from mlprga.holdout import Holdout, hold_out
from mlprga.search.journal import CheckpointError, open_journal

_OUTPUTS = (MODEL, "history.csv", "convergence.png", "report.html", "model.keras")
_CHECKPOINTS = ("search.checkpoint", "final.checkpoint")


def run(options: Namespace) -> None:
    data = read_inputs(options)
    folder = options.out or Path(f"{Path(options.data).stem}-run")
    _prepare(folder, options.overwrite)
    data.describe()
    searched, held_back = stratified_splits(data.task.strata, 5, options.seed, data.groups)[-1]
    estimator = data.estimator
    with _kept_if_stopped(data, folder):
        with _set_aside(_checkpoints_in(folder) if options.overwrite else []):
            _learn(estimator.fit, data, searched, folder / _CHECKPOINTS[0])
        held_out = hold_out(estimator, data.X, data.task, searched, held_back)
        # Evolved weights cannot be trained again, only evolved again.
        _learn(getattr(estimator, "refit", estimator.fit), data, np.arange(len(data.y)), folder / _CHECKPOINTS[1])
    print("Winner:", ", ".join(f"{name}={value}" for name, value in report.winner_of(estimator).items()))
    print("Size:", report.size_of(estimator))
    print(held_out.sentence())
    if not hasattr(estimator, "refit"):
        print("That accuracy is of the same search without those rows; the winner above was evolved on all.")
    _write(data, held_out, Path(options.data).name, folder)
    written = [name for name in _OUTPUTS if (folder / name).exists()]
    print(f"Wrote {', '.join(written)} to {folder}. The saved model learnt from all {len(data.y):,} rows.")


def _prepare(folder: Path, overwrite: bool) -> None:
    """Results are replaced only by a resumed run of the search that wrote them, or on request."""
    if not overwrite and not _checkpoints_in(folder) and any((folder / name).exists() for name in _OUTPUTS):
        raise FileExistsError(f"{folder} already holds results. Choose another --out, or add --overwrite.")
    if folder.exists():
        tempfile.TemporaryFile(dir=folder).close()


def _checkpoints_in(folder: Path) -> list[Path]:
    return [folder / name for name in _CHECKPOINTS if (folder / name).exists()]


@contextmanager
def _set_aside(checkpoints: list[Path]) -> Iterator[None]:
    """They come back if the new search is refused, so that a mistyped option costs no work."""
    for path in checkpoints:
        with open_journal(path):  # refuses one that is in use
            pass
    aside = {path: path.replace(Path(f"{path}.old")) for path in checkpoints}
    try:
        yield
    except ValueError:
        for path, old in aside.items():
            old.replace(path)
        raise
    finally:
        for old in aside.values():
            old.unlink(missing_ok=True)


def _learn(method: Callable[..., Any], data: Inputs, rows: np.ndarray, checkpoint: Path) -> None:
    data.estimator.set_params(checkpoint=checkpoint)
    grouped = data.groups is not None and has_fit_parameter(data.estimator, "groups")
    try:
        method(data.X.iloc[rows], data.y.iloc[rows], **({"groups": data.groups[rows]} if grouped else {}))
    except CheckpointError as error:
        hint = " With this command, that is --out; or add --overwrite." if "another path" in str(error) else ""
        raise CheckpointError(f"{error}{hint}") from error
    finally:
        data.estimator.set_params(checkpoint=None)


@contextmanager
def _kept_if_stopped(data: Inputs, folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if hasattr(data.estimator, "history_"):
            _save(data, folder / "unfinished.mlprga")
            print(f"What was found so far is in {folder / 'unfinished.mlprga'}.")
        print("The same command resumes the search.")
        raise


def _save(data: Inputs, path: Path) -> None:
    data.estimator.file_reading_ = data.reading
    mlprga.save(data.estimator, path)


def _write(data: Inputs, held_out: Holdout, title: str, folder: Path) -> None:
    estimator = data.estimator
    _save(data, folder / MODEL)
    (folder / "unfinished.mlprga").unlink(missing_ok=True)
    contents = {
        "history.csv": estimator.history_.to_csv(index=False).encode(),
        "convergence.png": report.picture(lambda ax: plots.convergence(estimator, ax)),
        "report.html": report.page(
            title, data.summary, data.columns, estimator, held_out, (folder / MODEL).as_posix()
        ).encode(),
    }
    for name, content in contents.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)
    print("Loading Keras to write model.keras ...", flush=True)
    (folder / "model.keras").unlink(missing_ok=True)
    try:
        with _without_tensorflow_logs():
            estimator.export_keras(folder / "model.keras")
    except NotImplementedError as error:
        print(f"model.keras is not written. {error}")


@contextmanager
def _without_tensorflow_logs() -> Iterator[None]:
    """Its C++ start-up writes to the descriptor before any log level applies."""
    sys.stderr.flush()
    kept = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
