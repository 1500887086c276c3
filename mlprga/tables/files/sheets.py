"""A delimited text file as a grid of text cells, indexed by line number."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from mlprga.tables.limits import MOST_COLUMNS, MOST_FILE_BYTES, check_limit

Row = tuple[int, list[str]]  # a line number, and the cells that start there

_TEXT = "string[pyarrow]"
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS, _SAMPLE_SIZE, _CHUNK_CELLS = 200, 2**22, 500_000
_NOT_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252. If it is an archive, unpack it."


def read_delimited(path: Path, separator: str | None, has_header: bool) -> tuple[pd.DataFrame, str]:
    """The grid, and the separator that it was cut by."""
    content = _in_utf_8(path)
    sample, first_line = content[:_SAMPLE_SIZE].decode(errors="ignore"), 1
    if "\0" in sample:
        raise ValueError(_NOT_TEXT)
    lines = re.sub(r'"[^"]*"', "", sample).split("\n", 10)[:10]
    check_limit(
        max(line.count(mark) for line in lines for mark in _SEPARATORS), MOST_COLUMNS, "columns"
    )
    if re.match("sep=.\n", sample):  # a line that Excel writes and obeys
        separator, first_line, content = sample[4], 2, content.partition(b"\n")[2]
    separator = separator or max(_SEPARATORS, key=lambda candidate: _evenness(sample, candidate))
    rows = _rows(map(bytes.decode, io.BytesIO(content)), separator, first_line)
    head = _without_titles(rows, has_header)
    below_titles = content.split(b"\n", head[0][0] - first_line)[-1]
    grid = _regular_grid(below_titles, separator, head[0])
    return _evened_grid(chain(head, rows)) if grid is None else grid, separator


def _in_utf_8(path: Path) -> bytes:
    """The file's text, with one kind of line end, and é as one character."""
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


def _regular_grid(content: bytes, separator: str, first: Row) -> pd.DataFrame | None:
    """By Arrow's parser, which is many times as fast as Python's. None unless each line is a row as wide as `first`."""
    has_quotes = b'"' in content
    # Arrow lets the last quote stay open, and knows none that comes after a space.
    spaced_quote = f'(?m)(^|{re.escape(separator)}) +"'.encode()
    if has_quotes and (
        content.count(b'"') % 2 or (b' "' in content and re.search(spaced_quote, content))
    ):
        return None
    first_line, first_cells = first
    names = list(map(str, range(len(first_cells))))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_SAMPLE_SIZE),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except ValueError:
        return None
    if has_quotes and len(table) != content.count(b"\n") + (not content.endswith(b"\n")):
        return None
    spaces = b" \t\v\f".replace(separator.encode(), b"")
    may_have_spaces = not content.isascii() or any(space in content for space in spaces)
    columns = map(pc.utf8_trim_whitespace, table.columns) if may_have_spaces else table.columns
    grid = _as_frame(columns, pd.RangeIndex(first_line, first_line + len(table)))
    is_empty = rows_equal_to(grid, [""] * len(names))
    return grid[~is_empty] if is_empty.any() else grid


def rows_equal_to(grid: pd.DataFrame, cells: Iterable[str]) -> np.ndarray:
    is_equal = np.ones(len(grid), bool)
    for (_, column), cell in zip(grid.items(), cells, strict=True):
        if is_equal.any():
            is_equal &= (column == cell).to_numpy(bool)
    return is_equal


def _rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    ended = False

    def until_the_end() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader, line = (
        csv.reader(until_the_end(), delimiter=separator, skipinitialspace=True),
        first_line,
    )
    try:
        for cells in reader:
            # Only a row with an open quote has to look past the last line.
            if ended or (reader.line_num + first_line > line + 1 and _holds_rows(cells, separator)):
                raise csv.Error
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + first_line
    except csv.Error:
        raise ValueError(
            f"line {line} opens a quote that is never closed, or has a cell of over 128 kB."
        ) from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell is really whole rows between two stray quotes, such as ditto marks."""
    return any(
        cell.count(separator) == breaks * (len(cells) - 1) > 0
        and (breaks > 2 or cell[0] in (separator, "\n"))
        for cell in cells
        if (breaks := cell.count("\n"))
    )


def _evenness(text: str, separator: str) -> tuple[int, bool, int]:
    """How many of the first rows share the commonest width above one. A comma loses ties: it may be decimal."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):  # the sample may end inside a quote
        widths.update(
            len(cells) for _, cells in islice(_rows(io.StringIO(text), separator), _SAMPLE_ROWS)
        )
    return max(
        ((count, separator != ",", width) for width, count in widths.items() if width > 1),
        default=(0, False, 0),
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def as_grid(rows: Iterator[Row], has_header: bool) -> pd.DataFrame:
    """From the first row that is not a title."""
    return _evened_grid(chain(_without_titles(rows, has_header), rows))


def _without_titles(rows: Iterator[Row], has_header: bool) -> list[Row]:
    """Takes the first few rows, and returns them from the table's first on."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    fullest = max(_filled(cells) for _, cells in sample)
    start = next(
        i
        for i, (_, cells) in enumerate(sample)
        if _filled(cells) >= min(fullest, max(2, fullest * 0.6))
    )
    width = len(sample[start][1])
    if not has_header:  # a first row with many gaps is no title
        start = next(i for i, (_, cells) in enumerate(sample) if len(cells) == width)
    check_limit(width, MOST_COLUMNS + 1, "columns")
    return sample[start:]


def _evened_grid(rows: Iterator[Row]) -> pd.DataFrame:
    first = next(rows)
    width = len(first[1])
    needed = max(i for i, cell in enumerate(first[1], 1) if cell.strip())
    even = (_evened(row, needed, width) for row in chain([first], rows))
    frames = []
    while chunk := list(islice(even, _CHUNK_CELLS // width + 1)):
        lines, cells = zip(*chunk, strict=True)
        columns = [
            pc.utf8_trim_whitespace(pa.array(column, pa.large_string()))
            for column in zip(*cells, strict=True)
        ]
        frames.append(_as_frame(columns, pd.Index(lines)))
    return pd.concat(frames)


def _evened(row: Row, needed: int, width: int) -> Row:
    line, cells = row
    if len(cells) == width:
        return row
    if len(cells) < needed or _filled(cells[width:]):
        raise ValueError(
            f"line {line} has {len(cells)} cells where the first row has {width}. "
            "Mend or remove that line, or name the separator with --separator."
        )
    return line, (cells + [""] * width)[:width]


def _as_frame(columns: Iterable[pa.Array], lines: pd.Index) -> pd.DataFrame:
    texts = (pd.array(column, _TEXT) for column in columns)
    return pd.DataFrame(dict(enumerate(texts)), lines.rename("line"), copy=False)
