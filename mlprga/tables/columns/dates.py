"""Dates as people write them, and what a column must remember of that to read them again."""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mlprga.tables.columns.cells import Texts, as_numbers, is_typed, matches, named_groups
from mlprga.tables.columns.conventions import Ambiguous, Context
from mlprga.tables.columns.date_layouts import DATE_LIKE, IN_EITHER_ORDER, NO_DATE, parse_dates

_SAY_THE_ORDER = "Say which with --dates; in Python, convert the column with pandas.to_datetime."
_SERIAL_ZERO = np.datetime64("1899-12-30", "us")  # of spreadsheets
_PLAUSIBLE_YEARS = 30  # outside training's, for a number to be taken for a date
_PLANNED_YEARS = 5  # that a column of two-digit years may reach into the future
_COST_OF_THE_FUTURE = (
    5  # a year beyond today counts as so many beyond training's, in choosing a century
)
_TO_OVERRULE = 3  # dates that must contradict training's order of day and month, to show that a table has the other


@dataclass(frozen=True)
class DateSpelling:
    """How training's dates were written. The defaults know nothing of that, and so refuse nothing."""

    day_first: bool | None = None
    separator: str | None = None  # between the day and the month, where their order mattered
    has_zone: bool | None = None  # None also if only some had one
    years: tuple[int, int] | None = None  # the first and the last


def has_dates(values: pd.Series) -> bool:
    """By its dtype."""
    return is_typed(values, "M") or isinstance(values.dtype, pd.PeriodDtype)


def learn_dates(values: pd.Series) -> tuple[pd.DatetimeIndex, DateSpelling]:
    """A column that `has_dates`, in UTC if they have a zone; and how they were written."""
    dates, has_zone = _as_dates(values)
    return dates, DateSpelling(has_zone=has_zone, years=_years(dates))


def read_dates(values: pd.Series, spelling: DateSpelling, context: Context) -> pd.DatetimeIndex:
    """Meaning what they did in training."""
    if has_dates(values):
        dates, has_zone = _as_dates(values)
        if spelling.has_zone in (None, has_zone):
            return dates
    return WrittenDates(Texts.of(values)).read(
        spelling, context
    )  # which names the cell, if the zone differs


def _as_dates(values: pd.Series) -> tuple[pd.DatetimeIndex, bool]:
    """In microseconds: nanoseconds span only 292 years from any one date."""
    dates = pd.DatetimeIndex(
        values.dt.to_timestamp() if isinstance(values.dtype, pd.PeriodDtype) else values
    )
    return (dates.tz_convert(None) if dates.tz else dates).as_unit("us"), dates.tz is not None


def _years(dates: np.ndarray | pd.DatetimeIndex) -> tuple[int, int] | None:
    years = pd.DatetimeIndex(dates).dropna().year
    return (int(years.min()), int(years.max())) if len(years) else None


def written_dates(texts: Texts) -> "WrittenDates | None":
    """None unless nearly all are dates. A few stray cells are then named, and do not turn them into categories."""
    least = max(0.8 * texts.counts.sum(), 1)
    if texts.counts[matches(texts.distinct, DATE_LIKE)].sum() < least:
        return None
    may_be_seasons = matches(texts.distinct, r"\d{4}[-/]\d\d").all()  # such as 2009-10
    if may_be_seasons and all(
        (int(text[:4]) + 1) % 100 == int(text[5:]) for text in texts.distinct.to_pylist()
    ):
        return None
    dates = WrittenDates(texts)
    return dates if texts.counts[dates.is_date].sum() >= least else None


