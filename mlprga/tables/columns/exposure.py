"""Counts over an exposure, such as claims over the years that a policy ran.

A network learns the rate, count / exposure, and each row is weighted by its exposure. Under the
Poisson deviance that is the same likelihood as a GLM's offset of log(exposure).
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar
from scipy.special import xlogy

from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import columns_named, row_name
from mlprga.tables.columns.labels import per_row
from mlprga.tables.columns.number_parts import SECONDS
from mlprga.tables.columns.numbers import NumberSpelling, learn_numbers, read_numbers

IS_EXPOSURE = "the exposure"  # why its column is in `left_out_`
_MOST_DECIMALS = 8
_LEAST_RATE = 1e-12  # a prediction of zero would have an infinite deviance


class ExposureSource(NamedTuple):
    """Where training's exposure came from, and so what that of new rows is unless it is given."""

    column: Hashable | None  # None if it was none of X's
    spelling: NumberSpelling
    # The exposure is this times the column. Without a column, it is the exposure of every row, or
    # None if each had its own.
    factor: float | None


class Exposure(NamedTuple):
    """The exposure of each of X's rows."""

    values: np.ndarray
    source: ExposureSource
    columns: list[Hashable]  # all of X's that hold it, in whatever unit


def learn_exposure(exposure: Any, frame: pd.DataFrame, context: Context | None = None) -> Exposure:
    """Read training's `exposure`: a number for each row, one for all, or the name of a column.

    Numbers that are a multiple of one of the columns, as years are of days, come from that column.
    As an input, it would make the rate depend on the exposure.
    """
    cells = _cells_of(exposure, frame)
    values, spelling = learn_numbers(cells, context or Context())
    _check(values, cells)
    factors = columns_holding(values, frame)
    if isinstance(exposure, str):
        factors = {cells.name: 1.0} | factors
        source = ExposureSource(cells.name, spelling, 1.0)
    elif factors:
        column = next(iter(factors))
        _, spelling = learn_numbers(frame[column], Context())
        source = ExposureSource(column, spelling, factors[column])
    else:
        source = ExposureSource(None, spelling, float(values[0]) if is_scalar(exposure) else None)
    return Exposure(values, source, list(factors))


def columns_holding(exposure: np.ndarray, frame: pd.DataFrame) -> dict[Hashable, float]:
    """Return the columns of numbers that the exposure is a multiple of, each with the factor.

    The exposure may have been rounded. Columns that give it exactly come first.
    """
    # A column of one value, or of that and zeros, may be alike by chance.
    if len(np.unique(exposure[exposure > 0])) < 2:
        return {}
    exact = {}
    rounded = {}
    longest = exposure.argmax()
    rounding = _rounding_of(exposure)
    for name, column in frame.select_dtypes("number", exclude="timedelta").items():
        numbers = column.to_numpy(float, na_value=np.nan)
        if numbers[longest] > 0:
            factor = float(exposure[longest] / numbers[longest])
            if np.allclose(factor * numbers, exposure, rtol=1e-6, atol=0):
                exact[name] = factor
            elif np.allclose(factor * numbers, exposure, rtol=0, atol=rounding):
                rounded[name] = factor
    return exact | rounded


def _rounding_of(exposure: np.ndarray) -> float:
    """Return the unit of the exposure's last decimal place, or 0 if it does not look rounded.

    It is at most a hundredth of the longest exposure, or many columns would be near enough.
    """
    for decimals in range(_MOST_DECIMALS + 1):
        if np.array_equal(exposure.round(decimals), exposure):
            return min(10.0**-decimals, exposure.max() / 100)
    return 0.0


def read_exposure(
    exposure: Any, frame: pd.DataFrame, source: ExposureSource, context: Context
) -> np.ndarray:
    """Read the `exposure` of new rows. None stands for training's column, or its one number.

    That column is in the unit that it had then, whether or not it is named.
    """
    if exposure is None or (isinstance(exposure, str) and exposure == source.column):
        return _as_in_training(frame, source, context)
    cells = _cells_of(exposure, frame)
    if isinstance(exposure, str):
        values = read_numbers(cells, source.spelling, context)
    else:
        values, spelling = learn_numbers(cells, context)
        if spelling.symbol == SECONDS != source.spelling.symbol:
            raise ValueError(
                "exposure holds durations, but training's was plain numbers. "
                "Give numbers in the same unit."
            )
    _check(values, cells)
    return values


