"""When a trial is stopped for losing to earlier ones, and what score it is then given."""

from collections.abc import Sequence
from math import isfinite
from statistics import fmean

import numpy as np

from mlprga.evolution import pruning
from mlprga.tuner.callbacks import LearningCurve
from mlprga.tuner.records import Curves, TrialRecord


class StoppingRule:
    """Compares one trial with its `rivals`, the records of the trials that ended before it began.

    A trial is judged twice: during its first fit, by the `LearningCurve` callback against
    `curves`, and after its first few folds, by `is_losing_on_folds`.
    """

    def __init__(self, rivals: Sequence[TrialRecord], n_folds: int, n_executions: int) -> None:
        self._n_fits = n_executions * n_folds
        self._n_early_fits = n_executions * max(pruning.most_early_folds(n_folds), 1)
        whole = [each for each in rivals if each.is_whole and len(each.fit_losses) == self._n_fits]
        self._best = sorted(whole, key=lambda each: each.loss)[: pruning.N_RIVALS]
        self.curves: list[Curves] = []
        # A whole trial without a curve has had a second `fit`, which may yet rescue a loser.
        if whole and all(each.curve for each in whole):
            self.curves = [Curves(each.curve, each.val_losses) for each in rivals if each.curve]

    def stage_ends(self) -> list[int]:
        """The numbers of fits after which the trial may end, in rising order."""
        ends = {self._n_fits}
        if len(self.curves) >= pruning.FEWEST_CURVES:
            ends.add(1)
        if len(self._best) == pruning.N_RIVALS:
            ends.add(self._n_early_fits)
        return sorted(ends)

    def is_losing_on_folds(self, losses: Sequence[float]) -> bool:
        """Whether to skip the remaining fits of a trial whose fits so far had these losses."""
        is_time_to_judge = len(losses) == self._n_early_fits < self._n_fits
        if not is_time_to_judge or not all(map(isfinite, losses)):
            return False
        rivals = [
            pruning.Rival(-fmean(each.fit_losses[: len(losses)]), -each.loss) for each in self._best
        ]
        return pruning.estimate_if_losing(-fmean(losses), rivals) is not None

    def estimates(self, loss: float, n_fits: int, curve: LearningCurve) -> tuple[float, float]:
        """Estimate what a stopped trial would have reached, from how its rivals went on.

        `loss` is its mean over `n_fits` fits, and `curve` is that of the first. Returns its loss
        over all fits, which is its score, and over all fits and epochs, which the oracle learns
        from. Both are worse than the best rival's, because a stopped trial must not win.
        """
        loss += fmean(each.loss - fmean(each.fit_losses[:n_fits]) for each in self._best)
        gain = pruning.expected_gain(len(curve.losses), [each.objective for each in self.curves])
        just_behind = float(np.nextafter(np.float32(self._best[0].loss), np.float32(np.inf)))
        return max(loss, just_behind), max(loss - gain * curve.has_stopped_it, just_behind)
