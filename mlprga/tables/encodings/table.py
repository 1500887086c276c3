"""Checking and encoding the X, y and weights that the user gives to `fit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlprga.tables.columns.exposure import (
    IS_EXPOSURE,
    Exposure,
    check_counts,
    learn_exposure,
    outcomes_of,
)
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
    exposure: Exposure | None = None  # see `read_counts`

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for a numeric target."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, or its decile of a numeric target."""
        return strata_of_targets(self.targets, self.n_classes > 0)

    @property
    def outcomes(self) -> np.ndarray:
        """What a row of the user's X has in common with a copy: its targets and any exposure."""
        return outcomes_of(self.given_targets, self.exposure.values if self.exposure else None)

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


def read_counts(
    frame: pd.DataFrame, y: Any, sample_weight: Any, exposure: Any, flag_gaps: bool = False
) -> Table:
    """Do as `read_table` does, for counts over an `exposure`, whose column is then no input.

    The `targets` are rates, divided by their mean, and the `weights` are multiplied by the
    exposure. The `given_targets` are still the counts. A row without any exposure is dropped.
    """
    given = learn_exposure(exposure, frame)
    check_counts(read_targets(y, len(frame), has_classes=False).values, given.values, frame)
    weights = read_sample_weight(sample_weight, len(frame)) * (given.values > 0)
    if not weights.any():
        raise ValueError("No row has both an exposure and a weight above zero.")
    left_out = dict.fromkeys(given.columns, IS_EXPOSURE)
    inputs = frame.drop(columns=list(left_out))
    table = read_table(inputs, y, weights, None, has_classes=False, flag_gaps=flag_gaps)

    of_rows = given.values[table.sources]
    weights = table.weights * of_rows
    rates = (table.given_targets[table.sources].T / of_rows).T
    mean_rate = np.average(rates, axis=0, weights=weights)
    if not mean_rate.all():
        raise ValueError("A count is 0 in every row, so there is no rate to learn.")
    schema = table.schema
    return replace(
        table,
        schema=replace(schema, names=tuple(frame.columns), left_out=schema.left_out | left_out),
        units=(0 * mean_rate, mean_rate) if table.target_names else (0.0, float(mean_rate)),
        targets=rates / mean_rate,
        weights=weights,
        exposure=given,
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
