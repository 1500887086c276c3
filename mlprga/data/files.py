"""A user's file as a DataFrame, indexed by line number so that errors can point into the file."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from mlprga.data import sheets, spellings
from mlprga.data.cells import GAPS
from mlprga.data.limits import MOST_CELLS, MOST_COLUMNS, MOST_FILE_BYTES, check_limit
from mlprga.data.schema import nearly_all

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")


@dataclass(frozen=True)
class FileOptions:
    """What settles an ambiguous file. None is to tell from the file itself."""

    header: bool | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """A file's named columns, still as text unless the format has types of its own."""

    path: Path
    frame: pd.DataFrame
    options: FileOptions
    is_text: bool = True
    usual_mark: str | None = "."

    def typed(
        self, kinds: Mapping[Any, str | None], earlier: FileOptions | None = None
    ) -> tuple[pd.DataFrame, FileOptions]:
        """The columns in `kinds`, each read as a "number", "date" or "category", or by its looks; and how.

        What is still ambiguous is read as an `earlier` file was.
        """
        if not self.is_text:
            return self.frame[list(kinds)], self.options
        with _naming(self.path):
            return _typed(self, kinds, earlier or FileOptions())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def read_file(path: Path, options: FileOptions) -> pd.DataFrame:
    cells = read_cells(path, options)
    return cells.typed(dict.fromkeys(cells.frame.columns))[0]


def read_cells(path: Path, options: FileOptions) -> Cells:
    with _naming(path):
        check_limit(path.stat().st_size, MOST_FILE_BYTES, "bytes")
        if path.suffix.lower() in _PARQUET:
            return Cells(path, _read_parquet(path), options, is_text=False)
        if path.suffix.lower() in _WORKBOOKS:
            grid, has_points = sheets.read_workbook(path, options.sheet, options.header is not False)
            return Cells(path, _named(grid, options.header), replace(options, decimal=".") if has_points else options)
        grid, separator = sheets.read_delimited(path, options.separator, options.header is not False)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        return Cells(path, _named(grid, options.header), options, usual_mark=None if separator == ";" else ".")


def _read_parquet(path: Path) -> pd.DataFrame:
    facts = pyarrow.parquet.read_metadata(path)
    check_limit(facts.num_columns, MOST_COLUMNS, "columns")
    check_limit(facts.num_rows * facts.num_columns, MOST_CELLS, "cells")
    frame = pd.read_parquet(path)
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).rename(columns=lambda name: str(name).strip())


def _named(grid: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    """A column without a name goes by its number, from 1. Under a header, it is dropped if it is empty."""
    if header is None and _first_row_is_data(grid):
        raise ValueError(
            f"line {grid.index[0]} looks like data, not column names. Say which with --no-header or --header."
        )
    if header is False:
        return grid.mask(grid.isin(GAPS)).rename(columns=lambda position: str(position + 1))
    grid = grid.loc[:, (grid != "").any()]
    names, body = grid.iloc[0], grid.iloc[1:]
    if body.empty:
        raise ValueError("it has a header but no rows.")
    for line in body.index[_copies_of_first(grid)]:
        raise ValueError(f"line {line} repeats the header.")
    last = body.iloc[-1, 0]
    if re.fullmatch(r"(grand )?totals?:?|sum:?", last, re.IGNORECASE) and (body.iloc[:, 0] == last).sum() == 1:
        raise ValueError(f"line {body.index[-1]} looks like a row of totals. Remove it.")
    body = body.set_axis([name or str(position + 1) for position, name in names.items()], axis=1)
    if body.columns.has_duplicates:
        raise ValueError(f"line {grid.index[0]} names two columns {body.columns[body.columns.duplicated()][0]!r}.")
    return body.mask(body.isin(GAPS))


def _copies_of_first(grid: pd.DataFrame) -> np.ndarray:
    return np.all([(column.iloc[1:] == column.iloc[0]).to_numpy(bool) for _, column in grid.items()], axis=0)


def _first_row_is_data(grid: pd.DataFrame) -> bool:
    def fits(column: pd.Series) -> bool:
        first, rest = column.iloc[0], others[column.name]
        return first in GAPS or spellings.could_be_number(column.iloc[:1]).all() or (rest == first).any()

    # Copies of the first row prove nothing: two files that were joined have them.
    others = grid.iloc[1:][~_copies_of_first(grid)]
    return len(grid) > 1 and all(fits(column) for _, column in grid.items())


def _typed(cells: Cells, kinds: Mapping[Any, str | None], earlier: FileOptions) -> tuple[pd.DataFrame, FileOptions]:
    texts, options = cells.frame, cells.options
    bare = {name: spellings.without_unit(texts[name]) for name, kind in kinds.items() if kind in ("number", None)}
    numeric = {name: column for name, column in bare.items() if kinds[name] or _holds_numbers(column)}
    decimal = options.decimal or _settled(
        lambda: spellings.decimal_mark(list(numeric.values()), None if earlier.decimal else cells.usual_mark),
        lambda: earlier.decimal,
        earlier.decimal is not None,
    )
    columns, day_first = {name: texts[name] for name in kinds}, options.day_first
    for name, kind in kinds.items():
        if name in numeric:
            columns[name] = _numbers_if_all(spellings.plain_numbers(numeric[name], decimal or "."))
        elif kind == "category":
            columns[name] = texts[name].astype("category")
        else:
            dates, order = _settled(
                partial(spellings.as_dates, texts[name], options.day_first),
                partial(spellings.as_dates, texts[name], earlier.day_first),
                earlier.day_first is not None,
            )
            columns[name], day_first = (
                texts[name] if dates is None else dates,
                order if day_first is None else day_first,
            )
    return pd.DataFrame(columns, texts.index), replace(options, decimal=decimal, day_first=day_first)


def _settled(by_the_file: Callable[[], Any], as_earlier: Callable[[], Any], has_earlier: bool) -> Any:
    try:
        return by_the_file()
    except spellings.Ambiguous:
        if not has_earlier:
            raise
        return as_earlier()


def _holds_numbers(column: pd.Series) -> bool:
    counts = column.value_counts()
    return nearly_all(counts, spellings.could_be_number(counts.index.to_series()).to_numpy())


def _numbers_if_all(column: pd.Series) -> pd.Series:
    """A column with a stray cell stays text, for the schema to name that cell."""
    try:
        numbers = column.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except ValueError:
        return column
    whole = (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return pd.Series(numbers.astype(np.int64) if whole else numbers, column.index)


def find_column(frame: pd.DataFrame, name: str) -> Hashable:
    """By its exact name, or else in any letter case."""
    exact = [column for column in frame.columns if str(column) == name.strip()]
    matches = exact or [column for column in frame.columns if str(column).casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise ValueError(f"There is no column {name!r}. The columns are: {list_columns(frame)}.")
    return matches[0]


def list_columns(frame: pd.DataFrame) -> str:
    names = [repr(name) for name in frame.columns]
    return ", ".join(names if len(names) <= 40 else [*names[:30], "...", *names[-10:]])


def counts_or_names_rows(column: pd.Series) -> bool:
    """A row counter or a numeric id. In a file sorted by class, it would give the class away."""
    column = column.dropna()
    if column.dtype.kind not in "iuf" or len(column) < 20 or (column % 1).any():
        return False
    named_as_id = re.search(r"(?i:(^|[^a-z])(id|index)$|^id[^a-z]|^unnamed)|[a-z](Id|ID)$", str(column.name))
    if named_as_id:
        return column.nunique() > 0.7 * len(column)
    return column.is_unique and (column.is_monotonic_increasing or np.ptp(column) < 1.02 * len(column))
