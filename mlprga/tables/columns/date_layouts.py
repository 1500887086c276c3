"""Parsing texts into dates in both ways: with the day first, and with the month first.

`dates.py` chooses between the two.
"""

import calendar
import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlprga.tables.columns.cells import as_numbers, matches, named_groups
from mlprga.tables.columns.clock import TIME, seconds_of

NO_DATE = np.datetime64("NaT", "us")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE_LIKE = (
    r"(?:[A-Za-z]+,? )?\d{1,4}[-/.]\d{1,2}[-/.]\d.*"  # Wed, 31/01/2024
    rf"|.*\d.*{_MONTH}.*\d\d.*"  # 31 Jan 24
    rf"|.*{_MONTH}.*\d{{4}}.*"  # Jan 2024
    rf"|{_MONTH}(?:-|\D* \d\d?, )\d\d"  # Jan-24 and January 31, 24
    rf"|\d{{4}}(?:-\d\d|[- ]?(?:Q[1-4]|[WM]\d\d|{_MONTH}\D*))"  # 2024-01, 2024Q1 and 2024 Jan
    r"|(?:19|20)\d\d/\d\d"  # 2024/01
    r"|(?:\d\d/|Q[1-4][- ])\d{4}"  # 01/2024 and Q1 2024
)
_ZONE = (
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)? ?(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)"
)
_WITH_TIME = rf"(?P<day>.*?)(?:[ T,:]+(?:at )?{TIME} ?{_ZONE}?(?P<year> \d{{4}})?)"
# Unusual ways to write a time, each with its replacement that `_WITH_TIME` matches.
_RESPELLINGS = {
    r"(\dT\d\d)(\d\d)(\d\d)": r"\1:\2:\3",  # a time without colons
    r"^(.+\d{4}|\d{4}\W\w+\W\d\d?)[ T](\d\d)$": r"\1 \2:00",  # an hour alone
    r"^(\d\d?:[\d:]+(?: ?[AaPp][Mm])?),? (.*)": r"\2 \1",  # the time before the day
}
_MONTH_ABBREVIATIONS = {
    name.lower(): name[:3] for name in (*calendar.month_name, *calendar.month_abbr, "Sept") if name
}
_WEEKDAYS = {name.lower() for name in (*calendar.day_name, *calendar.day_abbr)}
_IGNORED_WORDS = _WEEKDAYS | {"st", "nd", "rd", "th", "of", "m"}
# The format for `strptime`, by the `_shape_of` each of a date's words.
_FORMATS = {
    "Ynn": "%Y %m %d",
    "nnY": "{order} %Y",
    "nnn": "{order} %y",
    "Yn": "%Y %m",
    "nY": "%m %Y",
    "Ywnn": "%G w %V %u",
    "nbY": "%d %b %Y",
    "bnY": "%b %d %Y",
    "Ybn": "%Y %b %d",
    "nbn": "%d %b %y",
    "bnn": "%b %d %y",
    "bY": "%b %Y",
    "Yb": "%Y %b",
    "bn": "%b %y",
}


class ParsedDates(NamedTuple):
    """Both readings of some texts. Each array has a value for each text."""

    month_first: np.ndarray  # in UTC where the text has a zone; NaT where it is no date
    day_first: np.ndarray
    has_zone: np.ndarray
    has_short_year: np.ndarray  # of two digits

    def in_order(self, is_day_first: bool | None) -> np.ndarray:
        return self.day_first if is_day_first else self.month_first


def parse_dates(texts: pa.Array) -> ParsedDates:
    """Parse each text as a date, perhaps with a time of day and a zone."""
    # The fast way works if all are ISO dates without a zone, as a database writes them.
    with suppress(pa.ArrowInvalid):
        dates = pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
        never = np.zeros(len(texts), bool)
        return ParsedDates(dates, dates, has_zone=never, has_short_year=never)

    is_date_like = matches(texts, DATE_LIKE)
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    parts = named_groups(texts, _WITH_TIME)
    seconds = seconds_of(parts)
    offsets = 3600 * as_numbers(parts["zone_hours"]) + 60 * as_numbers(parts["zone_minutes"])
    utc_seconds = np.nan_to_num(seconds - np.where(parts["sign"] == "-", -offsets, offsets))
    times = (utc_seconds * 1e6).round().astype("timedelta64[us]")

    # Days are parsed in Python, so each distinct one only once. The "" keeps the list from being
    # empty.
    whole_texts = texts.to_numpy(zero_copy_only=False)
    days = np.where(np.isnan(seconds), whole_texts, parts["day"] + parts["year"])
    codes, distinct = pd.factorize(np.where(is_date_like, days, ""))
    parsed = [_parse_day(day) for day in [*distinct, ""]]
    month_first, day_first, has_short_year = map(np.array, zip(*parsed, strict=True))
    return ParsedDates(
        month_first=month_first[codes] + times,
        day_first=day_first[codes] + times,
        has_zone=(parts["zone"] != "") & (parts["minutes"] != ""),
        has_short_year=has_short_year[codes],
    )


def _parse_day(text: str) -> tuple[np.datetime64, np.datetime64, bool]:
    """Return the day with the month first, and with the day first; and whether its year is short.

    A quarter, a month or a week gives its first day.
    """
    text = re.sub(r"Q([1-4])", lambda quarter: f" {3 * int(quarter[1]) - 2} ", text)
    text = re.sub(r"(W\d\d)$", r"\1 1", text)
    words = [
        _MONTH_ABBREVIATIONS.get(word, word)
        for word in re.findall(r"\d+|[^\W\d]+", text.lower())
        if word not in _IGNORED_WORDS
    ]
    shape = "".join(map(_shape_of, words))

    def parse(order: str) -> np.datetime64:
        with suppress(KeyError, ValueError):
            layout = _FORMATS[shape].format(order=order)
            return np.datetime64(datetime.strptime(" ".join(words), layout))
        return NO_DATE

    return parse("%m %d"), parse("%d %m"), shape in _FORMATS and "Y" not in shape


def _shape_of(word: str) -> str:
    """Return "Y" for four digits, "n" for other numbers, "b" for a month, or else the word."""
    if word.isdigit():
        return "Y" if len(word) == 4 else "n"
    return "b" if word.istitle() else word
