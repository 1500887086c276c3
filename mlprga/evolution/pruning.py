"""Rules for dropping a candidate that is clearly losing after its first folds or epochs.

The searches judge by folds, and the tuner by folds and by epochs.
"""

from collections.abc import Sequence
from math import inf, isfinite
from statistics import fmean, median
from typing import NamedTuple

N_RIVALS = 5  # that must all beat a candidate on its first folds

# The rule for epochs was chosen on the curves of real networks, where stopping any sooner lost the
# winner in most searches.
FEWEST_CURVES = 4  # finished curves, before any network is judged
_N_CURVES_AHEAD = 3  # the best of those, which must all be ahead of it
_FIRST_EPOCH = 3  # no network is judged before this epoch,
_FIRST_SHARE = 0.12  # nor before this share of the usual number of epochs


class Rival(NamedTuple):
    """One of the best candidates that were scored on every fold. Higher is better."""

    early_score: float  # on the first folds
    score: float


def most_early_folds(n_folds: int) -> int:
    """Return how many folds, at most, a candidate is scored on before it may be dropped."""
    return n_folds * 2 // 5


def estimate_if_losing(early_score: float, rivals: Sequence[Rival]) -> float | None:
    """Estimate a losing candidate's score on all folds; return None if it is not losing.

    It is losing if there are `N_RIVALS` rivals, and all beat it on the first folds. The estimate
    assumes that the other folds would change its score as they changed the rivals'.
    """
    if len(rivals) < N_RIVALS or any(early_score >= rival.early_score for rival in rivals):
        return None
    return early_score + fmean(rival.score - rival.early_score for rival in rivals)


def is_falling_behind(
    curve: Sequence[float], n_epochs: int, rivals: Sequence[Sequence[float]]
) -> bool:
    """Return whether to stop a network that may run for `n_epochs`.

    `curve` is its loss after each epoch so far, and `rivals` are the curves of earlier networks
    that nobody stopped. Each of the best of them must have been ahead at this epoch. That alone
    would stop the slow starters, which often win in the end. So it must also be unable to catch
    the best, even if it kept up its pace to the last epoch; and learning curves flatten.
    """
    epoch = len(curve)
    if len(rivals) < FEWEST_CURVES or epoch >= n_epochs:
        return False
    if epoch < max(_FIRST_EPOCH, _FIRST_SHARE * min(n_epochs, median(map(len, rivals)))):
        return False
    best = sorted(rivals, key=_least)[:_N_CURVES_AHEAD]
    now = _least(curve)
    at_half = _least(curve[: epoch // 2])
    pace = (at_half - now) / (epoch - epoch // 2) if now < at_half else 0
    at_end = now - pace * (n_epochs - epoch)
    return at_end > _least(best[0]) and all(_least(rival[:epoch]) < now for rival in best)


def expected_gain(epoch: int, rivals: Sequence[Sequence[float]]) -> float:
    """Return by how much the rivals' curves fell after this epoch, on average."""
    gains = [_least(rival[:epoch]) - _least(rival) for rival in rivals]
    return fmean(list(filter(isfinite, gains)) or [0])


def _least(losses: Sequence[float]) -> float:
    return min(filter(isfinite, losses), default=inf)
