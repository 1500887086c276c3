"""Finding whether a table's rows are in order of time, and when each row is."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns import names
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.inference import Inferred, infer_column
from mlprga.tables.encodings.schema import Schema

_FEWEST_TIMES = 4  # with fewer, folds cannot be cut
_FEWEST_ROWS = 20  # with fewer, the order may be chance
# Times are in order if this share of their steps go one way, as they do also where each shop's days
# follow another's, or one export another.
_ONE_WAY_SHARE = 0.9
# Or if they correlate so with the row number, as they do also where many rows were entered late.
_HIGH_CORRELATION = 0.95
# The names of columns that make one time together, and the most that each can be.
_CALENDAR = {
    "year": 2200,
    "quarter": 4,
    "month": 12,
    "week": 53,
    "day": 366,
    "hour": 24,
    "minute": 60,
}
_YEARS = (1600, 2200)
_EARLIEST_SHORT_YEAR = 50  # for 1950; durations would start lower
_UNIX_SECONDS = (1e8, 4e9)  # the years 1973 to 2096
_SERIAL_DAYS = (25_000, 60_000)  # a spreadsheet's, for the years 1968 to 2064
_EVEN_SHARE = 0.8  # of the weeks of a panel, that have the usual number of rows


class TimeOrder(NamedTuple):
    """When each row of a table is."""

    source: str  # where the times come from, for a message: "'day'" or "the index"
    times: np.ndarray  # whole numbers; larger is later


def is_auto(time: Any) -> bool:
    """Return whether `time` is "auto". It may be an array, which == would compare cell by cell."""
    return isinstance(time, str) and time == "auto"


def time_order(
    frame: pd.DataFrame, schema: Schema | None, time: Any, context: Context | None = None
) -> TimeOrder | None:
    """Return the order of the frame's rows in time, or None if they have none.

    `time` is the user's argument: None, a column's name, a time for each row, or "auto" to seek
    times by which the rows are sorted. For that, `schema` says which columns of text are dates.
    """
    if time is None:
        return None
    context = context or Context(frame)
    if is_auto(time):
        return _find_order(frame, schema, context)
    values = _given_times(frame, time)
    times = _as_times(values, context)
    if times.nunique() < 2:
        raise ValueError("time has only one value, so no rows are later than the others.")
    return TimeOrder("the given times" if values.name is None else repr(values.name), _ranks(times))


def _find_order(frame: pd.DataFrame, schema: Schema | None, context: Context) -> TimeOrder | None:
    """Return the times by which the rows are best sorted, or None if they are sorted by none."""
    candidates = list(_possible_times(frame, schema, context))
    scores = [_sortedness(times) for _, times in candidates]
    if not any(scores):
        return None
    source, times = candidates[np.argmax(scores)]
    # A row without a time goes with the row above.
    return TimeOrder(source, _ranks(times.ffill().bfill()))


def _given_times(frame: pd.DataFrame, time: Any) -> pd.Series:
    """Return the times that `time` lists, or the column or level of the index that it names."""
    if pd.api.types.is_list_like(time):
        if len(time) != len(frame):
            raise ValueError(f"X has {len(frame)} rows but time has {len(time)}.")
        return pd.Series(time)
    if time in frame.columns:
        return frame[time]
    if time in frame.index.names:
        return frame.index.get_level_values(time).to_series()
    raise ValueError(
        "time must be 'auto', None, a column of X or a time for each row; "
        f"X has no column {time!r}."
    )


def _as_times(values: pd.Series, context: Context) -> pd.Series:
    """Parse a column into dates or numbers, which sort by time. Ordered categories count too."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.ordered:
            return values.cat.codes.mask(values.isna())
        values = values.astype(object)
    found = infer_column(values, context, is_kept=True)
    if isinstance(found, Inferred) and found.column.kind in ("number", "date"):
        return found.values
    raise ValueError(f"time must hold dates or numbers, but {values.name or 'it'!r} does not.")


