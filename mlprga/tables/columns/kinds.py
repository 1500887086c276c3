"""The kinds of column, and how each becomes numbers. A gap stays NaN, for each fold to fill its own way."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import DateSpelling, read_dates
from mlprga.tables.columns.numbers import NumberSpelling, read_numbers
from mlprga.tables.columns.sparse import SparseColumn
from mlprga.tables.columns.texts import TextColumn

_LARGEST = 1e30
EPOCH = pd.Timestamp("2000-01-01").as_unit("us")
# The parts of a date, each with the days that training must span. In a shorter time it would stand in for the trend.
_SHORTEST_SPANS = {
    "month": 690,
    "day_of_week": 0,
    "hour": 0,
    "day": 59,
    "day_of_year": 690,
    "season_sine": 334,  # of the day of the year, which has no jump at New Year to be taken for a trend's
    "season_cosine": 334,
}
RADIANS_A_DAY = 2 * np.pi / 366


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
        shifted = numbers - self.origin
        shifted /= self.unit
        return shifted.clip(-_LARGEST, _LARGEST, out=shifted)[:, None]


@dataclass(frozen=True)
class DateColumn:
    """Days from `origin`, and the `parts` of the calendar that came round again in training."""

    kind: ClassVar[str] = "date"
    name: Hashable
    origin: float
    parts: tuple[str, ...]
    spelling: DateSpelling = field(default_factory=DateSpelling)

    @classmethod
    def fit(cls, name: Hashable, known: pd.DatetimeIndex, spelling: DateSpelling) -> "DateColumn":
        days = _days(known)
        repeating = (part for part, span in _SHORTEST_SPANS.items() if np.ptp(days) >= span)
        parts = tuple(part for part in repeating if np.ptp(_part(known, part)))
        return cls(name, float(np.floor(days.min())), parts, spelling)

    def features(self) -> list[str]:
        return [str(self.name), *(f"{self.name} ({part})" for part in self.parts)]

    def encode(self, values: pd.Series, context: Context) -> np.ndarray:
        dates = read_dates(values, self.spelling, context)
        return np.column_stack(
            [_days(dates) - self.origin, *(_part(dates, part) for part in self.parts)]
        )


def _part(dates: pd.DatetimeIndex, part: str) -> np.ndarray:
    """The day of the year is counted as in a leap year, so that Christmas always has the same number."""
    if part in ("month", "day_of_week", "hour", "day"):
        return getattr(dates, part).to_numpy(float)
    day = dates.day_of_year.to_numpy(float) + ((dates.month > 2) & ~dates.is_leap_year)
    return (
        day
        if part == "day_of_year"
        else (np.sin if part == "season_sine" else np.cos)(RADIANS_A_DAY * day)
    )


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.to_numpy() - EPOCH.to_datetime64()) / np.timedelta64(1, "D")


Column = (
    NumberColumn | DateColumn | CategoryColumn | ManyCategoriesColumn | TextColumn | SparseColumn
)
