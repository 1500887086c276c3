"""Writing the table of `mlprga predict`, in the format that the file's name asks for.

Every label and id must come back as it was written, and none may run as a formula.
"""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pandas.io.common import get_handle

from mlprga.atomic import replacing
from mlprga.cli.console import discard_output
from mlprga.tables.columns.cells import matches
from mlprga.tables.files.reading import PARQUET, WORKBOOKS

_NOT_WRITTEN = (*WORKBOOKS, ".feather", ".html", ".jsonl", ".npy", ".pkl", ".xml")  # but for .xlsx
_MOST_DIGITS = 15  # that a spreadsheet keeps of a number
_ROWS_AT_ONCE = 20_000
_FORMULA = r"(?s)[-=+@\t\r].+"  # how a cell begins that a spreadsheet would run
# Numbers and phone numbers, which begin like a formula but can name no function.
_HARMLESS = r"[-+][-+\d ()./,]*|[-+][\d.]+[eE][-+]?\d+"
# XML cannot hold most control characters. A workbook writes them as _x000B_, and so must also
# escape a text that merely looks like that.
_NOT_FOR_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def writer_for(path: Path | None) -> Callable[[pd.DataFrame], None]:
    """Return a function that writes a table to `path`, or for None to standard output.

    A format that cannot be written is refused now, before any work is done. The file is replaced
    only once the new one is whole.
    """
    if path is None:
        return _print
    suffix = path.suffix.lower()
    writers: dict[str, Callable[[pd.DataFrame, Path], Any]] = {
        ".xlsx": _write_workbook,
        ".json": partial(
            pd.DataFrame.to_json, orient="records", double_precision=15, date_format="iso"
        ),
        **dict.fromkeys(PARQUET, partial(pd.DataFrame.to_parquet, index=False)),
    }
    if suffix not in writers and suffix in _NOT_WRITTEN:
        raise ValueError(
            f"Cannot write a {suffix} file. Let --out end in .csv, .tsv, .xlsx, .parquet or .json."
        )
    is_tabbed = {".tsv", ".tab"} & {each.lower() for each in path.suffixes[-2:]}
    write = writers.get(suffix, partial(_write_text, separator="\t" if is_tabbed else ","))

    def write_whole(answers: pd.DataFrame) -> None:
        with replacing(path) as draft:
            write(answers, draft)

    return write_whole


def _print(answers: pd.DataFrame) -> None:
    # Redirected, it is the UTF-8 that --out writes: a Windows code page could not hold every label.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.stdout.writelines(part.decode() for part in _as_csv(answers, ","))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)


def _write_text(answers: pd.DataFrame, path: Path, separator: str) -> None:
    # As `to_csv` would, this packs a file whose name ends in .gz or .zip.
    with get_handle(path, "wb", compression="infer", is_text=False) as opened:
        opened.handle.writelines(_as_csv(answers, separator))


def _as_csv(answers: pd.DataFrame, separator: str) -> list[bytes]:
    """Return the header and then the rows, some thousands to a part, in UTF-8.

    Arrow writes the rows, since pandas takes ten times as long over numbers. It quotes either every
    text or none, so it is told to quote only if some text needs that.
    """
    columns = []
    needs_quotes = False
    for _, values in answers.items():
        if values.dtype.kind in "iuf":
            columns.append(pa.array(values))
        else:
            codes, distinct = pd.factorize(values)
            texts = _without_formulas(distinct)
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
            needs_quotes |= bool(matches(texts, f'(?s).*["\r\n{separator}].*').any())
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    header = io.StringIO()
    names = _without_formulas(answers.columns).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)

    def as_bytes(rows: pa.RecordBatch) -> bytes:
        content = io.BytesIO()
        pyarrow.csv.write_csv(rows, content, options)
        return content.getvalue()

    batches = pa.table(columns, names).to_batches(_ROWS_AT_ONCE)
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return [header.getvalue().encode(), *threads.map(as_bytes, batches)]


def _without_formulas(cells: Iterable[Any]) -> pa.Array:
    """Return `cells` as texts, with an apostrophe before any that a spreadsheet would run."""
    texts = pa.array(list(map(str, cells)), pa.string())
    is_risky = matches(texts, _FORMULA) & ~matches(texts, _HARMLESS)
    return pc.if_else(is_risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_workbook(answers: pd.DataFrame, path: Path) -> None:
    answers = answers.apply(_for_workbook).rename(columns=_for_xml)
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        answers.to_excel(book, sheet_name="predictions", index=False)
        for cell in chain.from_iterable(book.sheets["predictions"].rows):
            if cell.data_type in ("f", "e"):  # a text that was taken for a formula or an error
                cell.data_type = "s"


def _for_workbook(column: pd.Series) -> pd.Series:
    """Escape a column's texts, and make texts of whole numbers that a spreadsheet would round."""
    if column.dtype.kind in "iu" and (column.abs() >= 10**_MOST_DIGITS).any():
        column = column.astype("string")
    return column.astype(object).map(_for_xml) if column.dtype.kind in "OU" else column


def _for_xml(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return _NOT_FOR_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell)
