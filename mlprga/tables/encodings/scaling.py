"""Filling, scaling and binning of a network's inputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Beyond this many standard deviations a value says nothing more, and would overflow in a layer.
FARTHEST = 1e6
SOFT_LIMIT = 3.0  # the smooth clip nears this, in units of the scale


class PiecewiseLinear(NamedTuple):
    """A piecewise-linear encoding (Gorishniy et al., 2022).

    Output i is clip(input[source] × slope + start, 0, 1) × gain + shift.
    """

    source: np.ndarray
    slope: np.ndarray
    start: np.ndarray
    gain: np.ndarray
    shift: np.ndarray

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Encode (rows, inputs). It works a column at a time, which NumPy does much faster."""
        outputs = np.ascontiguousarray(inputs.T).take(self.source, axis=0)
        outputs *= self.slope[:, None]
        outputs += self.start[:, None]
        outputs.clip(0, 1, out=outputs)
        outputs *= self.gain[:, None]
        outputs += self.shift[:, None]
        return outputs.T


@dataclass(frozen=True, eq=False)
class Scaler:
    """(value − centre) × scale, with `fill` for a gap. A column that did not vary has scale 0.

    With `pieces`, that goes through softsign, x / (1 + |x|), and then through them. In between,
    `mixing` (columns × mixed columns) may add weighted sums of the columns, as further ones.
    """

    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    pieces: PiecewiseLinear | None = None
    mixing: np.ndarray | None = None

    @property
    def n_mixed(self) -> int:
        return 0 if self.mixing is None else self.mixing.shape[1]

    @property
    def sources(self) -> np.ndarray:
        """For each output, its column. The mixed columns are numbered after the matrix's own."""
        return self.pieces.source if self.pieces else np.arange(len(self.scale))

    @property
    def n_outputs(self) -> int:
        return len(self.sources)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Fill, scale and bin (rows, columns)."""
        scaled = self.before_pieces(matrix)
        return self.pieces.apply(scaled) if self.pieces else scaled

    def before_pieces(self, matrix: np.ndarray) -> np.ndarray:
        """All of `transform` but its last step, so the matrix's columns and any mixed ones."""
        scaled = matrix - self.centre
        is_gap = np.isnan(scaled)
        if is_gap.any():
            np.copyto(scaled, self.fill - self.centre, where=is_gap)
        with np.errstate(over="ignore"):
            scaled *= self.scale
        scaled.clip(-FARTHEST, FARTHEST, out=scaled)
        if not self.pieces:
            return scaled
        scaled = softsign(scaled)
        if self.mixing is None:
            return scaled
        # In float32, BLAS would round a row by its place among others.
        return np.hstack([scaled, scaled @ self.mixing.astype(float)], dtype=scaled.dtype)

    def only(self, inputs: np.ndarray) -> "Scaler":
        """The filling and scaling of some of the columns, without any pieces."""
        return Scaler(self.fill[inputs], self.centre[inputs], self.scale[inputs])

    def after(self, first: "Scaler") -> "Scaler":
        """The same function, for a matrix that `first` has already filled and scaled."""
        centre = (self.centre - first.centre) * first.scale
        scale = np.divide(
            self.scale, first.scale, out=np.zeros_like(self.scale), where=first.scale > 0
        )
        return Scaler(centre, centre, scale, self.pieces, self.mixing)


def softsign(values: np.ndarray) -> np.ndarray:
    return values / (1 + np.abs(values))
