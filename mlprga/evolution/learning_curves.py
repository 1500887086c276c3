"""Forecasting from a network's first epochs whether it will beat the best one so far.

Its final loss is taken to follow a logistic distribution. The constants were chosen on the
recorded curves of real searches, so that trials whose chance is under half a percent seldom win.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, isfinite
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import expit

Curve = Sequence[float]  # a loss after each epoch

FIRST_EPOCH = 3  # a curve has no pace and no bend before this

# The log odds of a network that is level with its rivals. The best of many has also been lucky.
_LOG_ODDS_IF_LEVEL = -1.5
# How much each of these adds to the scale of the distribution.
_SPREAD_PER_GAIN = 0.3  # a gain that is still to come
_SPREAD_PER_NOISE = 0.5  # the mean rise of a curve from one epoch to the next
_SLOWEST_DECAY = 0.999  # of a curve's pace, from one third of it to the next


class Forecast(NamedTuple):
    """By how much a loss is expected to fall yet, and the scale of the error in that."""

    gain: float
    spread: float

    def chance_to_close(self, gap: float) -> float:
        """Return the probability that the loss falls by more than `gap`."""
        if gap <= 0:
            return 1.0
        if not self.spread > 0 or not isfinite(gap):
            return 0.0
        return float(expit(_LOG_ODDS_IF_LEVEL - (gap - self.gain) / self.spread))

    def gap_left(self, gap: float) -> float:
        """Return the part of `gap` that is expected to remain. Some always does."""
        return gap * gap / (gap + self.gain) if gap > 0 else 0.0


class CurveForecaster:
    """Forecasts how a curve goes on, from its own course and from the whole curves of `rivals`."""

    def __init__(self, rivals: Sequence[Curve]) -> None:
        # After each epoch, the mean of what the rivals went on to gain.
        self._gains = np.zeros(max(map(len, rivals)))
        for rival in rivals:
            best_so_far = np.fmin.accumulate(rival)
            gains = np.nan_to_num(best_so_far - best_so_far[-1], nan=0, posinf=0)
            self._gains[: len(rival)] += gains / len(rivals)
        self._noise = fmean(map(_noise, rivals))

    def forecast(self, curve: Curve, n_epochs: int) -> Forecast:
        """Forecast the fall of a curve's lowest loss, by the end of `n_epochs`.

        It is expected to gain what the rivals did. The forecast is less sure if it is still falling
        fast, as a slow starter is, and if the curves are noisy, since one lucky epoch may win.
        """
        gain = float(self._gains[min(len(curve), len(self._gains)) - 1])
        spread = _SPREAD_PER_GAIN * (gain + _own_gain(curve, n_epochs))
        return Forecast(gain, spread + _SPREAD_PER_NOISE * (self._noise + _noise(curve)))


def least(curve: Curve) -> float:
    """Return the lowest finite loss, or infinity if there is none."""
    return min(filter(isfinite, curve), default=inf)


def _own_gain(curve: Curve, n_epochs: int) -> float:
    """Return what a curve would yet gain if its pace went on decaying as it lately has."""
    third = max(len(curve) // 3, 1)
    middle = least(curve[:-third])
    latest_gain = middle - least(curve)
    earlier_gain = least(curve[: -2 * third]) - middle
    if not 0 < latest_gain < inf:
        return 0.0
    decay = min(latest_gain / earlier_gain, _SLOWEST_DECAY) if earlier_gain > 0 else 0.0
    n_thirds_left = max(n_epochs - len(curve), 0) / third
    return latest_gain * decay * (1 - decay**n_thirds_left) / (1 - decay)


def _noise(curve: Curve) -> float:
    """Return the mean rise between epochs in a curve's later half, where a fall counts as 0."""
    later = [loss for loss in curve[max(len(curve) // 2 - 1, 0) :] if isfinite(loss)]
    rises = [max(after - before, 0) for before, after in pairwise(later)]
    return fmean(rises or [0])
