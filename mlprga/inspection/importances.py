"""Permutation importance (Breiman, 2001): how much the loss on held-out rows rises when a column is shuffled."""

from collections.abc import Sequence

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.inspection.by_column import SplitModel
from mlprga.networks.model import Ensemble
from mlprga.tables.columns.targets import on_the_truth

# Of rows × columns, each of which costs a prediction. This keeps it to a few percent of a search.
_CELLS_FOR_A_ROW, _FEWEST_CELLS, _MOST_CELLS = 6, 12_000, 150_000
_FEWEST_ROWS, _MOST_SHUFFLES = 64, 5
_CELLS_AT_ONCE = 4096
_LOWEST_PROBABILITY = 1e-3  # so that one row cannot decide a column's importance


def permutation_importances(
    dataset: EncodedDataset, of_folds: Sequence[Ensemble], owners: np.ndarray
) -> np.ndarray:
    """Each column's share of all the rises in log loss or squared error. `of_folds` have each fold's own networks."""
    random, n_columns = np.random.default_rng(0), int(owners[-1]) + 1
    n_held_out = sum(len(fold.test) for fold in dataset.folds)
    n_rows = max(
        np.clip(_CELLS_FOR_A_ROW * n_held_out, _FEWEST_CELLS, _MOST_CELLS) / n_columns, _FEWEST_ROWS
    )
    share, rises = min(n_rows / n_held_out, _MOST_SHUFFLES), np.zeros(n_columns)
    for number, (fold, ensemble) in enumerate(zip(dataset.folds, of_folds, strict=True)):
        rows = np.resize(random.permutation(fold.test), int(np.ceil(share * len(fold.test))))
        # Values come from any row: those of one fold may be alike, as in one group or one span of time.
        donors, matrix = (
            random.integers(len(dataset.targets), size=len(rows)),
            dataset.inputs(number),
        )
        if dataset.target_encoder:  # only these rows are sure to have the fold's own inputs
            donors = random.choice(np.concatenate(fold), len(rows))
        models = [SplitModel(member, owners) for member in ensemble.members]
        for part in np.array_split(
            np.arange(len(rows)), min(len(rows) * n_columns // _CELLS_AT_ONCE + 1, len(rows))
        ):
            predictions = sum(
                weight * _with_each_column_replaced(model, matrix[rows[part]], matrix[donors[part]])
                for model, weight in zip(models, ensemble.shares, strict=True)
            )
            losses = _losses(
                np.asarray(predictions), dataset.targets[rows[part]], dataset.n_classes > 0
            )
            rises += dataset.weights[rows[part]] @ (losses[:, 1:] - losses[:, :1])
    rises = np.nan_to_num(rises, posinf=0).clip(min=0)
    return rises / (rises.sum() or 1)


def _with_each_column_replaced(
    model: SplitModel, rows: np.ndarray, donors: np.ndarray
) -> np.ndarray:
    """(rows, 1 + columns, outputs): first for the row as it is."""
    own, others = np.split(model.terms(np.vstack([rows, donors])), 2)
    changes = np.concatenate([np.zeros_like(own[:, :1]), others - own], axis=1)
    return model.predict(changes + own.sum(axis=1, keepdims=True))


def _losses(predictions: np.ndarray, targets: np.ndarray, has_classes: bool) -> np.ndarray:
    n_rows, n_versions, n_outputs = predictions.shape
    judged = on_the_truth(
        predictions.reshape(-1, n_outputs), targets.repeat(n_versions, axis=0), has_classes
    )
    losses = -np.log(np.maximum(judged, _LOWEST_PROBABILITY)) if has_classes else np.square(judged)
    return losses.reshape(n_rows, n_versions, -1).sum(axis=2)
