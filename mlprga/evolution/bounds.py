"""The box that genes live in."""

import numpy as np
from numpy.typing import ArrayLike

from mlprga.evolution.uniform import Uniform


class Bounds:
    """The lowest and highest value of each gene.

    Algorithms work on the unit cube, so `low == high` is harmless. `whole` marks the genes that
    the loss function rounds. ODMA rounds them too, and PSO takes those with just two values as
    binary. A float32 `low` makes the genes float32, which is faster for long genomes.

    Parameters
    ----------
    low, high : a number for each gene
    whole : bool, or one for each gene

    Examples
    --------
    >>> Bounds([0, -1], [10, 1], whole=[True, False])
    """

    def __init__(self, low: ArrayLike, high: ArrayLike, whole: ArrayLike = False) -> None:
        dtype = np.float32 if np.asarray(low).dtype == np.float32 else float
        self.low, self.high = np.broadcast_arrays(np.asarray(low, dtype), np.asarray(high, dtype))
        self._width = self.high - self.low
        if self.low.ndim != 1:
            raise ValueError(
                f"Bounds need one low and one high per gene; got shape {self.low.shape}."
            )
        for gene in np.flatnonzero(~(np.isfinite(self._width) & (self._width >= 0))):
            limits = f"low={self.low[gene]}, high={self.high[gene]}"
            raise ValueError(f"Bounds must be finite, with low <= high; gene {gene} has {limits}.")
        # In floating point, low + (high - low) may lie just above high.
        self._rounds_past = bool((self.low + self._width > self.high).any())
        is_whole = np.broadcast_to(np.asarray(whole, bool), self.low.shape)
        self._whole = np.flatnonzero(is_whole & (self._width >= 1))
        self.binary = np.flatnonzero(is_whole & (self._width == 1))

    def __len__(self) -> int:
        return len(self.low)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """Map points of the unit cube to genes within the bounds."""
        genes = unit * self._width
        genes += self.low
        return np.minimum(genes, self.high, out=genes) if self._rounds_past else genes

    def to_unit(self, genes: ArrayLike) -> np.ndarray:
        """Map genes to the unit cube. One outside its bounds goes to the nearest edge."""
        width = np.where(self._width > 0, self._width, 1)
        return np.clip((np.asarray(genes) - self.low) / width, 0, 1)

    def round_at_random(self, unit: np.ndarray, random: Uniform) -> np.ndarray:
        """Round the whole genes of points on the unit cube up or down at random, in place.

        So 2.1 becomes 3 one time in ten. Plain rounding would undo every small step.
        """
        steps = self._width[self._whole]
        rounded = np.floor(unit[:, self._whole] * steps + random.random((len(unit), len(steps))))
        unit[:, self._whole] = np.minimum(rounded / steps, 1)
        return unit
