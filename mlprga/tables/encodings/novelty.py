"""Finding the cells of new rows that are unlike training's, to tell the user of them.

They are far values, new categories, and gaps where there were none.
"""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mlprga.tables.columns.categories import CategoricalColumn, all_categories
from mlprga.tables.columns.cells import as_text
from mlprga.tables.columns.kinds import Column
from mlprga.tables.encodings.schema import Encoded, NewValuesWarning, Schema
from mlprga.tables.encodings.training_range import TrainingRange, blank_cells

_FEWEST_ROWS_TO_REFUSE = 5
_GAPS_TO_LEARN_FROM = 20  # with fewer, the held-out errors do not show what a gap costs
# A column has too many gaps if they are this many times as common as in training, and if the chance
# of so many is below this.
_TIMES_AS_COMMON = 3
_LEAST_CHANCE = 1e-6
# What a row's note says of a cell, and what the warning then says of its column.
_WARNINGS = {
    "is new": (
        "have values that training lacked, or had in under three rows, "
        "which count as gaps or rare values"
    ),
    "is far out": "have values far outside training's, which are moved back towards them",
    "is blank": "are blank where training's seldom or never were, so the answers are less sure",
}
_refuses_blank_columns = ContextVar("refuses_blank_columns", default=True)


class NovelCells(NamedTuple):
    """The cells of one column that are unlike training's in one way."""

    column: Hashable
    note: str  # a key of `_WARNINGS`
    rows: np.ndarray  # whether each row has such a cell
    detail: str  # for the warning, as in ", such as 'Oslo'"

    def describe(self) -> str:
        share = self.rows.mean()
        n_digits = 3 if share > 0.99 else 2
        percent = np.format_float_positional(100 * share, n_digits, fractional=False, trim="-")
        return f"{self.column!r} in {percent}% of the rows{self.detail}"


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict, encoded and compared with training's."""

    frame: pd.DataFrame  # under training's column names
    matrix: np.ndarray  # the schema's, with far values moved back
    novel: list[NovelCells]
    # By a column's position in the schema, the rows in which the model has to guess its value.
    unknown: dict[int, np.ndarray]

    def warn(self) -> None:
        """Give one `NewValuesWarning` for all columns, if any has novel cells."""
        sentences = []
        for note, warning in _WARNINGS.items():
            if columns := [cells.describe() for cells in self.novel if cells.note == note]:
                sentences.append(f"These columns {warning}: {'; '.join(columns)}.")
        if sentences:
            warnings.warn(" ".join(sentences), NewValuesWarning, stacklevel=2)

    def notes(self) -> np.ndarray:
        """Return a note for each row, such as "lot is far out; town is new", or ""."""
        notes = np.full(len(self.matrix), "", object)
        for cells in self.novel:
            earlier = notes[cells.rows]
            prefixes = np.where(earlier == "", "", earlier + "; ")
            notes[cells.rows] = prefixes + f"{cells.column} {cells.note}"
        return notes


def compare_with_training(
    frame: pd.DataFrame, encoded: Encoded, schema: Schema, seen: TrainingRange
) -> NewRows:
    """Find the novel cells of new rows, and clip their inputs to training's range, in place.

    `encoded` is the frame as the schema reads it. A column that is blank in every row, and never
    was in training, raises a ValueError.
    """
    matrix = encoded.matrix
    novel = []
    unknown = {}
    missing = []
    for place, is_blank in enumerate(blank_cells(schema, matrix)):
        column = schema.columns[place]
        n_gaps = seen.n_gaps[place]
        if isinstance(column, CategoricalColumn):
            is_odd = encoded.new_categories[column.name] & (not all_categories(column).expects_new)
            is_blank = is_blank & ~is_odd  # a new category may be encoded as a gap
        else:
            first = schema.spans[place].start
            values = matrix[:, first]
            is_odd = (values < seen.lowest[first]) | (values > seen.highest[first])
            is_odd &= column.kind in ("number", "date")
        if is_odd.any():
            note = "is new" if column.kind == "category" else "is far out"
            commonest = frame[column.name][is_odd].astype(object).value_counts().index[0]
            detail = f", such as {as_text(commonest)[:60]!r}"
            novel.append(NovelCells(column.name, note, is_odd, detail))
        if _are_too_many(is_blank, n_gaps, seen.n_rows):
            novel.append(NovelCells(column.name, "is blank", is_blank, _hint_at_na(column)))
        if is_blank.all() and not n_gaps:
            missing.append(f"{column.name!r}{_hint_at_na(column)}")
        is_unknown = is_odd | (is_blank & (n_gaps < _GAPS_TO_LEARN_FROM))
        if is_unknown.any():
            unknown[place] = is_unknown
    if missing and len(matrix) >= _FEWEST_ROWS_TO_REFUSE and _refuses_blank_columns.get():
        raise ValueError(
            f"These columns are blank in all {len(matrix):,} rows, and never were in training: "
            f"{'; '.join(missing)}. Fill them in (in a workbook, recalculate and save it); "
            "or, if new rows will lack them, train without them."
        )
    return NewRows(frame, seen.clip(matrix), novel, unknown)


@contextmanager
def allowing_blank_columns() -> Iterator[None]:
    """Within this block, let a column be blank in every row to predict.

    It is for rows that are held out of one table to score a model, such as those of a period in
    which a sensor was off.
    """
    token = _refuses_blank_columns.set(False)
    try:
        yield
    finally:
        _refuses_blank_columns.reset(token)


def _are_too_many(is_blank: np.ndarray, n_gaps: int, n_rows: int) -> bool:
    """Return whether these blanks are unusual, given training's `n_gaps` in `n_rows`."""
    count = int(is_blank.sum())
    if not count or not n_gaps:
        return count > 0
    usual_share = n_gaps / n_rows
    most_share = min(_TIMES_AS_COMMON * usual_share, (1 + usual_share) / 2)
    chance = bdtrc(count - 1, len(is_blank), (n_gaps + 1) / (n_rows + 1))  # the binomial's tail
    return bool(count / len(is_blank) > most_share and chance < _LEAST_CHANCE)


def _hint_at_na(column: Column) -> str:
    if isinstance(column, CategoricalColumn) and all_categories(column).vocabulary.find("NA") >= 0:
        return ", which may be an 'NA' that pandas has blanked"
    return ""
