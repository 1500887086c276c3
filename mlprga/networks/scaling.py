"""Filling, scaling and binning of a network's inputs, fitted on the rows that it trains on."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# Beyond this many standard deviations a value says nothing more, and would overflow float32 in a layer.
FARTHEST = 1e6
SOFT_LIMIT = 3.0  # the smooth clip nears this, in units of the scale
_NARROWEST_BIN = 0.01  # of the clipped range [−1, 1]; a steeper ramp would magnify float32's rounding
_MOST_BINS = 1024  # in all; a wide table gets fewer for each column
_SAMPLE_ROWS = 50_000  # enough for any quantile


class Ramps(NamedTuple):
    """Output i is clip(input[source] × slope + start, 0, 1) × gain + shift."""

    source: np.ndarray
    slope: np.ndarray
    start: np.ndarray
    gain: np.ndarray
    shift: np.ndarray

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs.take(self.source, axis=1)
        outputs *= self.slope
        outputs += self.start
        outputs.clip(0, 1, out=outputs)
        outputs *= self.gain
        outputs += self.shift
        return outputs


@dataclass(frozen=True, eq=False)
class Scaler:
    """(value − centre) × scale, with `fill` for a gap. A column that did not vary has scale 0.

    With `ramps`, that goes through softsign, x / (1 + |x|), and then through them.
    """

    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    ramps: Ramps | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.ramps.source if self.ramps else self.scale)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        scaled = matrix - self.centre
        np.copyto(scaled, self.fill - self.centre, where=np.isnan(scaled))
        with np.errstate(over="ignore"):
            scaled *= self.scale
        scaled.clip(-FARTHEST, FARTHEST, out=scaled)
        return self.ramps.apply(_softsign(scaled)) if self.ramps else scaled

    def only(self, inputs: np.ndarray) -> "Scaler":
        return Scaler(self.fill[inputs], self.centre[inputs], self.scale[inputs])

    def after(self, first: "Scaler") -> "Scaler":
        """The same function, for a matrix that `first` has already filled and scaled."""
        centre = (self.centre - first.centre) * first.scale
        scale = np.divide(self.scale, first.scale, out=np.zeros_like(self.scale), where=first.scale > 0)
        return Scaler(centre, centre, scale, self.ramps)


def _softsign(values: np.ndarray) -> np.ndarray:
    return values / (1 + np.abs(values))


def fit_scaler(matrix: np.ndarray, scaling: str = "standard", n_bins: int = 0) -> Scaler:
    """`matrix` is float32 with NaN for gaps, which are filled with the mean."""
    scaler = _standard(matrix)
    if scaling == "standard" and not n_bins:
        return scaler
    sample = matrix[:: len(matrix) // _SAMPLE_ROWS + 1]
    if scaling == "robust":
        scaler = _robust(sample, scaler)
    scaler = replace(scaler, scale=scaler.scale / np.float32(SOFT_LIMIT))
    return replace(scaler, ramps=_fit_ramps(_softsign(scaler.transform(sample)), n_bins))


def _standard(matrix: np.ndarray) -> Scaler:
    known = ~np.isnan(matrix)
    mean = matrix.sum(axis=0, where=known, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)
    spread = np.sqrt(np.square(matrix - mean).sum(axis=0, where=known) / len(matrix))
    varies = np.fmax.reduce(matrix, axis=0) > np.fmin.reduce(matrix, axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return Scaler(mean.astype("f4"), mean.astype("f4"), scale.astype("f4"))


def _robust(sample: np.ndarray, standard: Scaler) -> Scaler:
    """By the median and the interquartile range."""
    ordered, last = np.sort(sample, axis=0), np.maximum((~np.isnan(sample)).sum(axis=0) - 1, 0)
    places = np.rint(np.outer([0, 0.25, 0.5, 0.75, 1], last)).astype(int)
    least, low, median, high, most = np.take_along_axis(ordered, places, axis=0)
    varies, spread = most > least, high - low
    is_flag = ((ordered == least) | (ordered == most) | np.isnan(ordered)).all(axis=0)
    spread[is_flag] = (most - least)[is_flag]  # a rare one must not become huge
    for column in np.flatnonzero(varies & (spread == 0)):  # mostly one value: go by the others
        distances = np.abs(ordered[:, column] - median[column])
        spread[column] = np.median(distances[distances > 0])
    scale = np.divide(1, spread, out=standard.scale.copy(), where=varies)
    return Scaler(standard.fill, np.where(is_flag, standard.centre, median), scale)


def _fit_ramps(clipped: np.ndarray, n_bins: int) -> Ramps:
    """Each input passes through whole, and then rises from 0 to 1 across each of its bins."""
    n_inputs = clipped.shape[1]
    spans = [(i, -1.0, 1.0) for i in range(n_inputs)]
    if n_bins:
        counted = [np.unique(column, return_counts=True) for column in clipped.T]
        n_bins = min(n_bins, _MOST_BINS // max(1, sum(len(values) > 2 for values, _ in counted)))
        spans += [(i, *span) for i, column in enumerate(counted) for span in _bins(*column, n_bins)]
    source, low, high = np.transpose(spans)
    slope, passes = 1 / (high - low), np.arange(len(spans)) < n_inputs
    gain = np.where(passes, 2 * SOFT_LIMIT, 1)
    ramps = Ramps(source.astype(int), *(part.astype("f4") for part in (slope, -low * slope, gain, 0 * gain)))
    return ramps._replace(shift=-ramps.apply(clipped[:: len(clipped) // 2000 + 1]).mean(axis=0))


def _bins(values: np.ndarray, counts: np.ndarray, n_bins: int) -> list[tuple[float, float]]:
    """Near quantiles; but a value in many rows, such as a zero, takes less than its share of the bins."""
    mass = np.sqrt(counts).cumsum()
    edges = [values[0]]
    for edge in values[mass.searchsorted(np.linspace(0, 1, n_bins + 1)[1:] * mass[-1])]:
        if edge - edges[-1] >= _NARROWEST_BIN:
            edges.append(edge)
    return list(pairwise(edges)) if len(edges) > 2 else []
