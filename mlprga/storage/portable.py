"""What an exported model takes and gives. The portable one takes no text, so here are its codes, without Keras."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns import categories
from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn, all_categories
from mlprga.tables.columns.cells import Texts, distinct_texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.dates import read_dates
from mlprga.tables.columns.kinds import Column, DateColumn, NumberColumn
from mlprga.tables.columns.numbers import read_numbers
from mlprga.tables.columns.sparse import unpacked
from mlprga.tables.columns.texts import TextColumn, terms_of
from mlprga.tables.columns.vocabulary import HASH_KEY, Vocabulary
from mlprga.tables.encodings.schema import Schema

GAP, UNKNOWN, FIRST_CODE = 0, 1, 2  # as in Keras's own lookups
_NAMES_OF_OPERATIONS = (  # that Keras gives to the model's own, and will not have twice
    r"(add|argmax|cast|classes|clip|concatenate|cos|divide|embedding|ensemble|equal|floor|get_item|greater"
    r"|hashing|integer_lookup|log|max|maximum|minimum|mlp|multiply|not_equal|rescaling|sin|sparse_scores|sqrt|stack"
    r"|string_lookup|subtract|sum|take|text_vectorization|true_divide|where)(_\d+)?"
    r"|(column_scale|class_factors)(_in|_out)?"
)


class Answers(NamedTuple):
    """What the model's outputs stand for. A regressor has no classes."""

    classes: np.ndarray | None = None
    class_factors: np.ndarray | None = None  # (classes,), or for several labels perhaps (labels, 2)
    target_names: list[Any] | None = None


def input_names(schema: Schema) -> dict[Any, str]:
    """A SavedModel takes only plain identifiers."""
    names: dict[Any, str] = {}
    for place, column in enumerate(schema.columns):
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", str(column.name), flags=re.ASCII))
        is_taken = name.lower() in map(str.lower, names.values()) or re.fullmatch(
            _NAMES_OF_OPERATIONS, name
        )
        names[column.name] = f"{name}_column_{place}" if is_taken else name
    return names


def coded_values(column: CategoryColumn | ManyCategoriesColumn) -> Vocabulary:
    """Those that have a code. The rare ones share that of an unknown one."""
    coded = all_categories(column)
    return coded.vocabulary.take(np.arange(coded.n_categories))


def with_codes_from(schema: Schema, frame: pd.DataFrame) -> Schema:
    """Where the schema knows a column's categories only by their hashes, with the texts that the frame has for them."""
    columns = list(schema.columns)
    for place, column in enumerate(columns):
        if (
            isinstance(column, CategoryColumn | ManyCategoriesColumn)
            and all_categories(column).vocabulary.is_private
        ):
            coded = all_categories(column)
            coded = replace(
                coded,
                vocabulary=coded.vocabulary.with_texts_from(distinct_texts(frame[column.name])[1]),
            )
            columns[place] = (
                replace(column, every=coded) if isinstance(column, ManyCategoriesColumn) else coded
            )
    return replace(schema, columns=tuple(columns))


def warn_of_codes(schema: Schema, path: Path) -> None:
    """That the JSON file lists what no other file does, or that it cannot."""
    columns = (
        each for each in schema.columns if isinstance(each, CategoryColumn | ManyCategoriesColumn)
    )
    private = {
        repr(column.name): values.texts or [""]
        for column in columns
        if (values := coded_values(column)).is_private and len(values)
    }
    sentences = []
    if listed := [name for name, texts in private.items() if any(texts)]:
        sentences.append(
            f"{path} lists the values of {', '.join(listed)} in the clear, since a program needs them to find "
            "their codes. Guard it as you do the table."
        )
    if hashed := [name for name, texts in private.items() if not all(texts)]:
        sentences.append(
            f"A saved model knows the values of {', '.join(hashed)} only by their hashes, which {path} has under "
            "'hashed_codes'. To list the values themselves, give the training table as X (on the command line, --data)."
        )
    if sentences:
        warnings.warn(" ".join(sentences), stacklevel=5)


def inputs_of(
    schema: Schema, frame: pd.DataFrame, conventions: Conventions
) -> dict[str, np.ndarray]:
    names, context = input_names(schema), Context(frame, conventions)
    return {
        names[column.name]: _input(column, frame[column.name], context) for column in schema.columns
    }


