"""Reading a delimited text file, such as a CSV file, into a grid of text cells.

Arrow's parser reads a regular file. Python's is many times slower, but it copes with ragged rows
and line breaks in cells, and it can say on which line a file is broken.
"""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from mlprga.tables.files.grids import (
    SAMPLE_ROWS,
    FileRow,
    grid_of_columns,
    grid_of_rows,
    rows_below_titles,
    rows_equal_to,
)
from mlprga.tables.limits import MOST_COLUMNS, MOST_FILE_BYTES, check_limit

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 2**22


def read_delimited(path: Path, separator: str | None, has_header: bool) -> tuple[pd.DataFrame, str]:
    """Return the file's grid and its separator, which is guessed if `separator` is None."""
    content = _read_as_utf_8(path)
    sample = content[:_SAMPLE_BYTES].decode(errors="ignore")
    if "\0" in sample:
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. If it is an archive, unpack it."
        )
    unquoted_lines = re.sub(r'"[^"]*"', "", sample).split("\n", 10)[:10]
    most_separators = max(line.count(mark) for line in unquoted_lines for mark in _SEPARATORS)
    check_limit(most_separators, MOST_COLUMNS, "columns")

    first_line = 1
    if re.match("sep=.\n", sample):  # a line that Excel writes and obeys
        separator = sample[4]
        first_line = 2
        content = content.partition(b"\n")[2]
    separator = separator or max(_SEPARATORS, key=lambda mark: _separator_score(sample, mark))

    rows = _parse_rows(map(bytes.decode, io.BytesIO(content)), separator, first_line)
    head = rows_below_titles(rows, has_header)
    below_titles = content.split(b"\n", head[0].line - first_line)[-1]
    grid = _parse_with_arrow(below_titles, separator, head[0])
    return (grid_of_rows(head, rows) if grid is None else grid), separator


def _read_as_utf_8(path: Path) -> bytes:
    """Return the file's unpacked text, with one kind of line end, and é as one character."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it cannot be unpacked ({error}).") from error
    if len(content) > MOST_FILE_BYTES:
        raise ValueError(f"unpacked, it is over the limit of {MOST_FILE_BYTES:,} bytes.")
    if not content.isascii():
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        content = unicodedata.normalize("NFC", text).encode(errors="replace")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _separator_score(text: str, separator: str) -> tuple[int, bool, int]:
    """Return a key that is greatest for the likeliest separator.

    The best one cuts the most rows into the same number of cells, above one. A comma loses ties,
    since it may be a decimal mark; after that, more cells win.
    """
    widths: Counter[int] = Counter()
    with suppress(ValueError):  # the sample may end inside a quote
        rows = islice(_parse_rows(io.StringIO(text), separator), SAMPLE_ROWS)
        widths.update(len(row.cells) for row in rows)
    scores = [(n_rows, separator != ",", width) for width, n_rows in widths.items() if width > 1]
    return max(scores, default=(0, False, 0))


def _parse_with_arrow(content: bytes, separator: str, first: FileRow) -> pd.DataFrame | None:
    """Return the grid, or None unless each line is one row as wide as `first`."""
    has_quotes = b'"' in content
    # Arrow lets the last quote stay open, and overlooks a quote that comes after a space.
    if has_quotes and (content.count(b'"') % 2 or _has_space_before_quote(content, separator)):
        return None
    names = [str(place) for place in range(len(first.cells))]
    types = dict.fromkeys(names, pa.large_string())
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_SAMPLE_BYTES),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except ValueError:
        return None
    if has_quotes and len(table) != content.count(b"\n") + (not content.endswith(b"\n")):
        return None  # a cell spans lines, so the rows' line numbers are unknown
    spaces = b" \t\v\f".replace(separator.encode(), b"")
    may_have_spaces = not content.isascii() or any(space in content for space in spaces)
    columns = map(pc.utf8_trim_whitespace, table.columns) if may_have_spaces else table.columns
    grid = grid_of_columns(columns, pd.RangeIndex(first.line, first.line + len(table)))
    is_empty = rows_equal_to(grid, [""] * len(names))
    return grid[~is_empty] if is_empty.any() else grid


def _has_space_before_quote(content: bytes, separator: str) -> bool:
    pattern = f'(?m)(^|{re.escape(separator)}) +"'.encode()
    return b' "' in content and bool(re.search(pattern, content))  # the first test is much faster


def _parse_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[FileRow]:
    """Yield the rows that are not empty, by Python's parser. An open quote raises a ValueError."""
    is_past_the_end = False

    def watched_lines() -> Iterator[str]:
        nonlocal is_past_the_end
        yield from lines
        is_past_the_end = True

    reader = csv.reader(watched_lines(), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            next_line = first_line + reader.line_num
            # Only a row with an open quote makes the reader look past the last line.
            if is_past_the_end or (next_line > line + 1 and _has_swallowed_rows(cells, separator)):
                raise csv.Error
            if any(map(str.strip, cells)):
                yield FileRow(line, cells)
            line = next_line
    except csv.Error:
        raise ValueError(
            f"line {line} opens a quote that is never closed, or has a cell of over 128 kB."
        ) from None


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """Return whether a cell is really whole rows between two stray quotes, such as ditto marks."""
    return any(
        cell.count(separator) == cell.count("\n") * (len(cells) - 1) > 0
        and (cell.count("\n") > 2 or cell[0] in (separator, "\n"))
        for cell in cells
    )
