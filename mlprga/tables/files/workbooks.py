"""A worksheet as a grid of text cells, indexed by row number."""

import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from mlprga.tables.columns.cells import as_text
from mlprga.tables.files.sheets import as_grid
from mlprga.tables.limits import MOST_EMPTY_CELLS, MOST_FILE_BYTES, check_limit


def read_workbook(path: Path, sheet: str | None, has_header: bool) -> tuple[pd.DataFrame, bool]:
    """The grid, and whether it has number cells with fractions, which are then written with a point."""
    try:
        _check_size(path)
        book = CalamineWorkbook.from_path(path)
        wanted = (
            book.get_sheet_by_name(name) for name in book.sheet_names if sheet in (None, name)
        )
        sheets = [list(_with_values(each.to_python(skip_empty_area=False))) for each in wanted]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is cut off, locked, or not a workbook ({error}).") from None
    tables = [
        rows for rows in sheets if len(rows) > 1 and any(_n_values(cells) > 1 for _, cells in rows)
    ] or sheets[:1]
    if len(tables) != 1:
        raise ValueError(
            f"say which sheet to read with --sheet: {', '.join(map(repr, book.sheet_names))}."
        )
    width = max((len(cells) for _, cells in tables[0]), default=0)
    rows = (
        (line, [*map(_as_cell, cells), *[""] * (width - len(cells))]) for line, cells in tables[0]
    )
    has_fractions = any(
        isinstance(cell, float) and cell % 1 for _, cells in tables[0] for cell in cells
    )
    return as_grid(rows, has_header), has_fractions


def _as_cell(value: Any) -> str:
    return unicodedata.normalize("NFC", as_text(value))


def _check_size(path: Path) -> None:
    """calamine holds the whole rectangle up to the farthest cell, be that a stray space, and could fill the memory."""
    from openpyxl.utils import column_index_from_string  # here, since it takes a tenth of a second

    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_limit(
            sum(member.file_size for member in archive.infolist()),
            MOST_FILE_BYTES,
            "unpacked bytes",
        )
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            cells = re.findall(
                rb' r="([A-Z]{1,3})(\d+)"[^>/]*>', archive.read(name)
            )  # not those with a style alone
            if cells:
                columns = {letters for letters, _ in cells}
                column = max(map(bytes.decode, columns), key=column_index_from_string)
                row = int(cells[-1][1])
                if column_index_from_string(column) * row - len(cells) > MOST_EMPTY_CELLS:
                    raise ValueError(
                        f"a sheet reaches to column {column} and row {row}, with over {MOST_EMPTY_CELLS:,} empty cells "
                        "on the way. Delete the stray cell there, or save the table as CSV."
                    )


def _with_values(rows: Iterable[list[Any]]) -> Iterator[tuple[int, list[Any]]]:
    """Each up to its last value."""
    for line, cells in enumerate(rows, 1):
        if cells.count("") == len(cells):  # much sooner, for the million rows above a stray cell
            continue
        while cells and not _n_values(cells[-1:]):
            cells.pop()
        if cells:
            yield line, cells


def _n_values(cells: list[Any]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in cells)
