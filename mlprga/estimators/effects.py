"""Partial dependence (Friedman, 2001): the mean prediction if all rows had one value in a column.

scikit-learn's function takes no dates, and no numbers that are written as text. Here the values
are those of real rows, whose encoded inputs are copied into the others.
"""

from collections.abc import Callable
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from mlprga.evolution.base import check_count
from mlprga.tables.columns.frames import columns_named

MISSING = "(missing)"
_MOST_ROWS = 200  # that the mean is taken over
_ROWS_TO_CHOOSE_FROM = 4000
_QUANTILES = np.linspace(0.02, 0.98, 17)
_COMMON_SHARE = 0.2
_MOST_CATEGORIES = 12
_N_SPANS_OF_TIME = 24
_LEAST_SHARE_OF_GAPS = 0.01


def columns_to_show(
    typed: pd.DataFrame, asked_for: Any, importances: dict[Any, float], top: int
) -> list[Any]:
    """Return the columns of `typed` that are `asked_for`; or for None, the `top` important ones."""
    if asked_for is None:
        check_count("top", top, 1)
        known = [name for name, values in typed.items() if values.notna().any()]
        return sorted(known, key=lambda name: -importances.get(name, 0))[:top]
    names = list(asked_for) if pd.api.types.is_list_like(asked_for) else [asked_for]
    found = columns_named(typed, names)
    for name in names:
        if name not in found:
            raise ValueError(
                f"{name!r} is none of the numbers, dates and categories that the model reads: "
                f"{shorten(', '.join(map(repr, typed)), 300, placeholder=' ...')}"
            )
        if typed.iloc[:, found[name]].isna().all():
            raise ValueError(f"{name!r} is blank in every row, so it has no values to try.")
    return [typed.columns[found[name]] for name in names]


def typical_rows(
    predict: Callable[[np.ndarray], np.ndarray], encoded: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Choose the rows to take the mean over, evenly from the lowest prediction to the highest.

    Their mean is then much nearer to that of all rows than a random sample's would be.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_ROWS_TO_CHOOSE_FROM]
    rows = rows[np.argsort(predict(encoded[rows])[:, 0], kind="stable")]
    return _evenly(rows, min(len(rows), _MOST_ROWS))


def _evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Take so many of the items at equal steps, some more than once if there are too few."""
    return items[((np.arange(count) + 0.5) * len(items) / count).astype(int)]


def mean_predictions(
    predict: Callable[[np.ndarray], np.ndarray],
    encoded: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    values: pd.Series,
    inputs: slice,
) -> pd.DataFrame:
    """Return a row for each of some `values` of a column, with each output's mean over `rows`.

    `encoded` has all rows as `predict` takes them, and `inputs` are the column's among those.
    """
    rows = np.random.default_rng(0).permutation(rows)  # or late dates would go to high predictions
    donors = _donors(values.reset_index(drop=True))
    changed = np.tile(encoded[rows], (len(donors), 1, 1))
    for version, its_donors in zip(changed, donors.values(), strict=True):
        version[:, inputs] = encoded[_evenly(its_donors, len(rows)), inputs]
    predictions = predict(np.vstack(list(changed))).reshape(len(donors), len(rows), -1)
    means = np.average(predictions, axis=1, weights=weights[rows])
    return pd.DataFrame(means, pd.Index(list(donors), name=values.name))


def _donors(values: pd.Series) -> dict[Any, np.ndarray]:
    """Return each value to try, with the positions of the rows that it is taken from."""
    known = values.dropna()
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    if values.dtype.kind == "M":
        # A single day would show its weekday's effect, so each point is a span of days.
        spans = (known.rank(method="dense") - 1) * _N_SPANS_OF_TIME // known.nunique()
        return {
            span.median(): span.sort_values().index.to_numpy() for _, span in known.groupby(spans)
        }
    if is_category:
        grid = known.astype(object).value_counts().index[:_MOST_CATEGORIES]
    elif known.nunique() <= len(_QUANTILES):
        grid = np.unique(known)
    else:
        # A value that many rows have, such as 0, would take most of the quantiles for itself.
        shares = known.map(known.value_counts(normalize=True))
        is_common = shares > _COMMON_SHARE
        others = np.quantile(known[~is_common], _QUANTILES, method="nearest")
        grid = np.union1d(known[is_common], others)
    donors = {value: np.flatnonzero(values == value) for value in grid}
    if values.isna().mean() >= _LEAST_SHARE_OF_GAPS:
        donors[MISSING if is_category else np.nan] = np.flatnonzero(values.isna())
    return donors
