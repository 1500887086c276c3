"""`mlprga predict`: a row of answers for each row of a file."""

import io
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

import mlprga
from mlprga.cli.arguments import MODEL
from mlprga.cli.console import discard_output
from mlprga.cli.inputs import file_options
from mlprga.data.atomic import replacing
from mlprga.data.files import Cells, FileOptions, find_column, read_cells


def run(options: Namespace) -> None:
    if options.out and options.out.exists() and not options.overwrite:
        raise FileExistsError(f"{options.out} exists. Choose another --out, or add --overwrite.")
    model = mlprga.load(options.model / MODEL if options.model.is_dir() else options.model)
    X = _read(options, model)
    answers = _answers(model, X)
    if options.out is None:
        _print(answers)
        return
    with replacing(options.out) as draft:
        answers.to_csv(draft, index=False)


def _print(answers: pd.DataFrame) -> None:
    """Redirected, it is the same UTF-8 as --out writes: a Windows code page could not hold every label."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        answers.to_csv(sys.stdout, index=False, lineterminator="\n")  # the stream adds the platform's "\r"
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)


def _answers(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    answers = pd.DataFrame({X.index.name or "row": X.index})
    if not hasattr(model, "classes_"):
        return answers.assign(prediction=model.predict(X))
    probabilities = model.predict_proba(X)
    answers["prediction"] = pd.Series(model.classes_for(probabilities)).map(_never_a_formula)
    return answers.join(pd.DataFrame(probabilities.round(6), columns=[f"p({label})" for label in model.classes_]))


def _read(options: Namespace, model: Any) -> pd.DataFrame:
    """Each column as it was read in training, whatever these few rows look like."""
    reading, given, kinds = getattr(model, "file_reading_", {}), file_options(options), model.column_kinds()
    has_header = reading.get("header") is not False if given.header is None else given.header
    cells = read_cells(options.data, replace(given, header=has_header))
    if not has_header and cells.is_text:
        cells = _by_position(cells, reading, model)
    names = {find_column(cells.frame, str(name)): name for name in kinds}
    earlier = FileOptions(decimal=reading.get("decimal"), day_first=reading.get("day_first"))
    frame, _ = cells.typed({found: kinds[name] for found, name in names.items()}, earlier)
    return frame.rename(columns=names).reindex(columns=getattr(model, "feature_names_in_", range(model.n_features_in_)))


def _by_position(cells: Cells, reading: dict[str, Any], model: Any) -> Cells:
    """The training file's columns, with or without its target."""
    trained = reading.get("columns") or list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    for names in (trained, [name for name in trained if name != reading.get("target")]):
        if len(names) == cells.frame.shape[1]:
            return replace(cells, frame=cells.frame.set_axis(list(map(str, names)), axis=1))
    raise ValueError(
        f"{cells.path} has {cells.frame.shape[1]} columns and no header, but the training file had {len(trained)}."
    )


def _never_a_formula(label: Any) -> Any:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
    is_risky = isinstance(label, str) and len(label) > 1 and label.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{label}" if is_risky else label
