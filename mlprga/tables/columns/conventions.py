"""The evidence, outside a cell's own column, that can settle which of two ways to read it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from mlprga.tables.columns.cells import Texts

_ROWS_TO_ASK = 2000
T = TypeVar("T")


class Ambiguous(ValueError):
    """A cell can be read in two ways, and nothing shows which is meant."""


@dataclass(frozen=True)
class Conventions:
    """What the user has said of how a file is written, and its separator. A DataFrame has none."""

    decimal: str | None = None  # the decimal mark: "." or ","
    day_first: bool | None = None
    short_times: str | None = None  # what 50:09 is: "h:mm" or "m:ss"
    separator: str | None = None  # None also if it is the training file's, which says nothing new


@dataclass(frozen=True, eq=False)
class Context:
    """The table that a column stands in. Its other columns are looked at only in case of doubt."""

    frame: pd.DataFrame | None = None
    conventions: Conventions = field(default_factory=Conventions)
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    def shown_elsewhere(self, shown_by: Callable[[Texts], T | None]) -> T | None:
        """Return what the table's columns of text show, or None unless all that show it agree.

        `shown_by` returns what one column shows, such as its decimal mark, or None.
        """
        if self.frame is not None and shown_by not in self._cache:
            shown = {
                shown_by(Texts.of(column))
                for _, column in self.frame[:_ROWS_TO_ASK].items()
                if pd.api.types.infer_dtype(column) == "string"
            } - {None}
            self._cache[shown_by] = shown.pop() if len(shown) == 1 else None
        return self._cache.get(shown_by)
