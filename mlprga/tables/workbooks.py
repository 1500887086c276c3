"""A worksheet as a grid of text cells, indexed by row number."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook

from mlprga.tables.cells import as_text
from mlprga.tables.limits import MOST_FILE_BYTES, check_limit
from mlprga.tables.sheets import as_grid

Sheet = list[tuple[int, list[Any]]]  # the rows that have a value, each with its number
_MOST_EMPTY_CELLS = 2_000_000


def read_workbook(path: Path, sheet: str | None, has_header: bool) -> tuple[pd.DataFrame, bool]:
    """The grid, and whether it has number cells with fractions, which are then written with a point."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and merged cells, which are not read
            names, sheets = (_cell_by_cell if _is_mostly_empty(path) else _all_at_once)(path, sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is cut off, locked, or not a workbook ({error}).") from None
    tables = [rows for rows in sheets if len(rows) > 1 and any(_n_values(cells) > 1 for _, cells in rows)] or sheets[:1]
    if len(tables) != 1:
        raise ValueError(f"say which sheet to read with --sheet: {', '.join(map(repr, names))}.")
    width = max((len(cells) for _, cells in tables[0]), default=0)
    rows = ((line, [*map(as_text, cells), *[""] * (width - len(cells))]) for line, cells in tables[0])
    has_fractions = any(isinstance(cell, float) and cell % 1 for _, cells in tables[0] for cell in cells)
    return as_grid(rows, has_header), has_fractions


def _is_mostly_empty(path: Path) -> bool:
    """calamine, which is ten times faster, holds the whole rectangle up to the farthest cell, be that a stray space."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        check_limit(sum(member.file_size for member in archive.infolist()), MOST_FILE_BYTES, "unpacked bytes")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            if cells := re.findall(rb' r="([A-Z]{1,3})(\d+)"', archive.read(name)):
                width = max(column_index_from_string(letters.decode()) for letters in {cell[0] for cell in cells})
                if width * int(cells[-1][1]) - len(cells) > _MOST_EMPTY_CELLS:
                    return True
    return False


def _all_at_once(path: Path, sheet: str | None) -> tuple[list[str], list[Sheet]]:
    book = CalamineWorkbook.from_path(path)
    wanted = (book.get_sheet_by_name(name) for name in book.sheet_names if sheet in (None, name))
    return book.sheet_names, [list(_with_values(each.to_python(skip_empty_area=False))) for each in wanted]


def _cell_by_cell(path: Path, sheet: str | None) -> tuple[list[str], list[Sheet]]:
    book, sheets = openpyxl.load_workbook(path, read_only=True, data_only=True), []
    for each in book.worksheets:
        if sheet in (None, each.title):
            each.reset_dimensions()
            rows = (["" if cell is None or cell in ERROR_CODES else cell for cell in row] for row in each.values)
            sheets.append(list(_with_values(rows)))
    book.close()
    return book.sheetnames, sheets


def _with_values(rows: Iterable[list[Any]]) -> Iterator[tuple[int, list[Any]]]:
    """Each up to its last value."""
    for line, cells in enumerate(rows, 1):
        while cells and not _n_values(cells[-1:]):
            cells.pop()
        if cells:
            yield line, cells


def _n_values(cells: list[Any]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in cells)
