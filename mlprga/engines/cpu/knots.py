"""A scaler's bins as knots, for `binned_dense`: the ends of the bins along each column."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import Floats, Integers
from mlprga.tables.encodings.scaling import PiecewiseLinear, Scaler

_SAME_KNOT = 1e-5  # a bin's upper end is the next one's lower end, but for rounding


class SparseMatrix(NamedTuple):
    """A matrix by its cells that are not zero."""

    rows: Integers
    columns: Integers
    factors: Floats
    n_terms: int


class Knots(NamedTuple):
    """The knots of all the columns that have bins, one column after another."""

    columns: Integers
    n_columns: int
    starts: Integers  # where each column's knots begin, and where the last one's end
    n_knots: int
    values: Floats  # in the units of the column's plain input
    slopes: Floats  # 1 / the distance to the next knot
    rises: SparseMatrix  # knots × inputs: how much each input rises from the knot before
    later: Integers  # the knots that are not their column's first, in an order for running sums
    n_later: int


@lru_cache(maxsize=64)  # candidates share their folds' scalers
def knots_of(scaler: Scaler) -> Knots:
    """Find the knots of a scaler that has bins or cuts."""
    assert scaler.pieces
    source = scaler.pieces.source
    pieces = PiecewiseLinear(source, *(each.astype(float) for each in scaler.pieces[1:]))
    bins = np.arange(len(scaler.scale), len(source))
    columns = np.unique(source[bins])
    starts = [0]
    values = []
    rises = []
    for column in columns:
        own = bins[source[bins] == column]
        of_bins = PiecewiseLinear(*(each[own] for each in pieces))
        places = np.sort(np.append(-of_bins.start, 1 - of_bins.start) / np.tile(of_bins.slope, 2))
        places = places[np.diff(places, prepend=-np.inf) > _SAME_KNOT]
        ramps = np.clip(places[:, None] * of_bins.slope + of_bins.start, 0, 1).round(4)
        steps = np.diff(ramps * of_bins.gain + of_bins.shift, axis=0, prepend=0)
        knot, piece = np.nonzero(steps)
        rises.append((starts[-1] + knot, own[piece], steps[knot, piece]))
        plain = places * pieces.slope[column] + pieces.start[column]
        values.append(plain * pieces.gain[column] + pieces.shift[column])
        starts.append(starts[-1] + len(places))
    rows, inputs, factors = map(np.concatenate, zip(*rises, strict=True))
    slopes = np.concatenate([np.append(1 / np.diff(each), 0) for each in values])
    # The columns take turns, so that no running sum waits for the one just before it.
    ranks = np.concatenate([np.arange(len(each)) for each in values])
    later = np.argsort(ranks, kind="stable")[len(columns) :]
    return Knots(
        columns=columns.astype(np.int64),
        n_columns=len(columns),
        starts=np.array(starts, np.int64),
        n_knots=starts[-1],
        values=np.concatenate(values, dtype=np.float32),
        slopes=slopes.astype(np.float32),
        rises=SparseMatrix(rows, inputs, factors.astype(np.float32), len(rows)),
        later=later,
        n_later=len(later),
    )
