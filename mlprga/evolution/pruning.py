"""The rule for dropping a candidate that is clearly losing after its first folds."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

N_RIVALS = 5  # that must all beat a candidate on its first folds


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
