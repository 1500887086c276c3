"""Deciding what each column of a table is, and encoding tables the same way ever after."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from pandas.api import types

from mlprga.data import cells
from mlprga.data.columns import CategoryColumn, Column, DateColumn, NumberColumn
from mlprga.data.limits import MOST_COLUMNS, MOST_ENCODED_CELLS, check_limit

EMPTY, CONSTANT, IDENTIFIER = "empty", "constant", "different in nearly every row"
_FEW_VALUES = 10


@dataclass(frozen=True)
class Schema:
    names: tuple[Hashable, ...]  # of all columns, in training order
    columns: tuple[Column, ...]  # those that are used
    flagged: tuple[Hashable, ...]  # those that are followed by a flag for their gaps
    left_out: dict[Hashable, str]  # those that are not used, each with the reason

    @cached_property
    def widths(self) -> list[int]:
        """How many inputs each of `columns` becomes."""
        return [len(column.features()) + (column.name in self.flagged) for column in self.columns]

    def features(self) -> list[str]:
        """A name for each column of the encoded matrix."""
        flags = {name: [f"{name} (is missing)"] for name in self.flagged}
        return [name for column in self.columns for name in column.features() + flags.get(column.name, [])]

    def owners(self) -> np.ndarray:
        """For each column of the encoded matrix, its place in `columns`."""
        return np.repeat(np.arange(len(self.columns)), self.widths)

    def only(self, wanted: np.ndarray) -> "Schema":
        return replace(self, columns=tuple(compress(self.columns, wanted)))

    def named(self, frame: pd.DataFrame, reader: str) -> pd.DataFrame:
        """Where either table has no column names, columns go by position. `reader` is for the error."""
        given = tuple(frame.columns)
        if not (_is_unnamed(given) or _is_unnamed(self.names)) or set(given) == set(self.names):
            return frame
        if len(given) != len(self.names):
            raise ValueError(
                f"X has {len(given)} features, but {reader} is expecting {len(self.names)} features as input."
            )
        return frame.set_axis(pd.Index(self.names), axis=1)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Float32, with NaN for gaps. Columns are found by name, and others are ignored."""
        missing = [column.name for column in self.columns if column.name not in frame.columns]
        if missing:
            raise ValueError(f"X lacks columns that the model was trained on: {', '.join(map(repr, missing))}.")
        check_limit(len(frame) * sum(self.widths), MOST_ENCODED_CELLS, "encoded cells")
        matrix, start = np.empty((len(frame), sum(self.widths)), np.float32), 0
        for column, width in zip(self.columns, self.widths, strict=True):
            block = column.encode(frame[column.name])
            matrix[:, start : start + block.shape[1]] = block
            start += width
            if width > block.shape[1]:
                matrix[:, start - 1] = np.isnan(block[:, 0])
        return matrix


def _is_unnamed(columns: tuple[Hashable, ...]) -> bool:
    return columns == tuple(range(len(columns)))


def infer_schema(frame: pd.DataFrame, flag_gaps: bool = False) -> Schema:
    """Looks at no label, and fixes no mean or scale: those belong to each fold.

    A column of one value and gaps, such as a tick box, is flagged even without `flag_gaps`.
    """
    check_limit(frame.shape[1], MOST_COLUMNS, "columns")
    columns, flagged, left_out = [], [], {}
    for name, values in frame.items():
        column = _infer(values)
        if isinstance(column, str):
            left_out[name] = column
            continue
        first = column.encode(values)[:, 0]
        has_gaps, is_constant = np.isnan(first).any(), np.nanmin(first) == np.nanmax(first)
        if is_constant and not has_gaps:
            left_out[name] = CONSTANT
            continue
        columns.append(column)
        flagged += [name] * bool(has_gaps and (flag_gaps or is_constant))
    if not columns:
        reasons = "; ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"X has no column to learn from: {reasons or 'it has no columns'}.")
    return Schema(tuple(frame.columns), tuple(columns), tuple(flagged), left_out)


def with_categories_fixed(frame: pd.DataFrame) -> pd.DataFrame:
    """Before a table is split: in some of its rows, a rare "3+" could look like a stray cell among numbers."""
    columns = infer_schema(frame).columns
    return frame.astype({column.name: "category" for column in columns if isinstance(column, CategoryColumn)})


def _infer(values: pd.Series) -> Column | str:
    """The column, or the reason to leave it out."""
    if cells.has_number_dtype(values):
        return _as_number(values)
    if types.is_datetime64_any_dtype(values) or isinstance(values.dtype, pd.PeriodDtype):
        return _as_date(values)
    codes, texts = cells.distinct_texts(values)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)), texts)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        filled = counts[~texts.isin(cells.GAPS)]
        if nearly_all(filled, ~np.isnan(cells.texts_as_numbers(filled.index))):
            return _as_number(values)
        if nearly_all(filled, cells.texts_as_dates(filled.index).notna()):
            return _as_date(values)
    if len(counts) >= _FEW_VALUES and len(counts) > 0.7 * counts.sum():
        return IDENTIFIER
    return CategoryColumn.fit(values.name, counts) if len(counts) else EMPTY


def nearly_all(counts: pd.Series, parsed: np.ndarray) -> bool:
    """A stray cell must not turn numbers into categories; but "2", "3", "4", "5more" are categories."""
    n_strays, n_rows, n_distinct = counts[~parsed].sum(), counts.sum(), parsed.sum()
    allowed = 0.1 * n_rows if n_distinct >= _FEW_VALUES else max(0.02 * n_rows, n_distinct > 3)
    has_placeholder = n_distinct >= 2 * _FEW_VALUES and (~parsed).sum() <= 2  # such as "-", however often
    return bool(n_strays == 0 or has_placeholder or (n_distinct > 1 and n_strays <= allowed))


def _as_number(values: pd.Series) -> Column | str:
    numbers = cells.read_numbers(values)
    known = numbers[~np.isnan(numbers)]
    return NumberColumn.fit(values.name, known) if len(known) else EMPTY


def _as_date(values: pd.Series) -> Column | str:
    known = cells.read_dates(values).dropna()
    return DateColumn.fit(values.name, known) if len(known) else EMPTY
