"""Fitting scalers. What they need to know of a fold's rows is measured once, and without copying the fold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from mlprga.tables.encodings.cuts import Cut, coarse_labels, find_cuts
from mlprga.tables.encodings.scaling import SOFT_LIMIT, PiecewiseLinear, Scaler, softsign

# Of the clipped range [−1, 1]. A steep piece magnifies float32's rounding, but few rows lie on a cut's.
_NARROWEST_BIN, _NARROWEST_CUT = 0.01, 0.001
_MOST_BINS, _MOST_CUTS = 1024, 256  # in all; a wide table gets fewer for each column
_GRID = 192  # steps between a column's least and greatest value, from which its bins are taken
_SAMPLE_ROWS, _CENTRING_ROWS = 50_000, 2000  # enough for any quantile, and for a rough mean
_CELLS_AT_ONCE = 2**22


def in_pieces(matrix: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """matrix[rows], a few megabytes at a time."""
    step = max(_CELLS_AT_ONCE // matrix.shape[1], 1)
    return (matrix[rows[start : start + step]] for start in range(0, max(len(rows), 1), step))


def standard_scaler(matrix: np.ndarray, rows: np.ndarray) -> Scaler:
    """`matrix` is float32 with NaN for gaps, which are filled with the mean."""
    sums, counts, least, most = zip(*map(_sum_and_range, in_pieces(matrix, rows)), strict=True)
    mean = sum(sums) / np.maximum(sum(counts), 1)
    squares = sum(
        np.square(piece - mean).sum(axis=0, where=~np.isnan(piece))
        for piece in in_pieces(matrix, rows)
    )
    spread = np.sqrt(squares / len(rows))
    scale = np.divide(
        1, spread, out=np.zeros_like(mean), where=np.fmax.reduce(most) > np.fmin.reduce(least)
    )
    return Scaler(mean.astype("f4"), mean.astype("f4"), scale.astype("f4"))


def _sum_and_range(piece: np.ndarray) -> tuple[np.ndarray, ...]:
    known = ~np.isnan(piece)
    total = piece.sum(axis=0, where=known, dtype=np.float64)
    return total, known.sum(axis=0), np.fmin.reduce(piece), np.fmax.reduce(piece)


class ColumnStatistics:
    """Looks at `rows` alone. `targets` are class numbers or values, for every row of `matrix`."""

    def __init__(
        self, matrix: np.ndarray, rows: np.ndarray, targets: np.ndarray, has_classes: bool
    ) -> None:
        self._matrix, self._targets, self._has_classes = matrix, targets, has_classes
        self._sample = rows[:: len(rows) // _SAMPLE_ROWS + 1]
        self._standard = standard_scaler(matrix, rows)

    def scaler(self, scaling: str = "standard", n_bins: int = 0, cuts: bool = False) -> Scaler:
        """Each input passes through whole, and then rises from 0 to 1 across each of its bins and cuts."""
        if scaling == "standard" and not n_bins and not cuts:
            return self._standard
        scaler = self._robust if scaling == "robust" else self._standard
        scaler = replace(scaler, scale=scaler.scale / np.float32(SOFT_LIMIT))
        spans = [(i, -1.0, 1.0) for i in range(len(scaler.scale))]
        spans += self._bin_spans(scaler, n_bins) if n_bins else []
        spans += self._cut_spans(scaler) if cuts else []
        source, low, high = np.transpose(spans)
        slope, gain = (
            1 / (high - low),
            np.where(np.arange(len(spans)) < len(scaler.scale), 2 * SOFT_LIMIT, 1),
        )
        pieces = PiecewiseLinear(
            source.astype(int),
            *(part.astype("f4") for part in (slope, -low * slope, gain, 0 * gain)),
        )
        some = self._matrix[self._sample[:: len(self._sample) // _CENTRING_ROWS + 1]]
        means = replace(scaler, pieces=pieces).transform(some).mean(axis=0)
        return replace(scaler, pieces=pieces._replace(shift=-means))

    def _bin_spans(self, scaler: Scaler, n_bins: int) -> list[tuple[int, float, float]]:
        numbers, grid = self._grid
        places = np.rint(
            np.linspace(0, _GRID, min(n_bins, _GRID, _MOST_BINS // max(1, len(numbers))) + 1)
        )
        edges = softsign(scaler.only(numbers).transform(grid[places.astype(int)]))
        return [
            (i, *span)
            for i, column in zip(numbers, edges.T.tolist(), strict=True)
            for span in _bins(column)
        ]

    def _cut_spans(self, scaler: Scaler) -> list[tuple[int, float, float]]:
        _, columns, *ends = np.reshape(self._cuts, (-1, 4)).T
        below, above = softsign(
            scaler.only(columns.astype(int)).transform(np.array(ends, "f4"))
        ).astype(float)
        middle, reach = (below + above) / 2, np.maximum((above - below) / 4, _NARROWEST_CUT / 2)
        return list(zip(columns, middle - reach, middle + reach, strict=True))

    @cached_property
    def _robust(self) -> Scaler:
        """By the median and the interquartile range."""
        ordered, standard = np.sort(self._matrix[self._sample], axis=0), self._standard
        last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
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

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of more than two values, and their near quantiles (places × columns).

        A value in many rows, such as a zero, takes less than its share of the places.
        """
        columns, grid = self._numbers(), []
        for column in columns.values():
            values, counts = np.unique(column, return_counts=True)
            mass = np.sqrt(counts).cumsum()
            grid.append(values[mass.searchsorted(np.linspace(0, 1, _GRID + 1) * mass[-1])])
        return np.array(list(columns), int), np.array(grid, "f4").reshape(-1, _GRID + 1).T

    @cached_property
    def _cuts(self) -> list[Cut]:
        return find_cuts(
            self._numbers(), coarse_labels(self._targets[self._sample], self._has_classes)
        )[:_MOST_CUTS]

    def _numbers(self) -> dict[int, np.ndarray]:
        """The sample's columns of more than two values, filled."""
        sample = self._matrix[self._sample]
        np.copyto(sample, self._standard.fill, where=np.isnan(sample))
        has_more = ((sample > sample.min(axis=0)) & (sample < sample.max(axis=0))).any(axis=0)
        return dict(
            zip(
                np.flatnonzero(has_more).tolist(),
                np.ascontiguousarray(sample.T[has_more]),
                strict=True,
            )
        )


def _bins(quantiles: list[float]) -> list[tuple[float, float]]:
    edges = quantiles[:1]
    for edge in quantiles[1:]:
        if edge - edges[-1] >= _NARROWEST_BIN:
            edges.append(edge)
    return list(pairwise(edges)) if len(edges) > 2 else []
