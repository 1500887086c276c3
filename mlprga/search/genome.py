"""The ensemble paper's genome: a gene for each column, for each hidden layer and each weight."""

from dataclasses import dataclass

import numpy as np

from mlprga.evolution import Bounds
from mlprga.networks.supernet import SubNetworks, Supernet


@dataclass(frozen=True, eq=False)
class Genome:
    """The meaning of an individual's genes: which columns it reads, its layers and its weights.

    The methods take a whole population, as (individuals × genes).
    """

    supernet: Supernet  # the largest network, which has a slot for each weight gene
    owners: np.ndarray  # for each input, its column, so that a category's inputs go together
    always_on: np.ndarray  # for each column, whether every individual reads it
    max_features: int | None
    weight_limit: float

    @property
    def _n_columns(self) -> int:
        return len(self.always_on)

    @property
    def _first_weight(self) -> int:
        """The place of the first weight gene, after those of the columns and the layers."""
        return self._n_columns + len(self.supernet.widths) - 2

    def bounds(self) -> Bounds:
        """Return the limits of every gene."""
        counts = [self._n_columns, self._first_weight - self._n_columns, self.supernet.n_slots]
        return Bounds(
            low=np.repeat([0, 0, -self.weight_limit], counts).astype(np.float32),
            high=np.repeat([1, self.supernet.widths[1], self.weight_limit], counts),
            whole=np.repeat([True, True, False], counts),
        )

    def sparse(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return a first population that reads from one column to all, with small weights.

        Given half of many useless columns, a polished network fits their noise and never lets
        them go.
        """
        bounds = self.bounds()
        genes = bounds.from_unit(random.random((count, len(bounds))))
        shares_read = np.geomspace(1 / self._n_columns, 1, count)[:, None]
        genes[:, : self._n_columns] = genes[:, : self._n_columns] < shares_read
        genes[:, self._first_weight :] /= self.weight_limit
        return genes

    def start_from(self, genes: np.ndarray, favourites: np.ndarray) -> None:
        """Make these individuals read the first few of the `favourites`, from one column to all."""
        genes[:, : self._n_columns] = 0
        counts = np.geomspace(1, len(favourites), len(genes))
        for individual, count in zip(genes, counts, strict=True):
            individual[favourites[: round(count)]] = 1

    def columns(self, genes: np.ndarray) -> np.ndarray:
        """Return a mask of the columns that each individual reads.

        They are those with a gene of 0.5 or more: at least one, and at most `max_features`.
        """
        column_genes = genes[:, : self._n_columns]
        is_on = (column_genes >= 0.5) | self.always_on
        reads_some = is_on.any(axis=1, keepdims=True)
        if self.max_features is None and reads_some.all():
            return is_on
        # Binary genes tie. Let a weight of each column decide, not its place in the table.
        first_inputs = self.owners.searchsorted(np.arange(self._n_columns))
        a_weight = genes[:, self._first_weight + first_inputs * self.supernet.widths[1]]
        strength = column_genes.astype(float) + 1e-6 * np.abs(a_weight)
        ranks = np.argsort(-strength, axis=1).argsort(axis=1)
        return np.where(reads_some, is_on & (ranks < (self.max_features or np.inf)), ranks == 0)

    def decode(self, genes: np.ndarray, columns: np.ndarray) -> SubNetworks:
        """Return the networks of individuals that read these `columns`. Each has a hidden layer."""
        layer_genes = genes[:, self._n_columns : self._first_weight]
        sizes = np.rint(layer_genes).astype(np.int64)
        has_none = ~sizes.any(axis=1)
        if has_none.any():
            sizes[has_none, layer_genes[has_none].argmax(axis=1)] = 1
        return SubNetworks(
            inputs=columns.take(self.owners, axis=1),
            sizes=sizes,
            weights=genes[:, self._first_weight :].astype(np.float32),
        )

    def set_weights(self, genes: np.ndarray, weights: np.ndarray) -> None:
        """Write new values into the individuals' weight genes."""
        genes[:, self._first_weight :] = weights
