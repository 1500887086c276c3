"""One Keras model from the raw columns to the answer, of stock layers and operations.

The portable kind has no strings and no float64, and only operations that TFLite and ONNX have.
"""

import json
import os
import warnings
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np
from keras import layers, ops

from mlprga.atomic import replacing
from mlprga.networks.keras_layers import fixed_product, with_weights
from mlprga.networks.keras_models import fits_float32, from_ensemble, per_column, through
from mlprga.networks.keras_settings import stock_settings
from mlprga.storage.fitted import Fitted
from mlprga.storage.portable import (
    FIRST_CODE,
    OutputMeaning,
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

_DAY = 86_400.0  # in seconds
_NO_TEXT = "\x1funknown"  # in place of Keras's "[UNK]", which a category or a class may be called
# In standard deviations. Float32 rounds a value that far out by under a hundredth of one.
_FARTHEST_ORIGIN = 1e5


@stock_settings()
def export_keras(
    fitted: Fitted,
    model: keras.Model,
    answers: OutputMeaning,
    path: str | os.PathLike[str],
    portable: bool,
) -> dict[Any, str]:
    """Save one Keras model that takes the raw columns, and return the name of each one's input.

    `model` is the ensemble, which takes encoded and scaled inputs. A portable model also gets a
    JSON file beside it, which describes its inputs and outputs.
    """
    if Path(path).suffix != ".keras":
        raise ValueError(f"Keras needs a file name that ends in .keras; got {path}.")
    if portable:
        model = _in_float32(fitted, model)
    schema = fitted.schema
    names = input_names(schema)
    inputs = {
        names[column.name]: _input(column, names[column.name], portable)
        for column in schema.columns
    }
    blocks = [
        _encoded(column, inputs[names[column.name]], flagged=column.name in schema.flagged)
        for column in schema.columns
    ]
    predictions = model(_scaled(ops.concatenate(blocks, axis=1), fitted))
    if answers.classes is None:
        name = "rate" if fitted.exposure else "value"
        outputs = {name: predictions if answers.target_names else predictions[:, 0]}
    else:
        outputs = {"probabilities": predictions, "label": _label(predictions, answers, portable)}
    if portable:
        # TFLite's converter passes the inputs as a list, which Keras takes only if their names are
        # in order.
        inputs = dict(sorted(inputs.items()))
    with replacing(path) as draft:
        keras.Model(inputs, outputs, name="mlprga").save(draft)
    if portable:
        json_path = Path(path).with_suffix(".json")
        with replacing(json_path) as draft:
            draft.write_text(
                json.dumps(description(schema, answers), indent=1, ensure_ascii=False), "utf-8"
            )
        warn_of_codes(schema, json_path)
    return names


def _in_float32(fitted: Fitted, model: keras.Model) -> keras.Model:
    """Return the ensemble with a float32 output, or refuse if float32 would blur a column."""
    schema = fitted.schema
    units = fitted.target_units
    scales = fitted.encoder.scale[[span.start for span in schema.spans]]
    blurred = [
        repr(column.name)
        for column, scale in zip(schema.columns, scales, strict=True)
        if isinstance(column, NumberColumn)
        and abs(column.origin / column.unit) * scale > _FARTHEST_ORIGIN
    ]
    if blurred:
        raise ValueError(
            "A portable model takes float32, which cannot tell the values of "
            f"{', '.join(blurred)} apart. Subtract a typical value from the column, or give it as "
            "a date, and train again."
        )
    if units is None or fits_float32(units):
        return model
    warnings.warn(
        "A portable model answers in float32, which keeps only seven digits of this target.",
        stacklevel=5,
    )
    return from_ensemble(fitted.ensemble, units, needs_float32=True)


def _scaled(matrix: Any, fitted: Fitted) -> Any:
    """Fill the gaps, keep each input within the range of the training rows, and scale it."""
    encoder = fitted.encoder
    # A Keras file is JSON, which has no infinity.
    lowest, highest = np.nan_to_num([fitted.training_range.lowest, fitted.training_range.highest])
    filled = ops.where(_is_gap(matrix), encoder.fill[None], matrix)
    in_range = ops.minimum(ops.maximum(filled, lowest[None]), highest[None])
    centred = layers.Rescaling(1.0, (-encoder.centre).tolist())(in_range)
    return ops.clip(
        through(per_column("column_scale", encoder.scale), centred), -FARTHEST, FARTHEST
    )


def _input(column: Column, name: str, portable: bool) -> Any:
    """Return a column's input. A portable one takes codes for texts, and two numbers for a date."""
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
    """Find NaN without `isnan`, which TFLite lacks."""
    return ops.not_equal(values, values)


def _encoded(column: Column, values: Any, flagged: bool) -> Any:
    """Encode a column as `Schema.encode` does: in float32, with NaN for gaps.

    A `flagged` column gets one more input, which is 1 at its gaps.
    """
    if isinstance(column, CategoryColumn | ManyCategoriesColumn):
        block = _encoded_category(column, values)
    elif isinstance(column, TextColumn):
        block = _encoded_text(column, values)
    elif isinstance(column, SparseColumn):
        scores = [fixed_product(column.weights, "sparse_scores")(values)] if column.labels else []
        block = ops.concatenate([ops.take(values, column.kept.tolist(), axis=1), *scores], axis=1)
    elif isinstance(column, NumberColumn):
        block = ops.cast(ops.stack([(values - column.origin) / column.unit], axis=1), "float32")
    else:
        block = ops.cast(
            ops.stack(_date_parts(cast(DateColumn, column), values), axis=1), "float32"
        )
    if not flagged:
        return block
    return ops.concatenate([block, ops.cast(_is_gap(block[:, :1]), "float32")], axis=1)


def _encoded_category(column: CategoryColumn | ManyCategoriesColumn, values: Any) -> Any:
    """Look each value up in a table with rows for a gap, an unknown text, and the categories."""
    vocabulary = coded_values(column)
    table = column.inputs_at(np.array([GAP, NOT_FOUND, *range(len(vocabulary))]))
    if values.dtype != "string":
        return _embedded(values, table)
    gap_words = all_categories(column).gap_words()  # such as "null"
    if vocabulary.texts_for_a_file is not None:
        texts = [*vocabulary.texts_for_a_file, *gap_words]
        codes = _lookup(layers.StringLookup, vocabulary=texts, mask_token="", oov_token=_NO_TEXT)(
            values
        )
    else:  # the texts are private, so the file holds only their hashes
        hashes = [*vocabulary.hashes[:, 0].tolist(), *map(hash_of, gap_words)]
        hashed = layers.Hashing(N_HASHES, salt=list(HASH_KEY))(values)
        codes = _lookup(layers.IntegerLookup, vocabulary=hashes, mask_token=hash_of(""))(hashed)
    return _embedded(codes, np.vstack([table, *[table[0]] * len(gap_words)]))


def _lookup(kind: Any, **settings: Any) -> Any:
    """Return a lookup layer that saves only the settings that it was given.

    An older Keras, such as Colab's, rejects the settings that newer ones add.
    """
    layer = kind(**settings)
    config = {
        name: value
        for name, value in layer.get_config().items()
        if name in ("name", "dtype", *settings)
    }
    vars(layer)["get_config"] = config.copy
    return layer


def _encoded_text(column: TextColumn, values: Any) -> Any:
    """Return the scores that were learnt from a text's terms, and the logarithm of their count."""
    if values.dtype == "string":
        split = "character" if column.by_character else "whitespace"
        to_codes = layers.TextVectorization(split=split, ngrams=2, vocabulary=list(column.terms))
        values = to_codes(values)
    # There is a row for padding, one for an unknown term, and then the terms'. Summed over a text,
    # the columns give its scores, the squared length of its vector, and its number of terms.
    rows = np.zeros((FIRST_CODE + len(column.terms), len(column.labels) + 2), "f4")
    rows[FIRST_CODE:, :-1] = np.column_stack([column.weights, np.square(column.rarity)])
    rows[1:, -1] = 1
    sums = ops.sum(_embedded(values, rows), axis=1)
    scores = sums[:, :-2] / ops.sqrt(ops.maximum(sums[:, -2:-1], 1.0))
    return ops.concatenate([scores, ops.log(sums[:, -1:] + 1.0)], axis=1)


def _embedded(codes: Any, rows: np.ndarray) -> Any:
    """Replace each code by that row of a fixed table."""
    embedding = layers.Embedding(*rows.shape, embeddings_initializer="zeros", trainable=False)
    return with_weights(embedding, (1,), [rows])(codes)


def _date_parts(column: DateColumn, values: Any) -> list[Any]:
    """Return a date's inputs, from seconds since 1970, or if portable from days and seconds.

    The calendar is that of Hinnant's `civil_from_days`, whose years begin in March, and whose eras
    last 400 years.
    """
    days = ops.floor(values / _DAY) if values.ndim == 1 else values[:, 0]
    seconds = values - days * _DAY if values.ndim == 1 else values[:, 1]
    of_era = _remainder(days + 719_468, 146_097)
    without_leap_days = (
        of_era - _quotient(of_era, 1460) + _quotient(of_era, 36_524) - _quotient(of_era, 146_096)
    )
    year = _quotient(without_leap_days, 365)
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
    since_origin = days - (EPOCH.timestamp() / _DAY + column.origin) + seconds / _DAY
    return [since_origin, *(parts[part] for part in column.parts)]


def _quotient(whole: Any, divisor: int) -> Any:
    """Divide and round down. The half keeps it right if a converter multiplies by 1 / divisor."""
    return ops.floor((whole + 0.5) / divisor)


def _remainder(whole: Any, divisor: int) -> Any:
    return whole - divisor * _quotient(whole, divisor)


def _label(probabilities: Any, answers: OutputMeaning, portable: bool) -> Any:
    """Return the chosen class: its name, or in a portable model its place among the classes."""
    assert answers.classes is not None
    factors = answers.class_factors
    if factors is None:
        factors = np.ones(len(answers.classes))
    if answers.target_names:
        thresholds = np.full((1, len(answers.target_names)), factors[..., 0] / factors.sum(axis=-1))
        places = ops.cast(ops.greater(probabilities, thresholds.astype("f4")), "int32")
    else:
        favoured = through(per_column("class_factors", factors), probabilities)
        # Keras's own argmax works on the bits of its input, which neither converter can follow.
        is_best = ops.cast(ops.equal(favoured, ops.max(favoured, axis=1, keepdims=True)), "float32")
        countdown = np.arange(len(factors), 0, -1, dtype="f4")[None]
        places = ops.cast(len(factors) - ops.max(is_best * countdown, axis=1), "int32")
    if portable:
        return places
    to_names = _lookup(
        layers.StringLookup,
        vocabulary=[str(label) for label in answers.classes],
        num_oov_indices=0,
        oov_token=_NO_TEXT,
        invert=True,
        name="classes",
    )
    return to_names(places)