def exposure_argument(source: ExposureSource, frame: pd.DataFrame) -> Any:
    """Return the `exposure` from which `learn_exposure` would learn this source on other rows."""
    if source.column is None:
        return source.factor
    if isinstance(source.column, str) and source.factor == 1:
        return source.column
    return _as_in_training(frame, source, Context(frame))


def _as_in_training(frame: pd.DataFrame, source: ExposureSource, context: Context) -> np.ndarray:
    if source.factor is not None:
        if source.column is None:
            return np.full(len(frame), source.factor)
        if found := columns_named(frame, [source.column]):
            cells = frame.iloc[:, found[source.column]]
            values = read_numbers(cells, source.spelling, context)
            _check(values, cells)
            return source.factor * values
    column = "" if source.column is None else f", and the table has no {source.column!r}"
    raise ValueError(
        f"This model predicts a count over an exposure{column}. Give each row's as exposure, "
        "or an exposure of 1 for the rate (on the command line, --exposure)."
    )


def check_counts(counts: np.ndarray, exposure: np.ndarray, frame: pd.DataFrame) -> None:
    """Refuse counts that no rate could give. Several targets have a column each."""
    counts = counts.reshape(len(frame), -1)
    is_negative = (counts < 0).any(axis=1)
    if is_negative.any():
        row = is_negative.argmax()
        raise ValueError(
            "With an exposure the target is a count, and cannot be negative; "
            f"{row_name(frame, row)} has {counts[row].min():g}."
        )
    is_impossible = counts.any(axis=1) & (exposure == 0)
    if is_impossible.any():
        raise ValueError(
            f"The exposure is 0 where the count is not, in {is_impossible.sum():,} of the rows, "
            f"first in {row_name(frame, is_impossible.argmax())}. Correct them, or leave them out."
        )


def outcomes_of(targets: np.ndarray, exposure: np.ndarray | None) -> np.ndarray:
    """Return what a row has in common with a copy, besides its inputs: targets and any exposure."""
    return targets if exposure is None else np.column_stack([targets, exposure])


def poisson_deviances(truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the deviance of each value. scikit-learn gives only their mean, for one target."""
    predictions = np.maximum(predictions, _LEAST_RATE)
    return 2 * (xlogy(truth, truth / predictions) - truth + predictions)


def deviance_explained(
    counts: np.ndarray, predictions: np.ndarray, exposure: np.ndarray, weights: np.ndarray
) -> float:
    """Return D²: the share of the deviance under one rate for all that the predictions remove."""
    one_rate = weights @ counts / (weights @ exposure)
    if not one_rate:
        return np.nan
    left = weights @ poisson_deviances(counts, predictions)
    return float(1 - left / (weights @ poisson_deviances(counts, one_rate * exposure)))


def times_exposure(rates: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Turn rates into counts. `rates` has a row for each exposure, and may have more axes."""
    return (rates.T * exposure).T


def _cells_of(exposure: Any, frame: pd.DataFrame) -> pd.Series:
    if isinstance(exposure, str):
        found = columns_named(frame, [exposure])
        if not found:
            raise ValueError(f"exposure names the column {exposure!r}, which the table lacks.")
        return frame.iloc[:, found[exposure]]
    if is_scalar(exposure):
        return pd.Series(exposure, frame.index, name="exposure")
    return per_row(exposure, "exposure", len(frame)).rename("exposure")


def _check(values: np.ndarray, cells: pd.Series) -> None:
    per_row(pd.Series(values, cells.index), "The exposure", len(values))
    if (values < 0).any():
        row = (values < 0).argmax()
        raise ValueError(
            f"The exposure cannot be negative; {row_name(cells, row)} has {values[row]:g}."
        )
