"""Shapley values: how a prediction differs from the background rows' mean, column by column.

A column that is absent takes a background row's value (Lundberg and Lee, 2017). With few columns
every subset is tried. With more, columns are added in random orders, each also in reverse, which is
exact wherever no more than two columns act together (Mitchell et al., 2022).
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from mlprga.inspection.by_column import SplitModel
from mlprga.networks.model import Ensemble
from mlprga.parallel import map_on_threads

MOST_EXACT_COLUMNS = 8
# To predict for each row that is explained, unless one order for each background row takes more.
MIXED_ROWS = 4096
_CELLS_AT_ONCE = 2**17  # of mixed rows' sums, so that they stay in the processor's cache
_MOST_COLUMNS_FOR_A_PRODUCT = 64  # with more, running sums mix rows faster than a product does


class Explainer:
    """Works out Shapley values of rows as `encode` gives them, each without regard to the others.

    `owners` has the number of the table's column that each input comes from.
    """

    def __init__(self, ensemble: Ensemble, background: np.ndarray, owners: np.ndarray) -> None:
        self.base_values = ensemble.predict(background).mean(axis=0)
        self._ensemble = ensemble
        self._models = [SplitModel(member, owners) for member in ensemble.members]
        self._background_terms = [model.terms(background) for model in self._models]
        self._n_columns = int(owners[-1]) + 1
        is_exact = self._n_columns <= MOST_EXACT_COLUMNS
        self._mixing = (_EverySubset if is_exact else _RandomOrders)(
            self._n_columns, len(background)
        )

    def each_row(self, encoded: np.ndarray, n_threads: int = 1) -> Iterator[np.ndarray]:
        """Give (columns, outputs) for each row, which sums to its prediction less `base_values`."""
        for rows in np.array_split(encoded, len(encoded) * self._n_columns // MIXED_ROWS + 1):
            terms = zip(*(model.terms(rows) for model in self._models), strict=True)
            estimates = map_on_threads(self._explain, terms, n_threads)
            for values, prediction in zip(estimates, self._ensemble.predict(rows), strict=True):
                # What float32 has rounded away goes to the columns that matter.
                missing = prediction - self.base_values - values.sum(axis=0)
                sizes = np.abs(values)
                yield values + missing * sizes / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny)

    def _explain(self, terms: tuple[np.ndarray, ...]) -> np.ndarray:
        """The Shapley values of one row, from its terms in each member."""
        mean = np.zeros(1)
        members = zip(self._models, terms, self._background_terms, strict=True)
        for share, (model, own, others) in zip(self._ensemble.shares, members, strict=True):
            # For each background row: its own sums, and then what each of our columns would change.
            parts = np.concatenate([others.sum(axis=1, keepdims=True), own - others], axis=1)
            step = max(_CELLS_AT_ONCE // (self._mixing.n_mixed * own.shape[1]), 1)
            chunks = [slice(start, start + step) for start in range(0, len(parts), step)]
            predictions = [model.predict(self._mixing.sums(parts, chunk)) for chunk in chunks]
            mean = mean + share * np.concatenate(predictions, dtype=float)
        return self._mixing.shapley_values(mean)


class _EverySubset:
    """Mixes a row with each background row in every way, which gives exact values."""

    def __init__(self, n_columns: int, n_background: int) -> None:
        self.n_mixed = 2**n_columns
        has = np.arange(self.n_mixed)[:, None] >> np.arange(n_columns) & 1  # subsets × columns
        self._takes = np.insert(has, 0, 1, axis=1).astype("f4")
        # A subset counts for a column that it has as the last to join, and against one that it
        # lacks as the next.
        chances = np.array([1 / (n_columns * comb(n_columns - 1, n)) for n in range(n_columns)])
        self._factors = (2 * has - 1) * chances[has.sum(axis=1, keepdims=True) - has]

    def sums(self, parts: np.ndarray, backgrounds: slice) -> np.ndarray:
        """The mixed rows' sums for some background rows: (backgrounds, mixed rows, units)."""
        return self._takes @ parts[backgrounds]

    def shapley_values(self, predictions: np.ndarray) -> np.ndarray:
        """Turn all the mixed rows' predictions into (columns, outputs)."""
        return self._factors.T @ predictions.mean(axis=0)


class _RandomOrders:
    """Mixes by adding a row's columns one by one, in a few orders, each forwards and backwards."""

    def __init__(self, n_columns: int, n_background: int) -> None:
        n_orders = max(MIXED_ROWS // (2 * n_columns * n_background), 1)
        columns = np.broadcast_to(np.arange(n_columns), (n_background, n_orders, n_columns))
        orders = np.random.default_rng(0).permuted(columns, axis=2)
        self._orders = np.concatenate([orders, orders[..., ::-1]], axis=1)
        self._ranks = self._orders.argsort(axis=2)
        self.n_mixed = 2 * n_orders * (n_columns + 1)
        self._takes = None
        if n_columns <= _MOST_COLUMNS_FOR_A_PRODUCT:
            has = self._ranks[:, :, None] < np.arange(n_columns + 1)[:, None]
            takes = np.insert(has, 0, True, axis=3).astype("f4")
            self._takes = takes.reshape(n_background, self.n_mixed, -1)

    def sums(self, parts: np.ndarray, backgrounds: slice) -> np.ndarray:
        """The mixed rows' sums for some background rows: (backgrounds, mixed rows, units)."""
        parts = parts[backgrounds]
        if self._takes is not None:
            return self._takes[backgrounds] @ parts
        steps = np.insert(self._orders[backgrounds] + 1, 0, 0, axis=2)
        sums = parts[np.arange(len(parts))[:, None, None], steps]
        for step in range(1, sums.shape[2]):  # NumPy's cumsum is slower than this loop
            sums[:, :, step] += sums[:, :, step - 1]
        return sums.reshape(len(parts), self.n_mixed, -1)

    def shapley_values(self, predictions: np.ndarray) -> np.ndarray:
        """Turn all the mixed rows' predictions into (columns, outputs)."""
        by_order = predictions.reshape(*self._ranks.shape[:2], -1, predictions.shape[2])
        gains = np.diff(by_order, axis=2)
        return np.take_along_axis(gains, self._ranks[..., None], axis=2).mean(axis=(0, 1))
