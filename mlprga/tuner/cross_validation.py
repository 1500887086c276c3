"""Cutting the arguments of `Model.fit` into folds."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import keras
import numpy as np
import pandas as pd

from mlprga.evolution.base import check_count
from mlprga.tables.dependence import Dependence
from mlprga.tables.folds import Split, checked_splits, k_folds
from mlprga.tables.frames import row_hashes
from mlprga.tables.labels import strata_of

_MOST_CLASSES = 100  # with more values than this, a target is taken for a quantity
_MOST_COLUMNS = 256


class Folds:
    """The same folds for every trial. `x` and `y` may be arrays, or lists or dicts of them."""

    def __init__(self, cv: Any, seed: int, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        if options.get("validation_data") is not None or options.get("validation_split"):
            raise ValueError("cv makes the validation data, so leave out validation_data and validation_split, or cv.")
        self._names = [name for name in ("x", "y")[len(args) :] if name in options]
        self._options = {name: value for name, value in options.items() if name not in ("groups", "time", *self._names)}
        given = [*args, *(options[name] for name in self._names)]
        self._rest = given[2:]
        if len(given) < 2 or given[1] is None:
            raise ValueError(
                "cv needs x and y as arrays, to split their rows. A tf.data.Dataset or a generator cannot be split."
            )
        self._data = [_as_arrays(part) for part in (*given[:2], options.get("sample_weight")) if part is not None]
        lengths = {len(array) for array in keras.tree.flatten(self._data)}
        if len(lengths) > 1:
            raise ValueError(f"cv needs the same number of rows in x, y and sample_weight; got {sorted(lengths)}.")
        self._splits = self._split(cv, seed, options.get("groups"), options.get("time", "auto"))

    def __len__(self) -> int:
        return len(self._splits)

    def __iter__(self) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """Each fold's arguments, in the form that they were given in."""
        for train, test in self._splits:
            x, y, *weights = self._take(train)
            options = (
                self._options
                | {"validation_data": tuple(self._take(test))}
                | dict(zip(["sample_weight"], weights, strict=False))
            )
            n_positional = 2 - len(self._names)
            yield (
                [*[x, y][:n_positional], *self._rest],
                options | dict(zip(self._names, [x, y][n_positional:], strict=True)),
            )

    def _take(self, rows: np.ndarray) -> list[Any]:
        return keras.tree.map_structure(
            lambda array: array.iloc[rows] if hasattr(array, "iloc") else array[rows], self._data
        )

    def _split(self, cv: Any, seed: int, groups: Any, time: Any) -> list[Split]:
        inputs, outputs = map(keras.tree.flatten, self._data[:2])
        labels, frame = _labels(np.asarray(outputs[0])), _as_table(inputs)
        targets = row_hashes(_as_table(outputs))
        self.dependence = Dependence.of(frame, targets, None, groups, None if hasattr(cv, "split") else time)
        if hasattr(cv, "split"):
            return checked_splits(cv.split(inputs[0], labels, self.dependence.groups), len(labels), self.dependence)
        check_count("cv", cv, 2)
        codes, classes = pd.factorize(labels)
        strata = codes if len(classes) <= min(_MOST_CLASSES, len(codes) / 2) else strata_of(labels)
        return k_folds(strata, cv, seed, self.dependence)


def _as_arrays(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _as_arrays(part) for name, part in data.items()}
    if isinstance(data, list | tuple) and len(data) and all(hasattr(part, "shape") and part.shape for part in data):
        return type(data)(map(_as_arrays, data))
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return np.asarray(data)
    raise ValueError(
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
        elif (rows := array.reshape(len(array), -1)).shape[1] > _MOST_COLUMNS and rows.dtype != object:
            parts.append(pd.DataFrame([int.from_bytes(blake2b(row.tobytes(), digest_size=6).digest()) for row in rows]))
        else:
            parts.append(pd.DataFrame(rows.astype("f4") if rows.dtype == "f2" else rows))
    table = pd.concat(parts, axis=1)
    index = next((array.index for array in arrays if hasattr(array, "iloc")), table.index)
    return (table.set_axis(range(table.shape[1]), axis=1) if table.columns.has_duplicates else table).set_axis(index)


def _labels(y: np.ndarray) -> np.ndarray:
    """One value a row to stratify by: a one-hot row's class, or else the first output."""
    rows = y.reshape(len(y), -1)
    return rows.argmax(axis=1) if rows.shape[1] > 1 and np.allclose(rows.sum(axis=1), 1) else rows[:, 0]
