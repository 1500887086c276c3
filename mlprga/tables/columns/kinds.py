"""The kinds of column that a table can have, of which numbers and dates are defined here.

Every kind has a `name`, and `features` to name its inputs. `encode` returns those inputs as an
array of rows × inputs; categories do that in two steps of their own. A gap stays NaN, so that each
fold can fill it from its own training rows.

A model file stores the fields of these classes in their order.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.tables.columns.categories import CategoricalColumn
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.dates import DateSpelling, read_dates
from mlprga.tables.columns.numbers import NumberSpelling, read_numbers
from mlprga.tables.columns.sparse import SparseColumn
from mlprga.tables.columns.texts import TextColumn

EPOCH = pd.Timestamp("2000-01-01").as_unit("us")
RADIANS_A_DAY = 2 * np.pi / 366
_LARGEST = 1e30  # that a number is clipped to, to stay within float32
# The parts of a date, each with the days that training must span for it to become an input. In a
# shorter time, a network would take it for the trend.
_SHORTEST_SPANS = {
    "month": 690,
    "day_of_week": 0,
    "hour": 0,
    "day": 59,
    "day_of_year": 690,
    # These two have no jump at New Year that could be taken for a trend's.
    "season_sine": 334,
    "season_cosine": 334,
}


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers, whose one input is (number − origin) / unit.

    `origin` and `unit` only keep extreme columns within float32's precision; most have 0 and 1.
    """

    kind: ClassVar[str] = "number"
    name: Hashable
    origin: float = 0.0
    unit: float = 1.0
    spelling: NumberSpelling = field(default_factory=NumberSpelling)

    @classmethod
    def fit(cls, name: Hashable, known: np.ndarray, spelling: NumberSpelling) -> "NumberColumn":
        """Make the column from its training numbers, without their gaps."""
        median = float(np.median(known))
        distances = np.abs(known[known != median] - median)
        spread = float(np.median(distances)) if len(distances) else 1.0
        return cls(
            name,
            origin=median if abs(median) > 100 * spread else 0.0,
            unit=1.0 if 1e-12 < spread < 1e12 else spread,
            spelling=spelling,
        )

    def features(self) -> list[str]:
        return [str(self.name)]

    def encode(self, values: pd.Series, context: Context) -> np.ndarray:
        numbers = read_numbers(values, self.spelling, context) - self.origin
        numbers /= self.unit
        return numbers.clip(-_LARGEST, _LARGEST, out=numbers)[:, None]


@dataclass(frozen=True)
class DateColumn:
    """A column of dates, whose inputs are the days since `origin` and `parts` of the calendar."""

    kind: ClassVar[str] = "date"
    name: Hashable
    origin: float  # training's first day, in days since `EPOCH`
    parts: tuple[str, ...]  # those that varied, and came round again, in training
    spelling: DateSpelling = field(default_factory=DateSpelling)

    @classmethod
    def fit(cls, name: Hashable, known: pd.DatetimeIndex, spelling: DateSpelling) -> "DateColumn":
        """Make the column from its training dates, without their gaps."""
        days = _days_since_epoch(known)
        repeating = [part for part, span in _SHORTEST_SPANS.items() if np.ptp(days) >= span]
        parts = tuple(part for part in repeating if np.ptp(_calendar_part(known, part)))
        return cls(name, float(np.floor(days.min())), parts, spelling)

    def features(self) -> list[str]:
        return [str(self.name), *(f"{self.name} ({part})" for part in self.parts)]

    def encode(self, values: pd.Series, context: Context) -> np.ndarray:
        dates = read_dates(values, self.spelling, context)
        parts = [_calendar_part(dates, part) for part in self.parts]
        return np.column_stack([_days_since_epoch(dates) - self.origin, *parts])


def _calendar_part(dates: pd.DatetimeIndex, part: str) -> np.ndarray:
    if part in ("month", "day_of_week", "hour", "day"):
        return getattr(dates, part).to_numpy(float)
    # Counted as in a leap year, so that Christmas always has the same number.
    day = dates.day_of_year.to_numpy(float) + ((dates.month > 2) & ~dates.is_leap_year)
    if part == "day_of_year":
        return day
    return np.sin(RADIANS_A_DAY * day) if part == "season_sine" else np.cos(RADIANS_A_DAY * day)


def _days_since_epoch(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.to_numpy() - EPOCH.to_datetime64()) / np.timedelta64(1, "D")


Column = NumberColumn | DateColumn | CategoricalColumn | TextColumn | SparseColumn
