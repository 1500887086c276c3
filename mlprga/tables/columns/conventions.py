"""What settles a cell that could be read in two ways, apart from the cell's own column."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from mlprga.tables.columns.cells import Texts

_ROWS_TO_ASK = 2000
T = TypeVar("T")


class Ambiguous(ValueError):
    """A cell can be read in two ways."""


@dataclass(frozen=True)
class Conventions:
    """What the user has said of a file, and what its separator suggests. A DataFrame has none of these."""

    decimal: str | None = None
    day_first: bool | None = None
    short_times: str | None = None  # what 50:09 is: "h:mm" or "m:ss"
    separator: str | None = (
        None  # None also if it is the training file's, since it then says nothing new
    )


@dataclass(frozen=True, eq=False)
class Context:
    """The table that a column stands in. Its other columns are looked at only in case of doubt."""

    frame: pd.DataFrame | None = None
    conventions: Conventions = field(default_factory=Conventions)
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)

    def shown_elsewhere(self, shown_by: Callable[[Texts], T | None]) -> T | None:
        """What the table's text columns show, such as their decimal mark, if all that show anything agree."""
        if shown_by not in self._answers:
            columns = (
                []
                if self.frame is None
                else [column for _, column in self.frame[:_ROWS_TO_ASK].items()]
            )
            texts = (
                Texts.of(column)
                for column in columns
                if pd.api.types.infer_dtype(column) == "string"
            )
            answers = {shown_by(each) for each in texts} - {None}
            self._answers[shown_by] = answers.pop() if len(answers) == 1 else None
        return self._answers[shown_by]
