"""Whether a table's rows are in order of time, and when each row is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlprga.tables.conventions import Context
from mlprga.tables.frames import words_of
from mlprga.tables.inference import Inferred, infer_column
from mlprga.tables.schema import Schema

_FEWEST_TIMES, _FEWEST_ROWS = 4, 20  # with fewer, folds cannot be cut, or the order may be chance
# Most steps go one way also where each shop's days follow another's, or one export another. The correlation with
# the row number is high also where many rows were entered a little late.
_MOST_STEPS, _HIGH_CORRELATION = 0.9, 0.95
_CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute")  # columns that make one time together
_NAME_OF_A_TIME = r"(time|ts|epoch|period)|(.* )?(date|datetime|timestamp)( .*)?"
_NAME_OF_A_BIRTHDAY = r"birth|\b(born|dob)\b"  # which sorts people by age, not rows by when they came
_UNIX_SECONDS = (1e9, 4e9)  # the years 2001 to 2096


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
        found = [(_orderliness(times), source, times) for source, times in _possible_times(frame, schema, context)]
        if not any(orderliness for orderliness, _, _ in found):
            return None
        _, source, times = max(found, key=lambda each: each[0])
        return TimeOrder(source, _ranks(times.ffill().bfill()))  # a row without a time goes with the row above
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
    raise ValueError(f"time must be 'auto', None, a column of X or a time for each row; X has no column {time!r}.")


def _as_times(values: pd.Series, context: Context) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.ordered:
            return values.cat.codes.mask(values.isna())
        values = values.astype(object)
    found = infer_column(values, context)
    if not isinstance(found, Inferred) or found.column.kind not in ("number", "date"):
        raise ValueError(f"time must hold dates or numbers, but {values.name or 'it'!r} does not.")
    return found.values


def _ranks(times: pd.Series) -> np.ndarray:
    """A gap counts as the earliest, so that it is never tested on."""
    return pd.factorize(times, sort=True)[0]


def _possible_times(frame: pd.DataFrame, schema: Schema | None, context: Context) -> Iterator[tuple[str, pd.Series]]:
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.dtype.kind not in "biuf":
            with suppress(ValueError, TypeError):  # it holds no dates
                if (times := _as_times(level.to_series(), context)).dtype.kind == "M":
                    yield "the index", times
    dates = {column.name for column in schema.columns if column.kind == "date"} if schema else set()
    dates |= {name for name, dtype in frame.dtypes.items() if dtype.kind == "M"}
    numbers = {words_of(name): name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"}
    named = {name for words, name in numbers.items() if _holds_times(words, frame, name)}
    for name in frame:
        if (name in dates or name in named) and not re.search(_NAME_OF_A_BIRTHDAY, words_of(name)):
            with suppress(ValueError):  # it is empty
                yield repr(name), _as_times(frame[name], context)
    if set(_CALENDAR[:5]) & set(numbers):
        names = [numbers[part] for part in _CALENDAR if part in numbers]
        times = frame[names].reset_index(drop=True).groupby(names).ngroup()
        yield ", ".join(map(repr, names)), times.mask(times < 0)


def _holds_times(words: str, frame: pd.DataFrame, name: Any) -> bool:
    """By its name: a table may well be sorted by "waiting time" or by "years of service"."""
    if re.fullmatch(_NAME_OF_A_TIME, words):
        return True
    return words.endswith(("time", " at")) and any(
        (frame[name].dropna() / unit).between(*_UNIX_SECONDS).all() for unit in (1, 1e3, 1e6, 1e9)
    )


def _orderliness(times: pd.Series) -> float:
    """Up to 1 for times that run forwards or backwards; 0 if they do not."""
    ranks = _ranks(times.dropna())
    if len(ranks) < _FEWEST_ROWS or ranks.max() + 1 < _FEWEST_TIMES:
        return 0.0
    steps = np.diff(ranks)
    one_way = max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps)
    correlation = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
    return (one_way + correlation) / 2 if one_way >= _MOST_STEPS or correlation >= _HIGH_CORRELATION else 0.0
