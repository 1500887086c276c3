"""Cells of new rows that are unlike training's: far values, new categories, and gaps where there were none."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from mlprga.tables.columns.categories import CategoryColumn, ManyCategoriesColumn, all_categories
from mlprga.tables.columns.cells import as_text
from mlprga.tables.columns.kinds import Column
from mlprga.tables.encodings.schema import Encoded, NewValuesWarning, Schema
from mlprga.tables.encodings.training_range import TrainingRange, blank_cells

_FEWEST_ROWS_TO_REFUSE = 5
_GAPS_TO_LEARN_FROM = 20  # with fewer, the held-out errors do not show what a gap costs
_NO_CHANCE, _MUCH_MORE = (
    1e-6,
    3,
)  # that a column is blank so often; and so many times as often as in training
_refuses_blank_columns = ContextVar("refuses_blank_columns", default=True)


class Novelty(Enum):
    """Each with its word in a row's note, and its sentence in a warning."""

    NEW = (
        "is new",
        "have values that training lacked, or had in under three rows, which count as gaps or rare values",
    )
    FAR = "is far out", "have values far outside training's, which are moved back towards them"
    BLANK = (
        "is blank",
        "are blank where training's seldom or never were, so the answers are less sure",
    )


@dataclass(frozen=True, eq=False)
class NovelCells:
    column: Hashable
    novelty: Novelty
    rows: np.ndarray  # whether each row has one
    example: str  # for a message


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict, compared with training's."""

    frame: pd.DataFrame  # under training's column names
    matrix: np.ndarray  # the schema's, with far values moved back
    novel: list[NovelCells]
    unknown: dict[
        int, np.ndarray
    ]  # by a column's place in the schema, the rows in which the model has to guess it

    def warn(self) -> None:
        """Once, of all columns."""
        sentences = []
        for novelty in Novelty:
            if shares := [_share_of(cells) for cells in self.novel if cells.novelty is novelty]:
                sentences.append(f"These columns {novelty.value[1]}: {'; '.join(shares)}.")
        if sentences:
            warnings.warn(" ".join(sentences), NewValuesWarning, stacklevel=2)

    def notes(self) -> np.ndarray:
        """For each row, such as "lot is far out; town is new", or ""."""
        notes = np.full(len(self.matrix), "", object)
        for cells in self.novel:
            earlier = notes[cells.rows]
            notes[cells.rows] = (
                np.where(earlier == "", "", earlier + "; ")
                + f"{cells.column} {cells.novelty.value[0]}"
            )
        return notes


def compare_with_training(
    frame: pd.DataFrame, encoded: Encoded, schema: Schema, seen: TrainingRange
) -> NewRows:
    """`encoded` is the frame as the schema reads it. Raises a ValueError if a needed column is blank in every row."""
    matrix, novel, unknown, missing = encoded.matrix, [], {}, []
    for place, is_blank in enumerate(blank_cells(schema, matrix)):
        column, first = schema.columns[place], schema.spans[place].start
        if isinstance(column, CategoryColumn | ManyCategoriesColumn):
            is_odd = encoded.new_categories[column.name] & (not all_categories(column).expects_new)
            is_blank = is_blank & ~is_odd
        else:
            is_odd = (matrix[:, first] < seen.lowest[first]) | (
                matrix[:, first] > seen.highest[first]
            )
            is_odd &= column.kind in ("number", "date")
        if is_odd.any():
            example = f", such as {_commonest(frame[column.name][is_odd])!r}"
            novel.append(
                NovelCells(
                    column.name,
                    Novelty.NEW if column.kind == "category" else Novelty.FAR,
                    is_odd,
                    example,
                )
            )
        if _are_too_many(is_blank, seen.n_gaps[place], seen.n_rows):
            novel.append(NovelCells(column.name, Novelty.BLANK, is_blank, _hint_at_na(column)))
        if is_blank.all() and not seen.n_gaps[place]:
            missing.append(f"{column.name!r}{_hint_at_na(column)}")
        if (is_unknown := is_odd | (is_blank & (seen.n_gaps[place] < _GAPS_TO_LEARN_FROM))).any():
            unknown[place] = is_unknown
    if missing and len(matrix) >= _FEWEST_ROWS_TO_REFUSE and _refuses_blank_columns.get():
        raise ValueError(
            f"These columns are blank in all {len(matrix):,} rows, and never were in training: {'; '.join(missing)}. "
            "Fill them in (in a workbook, recalculate and save it); or, if new rows will lack them, train without them."
        )
    return NewRows(frame, seen.clip(matrix), novel, unknown)


@contextmanager
def answering_blank_columns() -> Iterator[None]:
    """For rows that are held out of one table to score a model, such as a period in which a sensor was off."""
    token = _refuses_blank_columns.set(False)
    try:
        yield
    finally:
        _refuses_blank_columns.reset(token)


def _are_too_many(is_blank: np.ndarray, n_gaps: int, n_rows: int) -> bool:
    """Beside training's gaps in so many rows."""
    count, usual = int(is_blank.sum()), n_gaps / n_rows
    if not count or not n_gaps:
        return count > 0
    is_much_more = count / len(is_blank) > min(_MUCH_MORE * usual, (1 + usual) / 2)
    return bool(
        is_much_more and bdtrc(count - 1, len(is_blank), (n_gaps + 1) / (n_rows + 1)) < _NO_CHANCE
    )


def _commonest(cells: pd.Series) -> str:
    return as_text(cells.astype(object).value_counts().index[0])[:60]


def _hint_at_na(column: Column) -> str:
    if (
        isinstance(column, CategoryColumn | ManyCategoriesColumn)
        and all_categories(column).vocabulary.find("NA") >= 0
    ):
        return ", which may be an 'NA' that pandas has blanked"
    return ""


def _share_of(cells: NovelCells) -> str:
    share = cells.rows.mean()
    percent = np.format_float_positional(
        100 * share, precision=2 + (share > 0.99), fractional=False, trim="-"
    )
    return f"{cells.column!r} in {percent}% of the rows{cells.example}"
