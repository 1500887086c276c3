"""Taking and joining rows of `fit`'s data, each part of which may be a list or dict of arrays."""

from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd


def as_arrays(data: Any) -> Any:
    """Convert an `x`, `y` or `sample_weight` to arrays, keeping pandas's types and any nesting."""
    if isinstance(data, dict):
        return {name: as_arrays(part) for name, part in data.items()}
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    is_list = isinstance(data, list | tuple)
    if is_list and data and all(getattr(part, "shape", ()) for part in data):
        return type(data)(map(as_arrays, data))  # several inputs or outputs, and not rows
    if is_list or hasattr(data, "__array__"):
        return np.asarray(data)
    raise kt.errors.FatalValueError(
        f"cv needs arrays, to split their rows; a {type(data).__name__} cannot be split. "
        "Use validation_data."
    )


def n_rows(data: Any) -> int:
    """The length of the first of the arrays."""
    return len(keras.tree.flatten(data)[0])


def take(data: list[Any], rows: np.ndarray) -> tuple[Any, ...]:
    """These rows of every array in [x, y] or [x, y, sample_weight], as a tuple of those parts."""

    def rows_of(array: Any) -> Any:
        return array.iloc[rows] if hasattr(array, "iloc") else _as_keras_takes_it(array[rows])

    return tuple(keras.tree.map_structure(rows_of, data))


def join(first: Any, second: Any) -> Any:
    """The rows of one array, and then of another. Two frames with the same columns stay a frame."""
    are_series = isinstance(first, pd.Series) and isinstance(second, pd.Series)
    are_frames = isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame)
    if are_series or (are_frames and list(first.columns) == list(second.columns)):
        return pd.concat([first, second])
    second = np.reshape(second, (-1, *first.shape[1:]))
    return _as_keras_takes_it(np.concatenate([first, second]))


def _as_keras_takes_it(array: np.ndarray) -> Any:
    """Turn an array of bytes, which `fit` would refuse, back into the tensor of strings it was."""
    has_strings = array.dtype == object and array.size and isinstance(array.flat[0], bytes)
    return keras.ops.convert_to_tensor(array, "string") if has_strings else array
