"""One target or several. As in scikit-learn's MLPs, several are columns of values, or of labels with two classes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mlprga.tables.columns.labels import per_row, read_labels, read_values, strata_of
from mlprga.tables.limits import MOST_CLASSES, check_limit

Units = tuple[
    Any, Any
]  # a numeric target's mean and spread: two numbers, or for several targets two arrays


class Targets(NamedTuple):
    classes: np.ndarray | None  # which several labels have in common, such as 0 and 1
    values: np.ndarray  # class numbers or values: (rows,), or (rows, targets)
    names: list[Any] | None  # if there are several


def several_targets(y: Any) -> pd.DataFrame | None:
    """None unless y has two columns or more."""
    y = y.toarray() if issparse(y) else y.to_pandas() if hasattr(y, "to_pandas") else y
    if not isinstance(y, pd.DataFrame | pd.Series):
        y = np.asarray(y)
    return pd.DataFrame(y) if y.ndim == 2 and y.shape[1] > 1 else None


def read_targets(y: Any, n_rows: int, has_classes: bool, pos_label: Any = None) -> Targets:
    """Of several labels' two values, `pos_label` comes second, since the model gives that one's probability."""
    if (frame := several_targets(y)) is None:
        return (
            Targets(*read_labels(y, n_rows), None)
            if has_classes
            else Targets(None, read_values(y, n_rows), None)
        )
    check_limit(frame.shape[1], MOST_CLASSES, "targets")
    columns = [per_row(column, f"The target {name!r}", n_rows) for name, column in frame.items()]
    if not has_classes:
        return Targets(
            None,
            np.column_stack([read_values(each, n_rows) for each in columns]),
            list(frame.columns),
        )
    labels = pd.concat(columns, ignore_index=True)
    if len(distinct := labels.astype(object).unique()) > 2:
        raise ValueError(
            f"Several labels must all have just two values, such as 0 and 1; these have {distinct[:4].tolist()}. "
            "Fit a target of more classes on its own."
        )
    classes, codes = read_labels(labels, len(labels))
    if pos_label is not None and pos_label == pd.Series(classes)[0]:
        classes, codes = classes[::-1].copy(), 1 - codes
    return Targets(classes, np.ascontiguousarray(codes.reshape(-1, n_rows).T), list(frame.columns))


def count_targets(targets: np.ndarray) -> int:
    return 1 if targets.ndim == 1 else targets.shape[1]


def each_target(targets: np.ndarray) -> np.ndarray:
    """(targets, rows), for one target too."""
    return np.atleast_2d(targets.T)


def units_of(values: np.ndarray) -> Units:
    mean, spread = values.mean(axis=0), values.std(axis=0)
    return (
        (mean, np.where(spread > 0, spread, 1.0))
        if values.ndim > 1
        else (float(mean), float(spread) or 1.0)
    )


def as_one_target(
    targets: np.ndarray, has_classes: bool, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """For steps that take just one: each combination of labels as a class, or the first principal component.

    That is found on `rows` alone.
    """
    if targets.ndim == 1:
        return targets
    if has_classes:
        return np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    mean, spread = units_of(targets[rows])
    scaled = (targets - mean) / spread
    direction = np.linalg.eigh(scaled[rows].T @ scaled[rows])[1][:, -1]
    return scaled @ (direction * np.sign(direction[np.abs(direction).round(6).argmax()]))


def strata_of_any(targets: np.ndarray, has_classes: bool) -> np.ndarray:
    """What every fold should have a like share of."""
    one = as_one_target(targets, has_classes)
    return one if has_classes else strata_of(one)


def with_both_classes(probabilities: np.ndarray) -> np.ndarray:
    """Of several labels: (rows, labels) -> (rows, labels, 2)."""
    return np.stack([1 - probabilities, probabilities], axis=-1)


def on_the_truth(predictions: np.ndarray, targets: np.ndarray, has_classes: bool) -> np.ndarray:
    """The probability given to each true class, or the error in each value. It has the shape of `targets`."""
    if not has_classes:
        return predictions.reshape(targets.shape) - targets
    if targets.ndim > 1:
        return np.where(targets, predictions, 1 - predictions)
    return predictions[np.arange(len(targets)), targets]
