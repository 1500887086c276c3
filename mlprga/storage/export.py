"""One Keras model from the raw columns to the answer, of stock layers and operations.

The portable kind has no strings and no float64, and only operations that TFLite and ONNX have.
"""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from mlprga.atomic import replacing
from mlprga.networks.keras_layers import fixed_product, holding
from mlprga.networks.keras_models import fits_float32, from_ensemble, per_column, through
from mlprga.networks.keras_settings import stock_settings
from mlprga.storage.fitted import Fitted
from mlprga.storage.portable import (
    FIRST_CODE,
    Answers,
    coded_values,
    description,
    input_names,
    warn_of_codes,
)
from mlprga.tables.columns.categories import (
    GAP,
    CategoryColumn,
    ManyCategoriesColumn,
    all_categories,
)
from mlprga.tables.columns.kinds import EPOCH, RADIANS_A_DAY, Column, DateColumn, NumberColumn
from mlprga.tables.columns.sparse import SparseColumn
from mlprga.tables.columns.texts import TextColumn
from mlprga.tables.columns.vocabulary import HASH_KEY, N_HASHES, NOT_FOUND, hash_of
from mlprga.tables.encodings.scaling import FARTHEST
from mlprga.tables.encodings.training_range import TrainingRange

_DAY = 86_400.0
_NO_TEXT = "\x1funknown"  # in place of Keras's "[UNK]", which a category or a class may be called
_FARTHEST_ORIGIN = (
    1e5  # in standard deviations; float32 rounds a value that far out by under a hundredth of one
)


@stock_settings()
def export_keras(
    fitted: Fitted,
    model: keras.Model,
    answers: Answers,
    path: str | os.PathLike[str],
    portable: bool,
) -> dict[Any, str]:
    """`model` is the ensemble, over the encoder's outputs. Returns each column's name among the inputs."""
    schema, encoder, names = fitted.schema, fitted.encoder, input_names(fitted.schema)
    if Path(path).suffix != ".keras":
        raise ValueError(f"Keras needs a file name that ends in .keras; got {path}.")
    if portable:
        model = _in_float32(fitted, model)
    inputs = {
        names[column.name]: _input(column, names[column.name], portable)
        for column in schema.columns
    }
    blocks = [
        _encoded(column, inputs[names[column.name]], column.name in schema.flagged)
        for column in schema.columns
    ]
    matrix = ops.concatenate(blocks, axis=1)
    filled = _within_range(
        ops.where(_is_gap(matrix), encoder.fill[None], matrix), fitted.training_range
    )
    centred = layers.Rescaling(1.0, (-encoder.centre).tolist())(filled)
    predictions = model(
        ops.clip(through(per_column("column_scale", encoder.scale), centred), -FARTHEST, FARTHEST)
    )
    if answers.classes is None:
        outputs = {"value": predictions if answers.target_names else predictions[:, 0]}
    else:
        outputs = {"probabilities": predictions, "label": _label(predictions, answers, portable)}
    if portable:  # TFLite's converter passes the inputs as a list, which Keras takes only if their names are in order
        inputs = dict(sorted(inputs.items()))
    with replacing(path) as draft:
        keras.Model(inputs, outputs, name="mlprga").save(draft)
    if portable:
        with replacing(Path(path).with_suffix(".json")) as draft:
            draft.write_text(
                json.dumps(description(schema, answers), indent=1, ensure_ascii=False), "utf-8"
            )
        warn_of_codes(schema, Path(path).with_suffix(".json"))
    return names


def _in_float32(fitted: Fitted, model: keras.Model) -> keras.Model:
    schema, units = fitted.schema, fitted.target_units
    scales = fitted.encoder.scale[[span.start for span in schema.spans]]
    blurred = [
        repr(column.name)
        for column, scale in zip(schema.columns, scales, strict=True)
        if isinstance(column, NumberColumn)
        and abs(column.origin / column.unit) * scale > _FARTHEST_ORIGIN
    ]
    if blurred:
        raise ValueError(
            f"A portable model takes float32, which cannot tell the values of {', '.join(blurred)} apart. "
            "Subtract a typical value from the column, or give it as a date, and train again."
        )
    if units is None or fits_float32(units):
        return model
    warnings.warn(
        "A portable model answers in float32, which keeps only seven digits of this target.",
        stacklevel=5,
    )
    return from_ensemble(fitted.ensemble, units, needs_float32=True)


