"""`mlprga predict`: a row of answers for each row of a file."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

import mlprga
from mlprga.cli.answers import writer_for
from mlprga.cli.arguments import MODEL
from mlprga.cli.folder import refuse_to_overwrite
from mlprga.cli.inputs import file_options, without_totals
from mlprga.tables.files import Cells, read_cells


def run(options: Namespace) -> None:
    model_path = options.model / MODEL if options.model.is_dir() else options.model
    if options.out:
        refuse_to_overwrite([options.data, model_path], [options.out])
        if options.out.exists() and not options.overwrite:
            raise FileExistsError(f"{options.out} exists. Choose another --out, or add --overwrite.")
    write, model = writer_for(options.out), mlprga.load(model_path)
    cells = _read(options, model)
    write(_answers(model, model.expect_file(cells.frame, cells.conventions)))


def _answers(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    answers = pd.DataFrame({X.index.name or "row": X.index})
    if not hasattr(model, "classes_"):
        return answers.assign(prediction=model.predict(X))
    probabilities = model.predict_proba(X)
    answers["prediction"] = model.classes_for(probabilities)
    return answers.join(pd.DataFrame(probabilities.round(6), columns=[f"p({label})" for label in model.classes_]))


def _read(options: Namespace, model: Any) -> Cells:
    reading, given = getattr(model, "file_reading_", {}), file_options(options)
    has_header = reading.get("header") is not False if given.header is None else given.header
    cells = without_totals(read_cells(options.data, replace(given, header=has_header)), needs_label=True)
    separator = cells.conventions.separator
    # A model of format 1 has no separator noted, and reads every file by its decimal mark, if it has one.
    if separator == reading.get("separator", separator if reading.get("decimal") else None):
        cells = replace(cells, conventions=replace(cells.conventions, separator=None))
    return cells if has_header or cells.has_own_names else _by_position(cells, reading, model)


def _by_position(cells: Cells, reading: dict[str, Any], model: Any) -> Cells:
    """The training file's columns, with or without its target."""
    trained = reading.get("columns") or list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    for names in (trained, [name for name in trained if name != reading.get("target")]):
        if len(names) == cells.frame.shape[1]:
            return replace(cells, frame=cells.frame.set_axis(names, axis=1))
    raise ValueError(
        f"{cells.path} has {cells.frame.shape[1]} columns and no header, but the training file had {len(trained)}."
    )
