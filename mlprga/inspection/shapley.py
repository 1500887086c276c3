"""Shapley values: a prediction, less the mean one over some background rows, shared out among the columns.

A column that is absent takes a background row's value (Lundberg and Lee, 2017). With few columns every subset is
tried. With more, columns are added in random orders, each also in reverse, which is exact wherever no more than two
columns act together (Mitchell et al., 2022).
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from mlprga.inspection.by_column import SplitModel
from mlprga.networks.model import Ensemble

MOST_EXACT_COLUMNS = 8
_MIXED_ROWS = 4096  # to predict for each row that is explained, unless one order for each background row takes more
_FEWEST_ROWS, _MOST_ROWS, _SMALLEST_GROUP = 4, 32, 5  # of a made-up background
_ROWS_TO_RANK = 1024


def made_up_background(
    ensemble: Ensemble, encoded: np.ndarray, weights: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """Rows like those of training, none of which is one of them: a model file should hold nobody's record.

    The rows are put in order of their predictions and cut into groups. A made-up row takes each column from another
    row of one group, so the mean prediction stays about the same.
    """
    random, n_columns = np.random.default_rng(0), int(owners[-1]) + 1
    # One network is enough to put them in order.
    predictions = ensemble.members[0].predict(encoded)
    keys = (
        predictions[:, -1]
        if predictions.shape[1] <= 2
        else predictions.argmax(axis=1) + predictions.max(axis=1) / 2
    )
    count = min(
        np.clip(_MIXED_ROWS // n_columns, _FEWEST_ROWS, _MOST_ROWS),
        max(len(keys) // _SMALLEST_GROUP, 1),
    )
    order = np.argsort(keys, kind="stable")
    middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    ends = middles.searchsorted(np.linspace(0, 1, count + 1))
    background = np.empty((count, encoded.shape[1]), "f4")
    for row, start, end in zip(background, ends, ends[1:], strict=False):
        start = max(min(start, len(order) - _SMALLEST_GROUP), 0)
        donors = np.resize(
            random.permutation(order[start : max(end, start + _SMALLEST_GROUP)]), n_columns
        )
        row[:] = encoded[donors[owners], np.arange(len(owners))]
    return background


def rows_for_background(n_rows: int) -> np.ndarray:
    """Evenly spread, since the table is sorted by its target."""
    return np.linspace(0, n_rows - 1, min(n_rows, _ROWS_TO_RANK)).round().astype(int)


class Explainer:
    """Rows are as `encode` gives them. A row's values do not depend on the rows that come with it."""

    def __init__(self, ensemble: Ensemble, background: np.ndarray, owners: np.ndarray) -> None:
        self._ensemble, self._n_columns = ensemble, int(owners[-1]) + 1
        self._models = [SplitModel(member, owners) for member in ensemble.members]
        self._background_terms = [model.terms(background) for model in self._models]
        self.base_values = ensemble.predict(background).mean(axis=0)
        n_orders = max(_MIXED_ROWS // (2 * self._n_columns * len(background)), 1)
        shape = (len(background), n_orders, self._n_columns)
        self._orders = np.random.default_rng(0).permuted(
            np.broadcast_to(np.arange(shape[2]), shape), axis=2
        )

    def each_row(self, encoded: np.ndarray) -> Iterator[np.ndarray]:
        """(columns, outputs) for each, whose sum over the columns is its prediction less `base_values`."""
        explain = (
            self._by_every_subset
            if self._n_columns <= MOST_EXACT_COLUMNS
            else self._by_random_orders
        )
        for rows in np.array_split(encoded, len(encoded) * self._n_columns // _MIXED_ROWS + 1):
            terms = [model.terms(rows) for model in self._models]
            for place, prediction in enumerate(self._ensemble.predict(rows)):
                values = explain([each[place] for each in terms])
                # What float32 has rounded away goes to the columns that matter.
                sizes, missing = np.abs(values), prediction - self.base_values - values.sum(axis=0)
                yield values + missing * sizes / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny)

    def _parts(
        self, terms: list[np.ndarray]
    ) -> Iterator[tuple[SplitModel, float, np.ndarray, np.ndarray]]:
        """Each model with its share, its background rows' sums, and what each of this row's columns adds to those."""
        parts = zip(self._models, self._ensemble.shares, terms, self._background_terms, strict=True)
        return (
            (model, share, others.sum(axis=1), own - others) for model, share, own, others in parts
        )

    def _by_every_subset(self, terms: list[np.ndarray]) -> np.ndarray:
        count = self._n_columns
        has = np.arange(2**count)[:, None] >> np.arange(count) & 1  # subsets × columns
        worth = sum(
            share
            * model.predict(has.astype("f4") @ changes + sums[:, None]).mean(axis=0, dtype=float)
            for model, share, sums, changes in self._parts(terms)
        )
        # A subset counts for a column that it has as the last to join, and against one that it lacks as the next.
        chances = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
        return ((2 * has - 1) * chances[has.sum(axis=1, keepdims=True) - has]).T @ worth

    def _by_random_orders(self, terms: list[np.ndarray]) -> np.ndarray:
        backgrounds, gains = np.arange(len(self._orders))[:, None, None], np.zeros(1)
        for model, share, sums, changes in self._parts(terms):
            # (columns added, backgrounds, orders, units). NumPy's cumsum is slower than this loop.
            added = np.zeros((self._n_columns + 1, *self._orders.shape[:2], changes.shape[2]), "f4")
            for step in range(self._n_columns):
                np.add(
                    added[step],
                    changes[backgrounds[..., 0], self._orders[..., step]],
                    out=added[step + 1],
                )
            forwards = model.predict(added + sums[:, None])
            backwards = model.predict(added[-1] + sums[:, None] - added)
            gains = gains + share * np.diff(forwards - backwards, axis=0) / 2
        by_column = np.take_along_axis(
            np.moveaxis(gains, 0, 2), self._orders.argsort(axis=2)[..., None], axis=2
        )
        return by_column.mean(axis=(0, 1))
