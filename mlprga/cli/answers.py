"""Writing predictions in the format that the file's name asks for, so that every label and id stays as it is."""

import io
import re
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from mlprga.cli.console import discard_output
from mlprga.tables.atomic import replacing
from mlprga.tables.files import PARQUET, WORKBOOKS

_MOST_DIGITS = 15  # that a spreadsheet keeps of a number


def writer_for(path: Path | None) -> Callable[[pd.DataFrame], None]:
    """Refuses a format that it cannot write, before any work is done."""
    if path is None:
        return _print
    writers = {".xlsx": _write_workbook, ".json": _write_json, **dict.fromkeys(PARQUET, _write_parquet)}
    suffix = path.suffix.lower()
    if suffix not in writers and suffix in (*WORKBOOKS, ".feather", ".html", ".jsonl", ".npy", ".pkl", ".xml"):
        raise ValueError(f"Cannot write a {suffix} file. Let --out end in .csv, .tsv, .xlsx, .parquet or .json.")
    is_tabbed = {".tsv", ".tab"} & {each.lower() for each in path.suffixes[-2:]}
    write = writers.get(suffix, partial(_write_text, sep="\t" if is_tabbed else ","))

    def write_whole(answers: pd.DataFrame) -> None:
        with replacing(path) as draft:
            write(answers, draft)

    return write_whole


def _print(answers: pd.DataFrame) -> None:
    """Redirected, it is the same UTF-8 as --out writes: a Windows code page could not hold every label."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        _write_text(answers, sys.stdout, lineterminator="\n")  # the stream adds the platform's "\r"
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)


def _write_text(answers: pd.DataFrame, file: Any, **options: Any) -> None:
    texts = {
        name: column.astype(object).map(_never_a_formula)
        for name, column in answers.items()
        if column.dtype.kind == "O"
    }
    answers.assign(**texts).rename(columns=_never_a_formula).to_csv(file, index=False, **options)


def _never_a_formula(text: Any) -> Any:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first or it is a number."""
    is_risky = isinstance(text, str) and len(text) > 1 and text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if is_risky and not re.fullmatch(r"[-+]\d+(\.\d+)?", text) else text


def _write_workbook(answers: pd.DataFrame, path: Path) -> None:
    too_long = [
        name for name, each in answers.items() if each.dtype.kind in "iu" and (each.abs() >= 10**_MOST_DIGITS).any()
    ]
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        answers.astype(dict.fromkeys(too_long, "string")).to_excel(book, sheet_name="predictions", index=False)
        for cell in chain.from_iterable(book.sheets["predictions"].rows):
            if cell.data_type in ("f", "e"):  # a text that was taken for a formula or an error
                cell.data_type = "s"


def _write_parquet(answers: pd.DataFrame, path: Path) -> None:
    answers.to_parquet(path, index=False)


def _write_json(answers: pd.DataFrame, path: Path) -> None:
    answers.to_json(path, orient="records", double_precision=15, date_format="iso")
