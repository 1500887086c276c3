"""Fitting the scalers of `scaling.py` to a fold's training rows.

What the scalers need to know of those rows is measured once, and without copying the fold.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from mlprga.spacing import evenly_spaced
from mlprga.tables.encodings import mixing
from mlprga.tables.encodings.cuts import Cut, coarse_labels, find_cuts
from mlprga.tables.encodings.scaling import SOFT_LIMIT, PiecewiseLinear, Scaler, softsign

# Widths within softsign's range of −1 to 1. A steep piece magnifies float32's rounding, but few
# rows lie on that of a cut.
_NARROWEST_BIN = 0.01
_NARROWEST_CUT = 0.001
# In all columns together, so a wide table gets fewer for each.
_MOST_BINS = 1024
_MOST_CUTS = 256
_GRID_STEPS = 192  # between a column's least and greatest value, from which its bins are taken
_SAMPLE_ROWS = 50_000  # enough for any quantile
_CENTRING_ROWS = 2000  # enough for a rough mean
_MIXING_ROWS = 10_000
_FEWEST_VALUES_TO_WHITEN = 10
_SPREAD_OF_MIXED = 0.2  # about that of a plain column, after softsign
_CELLS_AT_ONCE = 2**22

# An input's column, and the values between which one of its pieces rises from 0 to 1.
_Ramp = tuple[int, float, float]


def in_chunks(matrix: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield matrix[rows], a few megabytes of rows at a time."""
    step = max(_CELLS_AT_ONCE // matrix.shape[1], 1)
    return (matrix[rows[start : start + step]] for start in range(0, max(len(rows), 1), step))


def standard_scaler(matrix: np.ndarray, rows: np.ndarray) -> Scaler:
    """Fit a scaler that gives these rows a mean of 0 and a standard deviation of 1.

    `matrix` is float32 with NaN for gaps, which the scaler fills with the mean.
    """
    sums, counts, least, most = zip(*map(_summarise, in_chunks(matrix, rows)), strict=True)
    mean = sum(sums) / np.maximum(sum(counts), 1)
    squares = sum(
        np.square(chunk - mean).sum(axis=0, where=~np.isnan(chunk))
        for chunk in in_chunks(matrix, rows)
    )
    varies = np.fmax.reduce(most) > np.fmin.reduce(least)
    scale = np.divide(1, np.sqrt(squares / len(rows)), out=np.zeros_like(mean), where=varies)
    return Scaler(fill=mean.astype("f4"), centre=mean.astype("f4"), scale=scale.astype("f4"))


def _summarise(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each column's sum, count, least and greatest value, leaving out the gaps."""
    is_known = ~np.isnan(chunk)
    total = chunk.sum(axis=0, where=is_known, dtype=np.float64)
    return total, is_known.sum(axis=0), np.fmin.reduce(chunk), np.fmax.reduce(chunk)


class ColumnStatistics:
    """Makes any scaler that a search may ask for, from the given `rows` of `matrix` alone.

    `targets` holds a class number or a value for every row of `matrix`. Only cuts need it.
    """

    def __init__(
        self, matrix: np.ndarray, rows: np.ndarray, targets: np.ndarray, has_classes: bool
    ) -> None:
        self._matrix = matrix
        self._targets = targets
        self._has_classes = has_classes
        self._sample = rows[:: len(rows) // _SAMPLE_ROWS + 1]
        self._standard = standard_scaler(matrix, rows)

    def scaler(
        self,
        scaling: str = "standard",
        n_bins: int = 0,
        cuts: bool = False,
        whitens: bool = False,
        rotated: mixing.Coordinates = (),
    ) -> Scaler:
        """Return a scaler with "standard" or "robust" scaling, and perhaps bins, cuts and mixing.

        Any but the plain standard one clips smoothly and is piecewise linear: first each column
        passes through whole, and then an output rises from 0 to 1 across each bin and each cut.
        """
        if scaling == "standard" and not (n_bins or cuts or whitens or rotated):
            return self._standard
        scaler = self._robust if scaling == "robust" else self._standard
        scaler = replace(scaler, scale=scaler.scale / np.float32(SOFT_LIMIT))
        n_inputs = len(scaler.scale)
        weights, mixed_grid = self._mixing(scaler, whitens, rotated)
        middles = np.append(np.zeros(n_inputs), mixed_grid[_GRID_STEPS // 2])
        scaler = replace(scaler, mixing=weights if weights.size else None)
        source, low, high = np.transpose(
            [
                *((column, middle - 1, middle + 1) for column, middle in enumerate(middles)),
                *(self._bin_ramps(scaler, n_bins, mixed_grid) if n_bins else []),
                *(self._cut_ramps(scaler) if cuts else []),
            ]
        )
        slope = 1 / (high - low)
        pieces = PiecewiseLinear(
            source=source.astype(int),
            slope=slope.astype("f4"),
            start=(-low * slope).astype("f4"),
            gain=np.where(np.arange(len(source)) < len(middles), 2 * SOFT_LIMIT, 1).astype("f4"),
            shift=np.zeros(len(source), "f4"),
        )
        some_rows = self._matrix[self._sample[:: len(self._sample) // _CENTRING_ROWS + 1]]
        means = replace(scaler, pieces=pieces).transform(some_rows).mean(axis=0)
        return replace(scaler, pieces=pieces._replace(shift=-means))

    def _mixing(
        self, scaler: Scaler, whitens: bool, rotated: mixing.Coordinates
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the mixed columns, and their quantiles (steps × mixed columns)."""
        weights = mixing.rotations(len(scaler.scale), rotated)
        if not whitens and not rotated:
            return weights, np.empty((_GRID_STEPS + 1, 0))
        sample = self._matrix[self._sample[:: len(self._sample) // _MIXING_ROWS + 1]]
        rows = softsign(scaler.transform(sample)).astype(float)
        if whitens:
            columns, grid = self._grid
            has_many = (np.diff(grid, axis=0) > 0).sum(axis=0) >= _FEWEST_VALUES_TO_WHITEN
            weights = np.hstack([weights, mixing.whitening(rows, columns[has_many].tolist())])
        spreads = (rows @ weights).std(axis=0)
        varies = spreads > _NARROWEST_CUT
        weights = (weights[:, varies] * _SPREAD_OF_MIXED / spreads[varies]).astype("f4")
        places = evenly_spaced(len(rows), _GRID_STEPS + 1)
        return weights, np.sort(rows @ weights, axis=0)[places]

    def _bin_ramps(self, scaler: Scaler, n_bins: int, mixed_grid: np.ndarray) -> list[_Ramp]:
        columns, grid = self._grid
        grid = np.hstack([softsign(scaler.only(columns).transform(grid)), mixed_grid])
        columns = np.append(columns, len(scaler.scale) + np.arange(scaler.n_mixed))
        n_bins = min(n_bins, _GRID_STEPS, _MOST_BINS // max(1, len(columns)))
        steps = evenly_spaced(_GRID_STEPS + 1, n_bins + 1)
        return [
            (column, low, high)
            for column, its_edges in zip(columns, grid[steps].T.tolist(), strict=True)
            for low, high in _wide_enough_bins(its_edges)
        ]

    def _cut_ramps(self, scaler: Scaler) -> list[_Ramp]:
        columns = np.array([cut.column for cut in self._cuts], int)
        sides = [[cut.below for cut in self._cuts], [cut.above for cut in self._cuts]]
        below, above = softsign(scaler.only(columns).transform(np.array(sides, "f4"))).astype(float)
        middle = (below + above) / 2
        reach = np.maximum((above - below) / 4, _NARROWEST_CUT / 2)
        return list(zip(columns, middle - reach, middle + reach, strict=True))

    @cached_property
    def _robust(self) -> Scaler:
        """The scaler that centres on the median, and divides by the interquartile range."""
        ordered = np.sort(self._matrix[self._sample], axis=0)  # with the gaps last
        last_known = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
        places = np.rint(np.outer([0, 0.25, 0.5, 0.75, 1], last_known)).astype(int)
        least, low, median, high, most = np.take_along_axis(ordered, places, axis=0)
        varies = most > least
        # A column of two values goes by its whole range, so that a rare one does not become huge.
        is_flag = ((ordered == least) | (ordered == most) | np.isnan(ordered)).all(axis=0)
        spread = np.where(is_flag, most - least, high - low)
        for column in np.flatnonzero(varies & (spread == 0)):  # mostly one value: go by the others
            distances = np.abs(ordered[:, column] - median[column])
            spread[column] = np.median(distances[distances > 0])
        return Scaler(
            fill=self._standard.fill,
            centre=np.where(is_flag, self._standard.centre, median),
            scale=np.divide(1, spread, out=self._standard.scale.copy(), where=varies),
        )

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the columns that can have bins, and their quantiles (steps × columns).

        They are not quite quantiles: a value in many rows, such as a zero, counts by the root of
        its count, so that it does not take up most of the steps.
        """
        columns = self._many_valued_columns()
        grid = []
        for column in columns.values():
            values, counts = np.unique(column, return_counts=True)
            mass = np.sqrt(counts).cumsum()
            grid.append(values[mass.searchsorted(np.linspace(0, 1, _GRID_STEPS + 1) * mass[-1])])
        return np.array(list(columns), int), np.array(grid, "f4").reshape(-1, _GRID_STEPS + 1).T

    @cached_property
    def _cuts(self) -> list[Cut]:
        labels = coarse_labels(self._targets[self._sample], self._has_classes)
        return find_cuts(self._many_valued_columns(), labels)[:_MOST_CUTS]

    def _many_valued_columns(self) -> dict[int, np.ndarray]:
        """Return the sample's columns of more than two values, by number, with gaps filled."""
        sample = self._matrix[self._sample]
        np.copyto(sample, self._standard.fill, where=np.isnan(sample))
        has_more = ((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0)
        columns = np.ascontiguousarray(sample.T[has_more])
        return dict(zip(np.flatnonzero(has_more).tolist(), columns, strict=True))


def _wide_enough_bins(quantiles: list[float]) -> list[tuple[float, float]]:
    """Return the bins between these edges, with narrow ones merged; none if only one is left."""
    edges = quantiles[:1]
    for edge in quantiles[1:]:
        if edge - edges[-1] >= _NARROWEST_BIN:
            edges.append(edge)
    return list(pairwise(edges)) if len(edges) > 2 else []
