"""Cutting the arguments of `Model.fit` into folds."""

from dataclasses import replace
from hashlib import blake2b
from numbers import Integral
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd

from mlprga.evolution.base import check_count
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.labels import strata_of
from mlprga.tables.folds.dependence import FOLDS_ON_TIME, Dependence
from mlprga.tables.folds.splitting import Split, checked_splits, k_folds
from mlprga.tuner.calls import Call

_MOST_CLASSES = 100  # with more values than this, a target is taken for a quantity
_MOST_COLUMNS = 256
_Refusal = kt.errors.FatalValueError  # a ValueError that ends the search, and not just a trial


class Folds:
    """The rows of each fold, cut once for a whole search. Without a `call`, its data comes with each trial."""

    def __init__(self, cv: Any, seed: int, call: Call | None) -> None:
        self._cv, self._seed, self.notes = cv, seed, list[str]()
        self._data, self._ties = (_data_of(call), _ties_of(call)) if call else ([None, []], [])
        self.splits = self._split(cv, seed, *self._ties) if call else []

    def suited_to(self, call: Call) -> "Folds":
        """These, unless a subclass's `run_trial` has changed the rows, and not merely their columns."""
        before, now = (
            [*keras.tree.flatten(self._data[1]), *self._ties],
            [*keras.tree.flatten(_data_of(call)[1]), *_ties_of(call)],
        )
        is_same = len(before) == len(now) and all(map(_are_equal, before, now))
        return self if is_same else Folds(self._cv, self._seed, call)

    def call_for(self, fold: int, call: Call) -> Call:
        """On the fold's training rows, with its held-out ones as `validation_data`."""
        data = _data_of(call)
        training, held_out = (take(data, rows) for rows in self.splits[fold])
        return (
            call.without("groups", "time")
            .on(*training)
            .with_options(validation_data=tuple(held_out))
        )

    def _split(self, cv: Any, seed: int, groups: Any, time: Any) -> list[Split]:
        inputs, outputs = map(keras.tree.flatten, self._data[:2])
        labels, frame = _labels(np.asarray(outputs[0])), _as_table(inputs)
        targets = row_hashes(_as_table(outputs))
        dependence = Dependence.of(
            frame, targets, None, groups, time if isinstance(cv, Integral) else None
        )
        self.notes = list(dependence.notes(FOLDS_ON_TIME))
        if hasattr(cv, "split"):
            return checked_splits(
                cv.split(inputs[0], labels, dependence.groups), len(labels), dependence
            )
        if isinstance(cv, list | tuple):  # rows that were chosen one by one stay so
            return checked_splits(cv, len(labels), replace(dependence, copies=None))
        if not isinstance(cv, Integral):
            raise _Refusal(
                f"cv must be a number of folds, a splitter or a list of (train, test); got {type(cv).__name__}."
            )
        check_count("cv", cv, 2)
        codes, classes = pd.factorize(labels)
        strata = codes if len(classes) <= min(_MOST_CLASSES, len(codes) / 2) else strata_of(labels)
        return k_folds(strata, int(cv), seed, dependence)


def _data_of(call: Call) -> list[Any]:
    """x, y, and sample_weight if there is one. Each may be an array, or a list or dict of them."""
    if call.options.get("validation_data") is not None or call.options.get("validation_split"):
        raise _Refusal(
            "cv makes the validation data, so leave out validation_data and validation_split, or cv."
        )
    if call.x is None or call.y is None:
        raise _Refusal(
            "cv needs x and y as arrays, to split their rows. A tf.data.Dataset or a generator cannot be split."
        )
    data = [
        as_arrays(part)
        for part in (call.x, call.y, call.options.get("sample_weight"))
        if part is not None
    ]
    lengths = {len(array) for array in keras.tree.flatten(data)}
    if len(lengths) > 1:
        raise _Refusal(
            f"cv needs the same number of rows in x, y and sample_weight; got {sorted(lengths)}."
        )
    return data


def _ties_of(call: Call) -> list[Any]:
    return [call.options.get("groups"), call.options.get("time", "auto")]


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def take(data: list[Any], rows: np.ndarray) -> list[Any]:
    def of_array(array: Any) -> Any:
        return array.iloc[rows] if hasattr(array, "iloc") else as_keras_takes_it(array[rows])

    return keras.tree.map_structure(of_array, data)


def as_keras_takes_it(array: np.ndarray) -> Any:
    """A tensor of strings has become an array of bytes here, which `fit` would refuse."""
    has_strings = array.dtype == object and array.size and isinstance(array.flat[0], bytes)
    return keras.ops.convert_to_tensor(array, "string") if has_strings else array


def as_arrays(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: as_arrays(part) for name, part in data.items()}
    if (
        isinstance(data, list | tuple)
        and len(data)
        and all(hasattr(part, "shape") and part.shape for part in data)
    ):
        return type(data)(map(as_arrays, data))
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return np.asarray(data)
    raise _Refusal(
        f"cv needs arrays, to split their rows; a {type(data).__name__} cannot be split. Use validation_data."
    )


def _as_table(arrays: list[Any]) -> pd.DataFrame:
    """The arrays side by side, in which to look for copies and dates. An image or a long row becomes one number."""
    if len(arrays) == 1 and isinstance(arrays[0], pd.DataFrame):
        return arrays[0]
    parts = []
    for array in arrays:
        if isinstance(array, pd.DataFrame | pd.Series):
            parts.append(pd.DataFrame(array).reset_index(drop=True))
        elif (rows := array.reshape(len(array), -1)).shape[
            1
        ] > _MOST_COLUMNS and rows.dtype != object:
            parts.append(
                pd.DataFrame(
                    [int.from_bytes(blake2b(row.tobytes(), digest_size=6).digest()) for row in rows]
                )
            )
        else:
            parts.append(pd.DataFrame(rows.astype("f4") if rows.dtype == "f2" else rows))
    table = pd.concat(parts, axis=1)
    index = next((array.index for array in arrays if hasattr(array, "iloc")), table.index)
    return (
        table.set_axis(range(table.shape[1]), axis=1) if table.columns.has_duplicates else table
    ).set_axis(index)


def _labels(y: np.ndarray) -> np.ndarray:
    """One value a row to stratify by: a one-hot row's class, or else the first output."""
    rows = y.reshape(len(y), -1)
    return (
        rows.argmax(axis=1)
        if rows.shape[1] > 1 and np.allclose(rows.sum(axis=1), 1)
        else rows[:, 0]
    )
