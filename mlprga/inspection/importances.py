"""Permutation importance (Breiman, 2001).

A column's importance is how much the loss on held-out rows rises when that column is shuffled.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.inspection.by_column import SplitModel
from mlprga.networks.model import Ensemble
from mlprga.tables.columns.exposure import poisson_deviances
from mlprga.tables.columns.targets import true_probability_or_error

# Each cell that is shuffled, of rows × columns, costs a prediction. These three keep the cost to a
# few percent of a search.
_CELLS_FOR_A_ROW = 6
_FEWEST_CELLS = 12_000
_MOST_CELLS = 150_000
_FEWEST_ROWS = 64
_MOST_SHUFFLES = 5  # of one row
_CELLS_AT_ONCE = 4096
_LOWEST_PROBABILITY = 1e-3  # so that one row cannot decide a column's importance


def permutation_importances(
    dataset: EncodedDataset, of_folds: Sequence[Ensemble], owners: np.ndarray
) -> np.ndarray:
    """Return each column's share of all the rises in log loss, squared error or deviance.

    `of_folds` has an ensemble for each of the dataset's folds, which never saw that fold's test
    rows. `owners` has the column that each input was encoded from. A fall counts as no rise.
    """
    random = np.random.default_rng(0)
    n_columns = int(owners[-1]) + 1
    n_shuffles = _shuffles_per_row(sum(len(fold.test) for fold in dataset.folds), n_columns)
    rises = np.zeros(n_columns)
    for number, (fold, ensemble) in enumerate(zip(dataset.folds, of_folds, strict=True)):
        rows = np.resize(random.permutation(fold.test), ceil(n_shuffles * len(fold.test)))
        # Each row takes its shuffled values from a donor, which may be any row of the table. Those
        # of one fold may be alike, as in one group or one span of time.
        donors = random.integers(len(dataset.targets), size=len(rows))
        if dataset.target_encoder:  # only the fold's rows are sure to have its own encoding
            donors = random.choice(np.concatenate(fold), len(rows))
        matrix = dataset.inputs(number)
        models = [SplitModel(member, owners) for member in ensemble.members]
        n_batches = min(len(rows) * n_columns // _CELLS_AT_ONCE + 1, len(rows))
        for batch, its_donors in np.array_split(np.stack([rows, donors]), n_batches, axis=1):
            predictions = sum(
                weight * _with_each_column_replaced(model, matrix[batch], matrix[its_donors])
                for model, weight in zip(models, ensemble.shares, strict=True)
            )
            losses = _losses(np.asarray(predictions), dataset.targets[batch], dataset)
            rises += dataset.weights[batch] @ (losses[:, 1:] - losses[:, :1])
    rises = np.nan_to_num(rises, posinf=0).clip(min=0)
    return rises / (rises.sum() or 1)


def _shuffles_per_row(n_rows: int, n_columns: int) -> float:
    """Say how often each held-out row is used. Below one, only a sample of them is."""
    n_cells = np.clip(_CELLS_FOR_A_ROW * n_rows, _FEWEST_CELLS, _MOST_CELLS)
    return min(max(n_cells / n_columns, _FEWEST_ROWS) / n_rows, _MOST_SHUFFLES)


def _with_each_column_replaced(
    model: SplitModel, rows: np.ndarray, donors: np.ndarray
) -> np.ndarray:
    """Predict each row as it is, and then with one column at a time taken from its donor.

    The result has the shape (rows, 1 + columns, outputs).
    """
    own, others = np.split(model.terms(np.vstack([rows, donors])), 2)
    changes = np.concatenate([np.zeros_like(own[:, :1]), others - own], axis=1)
    return model.predict(changes + own.sum(axis=1, keepdims=True))


def _losses(predictions: np.ndarray, targets: np.ndarray, dataset: EncodedDataset) -> np.ndarray:
    """Return the loss of each version of each row, from predictions (rows, versions, outputs)."""
    n_rows, n_versions, n_outputs = predictions.shape
    if dataset.has_rates:
        return poisson_deviances(targets.reshape(n_rows, 1, -1), predictions).sum(axis=2)
    has_classes = dataset.n_classes > 0
    # The probability of the true class, or the error of the value.
    fit = true_probability_or_error(
        predictions.reshape(-1, n_outputs), targets.repeat(n_versions, axis=0), has_classes
    )
    losses = -np.log(np.maximum(fit, _LOWEST_PROBABILITY)) if has_classes else np.square(fit)
    return losses.reshape(n_rows, n_versions, -1).sum(axis=2)
