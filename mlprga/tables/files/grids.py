"""Arranging the rows of a text file or a worksheet as a grid.

A grid is a DataFrame of trimmed text cells. Its columns are numbered from 0, its index holds line
numbers, and the header, if there is one, is still its first row.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.limits import MOST_COLUMNS, check_limit

SAMPLE_ROWS = 200  # at the top of a file, from which its layout is judged
_CELLS_AT_ONCE = 500_000  # that are held as Python strings


class FileRow(NamedTuple):
    line: int  # on which the row starts
    cells: list[str]


def rows_below_titles(rows: Iterator[FileRow], has_header: bool) -> list[FileRow]:
    """Take the first few of `rows`, and return them without any titles that precede the table.

    A title is known by having far fewer filled cells than the fullest row.
    """
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    n_filled = np.array([count_filled(row.cells) for row in sample])
    enough = min(n_filled.max(), max(2, n_filled.max() * 0.6))
    start = int(np.argmax(n_filled >= enough))
    width = len(sample[start].cells)
    if not has_header:  # a first row with many gaps is then data, and no title
        start = [len(row.cells) for row in sample].index(width)
    check_limit(width, MOST_COLUMNS + 1, "columns")
    return sample[start:]


def grid_of_rows(head: list[FileRow], rest: Iterator[FileRow]) -> pd.DataFrame:
    """Return the grid of `head` and then `rest`, with every row made as wide as the first."""
    first = head[0].cells
    last_filled = max(place for place, cell in enumerate(first, 1) if cell.strip())
    rows = chain(head, rest)
    grids = []
    while chunk := list(islice(rows, _CELLS_AT_ONCE // len(first) + 1)):
        cells = (_resized(row, len(first), last_filled) for row in chunk)
        columns = (pa.array(column, pa.large_string()) for column in zip(*cells, strict=True))
        lines = pd.Index([row.line for row in chunk])
        grids.append(grid_of_columns(map(pc.utf8_trim_whitespace, columns), lines))
    return pd.concat(grids)


def _resized(row: FileRow, width: int, fewest_cells: int) -> list[str]:
    """Return the row's cells, with empty ones added or dropped at the end to make `width`."""
    if len(row.cells) == width:
        return row.cells
    if len(row.cells) < fewest_cells or count_filled(row.cells[width:]):
        raise ValueError(
            f"line {row.line} has {len(row.cells)} cells where the first row has {width}. "
            "Mend or remove that line, or name the separator with --separator."
        )
    return (row.cells + [""] * width)[:width]


def grid_of_columns(columns: Iterable[pa.Array], lines: pd.Index) -> pd.DataFrame:
    """Return the grid of these arrays of trimmed text, without copying them."""
    texts = {place: pd.array(column, "string[pyarrow]") for place, column in enumerate(columns)}
    return pd.DataFrame(texts, lines.rename("line"), copy=False)


def rows_equal_to(grid: pd.DataFrame, cells: Iterable[str]) -> np.ndarray:
    """Return, for each row of the grid, whether it has exactly these cells."""
    is_equal = np.ones(len(grid), bool)
    for (_, column), cell in zip(grid.items(), cells, strict=True):
        if is_equal.any():
            is_equal &= (column == cell).to_numpy(bool)
    return is_equal


def count_filled(cells: Iterable[object]) -> int:
    """Count the cells that hold more than spaces. A worksheet's cells need not be text."""
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in cells)
