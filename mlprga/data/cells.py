"""Reading one column's cells as numbers, dates or text, whatever dtype they arrive in."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from mlprga.data.frames import row_name

GAPS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
_TRUTH = {"true": "1", "false": "0"}
_WHOLE = re.compile(r"^(-?\d+)\.0+$")  # how a column of codes is written once it has a gap
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ].+)?"


def as_text(value: Any) -> str:
    """One spelling per value, so that 2, 2.0 and " 2" are the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def distinct_texts(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the column's distinct texts, or −1 for a gap; and those texts."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {values.name!r} holds a list, a dict or the like ({error}). "
            "Every cell of the X argument must be a string, a number or a date."
        ) from None
    merged, texts = pd.factorize(
        np.array([_WHOLE.sub(r"\1", as_text(value)) or None for value in distinct], dtype=object)
    )
    return np.append(merged, -1)[codes], pd.Index(texts, dtype=object)


def texts_as_numbers(texts: pd.Index) -> np.ndarray:
    """NaN where a text is no number."""
    digits = pd.Series([_TRUTH.get(text.lower(), text) for text in texts], dtype=object)
    return pd.to_numeric(digits, errors="coerce").to_numpy(float)


def texts_as_dates(texts: pd.Index) -> pd.DatetimeIndex:
    """NaT where a text is no ISO date: other orders of day and month are ambiguous."""
    iso = texts.where(texts.str.fullmatch(_ISO_DATE).astype(bool))
    return pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True).tz_localize(None)


def has_number_dtype(values: pd.Series) -> bool:
    if types.is_complex_dtype(values):
        raise ValueError(f"Complex data not supported, in column {values.name!r}.")
    return types.is_numeric_dtype(values) or values.dtype.kind == "m"


def read_numbers(values: pd.Series) -> np.ndarray:
    """Float64, with NaN for gaps. Durations count in seconds."""
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy(float, na_value=np.nan)
    if has_number_dtype(values):
        numbers = values.to_numpy(float, na_value=np.nan)
    else:
        codes, texts = distinct_texts(values)
        numbers = _for_each_row(values, codes, texts, texts_as_numbers(texts), "numbers")
    for position in np.flatnonzero(np.isinf(numbers)):
        raise ValueError(f"Column {values.name!r} holds infinity in {row_name(values, position)}. Use NaN for a gap.")
    return numbers


def read_dates(values: pd.Series) -> pd.DatetimeIndex:
    """In UTC where they have a zone."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if types.is_datetime64_any_dtype(values):
        return pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None)
    codes, texts = distinct_texts(values)
    return pd.DatetimeIndex(_for_each_row(values, codes, texts, texts_as_dates(texts).to_numpy(), "dates (YYYY-MM-DD)"))


def _for_each_row(values: pd.Series, codes: np.ndarray, texts: pd.Index, parsed: np.ndarray, kind: str) -> np.ndarray:
    for stray in np.flatnonzero(pd.isna(parsed) & ~texts.isin(GAPS)):
        row = row_name(values, int(np.argmax(codes == stray)))
        raise ValueError(
            f"Column {values.name!r} holds {kind}, but {row} has {texts[stray]!r}. "
            "Correct or empty that cell; or, to train on the column as categories, "
            "give it the dtype 'category' (on the command line, --categories)."
        )
    return pd.api.extensions.take(parsed, codes, allow_fill=True)