def _input(column: Column, values: pd.Series, context: Context) -> np.ndarray:
    if isinstance(column, NumberColumn):
        return read_numbers(values, column.spelling, context).astype("f4")
    if isinstance(
        column, DateColumn
    ):  # one float32 could not tell the hour of a day in this century
        seconds = (
            read_dates(values, column.spelling, context).to_numpy() - np.datetime64(0, "s")
        ) / np.timedelta64(1, "s")
        return np.column_stack(np.divmod(seconds, 86_400)).astype("f4")
    if isinstance(column, CategoryColumn | ManyCategoriesColumn):
        coded = all_categories(column)
        positions = coded.positions(values)
        is_known = (positions >= 0) & (positions < coded.n_categories)
        return np.select(
            [is_known, positions == categories.GAP], [positions + FIRST_CODE, GAP], UNKNOWN
        ).astype("i4")
    if isinstance(column, TextColumn):
        return _term_codes(column, Texts.of(values))
    return unpacked(values).toarray().astype("f4")


def _term_codes(column: TextColumn, texts: Texts) -> np.ndarray:
    codes = {term: code for code, term in enumerate(column.terms, FIRST_CODE)}
    rows = [
        [codes.get(term, UNKNOWN) for term in terms_of(text, column.by_character)]
        for text in texts.distinct.to_pylist()
    ]
    padded = np.full((len(rows) + 1, max([1, *map(len, rows)])), GAP, "i4")  # the last is for a gap
    for out, row in zip(padded, rows, strict=False):
        out[: len(row)] = row
    return padded[texts.codes]


def description(schema: Schema, answers: Answers) -> dict[str, Any]:
    """The content of the JSON file beside a portable model."""
    names = input_names(schema)
    inputs = {
        names[column.name]: {"column": str(column.name), **_meaning(column)}
        for column in schema.columns
    }
    classes = None if answers.classes is None else list(map(str, answers.classes))
    return {
        "inputs": inputs,
        "classes": classes,
        "targets": answers.target_names and list(map(str, answers.target_names)),
    }


def _meaning(column: Column) -> dict[str, Any]:
    if isinstance(column, NumberColumn):
        unit = "a fraction, so 0.45 for 45%" if column.spelling.symbol == "%" else "a number"
        return {"dtype": "float32", "shape": [], "holds": f"{unit}; NaN for a gap"}
    if isinstance(column, DateColumn):
        return {
            "dtype": "float32",
            "shape": [2],
            "holds": "days since 1970, and seconds since midnight (UTC); NaN for a gap",
        }
    if isinstance(column, CategoryColumn | ManyCategoriesColumn):
        return {
            "dtype": "int32",
            "shape": [],
            "holds": "a category's code",
            **_codes_of(coded_values(column)),
        }
    if isinstance(column, TextColumn):
        unit = "character" if column.by_character else "word"
        holds = (
            f"the code of each {unit}, and of each pair of neighbours joined by a space, then gaps up to any length; "
            "first lower the letters A to Z and remove ASCII punctuation"
        )
        return {"dtype": "int32", "shape": [None], "holds": holds, **_codes(column.terms)}
    return {"dtype": "float32", "shape": [len(column.weights)], "holds": "a row of the matrix"}


def _codes_of(vocabulary: Vocabulary) -> dict[str, Any]:
    texts = vocabulary.texts or ("",) * len(vocabulary)
    pairs = enumerate(zip(texts, vocabulary.hashes[:, 0].tolist(), strict=True), FIRST_CODE)
    if hashed := {str(hashed): code for code, (text, hashed) in pairs if not text}:
        how = f"SipHash-2-4 of the text in UTF-8, with the key {HASH_KEY}, modulo 2**62"
        return _codes(texts) | {"hash": how, "hashed_codes": hashed}
    return _codes(texts)


def _codes(texts: tuple[str, ...]) -> dict[str, Any]:
    return {
        "gap": GAP,
        "unknown": UNKNOWN,
        "codes": {text: code for code, text in enumerate(texts, FIRST_CODE) if text},
    }