def _within_range(matrix: Any, seen: TrainingRange) -> Any:
    """A Keras file is JSON, which has no infinity."""
    lowest, highest = np.nan_to_num([seen.lowest, seen.highest])
    return ops.minimum(ops.maximum(matrix, lowest[None]), highest[None])


def _input(column: Column, name: str, portable: bool) -> Any:
    if isinstance(column, SparseColumn):
        return keras.Input((len(column.weights),), dtype="float32", name=name)
    has_text = column.kind in ("category", "text")
    if not portable:
        return keras.Input((), dtype="string" if has_text else "float64", name=name)
    shapes: dict[str, tuple[Any, ...]] = {"date": (2,), "text": (None,)}
    return keras.Input(
        shapes.get(column.kind, ()), dtype="int32" if has_text else "float32", name=name
    )


def _is_gap(values: Any) -> Any:
    """TFLite has no `isnan`."""
    return ops.not_equal(values, values)


def _encoded(column: Column, values: Any, flagged: bool) -> Any:
    """As `Schema.encode`: float32, with NaN for gaps."""
    if isinstance(column, CategoryColumn | ManyCategoriesColumn):
        block = _of_category(column, values)
    elif isinstance(column, TextColumn):
        block = _of_terms(column, values)
    elif isinstance(column, SparseColumn):
        scores = [fixed_product(column.weights, "sparse_scores")(values)] if column.labels else []
        block = ops.concatenate([ops.take(values, column.kept.tolist(), axis=1), *scores], axis=1)
    else:
        is_number = isinstance(column, NumberColumn)
        parts = (
            [(values - column.origin) / column.unit] if is_number else _date_parts(column, values)
        )  # type: ignore[arg-type, union-attr]
        block = ops.cast(ops.stack(parts, axis=1), "float32")
    return (
        ops.concatenate([block, ops.cast(_is_gap(block[:, :1]), "float32")], axis=1)
        if flagged
        else block
    )


def _of_category(column: CategoryColumn | ManyCategoriesColumn, values: Any) -> Any:
    """A table has a row for each code: a gap, an unknown text, and then the categories."""
    vocabulary = coded_values(column)
    table = column.inputs_at(np.array([GAP, NOT_FOUND, *range(len(vocabulary))]))
    if values.dtype != "string":
        return _embedded(values, table)
    gap_words = all_categories(column).gap_words()  # such as "null"
    if (texts := vocabulary.texts_for_a_file) is not None:
        codes = _lookup(
            layers.StringLookup, vocabulary=[*texts, *gap_words], mask_token="", oov_token=_NO_TEXT
        )(values)
    else:
        hashes = [*vocabulary.hashes[:, 0].tolist(), *map(hash_of, gap_words)]
        hashed = layers.Hashing(N_HASHES, salt=list(HASH_KEY))(values)
        codes = _lookup(layers.IntegerLookup, vocabulary=hashes, mask_token=hash_of(""))(hashed)
    return _embedded(codes, np.vstack([table, *[table[0]] * len(gap_words)]))


def _lookup(kind: Any, **settings: Any) -> Any:
    """A layer that saves only the settings that it was given. An older Keras, such as Colab's, rejects newer ones."""
    layer = kind(**settings)
    config = {
        name: value
        for name, value in layer.get_config().items()
        if name in ("name", "dtype", *settings)
    }
    vars(layer)["get_config"] = config.copy
    return layer


