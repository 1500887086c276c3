"""Dropping a candidate that is clearly losing after its first folds, for the searches and the tuner alike."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

N_RIVALS = 5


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
