"""The box that genes live in."""

import numpy as np
from numpy.typing import ArrayLike


class Bounds:
    """Limits for each gene. Algorithms work on the unit cube, so `low == high` is harmless."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float))
        self._width = self.high - self.low
        if self.low.ndim != 1:
            raise ValueError(f"Bounds need one low and one high per gene; got shape {self.low.shape}.")
        for gene in np.flatnonzero(~(np.isfinite(self._width) & (self._width >= 0))):
            limits = f"low={self.low[gene]}, high={self.high[gene]}"
            raise ValueError(f"Bounds must be finite, with low <= high; gene {gene} has {limits}.")

    def __len__(self) -> int:
        return len(self.low)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        genes = unit * self._width
        genes += self.low
        return np.minimum(genes, self.high, out=genes)  # the sum can round past it

    def to_unit(self, genes: ArrayLike) -> np.ndarray:
        return ((np.asarray(genes) - self.low) / np.where(self._width > 0, self._width, 1)).clip(0, 1)
