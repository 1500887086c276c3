"""Checking and encoding the X, y and weights that the user gives to `fit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.labels import class_weights, read_sample_weight
from mlprga.tables.columns.targets import (
    Units,
    each_target,
    read_targets,
    strata_of_targets,
    units_of,
)
from mlprga.tables.columns.totals import refuse_totals
from mlprga.tables.encodings.schema import Schema, infer_schema

_MOST_REPEATS = 4  # of a row, on average; more would slow training down for nothing


@dataclass(frozen=True, eq=False)
class Table:
    """The encoded training data that every estimator learns from.

    Its rows are not X's: `read_table` sorts, repeats and drops them. `sources` leads back to X.
    """

    schema: Schema
    classes: np.ndarray | None  # None for a numeric target
    units: Units  # by which a numeric target was standardised
    matrix: np.ndarray  # float32, with NaN for gaps
    targets: np.ndarray  # class numbers, or standardised values; several targets have a column each
    weights: np.ndarray  # all above zero
    sources: np.ndarray  # for each row here, its position in the user's X
    given_targets: np.ndarray  # class numbers or values, for every row of the user's X
    target_names: list[Any] | None = None  # if there are several

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for a numeric target."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, or its decile of a numeric target."""
        return strata_of_targets(self.targets, self.n_classes > 0)

    def rows_from(self, positions: np.ndarray) -> np.ndarray:
        """Return the rows here that stand for these positions in X, as often as each is listed."""
        times_listed = np.bincount(positions, minlength=len(self.given_targets))
        return np.repeat(np.arange(len(self.sources)), times_listed[self.sources])


def read_table(
    frame: pd.DataFrame,
    y: Any,
    sample_weight: Any,
    class_weight: Any,
    *,
    has_classes: bool = True,
    flag_gaps: bool = False,
    pos_label: Any = None,
) -> Table:
    """Check the arguments of `fit`, infer a schema from the frame, and encode it.

    The rows come out sorted by their content, and small whole weights become repeats. That makes a
    weight of 2 the same as giving the row twice, and a weight of 0 the same as leaving it out.
    """
    classes, given_targets, target_names = read_targets(y, len(frame), has_classes, pos_label)
    if target_names and class_weight is not None:
        raise ValueError(
            "class_weight is for one target. For several labels, give a threshold for each."
        )
    sample_weights = read_sample_weight(sample_weight, len(frame))
    repeats, weights = _as_repeats(sample_weights)
    if classes is not None and not target_names:
        totals = np.bincount(given_targets, sample_weights)
        weights = weights * class_weights(class_weight, classes, totals)[given_targets]

    kept = np.flatnonzero(repeats * weights > 0)
    used = frame if len(kept) == len(frame) else frame.iloc[kept]
    if not has_classes:
        refuse_totals(used, each_target(given_targets)[0][kept])
    elif len(np.unique(given_targets[kept])) < 2:
        raise ValueError(
            "Only one class has rows with a weight above zero; at least two are needed."
        )
    schema = infer_schema(used, flag_gaps)
    matrix = schema.encode(used)

    order = _order_by_content(matrix, given_targets[kept])
    order = order.repeat(repeats[kept][order])
    sources = kept[order]
    targets = given_targets[sources]
    mean, spread = (0.0, 1.0) if has_classes else units_of(targets)
    return Table(
        schema=schema,
        classes=classes,
        units=(mean, spread),
        matrix=matrix[order],
        targets=targets if has_classes else (targets - mean) / spread,
        weights=weights[sources],
        sources=sources,
        given_targets=given_targets,
        target_names=target_names,
    )


def _as_repeats(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how often each row is to be repeated, and the weight that each repeat then has."""
    if (weights % 1).any() or weights.mean() > _MOST_REPEATS:
        return (weights > 0).astype(int), weights
    return weights.astype(int), np.ones(len(weights))


def _order_by_content(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the order that sorts rows by their targets, and then by the bytes of their inputs."""
    order = np.argsort(matrix.view(f"V{matrix.strides[0]}").ravel(), kind="stable")
    return order[np.lexsort(each_target(targets[order]))]