class WrittenDates:
    """A column's distinct texts, read with the day first and with the month first."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self._readings, self._has_zone, self._has_short_year = parse_dates(texts.distinct)
        fits = {day_first: ~np.isnat(dates) for day_first, dates in self._readings.items()}
        self.is_date = fits[False] | fits[True]
        self._is_doubtful = (
            fits[False] & fits[True] & (self._readings[False] != self._readings[True])
        )
        self._fits_only = {day_first: fits[day_first] & ~fits[not day_first] for day_first in fits}
        with_order = texts.distinct.filter(matches(texts.distinct, IN_EITHER_ORDER))
        self._separator = with_order[0].as_py().lstrip("0123456789")[0] if len(with_order) else None

    def shown_order(self) -> bool | None:
        """Whether the day comes first, by most of the texts that show it."""
        day_first, month_first = self._fits_only[True].sum(), self._fits_only[False].sum()
        return bool(day_first > month_first) if day_first or month_first else None

    def learn(self, context: Context) -> tuple[pd.DatetimeIndex, DateSpelling]:
        self.texts.refuse_strays(~self.is_date, "dates")
        order = context.conventions.day_first
        if order is None:
            self._refuse_years_first()
            order = self.shown_order()
        if order is None and self._is_doubtful.any():
            order = self._settled(context.shown_elsewhere(day_order_of))
        dates = self._in_order(order)
        if self._has_short_year.any():
            years = _years(dates[~self._has_short_year])
            dates = self._in_century(
                dates, years or _shortest_span(pd.DatetimeIndex(dates).year.to_numpy())
            )
        has_zone = bool(self._has_zone[0]) if len(set(self._has_zone)) == 1 else None
        spelling = DateSpelling(order, self._separator, has_zone, _years(dates))
        return pd.DatetimeIndex(self.texts.for_each_row(dates)), spelling

    def read(self, spelling: DateSpelling, context: Context) -> pd.DatetimeIndex:
        from_numbers = self._from_numbers(spelling.years)
        self.texts.refuse_strays(~self.is_date & np.isnat(from_numbers), "dates")
        if spelling.has_zone is not None:
            now, then = ("without", "had one") if spelling.has_zone else ("with", "had none")
            why = f", {now} a time zone, but the times in training {then}. Write them as they were then."
            self.texts.refuse(self._has_zone != spelling.has_zone, why)
        order = context.conventions.day_first
        if order is None and spelling.years:
            self._refuse_years_first(spelling)
        dates = self._in_order(
            self._remembered_order(spelling, context) if order is None else order
        )
        dates = self._in_century(dates, spelling.years) if spelling.years else dates
        return pd.DatetimeIndex(
            self.texts.for_each_row(np.where(self.is_date, dates, from_numbers))
        )

    def _remembered_order(self, spelling: DateSpelling, context: Context) -> bool | None:
        shown, trained = self.shown_order(), spelling.day_first
        if not self._is_doubtful.any() or (shown is not None and trained in (None, shown)):
            return shown
        if shown is not None:
            if (
                self._fits_only[shown].sum() < _TO_OVERRULE and spelling.years
            ):  # a slip, or a table in the other order?
                why = f", but training had the {'day' if trained else 'month'} first. Correct that cell; or, if the "
                self.texts.refuse(
                    self._fits_only[shown], why + "whole column is so, give --dates.", Ambiguous
                )
            return shown
        elsewhere = context.shown_elsewhere(day_order_of)
        if trained is None or spelling.separator not in (
            None,
            self._separator,
        ):  # written by another program
            return self._settled(elsewhere)
        return self._settled(
            trained if elsewhere in (None, trained) or not spelling.years else None
        )

    def _settled(self, order: bool | None) -> bool | None:
        if order is None:
            self.texts.refuse(
                self._is_doubtful,
                f", which may be day-first or month-first. {_SAY_THE_ORDER}",
                Ambiguous,
            )
        return order

    def _in_order(self, day_first: bool | None) -> np.ndarray:
        why = f", but the column's dates have the {'day' if day_first else 'month'} first. Correct that cell."
        self.texts.refuse(self._fits_only[not day_first], why)
        return self._readings[bool(day_first)]

    def _refuse_years_first(self, trained: DateSpelling | None = None) -> None:
        """24/01/31 is a date either way, but days that are taken for years scatter over three decades."""
        if (
            not len(self.texts)
            or not matches(self.texts.distinct, r"\d\d[-/.]\d\d?[-/.]\d\d(?:\D.*)?").all()
        ):
            return
        other = parse_dates(pc.binary_join_element_wise("20", self.texts.distinct, "")).readings[
            False
        ]
        usual = self._readings[bool(self.shown_order())]
        if trained and trained.years:  # the few rows to predict have no span to go by
            near = np.arange(trained.years[0] - 1, trained.years[1] + 3) % 100
            other_fits, usual_fits = (
                np.isin(pd.DatetimeIndex(each).year % 100, near).all() for each in (other, usual)
            )
            is_likelier = other_fits and not (usual_fits and trained.separator)
        else:
            is_likelier = np.ptp(other) < np.ptp(usual) / 2
        why = ", which may begin with its year. If so, write years in full; if not, give --dates."
        self.texts.refuse(self.is_date & is_likelier & ~np.isnat(other).any(), why, Ambiguous)

    def _in_century(self, dates: np.ndarray, known: tuple[int, int]) -> np.ndarray:
        """Two-digit years go to the century that is nearest to the known years."""
        if not self._has_short_year.any():
            return dates
        years = pd.DatetimeIndex(dates[self._has_short_year]).year.to_numpy()
        options = years[:, None] % 100 + 100 * np.arange(known[0] // 100 - 1, known[1] // 100 + 2)
        distances = np.maximum(known[0] - options, 0) + np.maximum(options - known[1], 0)
        distances *= np.where(options > datetime.date.today().year, _COST_OF_THE_FUTURE, 1)
        in_doubt = self._has_short_year.copy()
        in_doubt[self._has_short_year] = (distances == 0).sum(axis=1) > 1
        why = f", but the column's years run from {known[0]} to {known[1]}. Write years in full."
        self.texts.refuse(in_doubt, why, Ambiguous)
        months = 12 * (options[np.arange(len(years)), distances.argmin(axis=1)] - years)
        starts, dates = dates[self._has_short_year].astype("datetime64[M]"), dates.copy()
        dates[self._has_short_year] += (starts + months).astype(dates.dtype) - starts.astype(
            dates.dtype
        )
        return dates

    def _from_numbers(self, years: tuple[int, int] | None) -> np.ndarray:
        """A spreadsheet's serial numbers, and numbers like 20240131, where they fall near the known years."""
        are_years = matches(
            self.texts.distinct, r"(?:19|20)\d\d"
        ).all()  # as serial numbers, all would be in 1905
        if not years or are_years or self.is_date.all():
            return np.full(len(self.texts), NO_DATE)
        parts = named_groups(
            self.texts.distinct, r"(?P<serial>\d{1,6}(?:[.,]\d+)?)|(?P<packed>\d{8})(?:\.0)?"
        )
        serial = _SERIAL_ZERO + (as_numbers(parts["serial"]) * 86_400).round().astype(
            "timedelta64[s]"
        )
        packed = pd.to_datetime(parts["packed"], format="%Y%m%d", errors="coerce").to_numpy(
            serial.dtype
        )
        dates = np.where(parts["serial"] != "", serial, packed)
        found = pd.DatetimeIndex(dates).year
        return np.where(
            (years[0] - _PLAUSIBLE_YEARS <= found) & (found <= years[1] + _PLAUSIBLE_YEARS),
            dates,
            NO_DATE,
        )


def _shortest_span(years: np.ndarray) -> tuple[int, int]:
    """The fewest years in a row that end in all these two digits, and do not reach far into the future."""
    digits = np.unique(years % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    latest = datetime.date.today().year + _PLANNED_YEARS
    last = latest - (latest - int(digits[gaps.argmax()])) % 100
    return last - 100 + int(gaps.max()), last


def day_order_of(texts: Texts) -> bool | None:
    """Whether the day comes first, in a column of dates that shows it."""
    written = written_dates(texts)
    return written.shown_order() if written else None
