"""`mlprga predict`: a row of answers for each row of a file."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from mlprga.cli.answers import writer_for
from mlprga.cli.arguments import decision_settings, model_file
from mlprga.cli.folder import refuse_to_replace
from mlprga.cli.saved_model import SavedModel
from mlprga.estimators.new_rows import ParsedRows
from mlprga.tables.columns.cells import as_text
from mlprga.tables.columns.frames import columns_named
from mlprga.tables.columns.inference import IDENTIFYING
from mlprga.tables.files.reading import find_column

_DIGITS = 6


def run(options: Namespace) -> None:
    """Write each row's line number, ids, prediction, any interval and reasons, and a note."""
    model_path = model_file(options.model)
    if options.out:
        refuse_to_replace([options.out], [options.data, model_path], options.overwrite)
    write = writer_for(options.out)
    saved = SavedModel(model_path)
    model = saved.estimator.set_params(verbose=options.verbose)
    _apply_options(options, model)
    cells = saved.read_file(options)
    ids = _id_columns(options, saved, cells.frame)
    parsed = saved.parse(cells)

    exposure = saved.exposure_keyword(parsed, options.exposure)
    if hasattr(model, "classes_"):
        answers = _classes(model, parsed)
    else:
        values = _rounded(model.predict(parsed, **exposure), saved.target_spreads())
        answers = _as_columns(_prediction_names(model), values)
    if options.interval is not None:
        ends = model.predict_interval(parsed, options.interval, **exposure)
        answers |= _intervals(model, _rounded(ends, saved.target_spreads()[:, None]))
    if options.explain is not None:
        answers |= _reasons(model, parsed, options.explain)
    answers["note"] = parsed.rows.notes()
    table = {cells.frame.index.name or "row": cells.frame.index.to_numpy()}
    for name in ids:
        is_taken = name in table or name in answers
        table[f"{name} (id)" if is_taken else str(name)] = cells.frame[name].array
    write(pd.DataFrame(table | answers, copy=False))


def _apply_options(options: Namespace, model: Any) -> None:
    """Refuse options that do not suit the model, and give it any threshold or costs."""
    has_classes = hasattr(model, "classes_")
    settings = decision_settings(options)
    if settings and not has_classes:
        raise ValueError(
            "A threshold and costs are for classes, and this model predicts a quantity."
        )
    if options.interval is not None and has_classes:
        raise ValueError(
            "--interval is for a quantity, and this model predicts classes: "
            "see their probabilities."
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


def _id_columns(options: Namespace, saved: SavedModel, frame: pd.DataFrame) -> list[Any]:
    """Return the columns to carry along, in the file's order: training's ids, and any of --id."""
    known = [name for name, reason in saved.estimator.left_out_.items() if reason in IDENTIFYING]
    known += saved.layout.get("ids", [])
    found = columns_named(frame, known)
    if known and not found and not options.id:
        warnings.warn(
            f"The file has no {known[0]!r} to carry along. If another column is the id, add --id.",
            stacklevel=1,
        )
    asked_for = [find_column(frame, name) for name in options.id]
    wanted = {*frame.columns[list(found.values())], *asked_for}
    return [name for name in frame.columns if name in wanted]


def _suffixes(model: Any) -> dict[Any, str]:
    """Return for each target what the names of its columns of answers end in."""
    return {name: f"({name})" for name in getattr(model, "target_names_", ())} or {None: ""}


def _as_columns(names: list[str], values: np.ndarray) -> dict[str, Any]:
    """Name the columns of an array that has a row for each of the file's."""
    return dict(zip(names, values.reshape(len(values), -1).T, strict=True))


def _rounded(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Keep six digits of each value, or of its target's spread if that is less; and all whole ones.

    So 1,000,000.37 keeps its decimals, if the target varies only in those.
    """
    sizes = np.minimum(np.abs(values), spreads).clip(min=1e-200)
    scales = 10 ** (_DIGITS - 1 - np.floor(np.log10(sizes))).clip(min=0)
    return np.round(values * scales) / scales


def _prediction_names(model: Any) -> list[str]:
    return [f"prediction{suffix}" for suffix in _suffixes(model).values()]


def _classes(model: Any, parsed: ParsedRows) -> dict[str, Any]:
    probabilities = model.predict_proba(parsed)
    labels = model.classes_
    if hasattr(model, "target_names_"):
        labels = [f"{name}={model.positive_class_}" for name in model.target_names_]
    rounded = _as_columns([f"p({label})" for label in labels], probabilities.round(_DIGITS))
    return _as_columns(_prediction_names(model), model.classes_for(probabilities)) | rounded


def _intervals(model: Any, ends: np.ndarray) -> dict[str, Any]:
    names = [f"{end}{suffix}" for suffix in _suffixes(model).values() for end in ("low", "high")]
    return _as_columns(names, ends)


def _reasons(model: Any, parsed: ParsedRows, count: int) -> dict[str, Any]:
    """Return each row's largest effects, each beside its column's name and cell."""
    columns: dict[str, Any] = {}
    cells = parsed.rows.frame[list(model.column_kinds())]
    for target, suffix in _suffixes(model).items():
        effects = model.explain(parsed, target)[list(cells)].to_numpy()
        largest_first = np.argsort(-np.abs(effects), axis=1, kind="stable")
        for rank, chosen in enumerate(largest_first.T[:count], 1):
            places = list(enumerate(chosen))
            columns[f"reason_{rank}{suffix}"] = [_reason(cells, *place) for place in places]
            columns[f"effect_{rank}{suffix}"] = [
                float(f"{effects[place]:.{_DIGITS}g}") for place in places
            ]
    return columns


def _reason(cells: pd.DataFrame, row: int, column: int) -> str:
    cell = cells.iat[row, column]
    text = "(missing)" if pd.isna(cell) or cell == "" else as_text(cell)
    return f"{cells.columns[column]} = {text}"
