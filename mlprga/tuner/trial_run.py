"""Running the fits of one trial, one for each fold and execution, and reporting on them."""

from collections.abc import Callable, Sequence
from math import inf, isclose, isfinite, nan
from typing import Any

import keras
import numpy as np
from keras_tuner.src import utils
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.tuner.callbacks import BestEpochCheckpoint, LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.execution import Arguments, Execution
from mlprga.tuner.records import Curves, TrialRecord
from mlprga.tuner.results import (
    COMPILED,
    EPOCHS_PER_FIT,
    EPOCHS_TO_REPEAT,
    EXPECTED,
    FOLD,
    N_EPOCHS,
    STOPPED,
    metrics_of,
    sign_of,
)
from mlprga.tuner.runner import Runner
from mlprga.tuner.stopping import StoppingRule
from mlprga.tuner.watching import unwatched


def start_fit(
    tuner: Any,
    runner: Runner,
    trial: Any,
    call: FitCall,
    *,
    name: str,
    seed: str,
    rivals: Sequence[Curves] = (),
    checkpoint: BestEpochCheckpoint | None = None,
    adjust: Callable[[Arguments], Arguments] = lambda arguments: arguments,
) -> Execution:
    """Build one model of a trial, and start to fit it with the callbacks that KerasTuner would add.

    `name` tells this fit from the trial's others, in TensorBoard and in the seed of its weights.
    The fit is stopped if it falls behind the curves in `rivals`. `adjust` changes the arguments
    of `model.fit` after the user's code has set them. The result's `result()` waits for the fit.
    """
    runner.check_time()
    runner.collect_garbage()
    curve = LearningCurve(tuner.oracle.objective, rivals, call.options.get("epochs"), runner.tick)
    callbacks = tuner._deepcopy_callbacks(list(call.options.get("callbacks") or []))
    with unwatched(trial):
        tuner._configure_tensorboard_dir(callbacks, trial, name)
    callbacks += [TunerCallback(tuner, trial), curve]
    if checkpoint:
        callbacks.append(checkpoint)
    call = call.with_options(callbacks=callbacks)
    obstacles = [f"the tuner's own {hook}" for hook in tuner._user_code.hooks_within_fit]
    execution = Execution(runner, curve, checkpoint, obstacles, adjust)
    execution.start(lambda: tuner._build_and_start(execution, trial, call), f"{seed} {name}")
    return execution


