"""A delimited text file or a worksheet as a grid of text cells, indexed by line number."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import pandas as pd

Row = tuple[int, list[str]]  # a line number, and the cells that start there

TEXT = "string[pyarrow]"
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS, _CHUNK_CELLS = 200, 500_000


def read_delimited(path: Path, separator: str | None) -> tuple[pd.DataFrame, str]:
    """The grid, and the separator that it was cut by."""
    decoded = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252.")
    if text.startswith("sep=") and text[5:6] in "\r\n":  # a line that Excel writes and obeys
        separator, text = text[4], text[5:]
    separator = separator or max(_SEPARATORS, key=lambda candidate: _evenness(text[: 2**20], candidate))
    return _grid(_rows(text, separator), ragged=False), separator


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} cannot be read, perhaps for a quote that is never closed ({error})."
        ) from None


def _evenness(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows share the commonest width above one, and that width."""
    try:
        widths = Counter(len(cells) for _, cells in islice(_rows(text, separator), _SAMPLE_ROWS))
    except ValueError:
        return 0, 0
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _grid(rows: Iterator[Row], ragged: bool) -> pd.DataFrame:
    """From the first row that is not a title. Where rows may not be `ragged`, a short one is an error."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    fullest = max(_filled(cells) for _, cells in sample)
    start = next(
        i for i, (_, cells) in enumerate(sample) if _filled(cells) >= min(fullest, max(2, fullest * 0.6))
    )
    width = max(len(cells) for _, cells in sample) if ragged else len(sample[start][1])
    needed = 0 if ragged else max(i for i, cell in enumerate(sample[start][1], 1) if cell.strip())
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
    columns = (pd.Series(column, pd.Index(lines), TEXT).str.strip() for column in zip(*cells, strict=True))
    return pd.DataFrame(dict(enumerate(columns)))
