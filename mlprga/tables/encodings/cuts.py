"""Where along a column the classes change sharply: the thresholds that a tree would find, and a smooth layer cannot.

The column is divided so as to maximise the labels' likelihood less a price for each part, by the dynamic
programme of Jackson et al. (2005), "An algorithm for optimal partitioning of data on an interval".
Unlike splitting greedily, that also finds one odd value between ordinary ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

_PRICE = 4.5  # in log-likelihood, with two classes; a column of noise then seldom gets a cut
_MOST_PLACES = 256
_MOST_LABELS = 16
_VALUE_LABELS = 4


class Cut(NamedTuple):
    """Between two neighbouring values of a column. `gain` is the log-likelihood that would be lost without it."""

    gain: float
    column: int
    below: float
    above: float


def coarse_labels(targets: np.ndarray, has_classes: bool) -> np.ndarray:
    """Few enough to count in every stretch of a column: the commonest classes and the rest, or quartiles."""
    if not has_classes:
        return np.quantile(targets, np.arange(1, _VALUE_LABELS) / _VALUE_LABELS).searchsorted(
            targets
        )
    ranks = np.argsort(np.argsort(-np.bincount(targets), kind="stable"))
    return np.minimum(ranks[targets], _MOST_LABELS - 1)


def find_cuts(columns: dict[int, np.ndarray], labels: np.ndarray) -> list[Cut]:
    """Of columns without gaps, the most telling first."""
    counts = np.arange(len(labels) + 1)
    n_log_n, price = xlogy(counts, counts), _PRICE * max(labels.max(), 1) ** 0.7
    cuts = []
    for number, column in columns.items():
        values, places, totals = _tally(column, labels)
        between = np.maximum(totals[:, :, None] - totals[:, None], 0)  # labels × end × start
        likelihood = n_log_n[between].sum(axis=0) - n_log_n[between.sum(axis=0)]
        ends = _best_division(likelihood - price)
        for start, at, end in zip(ends, ends[1:], ends[2:], strict=False):
            gain = likelihood[at, start] + likelihood[end, at] - likelihood[end, start]
            cuts.append(Cut(gain, number, values[places[at] - 1], values[places[at]]))
    return sorted(cuts, reverse=True)


def _tally(column: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values; the places among them where a part may begin or end; and each label's count before those."""
    values, counts = np.unique(column, return_counts=True)
    places, most = np.arange(len(values)), min(_MOST_PLACES, int(2 * len(column) ** 0.5))
    if len(values) > most:
        mass = np.sqrt(counts).cumsum()
        places = np.unique((mass / mass[-1] * most - 1e-9).astype(int), return_index=True)[1]
    stretches, size = values[places].searchsorted(column, "right"), len(places) + 1
    totals = np.bincount(labels * size + stretches, minlength=(labels.max() + 1) * size)
    return values, places, totals.reshape(-1, size).cumsum(axis=1)


def _best_division(worth: np.ndarray) -> list[int]:
    """The places from first to last that maximise the sum of worth[end, start] over neighbours."""
    best, previous = np.zeros(len(worth)), [0] * len(worth)
    for end in range(1, len(worth)):
        options = best[:end] + worth[end, :end]
        previous[end] = int(options.argmax())
        best[end] = options[previous[end]]
    ends = [len(worth) - 1]
    while ends[-1]:
        ends.append(previous[ends[-1]])
    return ends[::-1]
