"""Reading a sheet of an Excel or OpenDocument workbook into a grid of text cells."""

import re
import unicodedata
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mlprga.tables.columns.cells import as_text
from mlprga.tables.files.grids import FileRow, count_filled, grid_of_rows, rows_below_titles
from mlprga.tables.limits import MOST_EMPTY_CELLS, MOST_FILE_BYTES, check_limit

_SheetRows = dict[int, list[Any]]  # each row's values, by its number from 1


def read_workbook(path: Path, sheet: str | None, has_header: bool) -> tuple[pd.DataFrame, bool]:
    """Return the grid of the sheet of this name, or else of the only sheet that holds a table.

    Also return whether any number cell has a fraction. In the grid, those are written with a
    decimal point, whatever mark the spreadsheet showed.
    """
    try:
        _check_size(path)
        book = CalamineWorkbook.from_path(path)
        names = [name for name in book.sheet_names if sheet in (None, name)]
        sheets = [_filled_rows(book.get_sheet_by_name(name)) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is cut off, locked, or not a workbook ({error}).") from None
    tables = list(filter(_is_a_table, sheets)) or sheets[:1]
    if len(tables) != 1:
        choices = ", ".join(map(repr, book.sheet_names))
        raise ValueError(f"say which sheet to read with --sheet: {choices}.")
    (table,) = tables
    width = max(map(len, table.values()), default=0)
    rows = (FileRow(line, _as_texts(cells, width)) for line, cells in table.items())
    has_fractions = any(
        isinstance(cell, float) and cell % 1 for cells in table.values() for cell in cells
    )
    return grid_of_rows(rows_below_titles(rows, has_header), rows), has_fractions


def _is_a_table(rows: _SheetRows) -> bool:
    return len(rows) > 1 and any(count_filled(cells) > 1 for cells in rows.values())


def _as_texts(cells: list[Any], width: int) -> list[str]:
    texts = [unicodedata.normalize("NFC", as_text(cell)) for cell in cells]
    return texts + [""] * (width - len(texts))


def _filled_rows(sheet: CalamineSheet) -> _SheetRows:
    """Return the rows that hold a value, each up to its last value."""
    rows = {}
    for line, cells in enumerate(sheet.to_python(skip_empty_area=False), 1):
        if cells.count("") == len(cells):  # a quick way past the million rows above a stray cell
            continue
        while cells and not count_filled(cells[-1:]):
            cells.pop()
        if cells:
            rows[line] = cells
    return rows


def _check_size(path: Path) -> None:
    """Refuse a workbook that could fill the memory, before calamine opens it.

    calamine holds the whole rectangle up to a sheet's farthest cell, even if that is a stray space.
    """
    from openpyxl.utils import column_index_from_string  # here, since it takes a tenth of a second

    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
        check_limit(n_bytes, MOST_FILE_BYTES, "unpacked bytes")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            # The column and row of each cell, except those that have a style and no value.
            cells = re.findall(rb' r="([A-Z]{1,3})(\d+)"[^>/]*>', archive.read(name))
            if not cells:
                continue
            columns = {letters for letters, _ in cells}
            column = max(map(bytes.decode, columns), key=column_index_from_string)
            row = int(cells[-1][1])
            if column_index_from_string(column) * row - len(cells) > MOST_EMPTY_CELLS:
                raise ValueError(
                    f"a sheet reaches to column {column} and row {row}, "
                    f"with over {MOST_EMPTY_CELLS:,} empty cells on the way. "
                    "Delete the stray cell there, or save the table as CSV."
                )
