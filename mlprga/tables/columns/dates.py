"""Reading a column of dates as people write them.

In training, a column is learnt: its cells are parsed, and a `DateSpelling` records how they were
written. New rows are read with that spelling, so that each cell means what it would have then.
"""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mlprga.tables.columns.cells import Texts, as_numbers, has_dtype_kind, named_groups
from mlprga.tables.columns.conventions import Ambiguous, Context
from mlprga.tables.columns.date_layouts import DATE_LIKE, NO_DATE, parse_dates

_SERIAL_ZERO = np.datetime64("1899-12-30", "us")  # from which spreadsheets count their days
_PLAUSIBLE_YEARS = 30  # outside training's, for a number to be taken for a date
_PLANNED_YEARS = 5  # that a column of two-digit years may reach into the future
_COST_OF_THE_FUTURE = 5  # in choosing a century, a future year counts as this many times as far
_DATES_TO_OVERRULE = 3  # against training's order of day and month, to show that a table's differs


@dataclass(frozen=True)
class DateSpelling:
    """How training's dates were written. The defaults know nothing of it, and so refuse nothing."""

    day_first: bool | None = None
    separator: str | None = None  # between the day and the month, where their order mattered
    has_zone: bool | None = None  # None also if only some had one
    years: tuple[int, int] | None = None  # the first and the last


def has_dates(values: pd.Series) -> bool:
    """Return whether the column's dtype is one of dates or periods."""
    return has_dtype_kind(values, "M") or isinstance(values.dtype, pd.PeriodDtype)


def learn_dates(values: pd.Series) -> tuple[pd.DatetimeIndex, DateSpelling]:
    """Return the dates of a column that `has_dates`, in UTC if zoned, and their spelling."""
    dates, has_zone = _as_naive_dates(values)
    return dates, DateSpelling(has_zone=has_zone, years=_year_range(dates))


def read_dates(values: pd.Series, spelling: DateSpelling, context: Context) -> pd.DatetimeIndex:
    """Return a column of new rows as dates that mean what they did in training. A gap is NaT."""
    if has_dates(values):
        dates, has_zone = _as_naive_dates(values)
        if spelling.has_zone in (None, has_zone):
            return dates
    # Dates whose zone differs from training's come here too, for an error that names the cell.
    return WrittenDates(Texts.of(values)).read(spelling, context)


def _as_naive_dates(values: pd.Series) -> tuple[pd.DatetimeIndex, bool]:
    """Return the dates without their zone, and whether they had one.

    They are in microseconds, since nanoseconds span only 292 years from any one date.
    """
    is_period = isinstance(values.dtype, pd.PeriodDtype)
    dates = pd.DatetimeIndex(values.dt.to_timestamp() if is_period else values)
    return (dates.tz_convert(None) if dates.tz else dates).as_unit("us"), dates.tz is not None


def _year_range(dates: np.ndarray | pd.DatetimeIndex) -> tuple[int, int] | None:
    known = pd.DatetimeIndex(dates).dropna()
    return (known.min().year, known.max().year) if len(known) else None


def written_dates(texts: Texts) -> "WrittenDates | None":
    """Parse the texts as dates, or return None unless nearly all rows have one.

    A few stray cells do not turn dates into categories: `learn` names them in an error.
    """
    fewest_rows = max(0.8 * texts.counts.sum(), 1)
    if texts.counts[texts.match(DATE_LIKE)].sum() < fewest_rows or _are_seasons(texts):
        return None
    dates = WrittenDates(texts)
    return dates if texts.counts[dates.is_date].sum() >= fewest_rows else None


def _are_seasons(texts: Texts) -> bool:
    """Return whether all are two years in a row, like 2009-10, and not a year and a month."""
    return bool(texts.match(r"\d{4}[-/]\d\d").all()) and all(
        (int(text[:4]) + 1) % 100 == int(text[5:]) for text in texts.distinct.to_pylist()
    )


