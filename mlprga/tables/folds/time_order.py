"""Whether a table's rows are in order of time, and when each row is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import words_of
from mlprga.tables.columns.inference import Inferred, infer_column
from mlprga.tables.encodings.schema import Schema

_FEWEST_TIMES, _FEWEST_ROWS = 4, 20  # with fewer, folds cannot be cut, or the order may be chance
# Most steps go one way also where each shop's days follow another's, or one export another. The correlation with
# the row number is high also where many rows were entered a little late.
_MOST_STEPS, _HIGH_CORRELATION = 0.9, 0.95
# Columns that make one time together, and the most that each can be.
_CALENDAR = {
    "year": 2200,
    "quarter": 4,
    "month": 12,
    "week": 53,
    "day": 366,
    "hour": 24,
    "minute": 60,
}
_NAME_OF_A_DATE = r"date|date ?time|time ?stamp"
_NAME_OF_A_TIME = (
    r"\b(date|datetime|time|timestamp|ts|epoch|period|at|created|updated|month|yyyymm)\b"
)
_NAME_OF_A_BIRTHDAY = (
    r"birth|\b(born|dob)\b"  # which sorts people by age, not rows by when they came
)
_YEARS = (1600, 2200)
_EARLIEST_SHORT_YEAR = 50  # for 1950; durations would start lower
_UNIX_SECONDS = (1e8, 4e9)  # the years 1973 to 2096
_SERIAL_DAYS = (25_000, 60_000)  # a spreadsheet's, for the years 1968 to 2064
_EVENLY = 0.8  # of the weeks of a panel, that have the usual number of rows


class TimeOrder(NamedTuple):
    source: str  # for messages, as in "by 'day'"
    times: np.ndarray  # whole numbers; larger is later


def is_auto(time: Any) -> bool:
    """`time` may be an array, which == would compare cell by cell."""
    return isinstance(time, str) and time == "auto"


def time_order(
    frame: pd.DataFrame, schema: Schema | None, time: Any, context: Context | None = None
) -> TimeOrder | None:
    """`time` is "auto", None, a column's name, or a time for each row. The schema says which texts are dates."""
    if time is None:
        return None
    context = context or Context(frame)
    if is_auto(time):
        found = [
            (_orderliness(times), source, times)
            for source, times in _possible_times(frame, schema, context)
        ]
        if not any(orderliness for orderliness, _, _ in found):
            return None
        _, source, times = max(found, key=lambda each: each[0])
        return TimeOrder(
            source, _ranks(times.ffill().bfill())
        )  # a row without a time goes with the row above
    values = _column(frame, time)
    times = _as_times(values, context)
    if times.nunique() < 2:
        raise ValueError("time has only one value, so no rows are later than the others.")
    return TimeOrder("the given times" if values.name is None else repr(values.name), _ranks(times))


def _column(frame: pd.DataFrame, time: Any) -> pd.Series:
    if pd.api.types.is_list_like(time):
        if len(time) != len(frame):
            raise ValueError(f"X has {len(frame)} rows but time has {len(time)}.")
        return pd.Series(time)
    if time in frame.columns:
        return frame[time]
    if time in frame.index.names:
        return frame.index.get_level_values(time).to_series()
    raise ValueError(
        f"time must be 'auto', None, a column of X or a time for each row; X has no column {time!r}."
    )


def _as_times(values: pd.Series, context: Context) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.ordered:
            return values.cat.codes.mask(values.isna())
        values = values.astype(object)
    found = infer_column(values, context, is_kept=True)
    if isinstance(found, Inferred) and found.column.kind in ("number", "date"):
        return found.values
    raise ValueError(f"time must hold dates or numbers, but {values.name or 'it'!r} does not.")


def _ranks(times: pd.Series) -> np.ndarray:
    """A gap counts as the earliest, so that it is never tested on."""
    return pd.factorize(times, sort=True)[0]


def _possible_times(
    frame: pd.DataFrame, schema: Schema | None, context: Context
) -> Iterator[tuple[str, pd.Series]]:
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.dtype.kind not in "biuf":
            with suppress(ValueError, TypeError):  # it holds no dates
                if (times := _as_times(level.to_series(), context)).dtype.kind == "M":
                    yield "the index", times
    dates = {column.name for column in schema.columns if column.kind == "date"} if schema else set()
    dates |= {name for name, dtype in frame.dtypes.items() if dtype.kind == "M"}
    numbers = {name: values for name, values in frame.items() if values.dtype.kind in "iuf"}
    dates |= {name for name, values in numbers.items() if _are_plainly_dates(values)}
    for name in frame:
        if name in dates and not re.search(_NAME_OF_A_BIRTHDAY, words_of(name)):
            with suppress(ValueError):  # it is empty
                yield repr(name), _as_times(frame[name], context)
    if names := _calendar_columns({words_of(name): values for name, values in numbers.items()}):
        times = frame[names].reset_index(drop=True).groupby(names).ngroup()
        yield ", ".join(map(repr, names)), times.mask(times < 0)


def _are_plainly_dates(values: pd.Series) -> bool:
    """A name does not show it: a table may well be sorted by a `time` that is how long each patient lived."""
    name = words_of(values.name)
    if re.fullmatch(_NAME_OF_A_DATE, name):
        return True
    if not re.search(_NAME_OF_A_TIME, name):
        return False
    known = values.dropna().astype(float)
    for packed in (known, known * 100 + 1):  # 20240131, or 202401
        if (packed // 10_000).between(*_YEARS).all() and (packed // 100 % 100).between(1, 12).all():
            return True
    spans = [_YEARS, *(np.multiply(_UNIX_SECONDS, unit) for unit in (1, 1e3, 1e6, 1e9))]
    spans += [_SERIAL_DAYS] * name.endswith("date")
    return any(known.between(*span).all() for span in spans)


def _calendar_columns(numbers: dict[str, pd.Series]) -> list[Any]:
    """Their names, if together they give a date. One `week` or `year` may as well be a duration."""
    parts = {part: numbers[part].dropna() for part in _CALENDAR if part in numbers}
    fitting = {
        part: values for part, values in parts.items() if values.between(0, _CALENDAR[part]).all()
    }
    has_year = "year" in fitting and (
        "month" in fitting or fitting["year"].min() >= _EARLIEST_SHORT_YEAR
    )
    if has_year or {"month", "day"} <= fitting.keys():
        return [values.name for values in fitting.values()]
    counters = (values for part, values in parts.items() if part not in ("hour", "minute"))
    return [values.name for values in counters if _counts_evenly(values)][:1]


def _counts_evenly(values: pd.Series) -> bool:
    """Whether each number in a range has as many rows as the others, as weeks of sales do and durations do not."""
    counts = values.value_counts()
    if counts.empty or values.max() - values.min() + 1 != len(counts):
        return False
    return bool(counts.value_counts(normalize=True).max() >= _EVENLY)


def _orderliness(times: pd.Series) -> float:
    """Up to 1 for times that run forwards or backwards; 0 if they do not."""
    ranks = _ranks(times.dropna())
    if len(ranks) < _FEWEST_ROWS or ranks.max() + 1 < _FEWEST_TIMES:
        return 0.0
    steps = np.diff(ranks)
    one_way = max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps)
    correlation = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
    return (
        (one_way + correlation) / 2
        if one_way >= _MOST_STEPS or correlation >= _HIGH_CORRELATION
        else 0.0
    )
