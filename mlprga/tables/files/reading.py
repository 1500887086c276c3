"""A user's file as a DataFrame of its cells, indexed by line number so that errors can point into the file.

Cells stay text unless the format has types of its own. What they mean is the schema's business.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from mlprga.tables.columns.cells import GAPS, Texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.frames import columns_named, row_name
from mlprga.tables.columns.numbers import WrittenNumbers
from mlprga.tables.columns.totals import summary_rows
from mlprga.tables.files import sheets
from mlprga.tables.files.workbooks import read_workbook
from mlprga.tables.limits import MOST_CELLS, MOST_COLUMNS, MOST_FILE_BYTES, check_limit

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")


@dataclass(frozen=True)
class FileOptions:
    """What settles an ambiguous file. None is to tell from the file itself."""

    header: bool | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    short_times: str | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    path: Path
    frame: pd.DataFrame
    conventions: Conventions
    has_own_names: bool = False  # as Parquet has, whatever is said of a header

    def without_totals(self) -> tuple["Cells", list[str]]:
        """And the names of the rows that went, as in "line 12"."""
        rows = summary_rows(self.frame, Context(self.frame, self.conventions))
        rest = self.frame.drop(self.frame.index[rows]) if rows else self.frame
        return replace(self, frame=rest), [row_name(self.frame.iloc[:, 0], row) for row in rows]


def read_cells(path: Path, options: FileOptions) -> Cells:
    conventions = Conventions(options.decimal, options.day_first, options.short_times)
    has_header = options.header is not False
    try:
        check_limit(path.stat().st_size, MOST_FILE_BYTES, "bytes")
        if path.suffix.lower() in PARQUET:
            return Cells(path, _read_parquet(path), conventions, has_own_names=True)
        if path.suffix.lower() in WORKBOOKS:
            grid, has_points = read_workbook(path, options.sheet, has_header)
            return Cells(
                path,
                _named(grid, options.header),
                replace(conventions, decimal=".") if has_points else conventions,
            )
        grid, separator = sheets.read_delimited(path, options.separator, has_header)
        return Cells(path, _named(grid, options.header), replace(conventions, separator=separator))
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    facts = pyarrow.parquet.read_metadata(path)
    check_limit(facts.num_columns, MOST_COLUMNS, "columns")
    check_limit(facts.num_rows * facts.num_columns, MOST_CELLS, "cells")
    if not facts.num_rows:
        raise ValueError("it has no rows.")
    frame = pd.read_parquet(path)
    frame = frame.reset_index(
        [name for name in frame.index.names if name is not None and name not in frame]
    )
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).rename(
        columns=lambda name: str(name).strip()
    )


def _named(grid: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    """A column without a name goes by its number, from 1. Under a header, it is dropped if it is empty."""
    if header is None and _first_row_is_data(grid):
        raise ValueError(
            f"line {grid.index[0]} looks like data, not column names. Say which with --no-header or --header."
        )
    if header is False:
        return grid.rename(columns=lambda position: str(position + 1))
    grid = grid.loc[:, [column.iloc[0] != "" or (column != "").any() for _, column in grid.items()]]
    names, body = grid.iloc[0], grid.iloc[1:]
    if body.empty:
        raise ValueError("it has a header but no rows.")
    for line in body.index[_copies_of_first(grid)]:
        raise ValueError(f"line {line} repeats the header.")
    body = body.set_axis([name or str(position + 1) for position, name in names.items()], axis=1)
    if body.columns.has_duplicates:
        raise ValueError(
            f"line {grid.index[0]} names two columns {body.columns[body.columns.duplicated()][0]!r}."
        )
    return body


def _copies_of_first(grid: pd.DataFrame) -> np.ndarray:
    return sheets.rows_equal_to(grid.iloc[1:], grid.iloc[0])


def _first_row_is_data(grid: pd.DataFrame) -> bool:
    def fits(column: pd.Series) -> bool:
        first, rest = column.iloc[0], others[column.name]
        is_bare = not any(
            map(str.isalpha, first.replace("e", "").replace("E", ""))
        )  # "5km" may well be a name
        return (
            first in GAPS
            or (is_bare and WrittenNumbers(Texts.of(column.iloc[:1])).is_number[0])
            or (rest == first).any()
        )

    # Copies of the first row prove nothing: two files that were joined have them.
    is_copy = _copies_of_first(grid)
    others = grid.iloc[1:][~is_copy] if is_copy.any() else grid.iloc[1:]
    return len(grid) > 1 and all(fits(column) for _, column in grid.items())


def find_column(frame: pd.DataFrame, name: str) -> Hashable:
    for place in columns_named(frame, [name]).values():
        return frame.columns[place]
    raise ValueError(f"There is no column {name!r}. The columns are: {list_columns(frame)}.")


def list_columns(frame: pd.DataFrame) -> str:
    names = [repr(name) for name in frame.columns]
    return ", ".join(names if len(names) <= 40 else [*names[:30], "...", *names[-10:]])
