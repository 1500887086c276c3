"""`mlprga export`: a saved model as a Keras file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import mlprga
from mlprga.cli.arguments import PORTABLE, model_file
from mlprga.cli.console import without_tensorflow_logs
from mlprga.cli.folder import refuse_to_replace


def run(options: Namespace) -> None:
    model_path = model_file(options.model)
    path = options.out or model_path.with_name(PORTABLE if options.portable else "model.keras")
    written = [path, *[path.with_suffix(".json")] * options.portable]
    refuse_to_replace(written, [model_path], options.overwrite)
    write_keras(mlprga.load(model_path), path, options.portable)
    print(f"Wrote {' and '.join(map(str, written))}.")


def write_keras(estimator: Any, path: Path, portable: bool = False) -> None:
    """And say what its inputs are called."""
    print(f"Loading Keras to write {path.name} ...")
    with without_tensorflow_logs():
        names = estimator.export_keras(path, portable)
    print(
        "Its inputs:",
        ", ".join(name if name == column else f"{name} (for {column!r})" for column, name in names.items()),
    )
