"""Reading y, which may be one target or several, and treating both cases alike.

As in scikit-learn's MLPs, several targets are columns of values, or of labels with two classes.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mlprga.tables.columns.labels import per_row, read_labels, read_values, strata_of
from mlprga.tables.limits import MOST_CLASSES, check_limit

# A numeric target's mean and standard deviation: two numbers, or for several targets two arrays.
Units = tuple[Any, Any]


class Targets(NamedTuple):
    """The user's y, checked and as numbers."""

    classes: np.ndarray | None  # None for values; several labels have the same two, such as 0 and 1
    values: np.ndarray  # class numbers or values: (rows,), or (rows, targets)
    names: list[Any] | None  # if there are several


def several_targets(y: Any) -> pd.DataFrame | None:
    """Return y as a DataFrame if it has two columns or more, and otherwise None."""
    if issparse(y):
        y = y.toarray()
    elif hasattr(y, "to_pandas"):  # Polars and Arrow
        y = y.to_pandas()
    if not isinstance(y, pd.DataFrame | pd.Series):
        y = np.asarray(y)
    return pd.DataFrame(y) if y.ndim == 2 and y.shape[1] > 1 else None


def read_targets(y: Any, n_rows: int, has_classes: bool, pos_label: Any = None) -> Targets:
    """Check y against the number of rows, and read it as labels or as values.

    Of the two classes of several labels, `pos_label` comes second, since the model gives the
    probability of the second.
    """
    frame = several_targets(y)
    if frame is None and has_classes:
        return Targets(*read_labels(y, n_rows), names=None)
    if frame is None:
        return Targets(None, read_values(y, n_rows), names=None)
    check_limit(frame.shape[1], MOST_CLASSES, "targets")
    columns = [per_row(column, f"The target {name!r}", n_rows) for name, column in frame.items()]
    if not has_classes:
        values = np.column_stack([read_values(column, n_rows) for column in columns])
        return Targets(None, values, list(frame.columns))
    labels = pd.concat(columns, ignore_index=True)
    distinct = labels.astype(object).unique()
    if len(distinct) > 2:
        raise ValueError(
            "Several labels must all have just two values, such as 0 and 1; "
            f"these have {distinct[:4].tolist()}. Fit a target of more classes on its own."
        )
    classes, codes = read_labels(labels, len(labels))
    if pos_label is not None and pos_label == pd.Series(classes)[0]:
        classes = classes[::-1].copy()
        codes = 1 - codes
    return Targets(classes, np.ascontiguousarray(codes.reshape(-1, n_rows).T), list(frame.columns))


def count_targets(targets: np.ndarray) -> int:
    return 1 if targets.ndim == 1 else targets.shape[1]


def each_target(targets: np.ndarray) -> np.ndarray:
    """Return the targets in the shape (targets, rows), even if there is only one."""
    return np.atleast_2d(targets.T)


def units_of(values: np.ndarray) -> Units:
    """Return each target's mean and standard deviation. That of a constant counts as 1."""
    mean = values.mean(axis=0)
    spread = values.std(axis=0)
    if values.ndim == 1:
        return float(mean), float(spread) or 1.0
    return mean, np.where(spread > 0, spread, 1.0)


def as_one_target(
    targets: np.ndarray, has_classes: bool, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Reduce several targets to one, for the steps that take only one.

    Each combination of labels becomes a class. Values become their first principal component, which
    is found on `rows` alone.
    """
    if targets.ndim == 1:
        return targets
    if has_classes:
        return np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    mean, spread = units_of(targets[rows])
    scaled = (targets - mean) / spread
    direction = np.linalg.eigh(scaled[rows].T @ scaled[rows])[1][:, -1]
    # An eigenvector's sign is arbitrary, so it is fixed by the largest entry.
    largest = direction[np.abs(direction).round(6).argmax()]
    return scaled @ (direction * np.sign(largest))


def strata_of_targets(targets: np.ndarray, has_classes: bool) -> np.ndarray:
    """Return each row's stratum, a class or a decile, of which every fold should get its share."""
    one = as_one_target(targets, has_classes)
    return one if has_classes else strata_of(one)


def with_both_classes(probabilities: np.ndarray) -> np.ndarray:
    """Turn several labels' probabilities, (rows, labels), into both classes': (rows, labels, 2)."""
    return np.stack([1 - probabilities, probabilities], axis=-1)


def true_probability_or_error(
    predictions: np.ndarray, targets: np.ndarray, has_classes: bool
) -> np.ndarray:
    """Return the probability given to each true class, or the error in each value.

    The result has the shape of `targets`.
    """
    if not has_classes:
        return predictions.reshape(targets.shape) - targets
    if targets.ndim > 1:
        return np.where(targets, predictions, 1 - predictions)
    return predictions[np.arange(len(targets)), targets]
