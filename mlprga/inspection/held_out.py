"""Importances and intervals, measured on the rows that a search's fold networks never saw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.threads import one_blas_thread
from mlprga.inspection.count_intervals import CountIntervals, fit_count_intervals
from mlprga.inspection.importances import permutation_importances
from mlprga.inspection.intervals import Intervals, fit_intervals
from mlprga.networks.model import Ensemble
from mlprga.tables.encodings.table import Table


class OutOfFoldMeasures(NamedTuple):
    """What a fitted model keeps of its out-of-fold predictions. Either part may be missing."""

    importances: dict[Any, float] | None = None  # by column name
    intervals: Intervals | CountIntervals | None = None


def measure_held_out(
    table: Table, dataset: EncodedDataset, of_folds: Sequence[Ensemble], final: Ensemble
) -> OutOfFoldMeasures:
    """Measure the columns' importances and, for a regression, fit the prediction intervals.

    `of_folds` has an ensemble for each of the dataset's folds, of networks that were trained on
    that fold. `final` is the ensemble that was trained on all rows.
    """
    names = [column.name for column in table.schema.columns]
    intervals: Intervals | CountIntervals | None = None
    with one_blas_thread:
        importances = permutation_importances(dataset, of_folds, table.schema.owners())
        if table.exposure:
            intervals = fit_count_intervals(table, dataset, of_folds)
        elif table.classes is None:
            intervals = fit_intervals(table, dataset, of_folds, final)
    return OutOfFoldMeasures(dict(zip(names, importances.tolist(), strict=True)), intervals)
