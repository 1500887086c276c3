"""The kinds of column, and how each becomes numbers. A gap stays NaN, for each fold to fill its own way."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.conventions import Context
from mlprga.tables.dates import DateSpelling, read_dates
from mlprga.tables.numbers import NumberSpelling, read_numbers
from mlprga.tables.sparse import SparseColumn
from mlprga.tables.texts import TextColumn

_LARGEST = 1e30
EPOCH = pd.Timestamp("2000-01-01").as_unit("us")


@dataclass(frozen=True)
class NumberColumn:
    """`origin` and `unit` only keep extreme columns within float32; most have 0 and 1."""

    kind: ClassVar[str] = "number"
    name: Hashable
    origin: float = 0.0
    unit: float = 1.0
    spelling: NumberSpelling = field(default_factory=NumberSpelling)

    @classmethod
    def fit(cls, name: Hashable, known: np.ndarray, spelling: NumberSpelling) -> "NumberColumn":
        middle = float(np.median(known))
        distances = np.abs(known[known != middle] - middle)
        typical = float(np.median(distances)) if len(distances) else 1.0
        origin = middle if abs(middle) > 100 * typical else 0.0
        return cls(name, origin, 1.0 if 1e-12 < typical < 1e12 else typical, spelling)

    def features(self) -> list[str]:
        return [str(self.name)]

    def encode(self, values: pd.Series, context: Context) -> np.ndarray:
        numbers = read_numbers(values, self.spelling, context)
        return ((numbers - self.origin) / self.unit).clip(-_LARGEST, _LARGEST)[:, None]


@dataclass(frozen=True)
class DateColumn:
    """Days from `origin`, and those of month, weekday and hour that vary."""

    kind: ClassVar[str] = "date"
    name: Hashable
    origin: float
    parts: tuple[str, ...]
    spelling: DateSpelling = field(default_factory=DateSpelling)

    @classmethod
    def fit(cls, name: Hashable, known: pd.DatetimeIndex, spelling: DateSpelling) -> "DateColumn":
        parts = tuple(part for part in ("month", "day_of_week", "hour") if getattr(known, part).nunique() > 1)
        return cls(name, float(np.floor(_days(known).min())), parts, spelling)

    def features(self) -> list[str]:
        return [str(self.name), *(f"{self.name} ({part})" for part in self.parts)]

    def encode(self, values: pd.Series, context: Context) -> np.ndarray:
        dates = read_dates(values, self.spelling, context)
        return np.column_stack([_days(dates) - self.origin, *(getattr(dates, part) for part in self.parts)])


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.to_numpy() - EPOCH.to_datetime64()) / np.timedelta64(1, "D")


Column = NumberColumn | DateColumn | CategoryColumn | ManyCategoriesColumn | TextColumn | SparseColumn
