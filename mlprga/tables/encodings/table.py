"""The user's X, y and weights, checked and encoded: what every estimator learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.labels import class_weights, read_sample_weight
from mlprga.tables.columns.targets import Units, each_target, read_targets, strata_of_any, units_of
from mlprga.tables.columns.totals import refuse_totals
from mlprga.tables.encodings.schema import Schema, infer_schema

_MOST_COPIES = 4  # on average; more would slow training down for nothing


@dataclass(frozen=True, eq=False)
class Table:
    schema: Schema
    classes: np.ndarray | None  # None for a numeric target
    units: Units
    matrix: np.ndarray  # float32, NaN for gaps
    targets: np.ndarray  # class numbers, or standardised values; several targets have a column each
    weights: np.ndarray  # all above zero
    sources: np.ndarray  # for each row here, its position in the user's X
    given_targets: np.ndarray  # class numbers or values, for every row of the user's X
    target_names: list[Any] | None = None  # if there are several

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def strata(self) -> np.ndarray:
        return strata_of_any(self.targets, self.n_classes > 0)

    def rows_from(self, positions: np.ndarray) -> np.ndarray:
        """The rows here that stand for these positions in the user's X."""
        return np.repeat(
            np.arange(len(self.sources)),
            np.bincount(positions, minlength=len(self.given_targets))[self.sources],
        )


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
    """Rows come out sorted by content, with small whole weights turned into copies.

    That makes a weight of 2 the same as giving the row twice, and a weight of 0 as leaving it out.
    """
    classes, targets, names = read_targets(y, len(frame), has_classes, pos_label)
    if names and class_weight is not None:
        raise ValueError(
            "class_weight is for one target. For several labels, give a threshold for each."
        )
    weights, factors = read_sample_weight(sample_weight, len(frame)), np.ones(len(frame))
    if classes is not None and not names:
        factors = class_weights(class_weight, classes, np.bincount(targets, weights))[targets]
    copies, weights = _as_copies(weights)
    kept = np.flatnonzero(copies * factors > 0)
    if has_classes and len(np.unique(targets[kept])) < 2:
        raise ValueError(
            "Only one class has rows with a weight above zero; at least two are needed."
        )
    used = frame if len(kept) == len(frame) else frame.iloc[kept]
    if not has_classes:
        refuse_totals(used, each_target(targets)[0][kept])
    schema = infer_schema(used, flag_gaps)
    matrix = schema.encode(used)
    order = _by_content(matrix, targets[kept])
    order = order.repeat(copies[kept][order])
    sources = kept[order]
    given, targets = targets, targets[sources]
    units: Units = (0.0, 1.0)
    if not has_classes:
        units = units_of(targets)
        targets = (targets - units[0]) / units[1]
    return Table(
        schema,
        classes,
        units,
        matrix[order],
        targets,
        (weights * factors)[sources],
        sources,
        given,
        names,
    )


def _as_copies(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each row is repeated, and the weight of each copy."""
    if (weights % 1).any() or weights.mean() > _MOST_COPIES:
        return (weights > 0).astype(int), weights
    return weights.astype(int), np.ones(len(weights))


def _by_content(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    order = np.argsort(matrix.view(f"V{matrix.strides[0]}").ravel(), kind="stable")
    return order[np.lexsort(each_target(targets[order]))]
