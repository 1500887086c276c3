"""One Keras model from the raw columns to the answer, of stock layers and operations."""

import os
import re
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from mlprga.networks.keras_models import per_column, through
from mlprga.networks.keras_settings import stock_settings
from mlprga.storage.fitted import Fitted
from mlprga.tables.atomic import replacing
from mlprga.tables.categories import CategoryColumn
from mlprga.tables.columns import EPOCH, Column, DateColumn, NumberColumn
from mlprga.tables.scaling import FARTHEST

_DAY = 86_400.0
_NO_TEXT = "\x1funknown"  # in place of Keras's "[UNK]", which a category or a class may be called
_NAMES_OF_OPERATIONS = (  # that Keras gives to the model's own, and will not have twice
    r"(add|argmax|cast|classes|clip|concatenate|divide|embedding|ensemble|floor|get_item|isnan|mlp|mod|multiply"
    r"|rescaling|stack|string_lookup|subtract|true_divide|where)(_\d+)?|(column_scale|class_factors)(_in|_out)?"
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
        dtype = "string" if isinstance(column, CategoryColumn) else "float64"
        inputs[name] = values = keras.Input((), dtype=dtype, name=name)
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
    else:
        parts = (
            [(values - column.origin) / column.unit]
            if isinstance(column, NumberColumn)
            else _date_parts(column, values)
        )
        block = ops.cast(ops.stack(parts, axis=1), "float32")
    return ops.concatenate([block, ops.cast(ops.isnan(block[:, :1]), "float32")], axis=1) if flagged else block


def _one_hot(column: CategoryColumn, values: Any) -> Any:
    # The lookup gives 0 for an empty text, 1 for an unknown one, and then the categories and words such as "null".
    gap_words = column.gap_words()
    slots = layers.StringLookup(vocabulary=[*column.categories, *gap_words], mask_token="", oov_token=_NO_TEXT)(values)
    table = column.rows_by_slot()
    gap, unknown = table[-1], table[-2 if column.has_rare else -1]
    rows = np.vstack([gap, unknown, table[: len(column.categories)], *[gap] * len(gap_words)])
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
