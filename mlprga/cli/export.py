"""`mlprga export`: a saved model as a Keras file."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from mlprga.cli.arguments import PORTABLE, model_file
from mlprga.cli.console import without_tensorflow_logs
from mlprga.cli.folder import refuse_to_replace
from mlprga.cli.saved_model import SavedModel


def run(options: Namespace) -> None:
    """Write the Keras file, by default beside the model file."""
    model_path = model_file(options.model)
    path = options.out or model_path.with_name(PORTABLE if options.portable else "model.keras")
    outputs = [path, path.with_suffix(".json")] if options.portable else [path]
    sources = [model_path, options.data] if options.data else [model_path]
    refuse_to_replace(outputs, sources, options.overwrite)
    saved = SavedModel(model_path)
    X = saved.table_of(saved.read_file(options)) if options.data else None
    names = write_keras(saved.estimator, path, options.portable, X)
    inputs = (
        name if name == column else f"{name} (for {column!r})" for column, name in names.items()
    )
    print("Its inputs:", ", ".join(inputs))
    print(f"Wrote {' and '.join(map(str, outputs))}.")


def write_keras(
    estimator: Any, path: Path, portable: bool = False, X: Any = None
) -> dict[Any, str]:
    """Call `export_keras` without TensorFlow's logs, and return the names of the model's inputs."""
    print(f"Loading Keras to write {path.name} ...")
    # Warnings are given again afterwards, since they would be lost with the logs.
    with without_tensorflow_logs(), warnings.catch_warnings(record=True) as caught:
        names = estimator.export_keras(path, portable, X)
    for each in caught:
        if each.category is UserWarning:
            warnings.warn(each.message, stacklevel=1)
    return names
