"""Turning texts into dates, with the day first and with the month first."""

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
IN_EITHER_ORDER = r"\d{1,2}[-/.]\d{1,2}[-/.]\d.*"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE_LIKE = (
    r"(?:[A-Za-z]+,? )?\d{1,4}[-/.]\d{1,2}[-/.]\d.*"
    rf"|.*\d.*{_MONTH}.*\d\d.*|.*{_MONTH}.*\d{{4}}.*|{_MONTH}(?:-|\D* \d\d?, )\d\d"
    rf"|\d{{4}}(?:-\d\d|[- ]?(?:Q[1-4]|[WM]\d\d|{_MONTH}\D*))|(?:19|20)\d\d/\d\d|(?:\d\d/|Q[1-4][- ])\d{{4}}"
)
_ZONE = (
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)? ?(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)"
)
_WITH_TIME = rf"(?P<day>.*?)(?:[ T,:]+(?:at )?{TIME} ?{_ZONE}?(?P<year> \d{{4}})?)"
_RESPELLINGS = {
    r"(\dT\d\d)(\d\d)(\d\d)": r"\1:\2:\3",  # a time without colons
    r"^(.+\d{4}|\d{4}\W\w+\W\d\d?)[ T](\d\d)$": r"\1 \2:00",  # an hour alone
    r"^(\d\d?:[\d:]+(?: ?[AaPp][Mm])?),? (.*)": r"\2 \1",  # the time before the day
}
_MONTHS = {
    name.lower(): name[:3] for name in (*calendar.month_name, *calendar.month_abbr, "Sept") if name
}
_FILLERS = {
    *map(str.lower, (*calendar.day_name, *calendar.day_abbr)),
    "st",
    "nd",
    "rd",
    "th",
    "of",
    "m",
}
# By what a date's parts are: a Year of four digits, a shorter number, a month's name, or the w of a week.
_FORMATS = {
    "Ynn": "%Y %m %d", "nnY": "{order} %Y", "nnn": "{order} %y", "Yn": "%Y %m", "nY": "%m %Y", "Ywnn": "%G w %V %u",
    "nbY": "%d %b %Y", "bnY": "%b %d %Y", "Ybn": "%Y %b %d", "nbn": "%d %b %y", "bnn": "%b %d %y",
    "bY": "%b %Y", "Yb": "%Y %b", "bn": "%b %y",
}  # fmt: skip


class ParsedDates(NamedTuple):
    """Each array has a value for each text."""

    readings: dict[
        bool, np.ndarray
    ]  # by whether the day comes first; in UTC if they have a zone, and NaT for no date
    has_zone: np.ndarray
    has_short_year: np.ndarray


def parse_dates(texts: pa.Array) -> ParsedDates:
    with suppress(
        pa.ArrowInvalid
    ):  # unless all are ISO dates without a zone, as a database writes them
        dates = pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return ParsedDates({False: dates, True: dates}, *np.zeros((2, len(texts)), bool))
    is_date_like = matches(texts, DATE_LIKE)
    for pattern, usual in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, usual)
    parts = named_groups(texts, _WITH_TIME)
    seconds = seconds_of(parts)
    days = np.where(
        np.isnan(seconds), texts.to_numpy(zero_copy_only=False), parts["day"] + parts["year"]
    )
    offsets = 3600 * as_numbers(parts["zone_hours"]) + 60 * as_numbers(parts["zone_minutes"])
    seconds = np.nan_to_num(seconds - np.where(parts["sign"] == "-", -offsets, offsets))
    codes, distinct = pd.factorize(np.where(is_date_like, days, ""))
    *by_order, has_short_year = map(
        np.array, zip(*map(_parse_day, distinct), _parse_day(""), strict=True)
    )
    times = (seconds * 1e6).round().astype("timedelta64[us]")
    readings = {bool(day_first): each[codes] + times for day_first, each in enumerate(by_order)}
    return ParsedDates(
        readings, (parts["zone"] != "") & (parts["minutes"] != ""), has_short_year[codes]
    )


def _parse_day(text: str) -> tuple[np.datetime64, np.datetime64, bool]:
    """With the month first, with the day first, and whether its year is short. A period gives its first day."""
    text = re.sub(r"Q([1-4])", lambda quarter: f" {3 * int(quarter[1]) - 2} ", text)
    text = re.sub(r"(W\d\d)$", r"\1 1", text)
    words = [
        _MONTHS.get(word, word)
        for word in re.findall(r"\d+|[^\W\d]+", text.lower())
        if word not in _FILLERS
    ]
    shape = "".join(
        "b" if word.istitle() else "nY"[len(word) == 4] if word.isdigit() else word
        for word in words
    )
    dates: list[np.datetime64] = [NO_DATE, NO_DATE]
    for day_first, order in enumerate(("%m %d", "%d %m")):
        with suppress(KeyError, ValueError):
            dates[day_first] = np.datetime64(
                datetime.strptime(" ".join(words), _FORMATS[shape].format(order=order))
            )
    return dates[False], dates[True], shape in _FORMATS and "Y" not in shape
