"""Plain Python values to and from JSON and arrays.

A value that JSON lacks becomes an object with one key, its tag, such as "$tuple". Reading can build
only the types that are listed here, so a file cannot make it run anything.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Builders = dict[str, Callable[[Any], Any]]
_TAG = "$"
# The types that are written as their `str`, each with what parses that. Narrower ones come first.
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "path": (Path, Path),
}


def to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return the value as JSON can hold it, or raise a TypeError if it is no data.

    Its arrays are appended to `arrays`, and the JSON gives their positions there.
    """
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    if is_finite_float or isinstance(value, str | int | None):
        return value
    if isinstance(value, list):
        return [to_json(each, arrays) for each in value]
    if isinstance(value, dict) and all(map(_is_plain_key, value)):
        return {key: to_json(each, arrays) for key, each in value.items()}
    tag, content = _tagged(value, arrays)
    return {_TAG + tag: to_json(content, arrays)}


def from_json(value: Any, build: Builders) -> Any:
    """Undo `to_json`, with what `builders` returns."""
    if isinstance(value, list):
        return [from_json(each, build) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {key: from_json(each, build) for key, each in value.items()}
    for key, content in parts.items():
        if key.startswith(_TAG):
            return build[key.removeprefix(_TAG)](content)
    return parts


def builders(read_array: Callable[[int], np.ndarray]) -> Builders:
    """Return for each tag the function that makes its value from its content."""
    return {
        **{tag: parse for tag, (_, parse) in _AS_TEXT.items()},
        "array": read_array,
        "tuple": tuple,
        "dict": dict,
        "objects": lambda values: np.fromiter(values, object, len(values)),
        "interval": lambda parts: pd.Interval(*parts),
        "table": lambda parts: _table(*parts),
    }


def _is_plain_key(key: Any) -> bool:
    return isinstance(key, str) and not key.startswith(_TAG)


def _tagged(value: Any, arrays: list[np.ndarray]) -> tuple[str, Any]:
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, pd.DataFrame):
        columns = value.reset_index(drop=value.index.name is None).items()
        return "table", [value.index.name, {name: each.to_numpy() for name, each in columns}]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", value.tolist()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return "array", len(arrays) - 1
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    for tag, (kind, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return tag, str(value)
    raise TypeError(
        f"Cannot save {value!r}: a {type(value).__name__} is not text, a number or a date."
    )


def _table(index: str | None, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame(columns) if index is None else pd.DataFrame(columns).set_index(index)
