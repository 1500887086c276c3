"""What the fold networks of a hyperparameter search tell of the model, from the rows that they never saw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.threads import one_blas_thread
from mlprga.inspection.importances import permutation_importances
from mlprga.inspection.intervals import Intervals, fit_intervals
from mlprga.networks.model import Ensemble
from mlprga.tables.encodings.table import Table


class HeldOut(NamedTuple):
    importances: dict[Any, float] | None = None  # by column name
    intervals: Intervals | None = None


def measure_held_out(
    table: Table, dataset: EncodedDataset, of_folds: Sequence[Ensemble], final: Ensemble
) -> HeldOut:
    names = [column.name for column in table.schema.columns]
    with one_blas_thread:
        importances = permutation_importances(dataset, of_folds, table.schema.owners())
        intervals = (
            fit_intervals(table, dataset, of_folds, final) if table.classes is None else None
        )
    return HeldOut(dict(zip(names, importances.tolist(), strict=True)), intervals)
