"""Finding cuts: the places along a column where the labels change sharply.

They are the thresholds that a tree would find, and a smooth layer cannot. The column is divided so
as to maximise the labels' likelihood less a penalty for each part, by the dynamic programme of
Jackson et al. (2005), "An algorithm for optimal partitioning of data on an interval". Unlike
splitting greedily, that also finds one odd value between ordinary ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

_PENALTY = 4.5  # in log-likelihood, with two classes; a column of noise then seldom gets a cut
_MOST_BOUNDARIES = 256  # in a column, at which a cut is tried
_MOST_LABELS = 16


class Cut(NamedTuple):
    """A threshold between two neighbouring values of a column."""

    gain: float  # the log-likelihood that would be lost without it
    column: int
    below: float
    above: float


def coarse_labels(targets: np.ndarray, has_classes: bool) -> np.ndarray:
    """Return labels that are few enough to count in every part of a column.

    They are the commonest classes and one for the rest, or the quartiles of a numeric target.
    """
    if not has_classes:
        return np.quantile(targets, [0.25, 0.5, 0.75]).searchsorted(targets)
    ranks = np.argsort(np.argsort(-np.bincount(targets), kind="stable"))
    return np.minimum(ranks[targets], _MOST_LABELS - 1)


def find_cuts(columns: dict[int, np.ndarray], labels: np.ndarray) -> list[Cut]:
    """Return the cuts of these numbered columns, which have no gaps, by falling gain."""
    counts = np.arange(len(labels) + 1)
    n_log_n = xlogy(counts, counts)  # a table is faster than the logarithms
    penalty = _PENALTY * max(labels.max(), 1) ** 0.7
    cuts = []
    for number, column in columns.items():
        values, boundaries, totals = _cumulative_counts(column, labels)
        between = np.maximum(totals[:, :, None] - totals[:, None], 0)  # labels × end × start
        likelihood = n_log_n[between].sum(axis=0) - n_log_n[between.sum(axis=0)]
        ends = _best_partition(likelihood - penalty)
        for start, cut, end in zip(ends, ends[1:], ends[2:], strict=False):
            gain = likelihood[cut, start] + likelihood[end, cut] - likelihood[end, start]
            cuts.append(Cut(gain, number, values[boundaries[cut] - 1], values[boundaries[cut]]))
    return sorted(cuts, reverse=True)


def _cumulative_counts(
    column: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the column's distinct values, its boundaries, and the labels' counts below those.

    A boundary is a position among the values at which a part may begin. The counts have a row for
    each label, and a column for each boundary and one for the end.
    """
    values, counts = np.unique(column, return_counts=True)
    boundaries = np.arange(len(values))
    most = min(_MOST_BOUNDARIES, int(2 * len(column) ** 0.5))
    if len(values) > most:
        mass = np.sqrt(counts).cumsum()
        slots = (mass / mass[-1] * most - 1e-9).astype(int)
        boundaries = np.unique(slots, return_index=True)[1]
    next_boundary = values[boundaries].searchsorted(column, "right")
    width = len(boundaries) + 1
    totals = np.bincount(labels * width + next_boundary, minlength=(labels.max() + 1) * width)
    return values, boundaries, totals.reshape(-1, width).cumsum(axis=1)


def _best_partition(worth: np.ndarray) -> list[int]:
    """Return the boundaries, from first to last, that maximise the parts' worth[end, start]."""
    best = np.zeros(len(worth))
    previous = [0] * len(worth)
    for end in range(1, len(worth)):
        options = best[:end] + worth[end, :end]
        previous[end] = int(options.argmax())
        best[end] = options[previous[end]]
    ends = [len(worth) - 1]
    while ends[-1]:
        ends.append(previous[ends[-1]])
    return ends[::-1]
