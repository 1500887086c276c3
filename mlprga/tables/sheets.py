"""A delimited text file as a grid of text cells, indexed by line number."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from mlprga.tables.limits import MOST_COLUMNS, MOST_FILE_BYTES, check_limit

Row = tuple[int, list[str]]  # a line number, and the cells that start there

TEXT = "string[pyarrow]"
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS, _SAMPLE_SIZE, _CHUNK_CELLS = 200, 2**22, 500_000
_NOT_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252. If it is an archive, unpack it."


def read_delimited(path: Path, separator: str | None, has_header: bool) -> tuple[pd.DataFrame, str]:
    """The grid, and the separator that it was cut by."""
    try:
        return _read(path, separator, has_header)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it cannot be unpacked ({error}).") from error


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read(path: Path, separator: str | None, has_header: bool) -> tuple[pd.DataFrame, str]:
    with _open(path) as file:  # before the whole file is in memory
        lines = re.sub(rb'"[^"]*"', b"", file.read(_SAMPLE_SIZE)).splitlines()[:10]
        file.seek(MOST_FILE_BYTES)
        if file.read(1):
            raise ValueError(f"unpacked, it is over the limit of {MOST_FILE_BYTES:,} bytes.")
    check_limit(
        max((line.count(mark.encode()) for line in lines for mark in _SEPARATORS), default=0), MOST_COLUMNS, "columns"
    )
    with io.TextIOWrapper(_open(path), _encoding(path), errors="replace") as file:
        sample, first_line = file.read(_SAMPLE_SIZE), 1
        if "\0" in sample:
            raise ValueError(_NOT_TEXT)
        file.seek(0)
        if re.match("sep=.\n", sample):  # a line that Excel writes and obeys
            separator, first_line = file.readline()[4], 2
        separator = separator or max(_SEPARATORS, key=lambda candidate: _evenness(sample, candidate))
        return as_grid(_rows(file, separator, first_line), has_header), separator


def _encoding(path: Path) -> str:
    """By the byte-order mark, or else the first of the two that fits; named so that Python drops the mark."""
    with _open(path) as file:
        found = UnicodeDammit(file.read(), user_encodings=["utf-8", "windows-1252"]).original_encoding
    return {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}.get(found or "", "windows-1252")


def _rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    ended = False

    def until_the_end() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader, line = csv.reader(until_the_end(), delimiter=separator, skipinitialspace=True), first_line
    try:
        for cells in reader:
            # Only a row with an open quote has to look past the last line.
            if ended or (reader.line_num + first_line > line + 1 and _holds_rows(cells, separator)):
                raise csv.Error
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + first_line
    except csv.Error:
        raise ValueError(f"line {line} opens a quote that is never closed, or has a cell of over 128 kB.") from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell is really whole rows between two stray quotes, such as ditto marks."""
    return any(
        cell.count(separator) == breaks * (len(cells) - 1) > 0 and (breaks > 2 or cell[0] in (separator, "\n"))
        for cell in cells
        if (breaks := cell.count("\n"))
    )


def _evenness(text: str, separator: str) -> tuple[int, bool, int]:
    """How many of the first rows share the commonest width above one. A comma loses ties: it may be decimal."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):  # the sample may end inside a quote
        widths.update(len(cells) for _, cells in islice(_rows(io.StringIO(text), separator), _SAMPLE_ROWS))
    return max(
        ((count, separator != ",", width) for width, count in widths.items() if width > 1), default=(0, False, 0)
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def as_grid(rows: Iterator[Row], has_header: bool) -> pd.DataFrame:
    """From the first row that is not a title."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    fullest = max(_filled(cells) for _, cells in sample)
    start = next(i for i, (_, cells) in enumerate(sample) if _filled(cells) >= min(fullest, max(2, fullest * 0.6)))
    width = len(sample[start][1])
    if not has_header:  # a first row with many gaps is no title
        start = next(i for i, (_, cells) in enumerate(sample) if len(cells) == width)
    check_limit(width, MOST_COLUMNS + 1, "columns")
    needed = max(i for i, cell in enumerate(sample[start][1], 1) if cell.strip())
    even = (_evened(row, needed, width) for row in chain(sample[start:], rows))
    chunks = iter(lambda: list(islice(even, _CHUNK_CELLS // width + 1)), [])
    return pd.concat(map(_as_frame, chunks)).rename_axis("line")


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


def _as_frame(rows: Iterable[Row]) -> pd.DataFrame:
    lines, cells = zip(*rows, strict=True)
    columns = (
        pd.Series(column, pd.Index(lines), TEXT).str.strip().str.normalize("NFC") for column in zip(*cells, strict=True)
    )
    return pd.DataFrame(dict(enumerate(columns)))
