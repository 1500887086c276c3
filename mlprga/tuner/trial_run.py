"""The fits of one trial, in stages, between which a loser is stopped."""

from collections.abc import Callable, Sequence
from math import inf, isclose, isfinite, nan
from statistics import fmean
from typing import Any

import keras
import keras_tuner as kt
import numpy as np

from mlprga.evolution import pruning
from mlprga.tuner.execution import Execution
from mlprga.tuner.records import Curves, Record
from mlprga.tuner.results import (
    COMPILED,
    EXPECTED,
    FOLD,
    N_EPOCHS,
    REPEAT,
    STOPPED,
    metrics_of,
    sign_of,
)

# Starts the fit of this fold and execution, which may be stopped for falling behind these curves.
StartFit = Callable[[int, int, Sequence[Curves]], Execution]
_TOLERANCE = 1e-5


class TrialRun:
    """Making one starts its first stage. `rivals` are earlier trials; without any, every fit runs to its end."""

    def __init__(
        self,
        start: StartFit,
        n_folds: int | None,
        n_executions: int,
        objective: kt.Objective,
        rivals: Sequence[Record],
    ) -> None:
        self._start, self._n_folds, self._n_executions, self._objective = (
            start,
            n_folds,
            n_executions,
            objective,
        )
        self._n_fits = n_executions * (n_folds or 1)
        self._n_early = n_executions * max(pruning.most_early_folds(n_folds or 1), 1)
        self._whole = sorted(
            (each for each in rivals if each.is_whole and len(each.fit_losses) == self._n_fits),
            key=lambda each: each.loss,
        )
        # A whole trial without a curve has had a second `fit`, which may yet rescue a loser.
        curves_tell = bool(self._whole) and all(each.curve for each in self._whole)
        self._curves = [
            Curves(each.curve, each.val_losses) for each in rivals if each.curve and curves_tell
        ]
        ends = {self._n_fits}
        if len(self._curves) >= pruning.FEWEST_CURVES:
            ends.add(1)
        if len(self._whole) >= pruning.N_RIVALS:
            ends.add(self._n_early)
        self._stage_ends = sorted(ends)
        self.executions: list[Execution] = []
        self._losses: list[float] = []
        self._is_stopped = False
        self._start_stage()

    @property
    def is_compiled(self) -> bool:
        return all(each.is_compiled for each in self.executions)

    def results(self) -> list[Any]:
        """Run the rest. As from KerasTuner's `run_trial`, what each fit returned."""
        while True:
            results = [each.result() for each in self.executions]
            self._losses += map(self._loss_of, results[len(self._losses) :])
            self._is_stopped = self.executions[0].curve.has_stopped_it or self._is_losing_on_folds()
            if self._is_stopped or not self._stage_ends or any(map(self._has_diverged, results)):
                break
            self._start_stage()
        if checkpoint := self.executions[-1].checkpoint:
            checkpoint.flush()
        return results

    def conclude(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], Record]:
        """Its metrics with our notes, and its record. It is a rival only if its score is the mean of its fits'."""
        sign, first, losses = sign_of(self._objective), self.executions[0].curve, self._losses
        loss = sign * float(metrics[self._objective.name])
        is_plain = isfinite(loss) and _are_close(loss, float(np.mean(losses)))
        if self._is_stopped and isfinite(loss):
            loss, expected = self._estimates(loss)
            metrics = metrics | {self._objective.name: sign * loss, EXPECTED: sign * expected}
        is_on_curve = (
            is_plain
            and first.is_one_curve
            and any(_are_close(losses[0], each) for each in first.losses)
        )
        curves = (
            (first.losses, first.val_losses)
            if is_on_curve and not first.has_stopped_it
            else ([], [])
        )
        record = Record(loss, losses, is_plain and not self._is_stopped, *curves, first.rates)
        return self._notes() | metrics, record

    def _estimates(self, loss: float) -> tuple[float, float]:
        """A stopped trial's loss carried over to all its fits, and then to all its epochs, by what others' did."""
        best, first = self._whole[: pruning.N_RIVALS], self.executions[0].curve
        loss += fmean(each.loss - fmean(each.fit_losses[: len(self._losses)]) for each in best)
        gain = pruning.expected_gain(len(first.losses), [each.objective for each in self._curves])
        behind = float(
            np.nextafter(np.float32(best[0].loss), np.float32(np.inf))
        )  # it lost, so it must not lead
        return max(loss, behind), max(loss - gain * first.has_stopped_it, behind)

    def _notes(self) -> dict[str, Any]:
        notes: dict[str, Any] = {COMPILED: self.is_compiled, STOPPED: self._is_stopped}
        curves = [each.curve for each in self.executions]
        if self.executions[-1].model is not None:
            notes["n_weights"] = self.executions[-1].n_weights
        if n_epochs := sum(curve.n_epochs_run for curve in curves):
            notes[N_EPOCHS] = n_epochs
        repeats = [curve.epochs_to_repeat() for curve in curves]
        if repeats[0] and len(set(map(len, repeats))) == 1:
            means = np.mean(repeats, axis=0).tolist()
            notes |= {"best_epoch": means[-1]} | {
                f"{REPEAT}{call}": mean for call, mean in enumerate(means)
            }
        if self._n_folds:
            starts = range(0, len(self._losses), self._n_executions)
            notes["n_folds"] = len(starts)
            for fold, at in enumerate(starts):
                notes[f"{FOLD}{fold}"] = sign_of(self._objective) * np.mean(
                    self._losses[at : at + self._n_executions]
                )
        return notes

    def _start_stage(self) -> None:
        for number in range(len(self.executions), self._stage_ends.pop(0)):
            execution = self._start(
                *divmod(number, self._n_executions), () if number else self._curves
            )
            self.executions.append(execution)
            if not execution.is_in_background and self._has_diverged(execution.result()):
                break

    def _is_losing_on_folds(self) -> bool:
        if (
            len(self._losses) != self._n_early
            or not self._stage_ends
            or not all(map(isfinite, self._losses))
        ):
            return False
        best = self._whole[: pruning.N_RIVALS]
        rivals = [
            pruning.Rival(-fmean(each.fit_losses[: self._n_early]), -each.loss) for each in best
        ]
        return pruning.estimate_if_losing(-fmean(self._losses), rivals) is not None

    def _has_diverged(self, result: Any) -> bool:
        return self._has_objective(result) and not isfinite(self._loss_of(result))

    def _has_objective(self, result: Any) -> bool:
        """Not so where a subclass's `run_trial` works it out from the histories."""
        return not isinstance(result, keras.callbacks.History) or self._objective.has_value(
            result.history
        )

    def _loss_of(self, result: Any) -> float:
        objective = self._objective
        if objective.name == "n_weights" and isinstance(result, keras.callbacks.History):
            # The weights that were saved are those of the last epoch, so that one must come out as the best.
            result.history["n_weights"] = [
                *[inf] * (len(result.epoch) - 1),
                self.executions[-1].n_weights,
            ]
        if not self._has_objective(result):
            return nan
        return (
            sign_of(objective) * metrics_of(result, objective, "HyperModel.fit()")[objective.name]
        )


def _are_close(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**2)