class WrittenDates:
    """A column's distinct texts as dates, and the choice of their order and their century.

    The order is that of the day and the month: `day_first` is True, False, or None if unknown.
    """

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self._parsed = parsed = parse_dates(texts.distinct)
        fits_day_first = ~np.isnat(parsed.day_first)
        fits_month_first = ~np.isnat(parsed.month_first)
        self.is_date = fits_day_first | fits_month_first
        # As 01/02/2024 is: a date in both orders, and not the same one.
        self._is_ambiguous = (
            fits_day_first & fits_month_first & (parsed.day_first != parsed.month_first)
        )
        # By `day_first`, the texts that are dates in that order alone.
        self._fits_only = {
            True: fits_day_first & ~fits_month_first,
            False: fits_month_first & ~fits_day_first,
        }
        with_order = texts.distinct.filter(texts.match(r"\d{1,2}[-/.]\d{1,2}[-/.]\d.*"))
        self._separator = with_order[0].as_py().lstrip("0123456789")[0] if len(with_order) else None

    def shown_order(self) -> bool | None:
        """Return whether the day comes first in most texts that show it, or None if none does."""
        n_day_first = self._fits_only[True].sum()
        n_month_first = self._fits_only[False].sum()
        return bool(n_day_first > n_month_first) if n_day_first or n_month_first else None

    def learn(self, context: Context) -> tuple[pd.DatetimeIndex, DateSpelling]:
        """Return each training row's date, and how the dates were written."""
        self.texts.refuse_strays(~self.is_date, "dates")
        day_first = context.conventions.day_first
        if day_first is None:
            self._refuse_years_first(DateSpelling())
            day_first = self.shown_order()
        if day_first is None and self._is_ambiguous.any():
            day_first = self._require_order(context.shown_elsewhere(_shown_order))
        dates = self._in_order(day_first)
        if self._parsed.has_short_year.any():
            full_years = _year_range(dates[~self._parsed.has_short_year])
            dates = self._in_century(dates, full_years or _shortest_year_range(dates))
        zones = self._parsed.has_zone
        has_zone = bool(zones[0]) if len(set(zones)) == 1 else None
        spelling = DateSpelling(day_first, self._separator, has_zone, _year_range(dates))
        return pd.DatetimeIndex(self.texts.for_each_row(dates)), spelling

    def read(self, spelling: DateSpelling, context: Context) -> pd.DatetimeIndex:
        """Return each new row's date, given how training's were written."""
        from_numbers = self._from_numbers(spelling.years)
        self.texts.refuse_strays(~self.is_date & np.isnat(from_numbers), "dates")
        if spelling.has_zone is not None:
            self.texts.refuse(
                self._parsed.has_zone != spelling.has_zone,
                f", {'without' if spelling.has_zone else 'with'} a time zone, "
                f"but the times in training had {'one' if spelling.has_zone else 'none'}. "
                "Write them as they were then.",
            )
        day_first = context.conventions.day_first
        if day_first is None:
            if spelling.years:
                self._refuse_years_first(spelling)
            day_first = self._order_of_new_rows(spelling, context)
        dates = self._in_order(day_first)
        if spelling.years and self._parsed.has_short_year.any():
            dates = self._in_century(dates, spelling.years)
        dates = np.where(self.is_date, dates, from_numbers)
        return pd.DatetimeIndex(self.texts.for_each_row(dates))

    def _order_of_new_rows(self, spelling: DateSpelling, context: Context) -> bool | None:
        """Choose the order by the texts, the other columns and training; raise if they conflict."""
        shown = self.shown_order()
        trained = spelling.day_first
        if not self._is_ambiguous.any() or (shown is not None and trained in (None, shown)):
            return shown
        if shown is not None:
            # One or two dates against training's order may be mistakes.
            if self._fits_only[shown].sum() < _DATES_TO_OVERRULE and spelling.years:
                self.texts.refuse(
                    self._fits_only[shown],
                    f", but training had the {'day' if trained else 'month'} first. "
                    "Correct that cell; or, if the whole column is so, give --dates.",
                    Ambiguous,
                )
            return shown
        elsewhere = context.shown_elsewhere(_shown_order)
        is_from_another_program = spelling.separator not in (None, self._separator)
        if trained is None or is_from_another_program:
            return self._require_order(elsewhere)
        is_contradicted = spelling.years and elsewhere not in (None, trained)
        return self._require_order(None if is_contradicted else trained)

    def _require_order(self, day_first: bool | None) -> bool | None:
        """Return `day_first`; but if it is None, raise for the first ambiguous text."""
        self.texts.refuse(
            self._is_ambiguous & (day_first is None),
            ", which may be day-first or month-first. "
            "Say which with --dates; in Python, convert the column with pandas.to_datetime.",
            Ambiguous,
        )
        return day_first

    def _in_order(self, day_first: bool | None) -> np.ndarray:
        """Return the dates in this order, and raise if a text fits only the other."""
        self.texts.refuse(
            self._fits_only[not day_first],
            f", but the column's dates have the {'day' if day_first else 'month'} first. "
            "Correct that cell.",
        )
        return self._parsed.in_order(day_first)

    def _refuse_years_first(self, trained: DateSpelling) -> None:
        """Raise if dates such as 24/01/31 more likely begin with their year than end with it."""
        if not len(self.texts) or not self.texts.match(r"\d\d[-/.]\d\d?[-/.]\d\d(?:\D.*)?").all():
            return
        with_century = pc.binary_join_element_wise("20", self.texts.distinct, "")
        year_first = parse_dates(with_century).month_first
        year_last = self._parsed.in_order(self.shown_order())
        if trained.years:  # the few rows to predict have no span to go by
            is_as_trained = _are_near(year_last, trained.years) and trained.separator
            is_likelier = _are_near(year_first, trained.years) and not is_as_trained
        else:  # days that are taken for years scatter over three decades
            is_likelier = np.ptp(year_first) < np.ptp(year_last) / 2
        self.texts.refuse(
            self.is_date & is_likelier & ~np.isnat(year_first).any(),
            ", which may begin with its year. If so, write years in full; if not, give --dates.",
            Ambiguous,
        )

    def _in_century(self, dates: np.ndarray, known_years: tuple[int, int]) -> np.ndarray:
        """Move each date with a two-digit year to the century nearest to the known years."""
        first, last = known_years
        is_short = self._parsed.has_short_year
        years = pd.DatetimeIndex(dates[is_short]).year.to_numpy()
        options = years[:, None] % 100 + 100 * np.arange(first // 100 - 1, last // 100 + 2)
        distances = np.maximum(first - options, 0) + np.maximum(options - last, 0)
        distances *= np.where(options > datetime.date.today().year, _COST_OF_THE_FUTURE, 1)
        fits_two_centuries = is_short.copy()
        fits_two_centuries[is_short] = (distances == 0).sum(axis=1) > 1
        why = f", but the column's years run from {first} to {last}. Write years in full."
        self.texts.refuse(fits_two_centuries, why, Ambiguous)

        nearest = options[np.arange(len(years)), distances.argmin(axis=1)]
        old_months = dates[is_short].astype("datetime64[M]")
        new_months = old_months + 12 * (nearest - years)
        dates = dates.copy()
        dates[is_short] += new_months.astype(dates.dtype) - old_months.astype(dates.dtype)
        return dates

    def _from_numbers(self, years: tuple[int, int] | None) -> np.ndarray:
        """Read a spreadsheet's serial numbers, and numbers like 20240131, as dates near `years`.

        Any other text gives NaT.
        """
        are_years = self.texts.match(r"(?:19|20)\d\d").all()  # as serial numbers, all are in 1905
        if not years or are_years or self.is_date.all():
            return np.full(len(self.texts), NO_DATE)
        pattern = r"(?P<serial>\d{1,6}(?:[.,]\d+)?)|(?P<packed>\d{8})(?:\.0)?"
        parts = named_groups(self.texts.distinct, pattern)
        seconds = (as_numbers(parts["serial"]) * 86_400).round().astype("timedelta64[s]")
        packed = pd.to_datetime(parts["packed"], format="%Y%m%d", errors="coerce").as_unit("us")
        dates = np.where(parts["serial"] != "", _SERIAL_ZERO + seconds, packed.to_numpy())
        found = pd.DatetimeIndex(dates).year
        is_near = (years[0] - _PLAUSIBLE_YEARS <= found) & (found <= years[1] + _PLAUSIBLE_YEARS)
        return np.where(is_near, dates, NO_DATE)


def _are_near(dates: np.ndarray, years: tuple[int, int]) -> np.bool_:
    """Return whether, in some century, all dates lie from a year before `years` to two after."""
    near = np.arange(years[0] - 1, years[1] + 3)
    return np.isin(pd.DatetimeIndex(dates).year % 100, near % 100).all()


def _shortest_year_range(dates: np.ndarray) -> tuple[int, int]:
    """Return the shortest range of years that holds the last two digits of every date's year.

    It is as late as it can be without reaching far into the future.
    """
    digits = np.unique(pd.DatetimeIndex(dates).year.to_numpy() % 100)
    steps = np.diff(digits, append=digits[0] + 100)
    latest = datetime.date.today().year + _PLANNED_YEARS
    last = latest - (latest - int(digits[steps.argmax()])) % 100
    return last - 100 + int(steps.max()), last


def _shown_order(texts: Texts) -> bool | None:
    """Return whether the day comes first, if these texts are dates that show it."""
    written = written_dates(texts)
    return written.shown_order() if written else None