class TrialRun:
    """The fits of one trial, numbered by fold and, within a fold, by execution.

    They run in stages. The fits of a stage may train side by side, and between stages the trial
    is stopped if it is losing to its `rivals`. Without rivals, there is one stage. Call
    `start_stage`, then `finish`, and then `report`.
    """

    _checkpoint: BestEpochCheckpoint  # keeps the best epoch among the executions of the latest fold

    def __init__(
        self,
        tuner: Any,
        runner: Runner,
        trial: Any,
        call: FitCall,
        *,
        folds: Folds | None,
        rivals: Sequence[TrialRecord],
        seed: str,
    ) -> None:
        self._tuner = tuner
        self._runner = runner
        self._trial = trial
        self._call = tuner._budget.with_epochs(call)
        self._folds = folds
        self._seed = seed
        self._objective = tuner.oracle.objective
        n_folds = len(folds.splits) if folds else 1
        self._n_fits = n_folds * tuner.executions_per_trial
        self._rule = StoppingRule(rivals, n_folds, tuner.executions_per_trial)
        self._stage_ends = self._rule.stage_ends()
        self._executions: list[Execution] = []
        self._losses: list[float] = []  # of the fits that have ended
        self._is_stopped = False

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled engine has taken every fit so far."""
        return all(each.is_compiled for each in self._executions)

    def start_stage(self) -> None:
        """Start the next stage's fits. Those on the compiled engine go on in the background."""
        for number in range(len(self._executions), self._stage_ends.pop(0)):
            execution = self._start_fit(number)
            self._executions.append(execution)
            if not execution.is_in_background and self._has_diverged(execution.result()):
                break

    def _start_fit(self, number: int) -> Execution:
        tuner = self._tuner
        trial_id = self._trial.trial_id
        fold, repeat = divmod(number, tuner.executions_per_trial)
        if repeat == 0:
            self._checkpoint = BestEpochCheckpoint(
                self._objective, tuner._get_checkpoint_fname(trial_id)
            )
        execution = start_fit(
            tuner,
            self._runner,
            self._trial,
            self._folds.call_for(fold, self._call) if self._folds else self._call,
            name=f"{repeat}_fold{fold}" if self._folds else str(repeat),
            seed=self._seed,
            rivals=self._rule.curves if number == 0 else (),
            checkpoint=self._checkpoint,
        )
        if execution.model is not None:
            build_config = execution.model.get_build_config()
            utils.save_json(tuner._get_build_config_fname(trial_id), build_config)
        return execution

    def finish(self) -> list[Any]:
        """Run the remaining stages, and return a list of what each fit returned."""
        while True:
            results = [each.result() for each in self._executions]
            self._losses += map(self._loss_of, results[len(self._losses) :])
            is_behind = self._executions[0].curve.has_stopped_it
            self._is_stopped = is_behind or self._rule.is_losing_on_folds(self._losses)
            if self._is_stopped or not self._stage_ends or any(map(self._has_diverged, results)):
                self._checkpoint.flush()
                return results
            self.start_stage()

    def report(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], TrialRecord]:
        """Complete the `metrics` that the trial returned, and make its record for later trials.

        The metrics gain the tuner's notes and, if the trial was stopped, an estimate in place of
        its score. It can be a rival only if the user's code left its score as the mean of its fits.
        """
        sign = sign_of(self._objective)
        curve = self._executions[0].curve
        loss = sign * float(metrics[self._objective.name])
        is_mean_of_fits = isfinite(loss) and _are_close(loss, float(np.mean(self._losses)))
        if self._is_stopped and isfinite(loss):
            loss, expected = self._rule.estimates(loss, len(self._losses), curve)
            metrics = metrics | {self._objective.name: sign * loss, EXPECTED: sign * expected}
        has_usable_curve = (
            is_mean_of_fits
            and curve.is_one_curve
            and not curve.has_stopped_it
            and any(_are_close(self._losses[0], each) for each in curve.losses)
        )
        record = TrialRecord(
            loss=loss,
            fit_losses=self._losses,
            is_whole=is_mean_of_fits and not self._is_stopped,
            curve=curve.losses if has_usable_curve else [],
            val_losses=curve.val_losses if has_usable_curve else [],
            rates=curve.rates,
        )
        return self._notes() | metrics, record

    def _notes(self) -> dict[str, Any]:
        """What `history_` and `refit` need to know of the trial, in the form of metrics."""
        notes: dict[str, Any] = {COMPILED: self.is_compiled, STOPPED: self._is_stopped}
        if self._executions[-1].model is not None:
            notes["n_weights"] = self._executions[-1].n_weights
        if n_epochs := sum(each.curve.n_epochs_run for each in self._executions):
            notes[N_EPOCHS] = n_epochs
            notes[EPOCHS_PER_FIT] = n_epochs / self._n_fits
        # For each fit, the epochs of each call of `model.fit`: the user's code may make several.
        epochs = [each.curve.epochs_to_repeat() for each in self._executions]
        if epochs[0] and len(set(map(len, epochs))) == 1:
            means = np.mean(epochs, axis=0).tolist()
            notes["best_epoch"] = means[-1]
            notes |= {f"{EPOCHS_TO_REPEAT}{call}": mean for call, mean in enumerate(means)}
        if self._folds:
            size = self._tuner.executions_per_trial
            by_fold = [self._losses[at : at + size] for at in range(0, len(self._losses), size)]
            notes["n_folds"] = len(by_fold)
            for fold, losses in enumerate(by_fold):
                notes[f"{FOLD}{fold}"] = sign_of(self._objective) * np.mean(losses)
        return notes

    def _has_diverged(self, result: Any) -> bool:
        return self._has_objective(result) and not isfinite(self._loss_of(result))

    def _has_objective(self, result: Any) -> bool:
        """Whether a fit's result holds the objective, which a subclass may work out later."""
        is_history = isinstance(result, keras.callbacks.History)
        return not is_history or self._objective.has_value(result.history)

    def _loss_of(self, result: Any) -> float:
        """The objective in a fit's result, signed so that lower is better. NaN if it is absent."""
        objective = self._objective
        if objective.name == "n_weights" and isinstance(result, keras.callbacks.History):
            # The saved weights are those of the last epoch, so that one must come out as the best.
            earlier = [inf] * (len(result.epoch) - 1)
            result.history["n_weights"] = [*earlier, self._executions[-1].n_weights]
        if not self._has_objective(result):
            return nan
        metrics = metrics_of(result, objective, "HyperModel.fit()")
        return sign_of(objective) * metrics[objective.name]


def _are_close(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=1e-5, abs_tol=1e-10)
