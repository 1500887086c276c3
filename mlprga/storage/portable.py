"""The inputs and outputs of an exported model, described without importing Keras.

A portable model takes no text: a category or a term comes as its code. This module gives a table's
cells those codes, and lists them for the JSON file that goes beside the model.
"""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import (
    GAP,
    CategoricalColumn,
    ManyCategoriesColumn,
    all_categories,
)
from mlprga.tables.columns.cells import Texts, distinct_texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.dates import read_dates
from mlprga.tables.columns.kinds import Column, DateColumn, NumberColumn
from mlprga.tables.columns.numbers import read_numbers
from mlprga.tables.columns.sparse import unpacked
from mlprga.tables.columns.texts import TextColumn, terms_of
from mlprga.tables.columns.vocabulary import HASH_KEY, Vocabulary
from mlprga.tables.encodings.schema import Schema

# The codes are numbered as in Keras's own lookup layers.
_GAP_CODE = 0
_UNKNOWN_CODE = 1
FIRST_CODE = 2
# The names that the model's own layers and operations get. Keras will not have a name twice.
_RESERVED_NAMES = (
    r"(add|argmax|cast|classes|clip|concatenate|cos|divide|embedding|ensemble|equal|floor|get_item"
    r"|greater|hashing|integer_lookup|log|max|maximum|minimum|mlp|multiply|not_equal|rescaling|sin"
    r"|sparse_scores|sqrt|stack|string_lookup|subtract|sum|take|text_vectorization|true_divide"
    r"|where)(_\d+)?"
    r"|(column_scale|class_factors)(_in|_out)?"
)


class OutputMeaning(NamedTuple):
    """What an exported model's outputs stand for. A regressor has no classes."""

    classes: np.ndarray | None = None
    # What the probabilities are multiplied by to choose a class. The shape is (classes,), or for
    # several labels perhaps (labels, 2).
    class_factors: np.ndarray | None = None
    target_names: list[Any] | None = None


def input_names(schema: Schema) -> dict[Any, str]:
    """Return the name of each column's input: a unique, plain identifier, as a SavedModel needs."""
    names: dict[Any, str] = {}
    for place, column in enumerate(schema.columns):
        name = re.sub(r"\W", "_", str(column.name), flags=re.ASCII)
        name = name if name[:1].isalpha() else f"x{name}"
        if name.lower() in map(str.lower, names.values()) or re.fullmatch(_RESERVED_NAMES, name):
            name += f"_column_{place}"
        names[column.name] = name
    return names


def coded_values(column: CategoricalColumn) -> Vocabulary:
    """Return the values that have a code of their own. Rare ones get that of an unknown value."""
    categories = all_categories(column)
    return categories.vocabulary.take(np.arange(categories.n_categories))


def with_codes_from(schema: Schema, frame: pd.DataFrame) -> Schema:
    """Return the schema with the frame's texts for the categories that it knows only by hash."""
    columns = list(schema.columns)
    for place, column in enumerate(columns):
        if isinstance(column, CategoricalColumn) and all_categories(column).vocabulary.is_private:
            _, texts = distinct_texts(frame[column.name])
            every = all_categories(column)
            every = replace(every, vocabulary=every.vocabulary.with_texts_from(texts))
            if isinstance(column, ManyCategoriesColumn):
                columns[place] = replace(column, every=every)
            else:
                columns[place] = every
    return replace(schema, columns=tuple(columns))


def warn_of_codes(schema: Schema, path: Path) -> None:
    """Warn if the JSON file at `path` lists private categories in the clear, or only by hash."""
    private_texts = {}  # by the column's quoted name; a text that is not known is ""
    for column in schema.columns:
        values = coded_values(column) if isinstance(column, CategoricalColumn) else None
        if values and values.is_private:
            private_texts[repr(column.name)] = values.texts or ("",)
    sentences = []
    if listed := [name for name, texts in private_texts.items() if any(texts)]:
        sentences.append(
            f"{path} lists the values of {', '.join(listed)} in the clear, since a program needs "
            "them to find their codes. Guard it as you do the table."
        )
    if hashed := [name for name, texts in private_texts.items() if not all(texts)]:
        sentences.append(
            f"A saved model knows the values of {', '.join(hashed)} only by their hashes, which "
            f"{path} has under 'hashed_codes'. To list the values themselves, give the training "
            "table as X (on the command line, --data)."
        )
    if sentences:
        warnings.warn(" ".join(sentences), stacklevel=5)


