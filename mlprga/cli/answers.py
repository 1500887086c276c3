"""Writing predictions in the format that the file's name asks for, so that every label and id stays as it is."""

import csv
import io
import re
import sys
from collections.abc import Callable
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

_MOST_DIGITS = 15  # that a spreadsheet keeps of a number
_ROWS_AT_ONCE = 20_000
_FORMULA = r"(?s)[-=+@\t\r].+"  # how a cell begins that a spreadsheet would run
_HARMLESS = r"[-+][-+\d ()./,]*|[-+][\d.]+[eE][-+]?\d+"  # numbers and phone numbers, which can name no function
# XML cannot hold most control characters. A workbook writes them as _x000B_, and so must mark a text that looks so.
_NOT_FOR_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def writer_for(path: Path | None) -> Callable[[pd.DataFrame], None]:
    """Refuses a format that it cannot write, before any work is done."""
    if path is None:
        return _print
    writers = {
        ".xlsx": _write_workbook,
        ".json": _write_json,
        **dict.fromkeys(PARQUET, _write_parquet),
    }
    suffix = path.suffix.lower()
    if suffix not in writers and suffix in (
        *WORKBOOKS,
        ".feather",
        ".html",
        ".jsonl",
        ".npy",
        ".pkl",
        ".xml",
    ):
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
    """Redirected, it is the same UTF-8 as --out writes: a Windows code page could not hold every label."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.stdout.writelines(part.decode() for part in _as_csv(answers, ","))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)


def _write_text(answers: pd.DataFrame, path: Path, separator: str) -> None:
    with get_handle(
        path, "wb", compression="infer", is_text=False
    ) as opened:  # packs a name that ends in .gz or .zip
        opened.handle.writelines(_as_csv(answers, separator))


def _as_csv(answers: pd.DataFrame, separator: str) -> list[bytes]:
    """In UTF-8, some rows at a time. Arrow writes the rows, since pandas takes ten times as long over numbers."""
    columns, needs_quotes = [], False
    for _, values in answers.items():
        if values.dtype.kind in "iuf":
            columns.append(pa.array(values))
            continue
        codes, distinct = pd.factorize(values)
        texts = _never_a_formula(pa.array(list(map(str, distinct)), pa.string()))
        columns.append(texts.take(pa.array(codes, mask=codes < 0)))
        needs_quotes |= bool(matches(texts, f'(?s).*["\r\n{separator}].*').any())
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=separator,
        quoting_style="needed" if needs_quotes else "none",
    )
    header = io.StringIO()
    names = _never_a_formula(pa.array(list(answers), pa.string())).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)

    def as_bytes(rows: pa.RecordBatch) -> bytes:
        content = io.BytesIO()
        pyarrow.csv.write_csv(rows, content, options)
        return content.getvalue()

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return [
            header.getvalue().encode(),
            *threads.map(as_bytes, pa.table(columns, names).to_batches(_ROWS_AT_ONCE)),
        ]


def _never_a_formula(texts: pa.Array) -> pa.Array:
    """With an apostrophe before any that a spreadsheet would run."""
    is_risky = matches(texts, _FORMULA) & ~matches(texts, _HARMLESS)
    return pc.if_else(is_risky, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_workbook(answers: pd.DataFrame, path: Path) -> None:
    too_long = [
        name
        for name, each in answers.items()
        if each.dtype.kind in "iu" and (each.abs() >= 10**_MOST_DIGITS).any()
    ]
    answers = answers.astype(dict.fromkeys(too_long, "string"))
    texts = {
        name: each.astype(object).map(_for_xml)
        for name, each in answers.items()
        if each.dtype.kind in "OU"
    }
    answers = answers.assign(**texts).rename(columns=_for_xml)
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        answers.to_excel(book, sheet_name="predictions", index=False)
        for cell in chain.from_iterable(book.sheets["predictions"].rows):
            if cell.data_type in ("f", "e"):  # a text that was taken for a formula or an error
                cell.data_type = "s"


def _for_xml(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return _NOT_FOR_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell)


def _write_parquet(answers: pd.DataFrame, path: Path) -> None:
    answers.to_parquet(path, index=False)


def _write_json(answers: pd.DataFrame, path: Path) -> None:
    answers.to_json(path, orient="records", double_precision=15, date_format="iso")
