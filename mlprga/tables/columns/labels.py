"""Labels of any type as class numbers, numeric targets, and the weight of each row."""

import unicodedata
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from mlprga.tables.columns.conventions import Context
from mlprga.tables.columns.frames import row_name
from mlprga.tables.columns.numbers import learn_numbers
from mlprga.tables.limits import MOST_CLASSES, check_limit

_LEAST_SKEWNESS = 0.75
_MOST_LABELS_SHOWN = 5


class LabelWarning(UserWarning):
    """Two classes may be one, spelt in two ways; or a label is none that training had."""


def per_row(values: Any, name: str, n_rows: int) -> pd.Series:
    """One value for each row of X, matched by position, with none missing."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        is_flat_list = isinstance(values, list | tuple) and not any(
            map(pd.api.types.is_list_like, values[:1])
        )
        values = pd.Series(values if is_flat_list else _one_column(values, name))
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(values)}.")
    for position in np.flatnonzero(values.isna()):
        raise ValueError(
            f"{name} is missing (NaN) in {values.isna().sum()} of its rows, first in {row_name(values, position)}."
        )
    return values


def _one_column(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 1:
        return array
    if name == "y":
        return column_or_1d(array, warn=True)
    raise ValueError(
        f"{name} must have one value per row, such as a column of a table; got shape {array.shape}."
    )


def _target(y: Any, n_rows: int) -> pd.Series:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return per_row(y, "y", n_rows)


def read_values(y: Any, n_rows: int) -> np.ndarray:
    """A numeric target."""
    given = _target(y, n_rows)
    values, _ = learn_numbers(given.rename("y" if given.name is None else given.name), Context())
    _target(pd.Series(values, given.index), n_rows)  # a text such as "?" has become a gap
    if n_rows < 2:
        raise ValueError("X has 1 sample; at least two rows are needed.")
    return values


def strata_of(values: np.ndarray) -> np.ndarray:
    """Tenths by rank, so that every fold gets low and high values."""
    return np.argsort(np.argsort(values, kind="stable"), kind="stable") * 10 // len(values)


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    labels = _target(y, n_rows)
    codes, distinct = pd.factorize(labels.astype(object), sort=True)
    classes = pd.Series(distinct, dtype=object).infer_objects().to_numpy()
    _check_classes(classes, n_rows)
    return classes, codes


def _check_classes(classes: np.ndarray, n_rows: int) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y.")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("y holds infinity.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        example = classes[np.argmax(classes % 1 > 0)]
        raise ValueError(
            f"Unknown label type: continuous. y holds numbers such as {example}, not classes. Use MLPRGARegressor."
        )
    if len(classes) > max(20, n_rows / 3):
        raise ValueError(
            f"y has {len(classes)} different values in {n_rows} rows: it looks continuous, or like an id. "
            "For a quantity, use MLPRGARegressor."
        )
    check_limit(len(classes), MOST_CLASSES, "classes")
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least two are needed.")


def similar_labels(classes: np.ndarray | None) -> list[str]:
    """A note, if some differ only in case, spaces or a full stop. They are not merged: `a` and `A` may be two."""
    alike: dict[str, list[str]] = {}
    for label in () if classes is None else pd.Series(classes):
        if isinstance(label, str):
            alike.setdefault(_plain_label(label), []).append(repr(str(label)))
    if not (sets := [" and ".join(labels) for labels in alike.values() if len(labels) > 1]):
        return []
    return [
        f"These labels differ only in case, spaces or a full stop, and are learnt as separate classes: {_some(sets)}. "
        "If they mean the same class, give them one spelling."
    ]


def warn_of_unknown_labels(y: Any, classes: np.ndarray) -> None:
    """For `score`, in which a row with such a label can only be wrong."""
    counts = pd.Series(np.asarray(y, object).ravel(), dtype=object).value_counts(normalize=True)
    known = list(pd.Series(classes))
    by_spelling = {_plain_label(label): label for label in known}
    unknown = []
    for label, share in counts[~counts.index.isin(known)].items():
        meant = (
            f" (training had {by_spelling[_plain_label(label)]!r})"
            if _plain_label(label) in by_spelling
            else ""
        )
        unknown.append(
            f"{label.item() if isinstance(label, np.generic) else label!r} in {share:.1%} of the rows{meant}"
        )
    if unknown:
        message = (
            f"y has labels that training never had, so those rows count as wrong: {_some(unknown)}."
        )
        warnings.warn(message, LabelWarning, stacklevel=3)


def _plain_label(label: Any) -> str:
    return "".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")


def _some(items: list[str]) -> str:
    shown = "; ".join(items[:_MOST_LABELS_SHOWN])
    n_more = len(items) - _MOST_LABELS_SHOWN
    return f"{shown}; and {n_more} more" if n_more > 0 else shown


def read_sample_weight(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    given = per_row(sample_weight, name, n_rows)
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float)
    for position in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))):
        found = f"{row_name(given, position)} has {given.iloc[position]}"
        raise ValueError(f"{name} must be finite and not negative; {found}.")
    if not weights.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be non-zero.")
    return weights


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """What each class's rows are multiplied by. `totals` is each class's weight so far."""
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
    """Whether they have a long tail to the right, as prices, counts and durations do."""
    deviations = values - values.mean()
    return bool(np.mean((deviations / (deviations.std() or 1)) ** 3) > _LEAST_SKEWNESS)