def _of_terms(column: TextColumn, values: Any) -> Any:
    if values.dtype == "string":
        split = "character" if column.by_character else "whitespace"
        values = layers.TextVectorization(split=split, ngrams=2, vocabulary=list(column.terms))(
            values
        )
    # A row for padding, one for an unknown term, and then the terms'. The last column counts them.
    rows = np.zeros((FIRST_CODE + len(column.terms), len(column.labels) + 2), "f4")
    rows[FIRST_CODE:, :-1], rows[1:, -1] = (
        np.column_stack([column.weights, np.square(column.rarity)]),
        1,
    )
    sums = ops.sum(_embedded(values, rows), axis=1)
    return ops.concatenate(
        [sums[:, :-2] / ops.sqrt(ops.maximum(sums[:, -2:-1], 1.0)), ops.log(sums[:, -1:] + 1.0)],
        axis=1,
    )


def _embedded(codes: Any, rows: np.ndarray) -> Any:
    embedding = layers.Embedding(*rows.shape, embeddings_initializer="zeros", trainable=False)
    return holding(embedding, 1, [rows])(codes)


def _date_parts(column: DateColumn, values: Any) -> list[Any]:
    """From seconds since 1970, or days and seconds. The month is by Hinnant's civil_from_days, in years from March."""
    days = ops.floor(values / _DAY) if values.ndim == 1 else values[:, 0]
    seconds = values - days * _DAY if values.ndim == 1 else values[:, 1]
    of_era = _remainder(days + 719_468, 146_097)
    year = _quotient(
        of_era - _quotient(of_era, 1460) + _quotient(of_era, 36_524) - _quotient(of_era, 146_096),
        365,
    )
    of_year = of_era - (365 * year + _quotient(year, 4) - _quotient(year, 100))
    month = _quotient(5 * of_year + 2, 153)
    day_of_year = _remainder(of_year + 60, 366) + 1
    parts = {
        "month": _remainder(month + 2, 12) + 1,
        "day": of_year - _quotient(153 * month + 2, 5) + 1,
        "day_of_year": day_of_year,
        "season_sine": ops.sin(RADIANS_A_DAY * day_of_year),
        "season_cosine": ops.cos(RADIANS_A_DAY * day_of_year),
        "day_of_week": _remainder(days + 3, 7),
        "hour": _quotient(ops.floor(seconds), 3600),
    }
    return [
        days - (EPOCH.timestamp() / _DAY + column.origin) + seconds / _DAY,
        *(parts[part] for part in column.parts),
    ]


def _quotient(whole: Any, divisor: int) -> Any:
    """The half keeps it right where a converter multiplies by 1 / divisor instead."""
    return ops.floor((whole + 0.5) / divisor)


def _remainder(whole: Any, divisor: int) -> Any:
    return whole - divisor * _quotient(whole, divisor)


def _label(probabilities: Any, answers: Answers, portable: bool) -> Any:
    """Portable, it is the class's place among the classes."""
    assert answers.classes is not None
    factors = (
        np.ones(len(answers.classes)) if answers.class_factors is None else answers.class_factors
    )
    if answers.target_names:
        thresholds = np.broadcast_to(
            factors[..., 0] / factors.sum(axis=-1), len(answers.target_names)
        )
        places = ops.cast(ops.greater(probabilities, thresholds[None].astype("f4")), "int32")
    else:
        favoured = through(per_column("class_factors", factors), probabilities)
        # Keras's own argmax works on the bits of its input, which neither converter can follow.
        is_best = ops.cast(ops.equal(favoured, ops.max(favoured, axis=1, keepdims=True)), "float32")
        countdown = np.arange(len(factors), 0, -1, dtype="f4")[None]
        places = ops.cast(len(factors) - ops.max(is_best * countdown, axis=1), "int32")
    if portable:
        return places
    names = [str(label) for label in answers.classes]
    settings = {"num_oov_indices": 0, "oov_token": _NO_TEXT, "invert": True, "name": "classes"}
    return _lookup(layers.StringLookup, vocabulary=names, **settings)(places)
