"""`mlprga fit`: search on four fifths of the rows, test on the rest, then train on all and save."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

from mlprga import plots
from mlprga.cli.inputs import Inputs, make_estimator, read_inputs
from mlprga.data.folds import stratified_splits
from mlprga.data.labels import per_row, read_labels
from mlprga.data.schema import infer_schema

_OUTPUTS = ("history.csv", "convergence.png", "model.keras")


def run(options: Namespace) -> None:
    data, estimator = read_inputs(options), make_estimator(options)
    searched, held_back = _split(data, options.random_state)
    _describe(data)
    with _output_folder(options.out, options.overwrite) as folder:
        groups = {} if data.groups is None else {"groups": data.groups.iloc[searched]}
        estimator.fit(data.X.iloc[searched], data.y.iloc[searched], **groups)
        right = estimator.predict(data.X.iloc[held_back]) == data.y.iloc[held_back].to_numpy()
        estimator.refit(data.X, data.y)
        _report(estimator, right)
        _write(estimator, folder)
    print(f"Wrote {', '.join(_OUTPUTS)} to {folder}. The saved model learnt from all {len(data.y):,} rows.")


def _split(data: Inputs, seed: int) -> tuple[np.ndarray, np.ndarray]:
    _, targets = read_labels(data.y, len(data.X))
    groups = None if data.groups is None else per_row(data.groups, "--groups", len(data.X)).to_numpy()
    return stratified_splits(targets, 5, seed, groups)[-1]


def _describe(data: Inputs) -> None:
    schema = infer_schema(data.X)
    print(f"{len(data.X):,} rows; predicting {data.y.name!r}, which has {data.y.nunique()} classes")
    for kind in ("number", "category", "date"):
        if names := [str(column.name) for column in schema.columns if column.kind == kind]:
            print(f"  {kind}: {', '.join(names)}")
    for name, reason in (data.set_aside | schema.left_out).items():
        print(f"  left out: {name} ({reason})")


@contextmanager
def _output_folder(chosen: Path | None, overwrite: bool) -> Iterator[Path]:
    """Known to be writable before any training, and not left behind empty."""
    numbered = (Path("mlprga-run" if n == 1 else f"mlprga-run-{n}") for n in count(1))
    folder = chosen or next(path for path in numbered if not path.exists())
    if not overwrite and any((folder / name).exists() for name in _OUTPUTS):
        raise FileExistsError(f"{folder} already holds results. Choose another --out, or add --overwrite.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    try:
        yield folder
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _report(estimator: Any, right: np.ndarray) -> None:
    settings = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in estimator.best_params_.items()
    )
    low, high = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    print(f"Winner: {', '.join(settings)}")
    print(f"Size: {estimator.n_weights_:,} weights")
    print(
        f"Accuracy on {len(right):,} rows that the search never saw: {right.mean():.1%} (95% interval {low:.1%} to {high:.1%})"
    )


def _write(estimator: Any, folder: Path) -> None:
    history, picture, model = (folder / name for name in _OUTPUTS)
    estimator.history_.to_csv(history, index=False)
    figure = Figure(layout="constrained")
    plots.convergence(estimator, figure.subplots())
    figure.savefig(picture, dpi=150)
    print("Loading Keras to save the model ...", flush=True)
    with _without_tensorflow_logs():
        estimator.model_.save(model)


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
