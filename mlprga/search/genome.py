"""The ensemble paper's genome: a gene per column, a gene per hidden layer, and a gene per weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlprga.evolution import Bounds
from mlprga.networks.supernet import SubNetworks, Supernet


@dataclass(frozen=True, eq=False)
class Genome:
    """`owners` numbers the column that each input belongs to, so that a category's inputs go together."""

    supernet: Supernet
    owners: np.ndarray
    always_on: np.ndarray  # for each column
    max_features: int | None
    weight_limit: float

    @cached_property
    def _ends(self) -> tuple[int, int]:
        return len(self.always_on), len(self.always_on) + len(self.supernet.widths) - 2

    def bounds(self) -> Bounds:
        counts = [self._ends[0], self._ends[1] - self._ends[0], self.supernet.n_slots]
        low, high = [0, 0, -self.weight_limit], [1, self.supernet.widths[1], self.weight_limit]
        return Bounds(
            np.repeat(low, counts).astype(np.float32),
            np.repeat(high, counts),
            whole=np.repeat([True, True, False], counts),
        )

    def sparse(self, count: int, random: np.random.Generator) -> np.ndarray:
        """A first population that reads from one column to all, with small weights.

        Given half of many useless columns, a polished network fits their noise and never lets them go.
        """
        bounds, n_columns = self.bounds(), self._ends[0]
        genes = bounds.from_unit(random.random((count, len(bounds))))
        genes[:, :n_columns] = genes[:, :n_columns] < np.geomspace(1 / n_columns, 1, count)[:, None]
        genes[:, self._ends[1] :] /= self.weight_limit
        return genes

    def start_from(self, genes: np.ndarray, favourites: np.ndarray) -> None:
        """Make these individuals read the first of the `favourites`: from one of them to all."""
        genes[:, : self._ends[0]] = 0
        for individual, count in zip(
            genes, np.geomspace(1, len(favourites), len(genes)), strict=True
        ):
            individual[favourites[: round(count)]] = 1

    def columns(self, genes: np.ndarray) -> np.ndarray:
        """Which columns each individual reads: those at 0.5 or more, at least one, at most `max_features`."""
        strength = genes[:, : self._ends[0]]
        on = (strength >= 0.5) | self.always_on
        if self.max_features is None and on.any(axis=1).all():
            return on
        # Binary genes tie. Let a weight of each column decide, not its place in the table.
        first_slots = (
            self._ends[1]
            + self.owners.searchsorted(np.arange(on.shape[1])) * self.supernet.widths[1]
        )
        places = np.argsort(
            -(strength.astype(float) + 1e-6 * np.abs(genes[:, first_slots])), axis=1
        ).argsort(axis=1)
        return (on & (places < (self.max_features or np.inf))) | (
            (places == 0) & ~on.any(axis=1, keepdims=True)
        )

    def decode(self, genes: np.ndarray, columns: np.ndarray) -> SubNetworks:
        layers = genes[:, self._ends[0] : self._ends[1]]
        sizes = np.rint(layers).astype(np.int64)
        if not (has_layer := sizes.any(axis=1)).all():
            sizes[~has_layer, layers[~has_layer].argmax(axis=1)] = 1
        return SubNetworks(
            columns.take(self.owners, axis=1), sizes, genes[:, self._ends[1] :].astype(np.float32)
        )

    def set_weights(self, genes: np.ndarray, weights: np.ndarray) -> None:
        genes[:, self._ends[1] :] = weights
