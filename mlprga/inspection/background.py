"""The made-up rows that `explain` compares a row with."""

import numpy as np

from mlprga.inspection.shapley import MIXED_ROWS
from mlprga.networks.model import Ensemble
from mlprga.spacing import evenly_spaced

_FEWEST_BACKGROUND_ROWS = 4
_MOST_BACKGROUND_ROWS = 32
_SMALLEST_GROUP = 5  # of training rows that one background row is made of
_ROWS_TO_RANK = 1024


def made_up_background(
    ensemble: Ensemble, encoded: np.ndarray, weights: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """Make rows like those of training, none of which is one: a model file holds nobody's record.

    The rows are put in order of their predictions and cut into groups. A made-up row takes each
    column from another row of one group, so the mean prediction stays about the same.
    """
    random = np.random.default_rng(0)
    n_columns = int(owners[-1]) + 1
    predictions = ensemble.members[0].predict(encoded)  # one network is enough to order them
    keys = predictions[:, -1]
    if predictions.shape[1] > 2:
        keys = predictions.argmax(axis=1) + predictions.max(axis=1) / 2
    count = np.clip(MIXED_ROWS // n_columns, _FEWEST_BACKGROUND_ROWS, _MOST_BACKGROUND_ROWS)
    count = min(count, max(len(keys) // _SMALLEST_GROUP, 1))
    order = np.argsort(keys, kind="stable")
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    ends = middles.searchsorted(np.linspace(0, 1, count + 1))
    background = np.empty((count, encoded.shape[1]), "f4")
    # As in a Latin hypercube, each column gets low and high values equally often.
    steps = (np.arange(count) + 0.5) / count
    quantiles = random.permuted(np.tile(steps[:, None], n_columns), axis=0)
    values = _one_number_for_each_column(encoded, owners)
    for row, start, end, wanted in zip(background, ends, ends[1:], quantiles, strict=False):
        start = max(min(start, len(order) - _SMALLEST_GROUP), 0)
        group = order[start : max(end, start + _SMALLEST_GROUP)]
        donors = group[_donors(values[group], wanted, random)]
        row[:] = encoded[donors[owners], np.arange(len(owners))]
    return background


def _one_number_for_each_column(encoded: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Numbers by which to sort each column's cells: a one-hot category gives its position."""
    positions = np.arange(len(owners)) - owners.searchsorted(owners) + 1
    values = np.zeros((len(encoded), owners[-1] + 1))
    np.add.at(values.T, owners, (encoded * positions).T)
    return values


def _donors(values: np.ndarray, quantiles: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each column, the row of `values` that is at its quantile among those not yet used.

    A row gives a second column only when each has given one.
    """
    donors = np.empty(len(quantiles), int)
    unused: list[int] = []
    for column in random.permutation(len(quantiles)):
        unused = sorted(unused or range(len(values)), key=values[:, column].item)
        donors[column] = unused.pop(int(quantiles[column] * len(unused)))
    return donors


def rows_for_background(n_rows: int) -> np.ndarray:
    """The rows to make a background from. They are evenly spread, as the table is sorted."""
    return evenly_spaced(n_rows, min(n_rows, _ROWS_TO_RANK))
