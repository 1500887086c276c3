"""`mlprga export`: a saved model as a Keras file."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import mlprga
from mlprga.cli.arguments import PORTABLE, model_file
from mlprga.cli.console import without_tensorflow_logs
from mlprga.cli.folder import refuse_to_replace
from mlprga.cli.predict import read_for_model


def run(options: Namespace) -> None:
    model_path = model_file(options.model)
    path = options.out or model_path.with_name(PORTABLE if options.portable else "model.keras")
    written = [path, *[path.with_suffix(".json")] * options.portable]
    refuse_to_replace(written, [model_path, *filter(None, [options.data])], options.overwrite)
    model, X = mlprga.load(model_path), None
    if options.data:
        cells = read_for_model(options, model)
        X = model.expect_file(cells.frame, cells.conventions)
    write_keras(model, path, options.portable, X)
    print(f"Wrote {' and '.join(map(str, written))}.")


def write_keras(estimator: Any, path: Path, portable: bool = False, X: Any = None) -> None:
    """And say what its inputs are called."""
    print(f"Loading Keras to write {path.name} ...")
    with (
        without_tensorflow_logs(),
        warnings.catch_warnings(record=True) as caught,
    ):  # which would be lost with the logs
        names = estimator.export_keras(path, portable, X)
    for each in caught:
        if each.category is UserWarning:
            warnings.warn(each.message, stacklevel=1)
    print(
        "Its inputs:",
        ", ".join(
            name if name == column else f"{name} (for {column!r})" for column, name in names.items()
        ),
    )
