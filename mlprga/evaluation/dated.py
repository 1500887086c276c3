"""The dates of rows that are in order of time, and the plain forecasts that they allow."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mlprga.evaluation.metrics import ModelAnswers, Task
from mlprga.tables.columns import names
from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.exposure import times_exposure
from mlprga.tables.columns.frames import row_hashes
from mlprga.tables.columns.inference import Inferred, infer_column
from mlprga.tables.folds.time_order import TimeOrder

YEAR_BEFORE = "the same period a year before"
_MOST_SERIES_COLUMNS = 3
_LEAST_FILL = 0.5  # of all pairs of a series and a date, the share that the table must have
_LEAST_SPLIT = 1.2  # a column tells series apart if it makes this many times as many such pairs
_LEAST_FOUND = 0.5  # of the test rows, for a forecast to be shown
# In whole weeks, so that a Saturday is compared with a Saturday.
_YEARS_BACK = pd.to_timedelta((np.arange(1, 200) * 365.25 / 7).round() * 7, "D").as_unit("s")
_NEAR_ENOUGH = pd.Timedelta(days=4)  # whole weeks back may miss the first of a month by this much
_PACKED_DATES = {"%Y%m%d": (1700_01_01, 2200_12_31), "%Y%m": (1700_01, 2200_12), "%Y": (1700, 2200)}


def dates_of(order: TimeOrder | None, X: pd.DataFrame, time: Any = None) -> pd.Series | None:
    """Return each row's date in this order, or None if the times are no dates, such as week 17.

    `X` has parsed columns, and `time` is the user's argument. An order holds only the times' ranks,
    so the dates are those of whatever ranks the rows alike.
    """
    if order is None:
        return None
    for dates in _possible_dates(X, time):
        is_known = dates.notna().to_numpy()
        ranks = [pd.factorize(each[is_known], sort=True)[0] for each in (dates, order.times)]
        if is_known.mean() > 0.5 and np.array_equal(*ranks):
            dates = dates.reset_index(drop=True).dt.tz_localize(None).dt.as_unit("us")
            return dates.groupby(order.times).transform("first")  # a gap goes with its neighbour
    return None


def _possible_dates(X: pd.DataFrame, time: Any) -> Iterator[pd.Series]:
    given = [pd.Series(time)] if pd.api.types.is_list_like(time) else []
    levels = [X.index.get_level_values(level).to_series() for level in range(X.index.nlevels)]
    for values in [*given, *(values for _, values in X.items()), *_parsed(given + levels)]:
        if values.dtype.kind == "M":
            yield values
    parts = {names.words_of(name): values for name, values in X.select_dtypes("number").items()}
    if {"year", "month"} <= parts.keys():
        calendar = {part: parts[part] for part in ("year", "month", "day", "hour") if part in parts}
        yield pd.to_datetime(pd.DataFrame({"day": 1} | calendar).astype(float), errors="coerce")
    for values in [*given, *parts.values()]:
        for layout, bounds in _PACKED_DATES.items():
            if values.dtype.kind in "iuf" and values.astype(float).between(*bounds).all():
                yield pd.to_datetime(values.astype(int).astype(str), format=layout, errors="coerce")


def _parsed(columns: Iterable[pd.Series]) -> Iterator[pd.Series]:
    for values in columns:
        if values.dtype.kind not in "biuf":
            with suppress(ValueError, TypeError):  # it holds no dates
                found = infer_column(values, Context(), is_kept=True)
                if isinstance(found, Inferred):
                    yield found.values


def series_columns(X: pd.DataFrame, times: Any) -> list[Any]:
    """Return the columns, such as store and item, that tell apart the rows of one time.

    Such a column has most of its values at most times, which a price or a promotion has not.
    """
    candidates = {
        name: pd.factorize(values, use_na_sentinel=False)[0]
        for name, values in X.items()
        if isinstance(values.dtype, pd.CategoricalDtype | pd.BooleanDtype)
        or (values.dtype.kind in "iuf" and not (values.dropna() % 1).any())
    }
    times = pd.factorize(times, use_na_sentinel=False)[0]
    n_times = n_pairs = times.max() + 1
    most_values = len(X) / (_LEAST_FILL * n_times)
    candidates = {name: codes for name, codes in candidates.items() if codes.max() < most_values}
    series = np.zeros(len(X), int)
    chosen: list[Any] = []
    while len(chosen) < _MOST_SERIES_COLUMNS and n_pairs * _LEAST_SPLIT <= len(X):
        options = {}
        for name, codes in candidates.items():
            finer = pd.factorize(series * (codes.max() + 1) + codes)[0]
            count = len(pd.unique(finer * n_times + times))
            n_series = finer.max() + 1
            if count >= max(_LEAST_SPLIT * n_pairs, _LEAST_FILL * n_series * n_times):
                options[name] = (count, -n_series)
        if not options:
            break
        chosen.append(max(options, key=options.__getitem__))
        n_pairs, _ = options[chosen[-1]]
        codes = candidates[chosen[-1]]
        series = pd.factorize(series * (codes.max() + 1) + codes)[0]
    return chosen


class PlainForecasts:
    """Each series' own mean, and its value a year before, for a numeric target in order of time.

    Like the model, they know only the training rows. Beyond a year after those, the year before is
    the latest one that training has.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        task: Task,
        order: TimeOrder,
        dates: pd.Series | None,
        groups: Any = None,
    ) -> None:
        if dates is not None and (dates.dropna() != dates.dropna().dt.floor("15min")).any():
            dates = dates.dt.floor("D")  # the times of single events, which never come round again
        self._task = task
        self._dates = dates
        times = np.asarray(order.times if dates is None else dates)
        if groups is not None:
            # The groups already tell some rows of a date apart, so no promotion may stand for them.
            times = row_hashes(pd.DataFrame({"time": times, "group": np.asarray(groups)}))
        self._columns = series_columns(X, times)
        self._series = np.zeros(len(X), int)
        if self._columns:
            self._series = pd.factorize(row_hashes(X[self._columns]))[0]
        self._exposure = np.ones(len(X)) if task.exposure is None else task.exposure

    def answers(self, train: np.ndarray, test: np.ndarray) -> dict[str, ModelAnswers]:
        """Return by name those forecasts that most of the test rows have.

        A row without a year before gets its series' mean, and a new series the mean of all.
        """
        train = train[self._task.weights[train] * self._exposure[train] > 0]
        forecasts = {}
        fallback = self._means(train, [np.zeros(len(train))]).to_numpy()
        if self._columns:
            name = f"the mean by {' and '.join(map(str, self._columns))}"
            means = self._means(train, [self._series[train]])
            forecasts[name] = means.reindex(self._series[test]).to_numpy()
        if self._dates is not None:
            forecasts[YEAR_BEFORE] = self._year_before(self._dates, train, test)
        answers = {}
        for name, rates in forecasts.items():
            # A rate of zero would call any event impossible, and make the deviance infinite.
            is_usable = np.isfinite(rates) if self._task.exposure is None else rates > 0
            fallback = np.where(is_usable, rates, fallback)
            if np.isfinite(rates).mean() >= _LEAST_FOUND:
                values = times_exposure(fallback, self._exposure[test])
                values = values.reshape(self._task.targets[test].shape)
                answers[name] = ModelAnswers(values, np.empty((*values.shape, 0)))
        return answers

    def _means(self, rows: np.ndarray, keys: list[Any]) -> pd.DataFrame:
        """Return each target's weighted mean, or its rate, for each value of these rows' keys."""
        weights = pd.Series(self._task.weights[rows])
        totals = pd.DataFrame(self._task.targets[rows]).mul(weights, axis=0).groupby(keys).sum()
        return totals.div((weights * self._exposure[rows]).groupby(keys).sum(), axis=0)

    def _year_before(self, dates: pd.Series, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        known = self._means(train, [dates.to_numpy()[train], self._series[train]])
        targets = list(known)
        known = known.rename_axis(["date", "series"]).reset_index()
        asked = pd.DataFrame({"date": dates.to_numpy()[test], "series": self._series[test]})
        half_a_step = known["date"].drop_duplicates().diff().median() / 2
        ahead = asked["date"] - known["date"].max() - min(_NEAR_ENOUGH, half_a_step)
        years = _YEARS_BACK.to_numpy().searchsorted(ahead.to_numpy()).clip(max=len(_YEARS_BACK) - 1)
        asked["date"] -= _YEARS_BACK[years]
        asked = asked.dropna().astype({"date": known["date"].dtype}).sort_values("date")
        found = pd.merge_asof(
            asked, known, on="date", by="series", direction="nearest", tolerance=_NEAR_ENOUGH
        )
        return found[targets].set_axis(asked.index).reindex(range(len(test))).to_numpy(float)
