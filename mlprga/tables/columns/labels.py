"""Checking and reading what comes with each row of X: a label, a numeric target, or a weight."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import as_builtin, row_name
from mlprga.tables.columns.numbers import learn_numbers
from mlprga.tables.limits import MOST_CLASSES, check_limit

_LEAST_SKEWNESS = 0.75
_MOST_LABELS_SHOWN = 5


class LabelWarning(UserWarning):
    """Two classes may be one, spelt in two ways; or a label is none that training had."""


def per_row(values: Any, name: str, n_rows: int) -> pd.Series:
    """Return the argument called `name` as a Series with one value for each row of X.

    Values are matched to rows by position. Another shape, or a missing value, raises a ValueError.
    """
    if values is None and name == "y":
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        values = pd.Series(_flat(values, name))
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(values)}.")
    missing = np.flatnonzero(values.isna())
    if len(missing):
        raise ValueError(
            f"{name} is missing (NaN) in {len(missing)} of its rows, "
            f"first in {row_name(values, missing[0])}."
        )
    return values


def _flat(values: Any, name: str) -> Any:
    """Return the values in one dimension. A flat list stays one, so that NumPy casts no value."""
    if isinstance(values, list | tuple) and not any(map(pd.api.types.is_list_like, values[:1])):
        return values
    array = np.asarray(values)
    if array.ndim == 1:
        return array
    if name == "y":
        return column_or_1d(array, warn=True)
    raise ValueError(
        f"{name} must have one value per row, such as a column of a table; got shape {array.shape}."
    )


def read_values(y: Any, n_rows: int) -> np.ndarray:
    """Return one numeric target as floats. It may be written as any column of numbers may."""
    given = per_row(y, "y", n_rows)
    values, _ = learn_numbers(given.rename("y" if given.name is None else given.name), Context())
    per_row(pd.Series(values, given.index), "y", n_rows)  # a text such as "?" has become a gap
    if n_rows < 2:
        raise ValueError("X has 1 sample; at least two rows are needed.")
    return values


def strata_of(values: np.ndarray) -> np.ndarray:
    """Return each value's decile, from 0 to 9, so that every fold can get low and high values."""
    ranks = np.argsort(np.argsort(values, kind="stable"), kind="stable")
    return ranks * 10 // len(values)


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one target's sorted classes, and each row's position among them."""
    codes, distinct = pd.factorize(per_row(y, "y", n_rows).astype(object), sort=True)
    classes = pd.Series(distinct, dtype=object).infer_objects().to_numpy()
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y.")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y holds infinity.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(
            "Unknown label type: continuous. "
            f"y holds numbers such as {classes[classes % 1 > 0][0]}, not classes. "
            "Use MLPRGARegressor."
        )
    if len(classes) > max(20, n_rows / 3):
        raise ValueError(
            f"y has {len(classes)} different values in {n_rows} rows: "
            "it looks continuous, or like an id. For a quantity, use MLPRGARegressor."
        )
    check_limit(len(classes), MOST_CLASSES, "classes")
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least two are needed.")
    return classes, codes


def similar_labels(classes: np.ndarray | None) -> list[str]:
    """Return a note if some labels differ only in case, spaces or a full stop; otherwise none.

    Such labels are not merged, since `a` and `A` may be two classes.
    """
    alike = defaultdict(list)
    for label in () if classes is None else pd.Series(classes):
        if isinstance(label, str):
            alike[_plain_label(label)].append(repr(str(label)))
    sets = [" and ".join(labels) for labels in alike.values() if len(labels) > 1]
    note = (
        "These labels differ only in case, spaces or a full stop, and are learnt as separate "
        f"classes: {_first_few(sets)}. If they mean the same class, give them one spelling."
    )
    return [note] if sets else []


def warn_of_unknown_labels(y: Any, classes: np.ndarray) -> None:
    """Warn the caller of `score` of labels outside `classes`, whose rows can only be wrong."""
    shares = pd.Series(np.asarray(y, object).ravel(), dtype=object).value_counts(normalize=True)
    known = list(pd.Series(classes))
    hints = {_plain_label(label): f" (training had {label!r})" for label in known}
    unknown = [
        f"{as_builtin(label)!r} in {share:.1%} of the rows{hints.get(_plain_label(label), '')}"
        for label, share in shares[~shares.index.isin(known)].items()
    ]
    if unknown:
        warnings.warn(
            "y has labels that training never had, so those rows count as wrong: "
            f"{_first_few(unknown)}.",
            LabelWarning,
            stacklevel=3,
        )


def _plain_label(label: Any) -> str:
    return "".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")


def _first_few(items: list[str]) -> str:
    shown = "; ".join(items[:_MOST_LABELS_SHOWN])
    n_more = len(items) - _MOST_LABELS_SHOWN
    return f"{shown}; and {n_more} more" if n_more > 0 else shown


def read_sample_weight(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return a checked weight for each row; ones for None. Errors call the argument `name`."""
    if sample_weight is None:
        return np.ones(n_rows)
    given = per_row(sample_weight, name, n_rows)
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float)
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(
            f"{name} must be finite and not negative; "
            f"{row_name(given, bad[0])} has {given.iloc[bad[0]]}."
        )
    if not weights.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be non-zero.")
    return weights


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return, for each class, the factor by which `class_weight` multiplies its rows' weights.

    `totals` holds the sum of each class's sample weights, which "balanced" makes equal.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    labels = list(pd.Series(classes))
    for label, factor in class_weight.items():
        if label not in labels:
            raise ValueError(
                f"class_weight names {label!r}, which is not among the classes {labels}."
            )
        if not 0 <= factor < np.inf:
            raise ValueError(
                f"class_weight must be finite and not negative; {label!r} has {factor}."
            )
    return np.array([class_weight.get(label, 1) for label in labels], float)


def is_skewed(values: np.ndarray) -> bool:
    """Return whether the values have a long tail to the right, as prices and counts do."""
    deviations = values - values.mean()
    return bool(np.mean((deviations / (deviations.std() or 1)) ** 3) > _LEAST_SKEWNESS)
