"""One Keras model from the raw columns to the answer, of stock layers and operations."""

import os
import re
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from mlprga.networks.keras_layers import fixed_product
from mlprga.networks.keras_models import per_column, through
from mlprga.networks.keras_settings import stock_settings
from mlprga.storage.fitted import Fitted
from mlprga.tables.atomic import replacing
from mlprga.tables.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns import EPOCH, Column, DateColumn, NumberColumn
from mlprga.tables.scaling import FARTHEST
from mlprga.tables.sparse import SparseColumn
from mlprga.tables.texts import TextColumn

_DAY = 86_400.0
_NO_TEXT = "\x1funknown"  # in place of Keras's "[UNK]", which a category or a class may be called
_NAMES_OF_OPERATIONS = (  # that Keras gives to the model's own, and will not have twice
    r"(add|argmax|cast|classes|clip|concatenate|divide|embedding|ensemble|floor|get_item|isnan|mlp|mod|multiply"
    r"|sparse_scores|rescaling|stack|string_lookup|subtract|true_divide|where|log1p|maximum|sqrt|sum|take|text_vectorization)(_\d+)?|(column_scale|class_factors)(_in|_out)?"
)


@stock_settings()
def export_keras(
    fitted: Fitted, model: keras.Model, classes: np.ndarray | None, path: str | os.PathLike[str]
) -> dict[Any, str]:
    """`model` is the ensemble, over the encoder's outputs. Returns each column's name among the inputs."""
    schema, encoder, class_factors = fitted.schema, fitted.encoder, fitted.class_factors
    if Path(path).suffix != ".keras":
        raise ValueError(f"Keras needs a file name that ends in .keras; got {path}.")
    inputs, blocks = {}, []
    names = _input_names([column.name for column in schema.columns])
    for column, name in zip(schema.columns, names.values(), strict=True):
        dtype = {"category": "string", "text": "string", "sparse": "float32"}.get(column.kind, "float64")
        inputs[name] = values = keras.Input(
            (schema.sparse_width,) if schema.sparse_width else (), dtype=dtype, name=name
        )
        blocks.append(_encoded(column, values, column.name in schema.flagged))
    matrix = ops.concatenate(blocks, axis=1)
    centred = layers.Rescaling(1.0, (-encoder.centre).tolist())(matrix)
    filled = ops.where(ops.isnan(centred), (encoder.fill - encoder.centre)[None], centred)
    predictions = model(ops.clip(through(per_column("column_scale", encoder.scale), filled), -FARTHEST, FARTHEST))
    outputs = (
        {"value": predictions[:, 0]}
        if classes is None
        else {"probabilities": predictions, "label": _label(predictions, classes, class_factors)}
    )
    with replacing(path) as draft:
        keras.Model(inputs, outputs, name="mlprga").save(draft)
    return names


def _input_names(columns: list[Any]) -> dict[Any, str]:
    """A SavedModel takes only plain identifiers."""
    names: dict[Any, str] = {}
    for place, column in enumerate(columns):
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", str(column), flags=re.ASCII))
        is_taken = name.lower() in map(str.lower, names.values()) or re.fullmatch(_NAMES_OF_OPERATIONS, name)
        names[column] = f"{name}_column_{place}" if is_taken else name
    return names


def _encoded(column: Column, values: Any, flagged: bool) -> Any:
    """As `Schema.encode`: float32, with NaN for gaps."""
    if isinstance(column, CategoryColumn):
        block = _one_hot(column, values)
    elif isinstance(column, ManyCategoriesColumn):
        by_value = _looked_up(column.every, values, column.table, unknown=column.table[-1])
        block = ops.concatenate([_one_hot(column.common, values), by_value], axis=1)
    elif isinstance(column, TextColumn):
        block = _of_terms(column, values)
    elif isinstance(column, SparseColumn):
        scores = [fixed_product(column.weights, "sparse_scores")(values)] if column.labels else []
        block = ops.concatenate([ops.take(values, column.kept.tolist(), axis=1), *scores], axis=1)
    else:
        parts = (
            [(values - column.origin) / column.unit]
            if isinstance(column, NumberColumn)
            else _date_parts(column, values)
        )
        block = ops.cast(ops.stack(parts, axis=1), "float32")
    return ops.concatenate([block, ops.cast(ops.isnan(block[:, :1]), "float32")], axis=1) if flagged else block


def _one_hot(column: CategoryColumn, values: Any) -> Any:
    table = column.rows_by_slot()
    return _looked_up(column, values, table, unknown=table[-2 if column.has_rare else -1])


def _looked_up(column: CategoryColumn, values: Any, table: np.ndarray, unknown: np.ndarray) -> Any:
    """`table` has a row for each category, and a last one for a gap."""
    # The lookup gives 0 for an empty text, 1 for an unknown one, and then the categories and words such as "null".
    gap_words, gap = column.gap_words(), table[-1]
    slots = layers.StringLookup(vocabulary=[*column.categories, *gap_words], mask_token="", oov_token=_NO_TEXT)(values)
    return _embedded(slots, np.vstack([gap, unknown, table[: len(column.categories)], *[gap] * len(gap_words)]))


def _of_terms(column: TextColumn, values: Any) -> Any:
    split = "character" if column.by_character else "whitespace"
    slots = layers.TextVectorization(split=split, ngrams=2, vocabulary=list(column.terms))(values)
    # A row for padding, one for an unknown term, and then the terms'. The last column counts them.
    rows = np.zeros((2 + len(column.terms), len(column.labels) + 2), "f4")
    rows[2:, :-1], rows[1:, -1] = np.column_stack([column.weights, np.square(column.rarity)]), 1
    sums = ops.sum(_embedded(slots, rows), axis=1)
    return ops.concatenate([sums[:, :-2] / ops.sqrt(ops.maximum(sums[:, -2:-1], 1.0)), ops.log1p(sums[:, -1:])], axis=1)


def _embedded(slots: Any, rows: np.ndarray) -> Any:
    embedding = layers.Embedding(*rows.shape, embeddings_initializer="zeros", trainable=False)
    embedding.build()
    embedding.set_weights([rows])
    return embedding(slots)


def _date_parts(column: DateColumn, seconds: Any) -> list[Any]:
    """From seconds since 1970. The month is by Hinnant's civil_from_days, in a year that starts in March."""
    days = ops.floor(seconds / _DAY)
    of_era = ops.mod(days + 719_468, 146_097)
    year = ops.floor(
        (of_era - ops.floor(of_era / 1460) + ops.floor(of_era / 36_524) - ops.floor(of_era / 146_096)) / 365
    )
    of_year = of_era - (365 * year + ops.floor(year / 4) - ops.floor(year / 100))
    parts = {
        "month": ops.mod(ops.floor((5 * of_year + 2) / 153) + 2, 12) + 1,
        "day_of_week": ops.mod(days + 3, 7),
        "hour": ops.floor((seconds - days * _DAY) / 3600),
    }
    return [(seconds - EPOCH.timestamp()) / _DAY - column.origin, *(parts[part] for part in column.parts)]


def _label(probabilities: Any, classes: np.ndarray, class_factors: np.ndarray | None) -> Any:
    favoured = (
        probabilities if class_factors is None else through(per_column("class_factors", class_factors), probabilities)
    )
    names = layers.StringLookup(
        vocabulary=[str(label) for label in classes], num_oov_indices=0, oov_token=_NO_TEXT, invert=True, name="classes"
    )
    return names(ops.argmax(favoured, axis=1))
