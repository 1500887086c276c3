"""Turning texts into dates, for a given order of day and month. pandas parses; this only names each layout."""

import datetime
import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

DATE_LIKE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|.*\d.*[A-Za-z]{3}.*\d\d.*|[A-Za-z]{3}.*\d.*\d{4}.*"
    r"|\d{4}-\d\d|[A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3}-\d\d|\d{4}[- ]?(?:Q[1-4]|W\d\d)|Q[1-4][- ]\d{4}"
)
IN_EITHER_ORDER = r"\d{1,2}[-/.]\d{1,2}[-/.]\d.*"
WITH_SHORT_YEAR = r"\d{1,2}[-/. ](?:\d{1,2}|[A-Za-z]{3})[-/. ]\d\d(?:[ T,].*)?|[A-Za-z]{3}-\d\d"
WITH_ZONE = r".*\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)"
_MOST_LAYOUTS = 8


def parse_dates(texts: pd.Series, day_first: bool) -> np.ndarray:
    """In UTC where they have a zone, and NaT where they are no date.

    Cells are tried against the layouts of the first few that do not fit one yet.
    """
    texts = texts.map(_first_day_of)
    dates, is_left = np.full(len(texts), "NaT", "datetime64[us]"), np.ones(len(texts), bool)
    for _ in range(_MOST_LAYOUTS):
        if not len(left := np.flatnonzero(is_left)):
            break
        if layout := _layout(texts.iloc[left[0]], day_first):
            parsed = pd.to_datetime(texts.iloc[left], format=layout, errors="coerce", utc=True)
            dates[left] = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
        is_left &= np.isnat(dates)
        is_left[left[0]] = False
    return dates


def _first_day_of(text: str) -> str:
    """A quarter or a week, such as 2024Q1 or 2024-W05, as a date. Any other text as it is."""
    if len(text) > len("2024-W05"):
        return text
    if quarter := re.fullmatch(r"(?=.*(\d{4}))(?=.*Q([1-4])).*", text):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}-01"
    if week := re.fullmatch(r"(\d{4})[- ]?W(\d\d)", text):
        with suppress(ValueError):
            return datetime.date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    return text


def _layout(text: str, day_first: bool) -> str | None:
    if re.match(r"\d{4}-\d\d", text) and not text.endswith(("UTC", "GMT", "M")):
        return "ISO8601"
    if timed := re.fullmatch(r"(.+?)([ T,]+)\d{1,2}:\d\d(:\d\d)?(\.\d+)?( ?)([AaPp][Mm])?", text):
        day, between, seconds, fraction, space, half = timed.groups()
        clock = ("%I" if half else "%H") + ":%M" + ":%S" * bool(seconds) + ".%f" * bool(fraction)
        layout = "%Y-%m-%d" if re.fullmatch(r"\d{4}-\d\d-\d\d", day) else _layout(day, day_first)
        return layout and layout + between + clock + space + "%p" * bool(half)
    if short := re.fullmatch(r"\d{1,2}([-/.])\d{1,2}\1\d\d", text):  # pandas does not guess two-digit years
        return short[1].join(("%d", "%m", "%y") if day_first else ("%m", "%d", "%y"))
    if named := re.fullmatch(r"\d{1,2}([- ])[A-Za-z]{3}\1\d\d", text):
        return named[1].join(("%d", "%b", "%y"))
    if re.fullmatch(r"[A-Za-z]{3}-\d\d", text):  # how a spreadsheet shows 2024-01
        return "%b-%y"
    year_first = text[:4].isdigit()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it guessed the other order
        layout = guess_datetime_format(text, dayfirst=day_first and not year_first)
    other_order = layout and not year_first and "%m" in layout and layout.startswith("%d") != day_first
    return None if other_order else layout
