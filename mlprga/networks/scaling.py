"""Filling and scaling of a network's inputs, fitted on the rows that it trains on."""

from dataclasses import dataclass

import numpy as np

# Beyond this many standard deviations a value says nothing more, and would overflow float32 in a layer.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Scaler:
    """(value − centre) × scale, and 0 for a gap. A column that did not vary has scale 0."""

    centre: np.ndarray
    scale: np.ndarray

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        scaled = (matrix - self.centre) * self.scale
        np.copyto(scaled, 0, where=np.isnan(scaled))
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    def only(self, inputs: np.ndarray) -> "Scaler":
        return Scaler(self.centre[inputs], self.scale[inputs])


def fit_scaler(matrix: np.ndarray) -> Scaler:
    """Standardise mean-filled columns; `matrix` is float32 with NaN for gaps."""
    known = ~np.isnan(matrix)
    mean = matrix.sum(axis=0, where=known, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)
    spread = np.sqrt(np.square(matrix - mean).sum(axis=0, where=known) / len(matrix))
    varies = np.fmax.reduce(matrix, axis=0) > np.fmin.reduce(matrix, axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return Scaler(mean.astype(np.float32), scale.astype(np.float32))
