"""A user's file as a DataFrame, indexed by line number so that errors can point into the file."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mlprga.data import sheets, spellings
from mlprga.data.cells import GAPS


@dataclass(frozen=True)
class FileOptions:
    """What settles an ambiguous file. None is to tell from the file itself."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


def read_file(path: Path, options: FileOptions) -> pd.DataFrame:
    try:
        grid, separator = sheets.read_delimited(path, options.separator)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        return _typed(_named(grid, options.header), options, usual_mark=None if separator == ";" else ".")
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _named(grid: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    """Columns without a name are numbered from 1; empty ones without a name are dropped."""
    grid = grid.loc[:, (grid != "").any()]
    if header is None and _first_row_is_data(grid):
        raise ValueError(
            f"line {grid.index[0]} looks like data, not column names. Say which with --no-header or --header."
        )
    names, body = ([""] * grid.shape[1], grid) if header is False else (grid.iloc[0].tolist(), grid.iloc[1:])
    if body.empty:
        raise ValueError("it has a header but no rows.")
    body = body.set_axis([name or str(position) for position, name in enumerate(names, 1)], axis=1)
    if body.columns.has_duplicates:
        raise ValueError(
            f"line {grid.index[0]} names two columns {body.columns[body.columns.duplicated()][0]!r}."
        )
    for line in body.index[(body == names).all(axis=1)]:
        raise ValueError(f"line {line} repeats the header.")
    return body.mask(body.isin(GAPS))


def _first_row_is_data(grid: pd.DataFrame) -> bool:
    def fits(column: pd.Series) -> bool:
        first, rest = column.iloc[0], others[column.name]
        return first in GAPS or spellings.could_be_number(column.iloc[:1]).all() or (rest == first).any()

    # Copies of the first row prove nothing: two files that were joined have them.
    others = grid.iloc[1:][(grid.iloc[1:] != grid.iloc[0]).any(axis=1)]
    return len(grid) > 1 and all(fits(column) for _, column in grid.items())


def _typed(texts: pd.DataFrame, options: FileOptions, usual_mark: str | None) -> pd.DataFrame:
    numeric = {name: column for name, column in texts.items() if _mostly_numbers(column)}
    decimal = options.decimal or spellings.decimal_mark(list(numeric.values()), usual_mark)

    def typed(column: pd.Series) -> pd.Series:
        if column.name in numeric:
            return _numbers_if_all(spellings.plain_numbers(column, decimal))
        dates = spellings.as_dates(column, options.day_first)
        return column if dates is None else dates

    return pd.DataFrame({name: typed(column) for name, column in texts.items()})


def _mostly_numbers(column: pd.Series) -> bool:
    known = column.dropna()
    return spellings.could_be_number(known).sum() > len(known) / 2


def _numbers_if_all(column: pd.Series) -> pd.Series:
    """A column with other cells stays text, for the schema to call it categories or to name the stray cell."""
    try:
        numbers = column.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except ValueError:
        return column
    whole = (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return pd.Series(numbers.astype(np.int64) if whole else numbers, column.index)


def find_column(frame: pd.DataFrame, name: str) -> Hashable:
    """By its exact name, or else in any letter case."""
    exact = [column for column in frame.columns if str(column) == name.strip()]
    matches = exact or [
        column for column in frame.columns if str(column).casefold() == name.strip().casefold()
    ]
    if len(matches) != 1:
        raise ValueError(f"There is no column {name!r}. The columns are: {list_columns(frame)}.")
    return matches[0]


def list_columns(frame: pd.DataFrame) -> str:
    names = [repr(name) for name in frame.columns]
    return ", ".join(names if len(names) <= 40 else [*names[:30], "...", *names[-10:]])


def counts_or_names_rows(column: pd.Series) -> bool:
    """A row counter or a numeric id. In a file sorted by class, it would give the class away."""
    if not pd.api.types.is_integer_dtype(column) or len(column) < 20:
        return False
    named_as_id = re.search(r"(?i:(^|[^a-z])(id|index)$|^id[^a-z]|^unnamed)|[a-z](Id|ID)$", str(column.name))
    if named_as_id:
        return column.nunique() > 0.7 * len(column)
    return column.is_unique and (column.is_monotonic_increasing or np.ptp(column) + 1 == len(column))