def _ranks(times: pd.Series) -> np.ndarray:
    """Number the distinct times from 0. A gap is −1, the earliest, so it is never tested on."""
    return pd.factorize(times, sort=True)[0]


def _possible_times(
    frame: pd.DataFrame, schema: Schema | None, context: Context
) -> Iterator[tuple[str, pd.Series]]:
    """Yield the source and the values of whatever may be the rows' times.

    That is dates in the index, columns of dates, and columns such as year and month together.
    """
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.dtype.kind not in "biuf":
            with suppress(ValueError, TypeError):  # it holds no dates
                times = _as_times(level.to_series(), context)
                if times.dtype.kind == "M":
                    yield "the index", times
    dates = {column.name for column in schema.columns if column.kind == "date"} if schema else set()
    for name, values in frame.items():
        is_date = name in dates or values.dtype.kind == "M" or _are_dates_as_numbers(values)
        if is_date and not names.suggests(name, names.BIRTHDAY):
            with suppress(ValueError):  # it is empty
                yield repr(name), _as_times(values, context)
    if calendar := _calendar_columns(frame):
        times = frame[calendar].reset_index(drop=True).groupby(calendar).ngroup()
        yield ", ".join(map(repr, calendar)), times.mask(times < 0)


def _are_dates_as_numbers(values: pd.Series) -> bool:
    """Return whether a column holds numbers that stand for dates, such as 20240131 or Unix times.

    Few names show that alone: a table may well be sorted by a `time` that is how long each patient
    lived.
    """
    if values.dtype.kind not in "iuf":
        return False
    if names.suggests(values.name, names.DATE):
        return True
    if not names.suggests(values.name, names.MAY_BE_A_DATE):
        return False
    known = values.dropna().astype(float)
    for packed in (known, known * 100 + 1):  # 20240131, or 202401
        if (packed // 10_000).between(*_YEARS).all() and (packed // 100 % 100).between(1, 12).all():
            return True
    ranges = [_YEARS, *(np.multiply(_UNIX_SECONDS, unit) for unit in (1, 1e3, 1e6, 1e9))]
    if names.words_of(values.name).endswith("date"):
        ranges.append(_SERIAL_DAYS)
    return any(known.between(*bounds).all() for bounds in ranges)


def _calendar_columns(frame: pd.DataFrame) -> list[Any]:
    """List the columns, such as year and month, that together give a date; the largest unit first.

    A lone `week` or `year` may as well be a duration, so it needs more evidence.
    """
    numeric = {
        names.words_of(name): name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"
    }
    parts = {part: frame[numeric[part]].dropna() for part in _CALENDAR if part in numeric}
    valid = {part: each for part, each in parts.items() if each.between(0, _CALENDAR[part]).all()}
    has_year = "year" in valid and ("month" in valid or valid["year"].min() >= _EARLIEST_SHORT_YEAR)
    if has_year or {"month", "day"} <= valid.keys():
        return [values.name for values in valid.values()]
    counters = (values for part, values in parts.items() if part not in ("hour", "minute"))
    return [values.name for values in counters if _counts_evenly(values)][:1]


def _counts_evenly(values: pd.Series) -> bool:
    """Return whether every number in a range occurs, most of them equally often.

    That is so for the weeks of sales, and not for durations.
    """
    counts = values.value_counts()
    if counts.empty or values.max() - values.min() + 1 != len(counts):
        return False
    return bool(counts.value_counts(normalize=True).max() >= _EVEN_SHARE)


def _sortedness(times: pd.Series) -> float:
    """Return up to 1 for times that run forwards or backwards, and 0 for times that do not."""
    ranks = _ranks(times.dropna())
    if len(ranks) < _FEWEST_ROWS or ranks.max() + 1 < _FEWEST_TIMES:
        return 0.0
    steps = np.diff(ranks)
    one_way = max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps)
    correlation = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
    is_sorted = one_way >= _ONE_WAY_SHARE or correlation >= _HIGH_CORRELATION
    return (one_way + correlation) / 2 if is_sorted else 0.0
