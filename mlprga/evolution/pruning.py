"""Dropping a candidate that is clearly losing after its first folds or epochs, for the searches and the tuner alike."""

from collections.abc import Sequence
from math import inf, isfinite
from statistics import fmean, median
from typing import NamedTuple

N_RIVALS = 5
# For epochs: chosen on the curves of real networks, where stopping any sooner lost the winner in most searches.
FEWEST_CURVES, _N_CURVES_AHEAD = 4, 3
_FIRST_EPOCH, _FIRST_SHARE = 3, 0.12  # before both, no network is judged


class Rival(NamedTuple):
    """One of the best candidates that were scored on every fold. Higher is better."""

    early_score: float  # on the first folds
    score: float


def most_early_folds(n_folds: int) -> int:
    """That a candidate is judged on."""
    return n_folds * 2 // 5


def estimate_if_losing(early_score: float, rivals: Sequence[Rival]) -> float | None:
    """None unless a full number of rivals all beat it. Then, its score carried over to all folds by what theirs did."""
    if len(rivals) < N_RIVALS or any(early_score >= rival.early_score for rival in rivals):
        return None
    return early_score + fmean(rival.score - rival.early_score for rival in rivals)


def is_falling_behind(
    curve: Sequence[float], n_epochs: int, rivals: Sequence[Sequence[float]]
) -> bool:
    """Whether to stop a network whose loss after each epoch so far is `curve`, of the `n_epochs` that it may run.

    `rivals` are the curves of earlier networks that nobody stopped. Each of the best of them must have been ahead at
    this epoch. That alone would stop the slow starters, which often win in the end. So it must also be unable to catch
    the best, even if it kept up its pace to the last epoch; and learning curves flatten.
    """
    epoch = len(curve)
    if len(rivals) < FEWEST_CURVES or epoch >= n_epochs:
        return False
    if epoch < max(_FIRST_EPOCH, _FIRST_SHARE * min(n_epochs, median(map(len, rivals)))):
        return False
    best, now, at_half = (
        sorted(rivals, key=_least)[:_N_CURVES_AHEAD],
        _least(curve),
        _least(curve[: epoch // 2]),
    )
    pace = (at_half - now) / (epoch - epoch // 2) if now < at_half else 0
    return all(_least(rival[:epoch]) < now for rival in best) and now - pace * (
        n_epochs - epoch
    ) > _least(best[0])


def expected_gain(epoch: int, rivals: Sequence[Sequence[float]]) -> float:
    """By how much they lowered their loss after this epoch."""
    return fmean(
        [gain for rival in rivals if isfinite(gain := _least(rival[:epoch]) - _least(rival))] or [0]
    )


def _least(losses: Sequence[float]) -> float:
    return min(filter(isfinite, losses), default=inf)
