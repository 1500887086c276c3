"""Plain Python values to and from JSON and arrays. A value that JSON lacks is an object with one key, such as "$tuple".

Reading can build only the types listed here, so a file cannot make it run anything.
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
# Values that are written as their `str`, the narrower types first.
_SPELT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "path": (Path, Path),
}


def to_json(value: Any, arrays: list[np.ndarray]) -> Any:
    """`arrays` collects what does not go into the JSON. Raises a TypeError for a value that is no data."""
    value = value.item() if isinstance(value, np.bool_ | np.integer | np.floating) else value
    if (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, list):
        return [to_json(each, arrays) for each in value]
    if isinstance(value, dict) and all(
        isinstance(key, str) and not key.startswith(_TAG) for key in value
    ):
        return {key: to_json(each, arrays) for key, each in value.items()}
    tag, content = _tagged(value, arrays)
    return {_TAG + tag: to_json(content, arrays)}


def _tagged(value: Any, arrays: list[np.ndarray]) -> tuple[str, Any]:
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, pd.DataFrame):
        index = value.index.name
        return "table", [
            index,
            {name: each.to_numpy() for name, each in value.reset_index(drop=index is None).items()},
        ]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", value.tolist()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return "array", len(arrays) - 1
    if isinstance(value, pd.Interval):
        return "interval", [value.left, value.right, value.closed]
    for tag, (kind, _) in _SPELT.items():
        if isinstance(value, kind):
            return tag, str(value)
    raise TypeError(
        f"Cannot save {value!r}: a {type(value).__name__} is not text, a number or a date."
    )


def builders(read_array: Callable[[int], np.ndarray]) -> Builders:
    """For each tag, what makes the value from its content."""
    return {
        **{tag: read for tag, (_, read) in _SPELT.items()},
        "array": read_array,
        "tuple": tuple,
        "dict": dict,
        "objects": lambda values: np.fromiter(values, object, len(values)),
        "interval": lambda parts: pd.Interval(*parts),
        "table": lambda parts: _table(*parts),
    }


def from_json(value: Any, build: Builders) -> Any:
    if isinstance(value, list):
        return [from_json(each, build) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {key: from_json(each, build) for key, each in value.items()}
    for key, content in parts.items():
        if key.startswith(_TAG):
            return build[key.removeprefix(_TAG)](content)
    return parts


def _table(index: str | None, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame(columns) if index is None else pd.DataFrame(columns).set_index(index)
