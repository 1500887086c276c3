"""Reading a user's file, of any format, into a DataFrame of its cells.

The rows are indexed by line number, so that errors can point into the file. Cells stay text unless
the format has types of its own; `mlprga.tables.columns` decides what they mean.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from mlprga.tables.columns.cells import GAPS, Texts
from mlprga.tables.columns.conventions import Context, Conventions
from mlprga.tables.columns.frames import columns_named, row_name
from mlprga.tables.columns.numbers import WrittenNumbers
from mlprga.tables.columns.totals import summary_rows
from mlprga.tables.files.delimited import read_delimited
from mlprga.tables.files.grids import rows_equal_to
from mlprga.tables.files.workbooks import read_workbook
from mlprga.tables.limits import MOST_CELLS, MOST_COLUMNS, MOST_FILE_BYTES, check_limit

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class FileOptions:
    """The options that settle an ambiguous file. What is None is judged from the file itself."""

    header: bool | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    short_times: str | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """A file's cells under their column names, with what is known of how they are written."""

    path: Path
    frame: pd.DataFrame
    conventions: Conventions
    has_own_names: bool = False  # as Parquet has, whatever the user says of a header

    def without_totals(self) -> tuple["Cells", list[str]]:
        """Return the cells without rows of totals, and those rows' names, such as "line 12"."""
        rows = summary_rows(self.frame, Context(self.frame, self.conventions))
        rest = self.frame.drop(self.frame.index[rows]) if rows else self.frame
        return replace(self, frame=rest), [row_name(self.frame, row) for row in rows]


def read_cells(path: Path, options: FileOptions) -> Cells:
    """Read a file in the format that its suffix names; any other suffix means delimited text.

    A file that is broken, too large or ambiguous raises a ValueError that says what to do.
    """
    conventions = Conventions(options.decimal, options.day_first, options.short_times)
    has_header = options.header is not False
    try:
        check_limit(path.stat().st_size, MOST_FILE_BYTES, "bytes")
        if path.suffix.lower() in PARQUET:
            return Cells(path, _read_parquet(path), conventions, has_own_names=True)
        if path.suffix.lower() in WORKBOOKS:
            grid, has_points = read_workbook(path, options.sheet, has_header)
            conventions = replace(conventions, decimal="." if has_points else options.decimal)
        else:
            grid, separator = read_delimited(path, options.separator, has_header)
            conventions = replace(conventions, separator=separator)
        return Cells(path, _with_column_names(grid, options.header), conventions)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    """Return the file's table, with rows numbered from 1 and any named index as a column."""
    metadata = pyarrow.parquet.read_metadata(path)
    check_limit(metadata.num_columns, MOST_COLUMNS, "columns")
    check_limit(metadata.num_rows * metadata.num_columns, MOST_CELLS, "cells")
    if not metadata.num_rows:
        raise ValueError("it has no rows.")
    frame = pd.read_parquet(path)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return frame.rename(columns=lambda name: str(name).strip())


def _with_column_names(grid: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    """Turn the grid's first row into column names, unless `header` is False.

    A column without a name goes by its number, from 1. Under a header, it is dropped if it is
    empty as well.
    """
    if header is False:
        return grid.rename(columns=lambda position: str(position + 1))
    if header is None and _first_row_is_data(grid):
        raise ValueError(
            f"line {grid.index[0]} looks like data, not column names. "
            "Say which with --no-header or --header."
        )
    is_used = [column.iloc[0] != "" or (column != "").any() for _, column in grid.items()]
    grid = grid.loc[:, is_used]
    body = grid.iloc[1:]
    if body.empty:
        raise ValueError("it has a header but no rows.")
    is_header = rows_equal_to(body, grid.iloc[0])
    if is_header.any():
        raise ValueError(f"line {body.index[is_header][0]} repeats the header.")
    names = pd.Index([name or str(position + 1) for position, name in grid.iloc[0].items()])
    if names.has_duplicates:
        repeated = names[names.duplicated()][0]
        raise ValueError(f"line {grid.index[0]} names two columns {repeated!r}.")
    return body.set_axis(names, axis=1)


def _first_row_is_data(grid: pd.DataFrame) -> bool:
    """Return whether each cell of the first row is a gap, a bare number, or occurs again below."""
    # Copies of the first row prove nothing: two files that were joined have them.
    is_copy = rows_equal_to(grid.iloc[1:], grid.iloc[0])
    below = grid.iloc[1:][~is_copy] if is_copy.any() else grid.iloc[1:]
    return len(grid) > 1 and all(
        cell in GAPS or _is_bare_number(cell) or (below[position] == cell).any()
        for position, cell in grid.iloc[0].items()
    )


def _is_bare_number(cell: str) -> bool:
    """Return whether the cell is a number without a unit: "5km" may well be a column's name."""
    has_unit = any(letter.isalpha() and letter not in "eE" for letter in cell)
    return not has_unit and WrittenNumbers(Texts.of(pd.Series([cell], dtype="string"))).is_number[0]


def find_column(frame: pd.DataFrame, name: str) -> Hashable:
    """Return the name of the column that the user means by `name`, perhaps in other letter case."""
    found = columns_named(frame, [name])
    if not found:
        raise ValueError(f"There is no column {name!r}. The columns are: {list_columns(frame)}.")
    return frame.columns[found[name]]


def list_columns(frame: pd.DataFrame) -> str:
    """List the column names for a message, without the middle ones if there are many."""
    names = [repr(name) for name in frame.columns]
    return ", ".join(names if len(names) <= 40 else [*names[:30], "...", *names[-10:]])
