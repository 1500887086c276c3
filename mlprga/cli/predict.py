"""`mlprga predict`: a row of answers for each row of a file."""

import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import mlprga
from mlprga.cli.answers import writer_for
from mlprga.cli.arguments import decision_settings, model_file
from mlprga.cli.file_options import file_options
from mlprga.cli.folder import refuse_to_replace
from mlprga.tables.columns.cells import as_text
from mlprga.tables.columns.frames import columns_named
from mlprga.tables.columns.inference import IDENTIFYING
from mlprga.tables.encodings.novelty import NewRows
from mlprga.tables.files.reading import Cells, find_column, read_cells

_DIGITS = 6


def run(options: Namespace) -> None:
    model_path = model_file(options.model)
    if options.out:
        refuse_to_replace([options.out], [options.data, model_path], options.overwrite)
    write, model = (
        writer_for(options.out),
        mlprga.load(model_path).set_params(verbose=options.verbose),
    )
    _apply_options(options, model)
    cells = read_for_model(options, model)
    X, ids = (
        model.expect_file(cells.frame, cells.conventions),
        _id_columns(options, model, cells.frame),
    )
    rows = model.read_rows(X)
    answers = _predictions(model, rows)
    if options.interval is not None:
        answers |= _intervals(model, rows, options.interval)
    if options.explain is not None:
        answers |= _reasons(model, rows, options.explain)
    answers["note"] = rows.notes()
    table = {X.index.name or "row": X.index.to_numpy()}
    for name in ids:
        table[f"{name} (id)" if name in table or name in answers else str(name)] = cells.frame[
            name
        ].array
    write(pd.DataFrame(table | answers, copy=False))


def _apply_options(options: Namespace, model: Any) -> None:
    has_classes, settings = hasattr(model, "classes_"), decision_settings(options)
    if settings and not has_classes:
        raise ValueError(
            "A threshold and costs are for classes, and this model predicts a quantity."
        )
    if options.interval is not None and has_classes:
        raise ValueError(
            "--interval is for a quantity, and this model predicts classes: see their probabilities."
        )
    if options.interval is not None and not 0 < options.interval < 1:
        raise ValueError(
            f"--interval must lie between 0 and 1, such as 0.9; got {options.interval:g}."
        )
    if options.explain is not None and options.explain < 1:
        raise ValueError(f"--explain takes a number of reasons, at least 1; got {options.explain}.")
    if settings:
        threshold = model.set_params(**{"threshold": None, "costs": None} | settings).threshold_
        warnings.warn(
            f"A row is called {model.positive_class_!r} from a probability of {threshold:.3g}.",
            stacklevel=1,
        )


def _id_columns(options: Namespace, model: Any, frame: pd.DataFrame) -> list[Any]:
    """In the file's order. It need not have training's."""
    known = [name for name, reason in model.left_out_.items() if reason in IDENTIFYING]
    known += getattr(model, "file_reading_", {}).get("ids", [])
    found = columns_named(frame, known)
    if known and not found and not options.id:
        warnings.warn(
            f"The file has no {known[0]!r} to carry along. If another column is the id, add --id.",
            stacklevel=1,
        )
    wanted = {
        *frame.columns[list(found.values())],
        *(find_column(frame, name) for name in options.id),
    }
    return [name for name in frame.columns if name in wanted]


def _suffixes(model: Any) -> dict[Any, str]:
    """For each target, what its columns' names end in."""
    return {name: f"({name})" for name in getattr(model, "target_names_", ())} or {None: ""}


def _predictions(model: Any, rows: NewRows) -> dict[str, Any]:
    names = [f"prediction{suffix}" for suffix in _suffixes(model).values()]
    if not hasattr(model, "classes_"):
        return dict(zip(names, model.predict(rows).reshape(len(rows.frame), -1).T, strict=True))
    probabilities, labels = model.predict_proba(rows), model.classes_
    if hasattr(model, "target_names_"):
        labels = [f"{name}={model.positive_class_}" for name in model.target_names_]
    predictions = dict(
        zip(names, model.classes_for(probabilities).reshape(len(rows.frame), -1).T, strict=True)
    )
    return predictions | {
        f"p({label})": each
        for label, each in zip(labels, probabilities.round(_DIGITS).T, strict=True)
    }


def _intervals(model: Any, rows: NewRows, coverage: float) -> dict[str, Any]:
    names = [f"{end}{suffix}" for suffix in _suffixes(model).values() for end in ("low", "high")]
    return dict(
        zip(
            names,
            model.predict_interval(rows, coverage).reshape(len(rows.frame), -1).T,
            strict=True,
        )
    )


def _reasons(model: Any, rows: NewRows, count: int) -> dict[str, Any]:
    """Each row's largest effects, each beside its column and that column's cell."""
    columns: dict[str, Any] = {}
    used = list(model.column_kinds())
    given = rows.frame[used]
    for target, suffix in _suffixes(model).items():
        effects = model.explain(rows, target)[used].to_numpy()
        for rank, chosen in enumerate(
            np.argsort(-np.abs(effects), axis=1, kind="stable").T[:count], 1
        ):
            cells = [given.iat[row, place] for row, place in enumerate(chosen)]
            texts = [
                "(missing)" if pd.isna(cell) or cell == "" else as_text(cell) for cell in cells
            ]
            columns[f"reason_{rank}{suffix}"] = [
                f"{used[place]} = {text}" for place, text in zip(chosen, texts, strict=True)
            ]
            columns[f"effect_{rank}{suffix}"] = [
                float(f"{each:.{_DIGITS}g}") for each in effects[np.arange(len(rows.frame)), chosen]
            ]
    return columns


def read_for_model(options: Namespace, model: Any) -> Cells:
    reading, given = getattr(model, "file_reading_", {}), file_options(options)
    has_header = reading.get("header") is not False if given.header is None else given.header
    cells = read_cells(options.data, replace(given, header=has_header))
    separator = cells.conventions.separator
    # A model of format 1 has no separator noted, and reads every file by its decimal mark, if it has one.
    if separator == reading.get("separator", separator if reading.get("decimal") else None):
        cells = replace(cells, conventions=replace(cells.conventions, separator=None))
    return cells if has_header or cells.has_own_names else _by_position(cells, reading, model)


def _by_position(cells: Cells, reading: dict[str, Any], model: Any) -> Cells:
    """The training file's columns, with or without its target."""
    trained = reading.get("columns") or list(
        getattr(model, "feature_names_in_", range(model.n_features_in_))
    )
    targets = target if isinstance(target := reading.get("target"), list) else [target]
    for absent in (
        [],
        targets,
        reading.get("not_inputs", []),
    ):  # the last has the weight, groups and dropped ones too
        names = [name for name in trained if name not in absent]
        if len(names) == cells.frame.shape[1]:
            return replace(cells, frame=cells.frame.set_axis(names, axis=1))
    raise ValueError(
        f"{cells.path} has {cells.frame.shape[1]} columns and no header, but the training file had {len(trained)}. "
        "Give those, with or without the target, or add a header."
    )
