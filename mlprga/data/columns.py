"""The kinds of column, and how each becomes numbers. A gap stays NaN, for each fold to fill its own way."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from mlprga.data import cells

MOST_CATEGORIES = 100
_LARGEST = 1e30
EPOCH = pd.Timestamp("2000-01-01")


@dataclass(frozen=True)
class NumberColumn:
    """`origin` and `unit` only keep extreme columns within float32; most have 0 and 1."""

    kind: ClassVar[str] = "number"
    name: Hashable
    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def fit(cls, name: Hashable, known: np.ndarray) -> "NumberColumn":
        middle = float(np.median(known))
        distances = np.abs(known[known != middle] - middle)
        typical = float(np.median(distances)) if len(distances) else 1.0
        origin = middle if abs(middle) > 100 * typical else 0.0
        return cls(name, origin, 1.0 if 1e-12 < typical < 1e12 else typical)

    def features(self) -> list[str]:
        return [str(self.name)]

    def encode(self, values: pd.Series) -> np.ndarray:
        return ((cells.read_numbers(values) - self.origin) / self.unit).clip(-_LARGEST, _LARGEST)[:, None]


@dataclass(frozen=True)
class DateColumn:
    """Days from `origin`, and those of month, weekday and hour that vary."""

    kind: ClassVar[str] = "date"
    name: Hashable
    origin: float
    parts: tuple[str, ...]

    @classmethod
    def fit(cls, name: Hashable, known: pd.DatetimeIndex) -> "DateColumn":
        parts = tuple(part for part in ("month", "day_of_week", "hour") if getattr(known, part).nunique() > 1)
        return cls(name, float(np.floor(_days(known).min())), parts)

    def features(self) -> list[str]:
        return [str(self.name), *(f"{self.name} ({part})" for part in self.parts)]

    def encode(self, values: pd.Series) -> np.ndarray:
        dates = cells.read_dates(values)
        return np.column_stack([_days(dates) - self.origin, *(getattr(dates, part) for part in self.parts)])


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return ((dates - EPOCH) / pd.Timedelta(days=1)).to_numpy(float)


@dataclass(frozen=True)
class CategoryColumn:
    """One-hot; two categories take one column. An unknown category is a gap, or joins the rare ones."""

    kind: ClassVar[str] = "category"
    name: Hashable
    categories: tuple[str, ...]
    has_rare: bool

    @classmethod
    def fit(cls, name: Hashable, counts: pd.Series) -> "CategoryColumn":
        commonest = counts.sort_index().sort_values(ascending=False, kind="stable").index[:MOST_CATEGORIES]
        return cls(name, tuple(sorted(commonest)), len(counts) > MOST_CATEGORIES)

    def features(self) -> list[str]:
        shown = self.categories[1:] if len(self.categories) == 2 else self.categories
        return [f"{self.name}={category}" for category in (*shown, *["(other)"] * self.has_rare)]

    def encode(self, values: pd.Series) -> np.ndarray:
        codes, texts = cells.distinct_texts(values)
        positions = {category: i for i, category in enumerate(self.categories)}
        unknown = len(self.categories) if self.has_rare else -1
        slots = np.array([*(positions.get(text, unknown) for text in texts), -1])[codes]
        return self.rows_by_slot()[slots]

    def rows_by_slot(self) -> np.ndarray:
        """What each category is encoded as; then the rare ones, if any; and last a gap."""
        width = len(self.categories) + self.has_rare
        rows = np.vstack([np.eye(width, dtype=np.float32), np.full(width, np.nan, np.float32)])
        return rows[:, int(width == 2) :]


Column = NumberColumn | DateColumn | CategoryColumn
