"""Fitted parts to and from JSON and arrays. docs/saving.md describes the format.

Decoding can build only the classes listed here, so a file cannot make it run anything else.
"""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deap.tools import Logbook

from mlprga.evolution import GA, ODMA, PSO, RandomSearch, RealCodedGA
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.stack import Reader, Stack
from mlprga.search.dimensions import Choice, Integer, Real
from mlprga.tables.categories import CategoryColumn
from mlprga.tables.columns import DateColumn, NumberColumn
from mlprga.tables.dates import DateSpelling
from mlprga.tables.numbers import NumberSpelling
from mlprga.tables.scaling import Ramps, Scaler
from mlprga.tables.schema import Schema


@dataclass(frozen=True)
class NotSaved:
    """Stands where a parameter was code, such as a splitter or a scorer. `fit` refuses it."""

    was: str


_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Schema, NumberColumn, DateColumn, CategoryColumn, NumberSpelling, DateSpelling),
        *(Scaler, Ramps, Network, Model, Ensemble, Stack, Reader),
        *(Real, Integer, Choice, RealCodedGA, GA, PSO, ODMA, RandomSearch, NotSaved),
    )
}
# Values that are written as their `str`, the narrower types first.
_SPELT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "path": (Path, Path),
}


class Encoder:
    """`arrays` collects what does not go into the JSON."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._records: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.bool_ | np.integer | np.floating) else value
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if _RECORDS.get(type(value).__name__) is type(value):
            return self._record(value)
        if isinstance(value, Logbook):
            return {"logbook": [self.encode(value.header), self.encode(list(value))]}
        if isinstance(value, list):
            return list(map(self.encode, value))
        return dict([self._tagged(value)])

    def _tagged(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, tuple):
            return "tuple", self.encode(list(value))
        if isinstance(value, dict):
            return "dict", self.encode([list(pair) for pair in value.items()])
        if isinstance(value, pd.DataFrame):
            index = value.index.name
            columns = {name: column.to_numpy() for name, column in value.reset_index(drop=index is None).items()}
            return "table", [index, self.encode(columns)]
        if isinstance(value, np.ndarray) and value.dtype == object:
            return "objects", self.encode(value.tolist())
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return "array", len(self.arrays) - 1
        for tag, (kind, _) in _SPELT.items():
            if isinstance(value, kind):
                return tag, str(value)
        if isinstance(value, pd.Interval):
            return "interval", self.encode([value.left, value.right, value.closed])
        raise TypeError(f"Cannot save {value!r}: a {type(value).__name__} is not text, a number or a date.")

    def _record(self, value: Any) -> dict[str, Any]:
        """Written once, however many hold it."""
        if id(value) in self._records:
            return {"again": self._records[id(value)]}
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        parts = {name: self.encode(getattr(value, name)) for name in names}
        self._records[id(value)] = len(self._records)
        return {type(value).__name__: parts}


class Decoder:
    def __init__(self, array: Callable[[int], np.ndarray]) -> None:
        self._records: list[Any] = []
        self._builders: dict[str, Callable[[Any], Any]] = {
            **{tag: read for tag, (_, read) in _SPELT.items()},
            "array": array,
            "again": self._records.__getitem__,
            "tuple": tuple,
            "dict": dict,
            "objects": lambda values: np.fromiter(values, object, len(values)),
            "interval": lambda parts: pd.Interval(*parts),
            "table": _table,
            "logbook": _logbook,
        }

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag not in _RECORDS:
            return self._builders[tag](self.decode(content))
        parts = {name: self.decode(part) for name, part in content.items()}
        self._records.append(Choice(parts["options"]) if tag == "Choice" else _RECORDS[tag](**parts))
        return self._records[-1]


def _table(parts: list[Any]) -> pd.DataFrame:
    index, table = parts[0], pd.DataFrame(parts[1])
    return table if index is None else table.set_index(index)


def _logbook(parts: list[Any]) -> Logbook:
    logbook = Logbook()
    logbook.header = parts[0]
    logbook.extend(parts[1])
    return logbook
