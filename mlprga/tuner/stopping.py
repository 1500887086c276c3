"""A trial's chance of winning, by which it is stopped and taken up again."""

from collections.abc import Sequence
from math import inf, isfinite
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mlprga.evolution.learning_curves import FIRST_EPOCH, CurveForecaster, Forecast, least
from mlprga.evolution.pruning import most_early_folds
from mlprga.tuner.records import TrialRecord

N_RIVALS = 5  # the best whole trials, from which it is learnt how the folds differ
_N_CURVES = 3  # the best of those, from which curves are forecast. With fewer, nothing is judged.
_SPREAD_PER_DEVIATION = 0.7  # of a mean over the first fits from the mean over all


class TrialSoFar(NamedTuple):
    """How far a trial has come. A loss is the objective, signed so that lower is better."""

    fit_losses: Sequence[float]  # of its fits that have ended
    # If that is none yet: the curves of the first so far, and the epochs that it may run.
    curve: Sequence[float] = ()
    val_losses: Sequence[float] = ()
    n_epochs: int = 0


class StoppingRule:
    """Compares a trial with its `rivals`, which are the best whole trials, the best first.

    A trial is stopped when its chance of beating them all is under `least_chance`. It is judged
    in each epoch of its first fit, after that fit, and after its first few folds.
    """

    def __init__(self, rivals: Sequence[TrialRecord], least_chance: float = 0.0) -> None:
        self._rivals = rivals if len(rivals) >= _N_CURVES else []
        self._least_chance = least_chance
        best = self._rivals[:_N_CURVES]
        # A whole trial without a curve has had a second `fit`, which may yet rescue a loser.
        has_curves = bool(best) and all(each.curve for each in self._rivals)
        self._curves = CurveForecaster([each.curve for each in best]) if has_curves else None
        val_losses = [each.val_losses for each in best if each.val_losses]
        self._val_losses = CurveForecaster(val_losses) if val_losses else None
        self._best_val_loss = min(map(least, val_losses), default=inf)
        self._fit_losses = np.array([each.fit_losses for each in self._rivals])  # rivals × fits
        self._fold_noise = _residual_deviation(self._fit_losses)

    @property
    def usual_epochs(self) -> int:
        """The most epochs that a rival's first fit ran."""
        return max((len(each.curve) for each in self._rivals), default=0)

    def suits(self, n_fits: int) -> bool:
        """Whether the rivals had so many fits. A subclass's `run_trial` may vary that."""
        return all(len(each.fit_losses) == n_fits for each in self._rivals)

    def stage_ends(self, n_folds: int, n_executions: int) -> list[int]:
        """The numbers of fits after which a trial may end, in rising order."""
        ends = {n_folds * n_executions}
        if self._rivals:
            ends |= {1, n_executions * max(most_early_folds(n_folds), 1)}
        return sorted(ends)

    def should_stop(self, so_far: TrialSoFar) -> bool:
        return self.chance(so_far) < self._least_chance

    def chance(self, so_far: TrialSoFar) -> float:
        """The probability that the trial would win if it ran to its end; 1 if that is not known."""
        fit_losses, curve, val_losses, n_epochs = so_far
        can_judge_curve = self._curves and len(curve) >= FIRST_EPOCH
        if not self._rivals or not (fit_losses or can_judge_curve):
            return 1.0
        chance = self._forecast(so_far).chance_to_close(self._gap(so_far))
        # A slow starter's accuracy can stand still for long, while its loss falls.
        if (
            not fit_losses
            and len(set(curve[len(curve) // 2 :])) == 1
            and val_losses
            and self._val_losses
        ):
            gap = least(val_losses) - self._best_val_loss
            return max(chance, self._val_losses.forecast(val_losses, n_epochs).chance_to_close(gap))
        return chance

    def estimates(self, so_far: TrialSoFar) -> tuple[float, float]:
        """Estimate what a stopped trial would have reached, from how its rivals went on.

        Returns its loss over all fits, which is its score, and over all fits and epochs, which the
        oracle learns from. Both are worse than the best rival's: a stopped trial must not win.
        """
        best = self._rivals[0].loss
        gap = self._gap(so_far)
        just_behind = float(np.nextafter(np.float32(best), np.float32(inf)))
        expected = best + self._forecast(so_far).gap_left(gap)
        return max(best + gap, just_behind), max(expected, just_behind)

    def _gap(self, so_far: TrialSoFar) -> float:
        """How far the trial is behind the best, if its other fits differ as the rivals' did."""
        losses = so_far.fit_losses or [least(so_far.curve)]
        change = self._fit_losses.mean() - self._fit_losses[:, : len(losses)].mean()
        gap = fmean(losses) + float(change) - self._rivals[0].loss
        return gap if isfinite(gap) else inf

    def _forecast(self, so_far: TrialSoFar) -> Forecast:
        gain, spread = 0.0, 0.0
        if self._curves and not so_far.fit_losses:
            gain, spread = self._curves.forecast(so_far.curve, so_far.n_epochs)
        n_known = len(so_far.fit_losses) or 1
        deviation = self._fold_noise * (1 / n_known - 1 / self._fit_losses.shape[1]) ** 0.5
        return Forecast(gain, spread + _SPREAD_PER_DEVIATION * deviation)


def _residual_deviation(losses: np.ndarray) -> float:
    """The standard deviation of (trials × fits) losses that neither trial nor fold explains."""
    if losses.ndim < 2 or losses.shape[1] < 2:
        return 0.0
    residuals = losses - losses.mean(axis=0) - losses.mean(axis=1, keepdims=True) + losses.mean()
    n_free = (losses.shape[0] - 1) * (losses.shape[1] - 1)
    return float(np.sqrt(np.square(residuals).sum() / n_free))