def inputs_of(
    schema: Schema, frame: pd.DataFrame, conventions: Conventions
) -> dict[str, np.ndarray]:
    """Return the arrays that a portable model takes for these rows, by the inputs' names."""
    names = input_names(schema)
    context = Context(frame, conventions)
    return {
        names[column.name]: _input_of(column, frame[column.name], context)
        for column in schema.columns
    }


def _input_of(column: Column, values: pd.Series, context: Context) -> np.ndarray:
    """Return one column's array, as `_describe_input` describes it."""
    if isinstance(column, NumberColumn):
        return read_numbers(values, column.spelling, context).astype("f4")
    if isinstance(column, DateColumn):
        dates = read_dates(values, column.spelling, context).to_numpy()
        seconds = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        # Days and seconds apart: one float32 could not tell the hour of a day in this century.
        return np.column_stack(np.divmod(seconds, 86_400)).astype("f4")
    if isinstance(column, CategoricalColumn):
        categories = all_categories(column)
        positions = categories.positions(values)
        codes = np.where(categories.has_own_input(positions), positions + FIRST_CODE, _UNKNOWN_CODE)
        return np.where(positions == GAP, _GAP_CODE, codes).astype("i4")
    if isinstance(column, TextColumn):
        return _term_codes(column, Texts.of(values))
    return unpacked(values).toarray().astype("f4")


def _term_codes(column: TextColumn, texts: Texts) -> np.ndarray:
    """Return the codes of each row's terms, padded with gaps to the length of the longest."""
    code_of = {term: code for code, term in enumerate(column.terms, FIRST_CODE)}
    rows = [
        [code_of.get(term, _UNKNOWN_CODE) for term in terms_of(text, column.by_character)]
        for text in [*texts.distinct.to_pylist(), ""]  # a gap, with the code −1, is the last
    ]
    padded = np.full((len(rows), max(1, *map(len, rows))), _GAP_CODE, "i4")
    for place, row in enumerate(rows):
        padded[place, : len(row)] = row
    return padded[texts.codes]


def description(schema: Schema, answers: OutputMeaning) -> dict[str, Any]:
    """Return the content of the JSON file that goes beside a portable model."""
    names = input_names(schema)
    return {
        "inputs": {
            names[column.name]: {"column": str(column.name), **_describe_input(column)}
            for column in schema.columns
        },
        "classes": None if answers.classes is None else list(map(str, answers.classes)),
        "targets": answers.target_names and list(map(str, answers.target_names)),
    }


def _describe_input(column: Column) -> dict[str, Any]:
    if isinstance(column, NumberColumn):
        unit = "a fraction, so 0.45 for 45%" if column.spelling.symbol == "%" else "a number"
        return {"dtype": "float32", "shape": [], "holds": f"{unit}; NaN for a gap"}
    if isinstance(column, DateColumn):
        holds = "days since 1970, and seconds since midnight (UTC); NaN for a gap"
        return {"dtype": "float32", "shape": [2], "holds": holds}
    if isinstance(column, CategoricalColumn):
        codes = _category_codes(coded_values(column))
        return {"dtype": "int32", "shape": [], "holds": "a category's code", **codes}
    if isinstance(column, TextColumn):
        holds = (
            f"the code of each {'character' if column.by_character else 'word'}, "
            "and of each pair of neighbours joined by a space, then gaps up to any length; "
            "first lower the letters A to Z and remove ASCII punctuation"
        )
        return {"dtype": "int32", "shape": [None], "holds": holds, **_list_codes(column.terms)}
    return {"dtype": "float32", "shape": [len(column.weights)], "holds": "a row of the matrix"}


def _category_codes(vocabulary: Vocabulary) -> dict[str, Any]:
    """List each category's code under its text or, where that is not known, under its hash."""
    texts = vocabulary.texts or ("",) * len(vocabulary)
    hashed_codes = {
        str(vocabulary.hashes[place, 0]): place + FIRST_CODE
        for place, text in enumerate(texts)
        if not text
    }
    if not hashed_codes:
        return _list_codes(texts)
    method = f"SipHash-2-4 of the text in UTF-8, with the key {HASH_KEY}, modulo 2**62"
    return _list_codes(texts) | {"hash": method, "hashed_codes": hashed_codes}


def _list_codes(texts: tuple[str, ...]) -> dict[str, Any]:
    codes = {text: code for code, text in enumerate(texts, FIRST_CODE) if text}
    return {"gap": _GAP_CODE, "unknown": _UNKNOWN_CODE, "codes": codes}
