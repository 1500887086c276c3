"""Running the fits of one trial, one for each fold and execution, and reporting on them."""

from collections.abc import Callable
from contextlib import suppress
from math import inf, isclose, isfinite, nan
from typing import Any

import keras
import numpy as np
from keras_tuner.src import utils
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.tuner.callbacks import BestEpochCheckpoint, BestWeights, LearningCurve
from mlprga.tuner.calls import FitCall
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.descriptions import describe_validation_rows
from mlprga.tuner.execution import Arguments, Execution, OwnCallbacks
from mlprga.tuner.held_out import KeptFit, write_fit
from mlprga.tuner.pausing import Pauser, state_path
from mlprga.tuner.records import EndedFit, Pause, TrialRecord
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
from mlprga.tuner.stopping import StoppingRule, TrialSoFar
from mlprga.tuner.watching import unwatched


def start_fit(
    tuner: Any,
    runner: Runner,
    trial: Any,
    call: FitCall,
    own: OwnCallbacks,
    *,
    name: str,
    seed: str,
    adjust: Callable[[Arguments], Arguments] = lambda arguments: arguments,
) -> Execution:
    """Build one model of a trial, and start to fit it with KerasTuner's callbacks and our `own`.

    `name` tells this fit from the trial's others, in TensorBoard and in the seed of its weights.
    `adjust` changes the arguments of `model.fit` after the user's code has set them. The result's
    `result()` waits for the fit.
    """
    runner.check_time()
    runner.collect_garbage()
    callbacks = tuner._deepcopy_callbacks(list(call.options.get("callbacks") or []))
    with unwatched(trial):
        tuner._configure_tensorboard_dir(callbacks, trial, name)
    callbacks.append(TunerCallback(tuner, trial))
    callbacks += [each for each in (own.curve, own.best, own.checkpoint) if each]
    call = call.with_options(callbacks=callbacks)
    obstacles = [f"the tuner's own {hook}" for hook in tuner._user_code.hooks_within_fit]
    execution = Execution(runner, own, obstacles, adjust)
    execution.start(lambda: tuner._build_and_start(execution, trial, call), f"{seed} {name}")
    return execution


class TrialRun:
    """The fits of one trial, numbered by fold and, within a fold, by execution.

    They run in stages. The fits of a stage may train side by side, and between stages the trial
    is stopped if the `rule` says so. Call `start_stage`, then `finish`, and then `report`.

    If it `may_pause`, a trial that is stopped keeps what it needs to go on. `earlier` is the record
    of such a trial, which this run then takes up.
    """

    def __init__(
        self,
        tuner: Any,
        runner: Runner,
        trial: Any,
        call: FitCall,
        *,
        folds: Folds | None,
        rule: StoppingRule,
        seed: str,
        may_pause: bool = False,
        earlier: TrialRecord | None = None,
    ) -> None:
        self._tuner = tuner
        self._runner = runner
        self._trial = trial
        self._call = tuner._budget.with_epochs(call)
        self._folds = folds
        self._rule = rule
        self._may_pause = may_pause
        self._earlier = earlier
        self._pause = (earlier and earlier.pause) or Pause(seed, [], [], 0, 0)
        self._objective = tuner.oracle.objective
        n_folds = len(folds.splits) if folds else 1
        self._n_fits = n_folds * tuner.executions_per_trial
        self._ended = list(self._pause.fits)
        ends = rule.stage_ends(n_folds, tuner.executions_per_trial)
        self._stage_ends = [end for end in ends if end > len(self._ended)]
        self._executions: dict[int, Execution] = {}  # those of this run, by their fits' numbers
        self._checkpoint: BestEpochCheckpoint | None = None  # of the latest fold
        self._stopped_at: TrialSoFar | None = None

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled engine has taken every fit so far."""
        fits: list[EndedFit | Execution] = [*self._ended, *self._executions.values()]
        return all(fit.is_compiled for fit in fits)

    def start_stage(self) -> None:
        """Start the next stage's fits. Those on the compiled engine go on in the background."""
        for number in range(len(self._ended), self._stage_ends.pop(0)):
            execution = self._start_fit(number)
            self._executions[number] = execution
            if not execution.is_in_background and self._has_diverged(execution):
                break

    def _start_fit(self, number: int) -> Execution:
        tuner = self._tuner
        fold, repeat = divmod(number, tuner.executions_per_trial)
        execution = start_fit(
            tuner,
            self._runner,
            self._trial,
            self._folds.call_for(fold, self._call) if self._folds else self._call,
            self._callbacks_for(number),
            name=f"{repeat}_fold{fold}" if self._folds else str(repeat),
            seed=self._pause.seed,
        )
        if execution.model is not None:
            build_config = execution.model.get_build_config()
            utils.save_json(tuner._get_build_config_fname(self._trial.trial_id), build_config)
        return execution

    def _callbacks_for(self, number: int) -> OwnCallbacks:
        tuner = self._tuner
        trial_id = self._trial.trial_id
        repeat = number % tuner.executions_per_trial
        if repeat == 0 or self._checkpoint is None:
            path = tuner._get_checkpoint_fname(trial_id)
            self._checkpoint = BestEpochCheckpoint(self._objective, path)
            if repeat:  # the file has the best of the fold's executions before the pause
                loss = min(fit.loss for fit in self._ended[number - repeat :])
                self._checkpoint.best_value = sign_of(self._objective) * loss
        logs = self._pause.logs
        curve = LearningCurve(
            self._objective,
            self._rule if number == 0 else StoppingRule([]),
            self._call.options.get("epochs"),
            self._runner.tick,
            fewest_epochs=2 * len(logs),  # so that a trial is taken up only a few times
        )
        pauser = None
        if number == 0 and self._may_pause:
            path = state_path(tuner.project_dir, trial_id)
            pauser = Pauser(curve, path, logs, tuner._user_code.may_change_data)
        return OwnCallbacks(curve, BestWeights(self._objective), self._checkpoint, pauser)

    def finish(self) -> list[Any]:
        """Run the remaining stages, and return a list of what each fit returned."""
        while True:
            for number, execution in self._executions.items():
                if number >= len(self._ended):
                    self._end_fit(number, execution)
            has_diverged = any(map(self._has_diverged, self._executions.values()))
            so_far = TrialSoFar([fit.loss for fit in self._ended])
            may_skip_fits = self._stage_ends and all(map(isfinite, so_far.fit_losses))
            if self._is_stopped_in_first_fit:
                self._stopped_at = self._executions[0].curve.so_far
            elif may_skip_fits and self._rule.should_stop(so_far):
                self._stopped_at = so_far
            if self._stopped_at or has_diverged or not self._stage_ends:
                assert self._checkpoint
                self._checkpoint.flush()
                return [fit.result for fit in self._ended]
            self.start_stage()

    @property
    def _is_stopped_in_first_fit(self) -> bool:
        return 0 in self._executions and self._executions[0].curve.has_stopped_it

    def _end_fit(self, number: int, execution: Execution) -> None:
        """Wait for a fit, and write what it needs to go on, or else what an ensemble needs."""
        result = execution.result()
        epochs = execution.curve.epochs_to_repeat()
        self._ended.append(
            EndedFit(result, self._loss_of(execution), epochs, execution.is_compiled)
        )
        if not execution.curve.has_stopped_it:
            write_fit(
                self._kept(execution), self._tuner.get_trial_dir(self._trial.trial_id), number
            )
        elif execution.pauser:
            execution.pauser.save()

    def _kept(self, execution: Execution) -> KeptFit:
        assert execution.best
        kept = KeptFit(execution.predicted, execution.best.weights if self._n_fits > 1 else None)
        if execution.arguments is None or not self._tuner._user_code.may_change_data:
            return kept
        kept = kept._replace(rows=describe_validation_rows(execution.arguments))
        if not execution.was_built_compiled:
            with suppress(Exception):  # a loss of the user's own may have no config
                kept = kept._replace(compile_config=execution.model.get_compile_config())
        return kept

    def report(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], TrialRecord]:
        """Complete the `metrics` that the trial returned, and make its record for later trials.

        The metrics gain the tuner's notes and, if the trial was stopped, an estimate in place of
        its score. It can be a rival only if the user's code left its score as the mean of its fits.
        """
        sign = sign_of(self._objective)
        losses = [fit.loss for fit in self._ended]
        loss = sign * float(metrics[self._objective.name])
        is_mean_of_fits = isfinite(loss) and _are_close(loss, float(np.mean(losses)))
        if self._stopped_at and isfinite(loss):
            loss, expected = self._rule.estimates(self._stopped_at)
            metrics = metrics | {self._objective.name: sign * loss, EXPECTED: sign * expected}
        record = TrialRecord(
            loss,
            losses,
            is_mean_of_fits and not self._stopped_at,
            *self._first_curves(is_mean_of_fits),
            pause=self._new_pause() if self._stopped_at and self._may_pause else None,
        )
        return self._notes() | metrics, record

    def _first_curves(self, is_mean_of_fits: bool) -> tuple[list[float], list[float], list[float]]:
        """A record's `curve`, `val_losses` and `rates`."""
        if 0 not in self._executions:
            assert self._earlier
            return self._earlier.curve, self._earlier.val_losses, self._earlier.rates
        curve = self._executions[0].curve
        has_score_on_it = any(_are_close(self._ended[0].loss, each) for each in curve.losses)
        if curve.has_stopped_it or (is_mean_of_fits and curve.is_one_curve and has_score_on_it):
            return curve.losses, curve.val_losses, curve.rates
        return [], [], curve.rates

    def _new_pause(self) -> Pause:
        if not self._is_stopped_in_first_fit:
            return Pause(self._pause.seed, self._ended, [], 0, self._n_epochs_run)
        curve = self._executions[0].curve
        logs = curve.logs[: len(curve.losses)]
        return Pause(self._pause.seed, [], logs, curve.n_epochs_planned, self._n_epochs_run)

    @property
    def _n_epochs_run(self) -> int:
        in_this_run = sum(each.curve.n_epochs_run for each in self._executions.values())
        return self._pause.n_epochs_run + in_this_run

    def _notes(self) -> dict[str, Any]:
        """What `history_` and `refit` need to know of the trial, in the form of metrics."""
        notes: dict[str, Any] = {COMPILED: self.is_compiled, STOPPED: bool(self._stopped_at)}
        last = self._executions[max(self._executions)]
        if last.model is not None:
            notes["n_weights"] = last.n_weights
        if n_epochs := self._n_epochs_run:
            notes[N_EPOCHS] = n_epochs
            notes[EPOCHS_PER_FIT] = n_epochs / self._n_fits
        epochs = [fit.epochs_to_repeat for fit in self._ended]
        if epochs[0] and len(set(map(len, epochs))) == 1:
            means = np.mean(epochs, axis=0).tolist()
            notes["best_epoch"] = means[-1]
            notes |= {f"{EPOCHS_TO_REPEAT}{call}": mean for call, mean in enumerate(means)}
        if self._folds:
            size = self._tuner.executions_per_trial
            by_fold = [self._ended[at : at + size] for at in range(0, len(self._ended), size)]
            notes["n_folds"] = len(by_fold)
            for fold, fits in enumerate(by_fold):
                loss = np.mean([fit.loss for fit in fits])
                notes[f"{FOLD}{fold}"] = sign_of(self._objective) * loss
        return notes

    def _has_diverged(self, execution: Execution) -> bool:
        return self._has_objective(execution.result()) and not isfinite(self._loss_of(execution))

    def _has_objective(self, result: Any) -> bool:
        """Whether a fit's result holds the objective, which a subclass may work out later."""
        is_history = isinstance(result, keras.callbacks.History)
        return not is_history or self._objective.has_value(result.history)

    def _loss_of(self, execution: Execution) -> float:
        """The objective in a fit's result, signed so that lower is better. NaN if it is absent."""
        objective = self._objective
        result = execution.result()
        if objective.name == "n_weights" and isinstance(result, keras.callbacks.History):
            # The saved weights are those of the last epoch, so that one must come out as the best.
            earlier = [inf] * (len(result.epoch) - 1)
            result.history["n_weights"] = [*earlier, execution.n_weights]
        if not self._has_objective(result):
            return nan
        metrics = metrics_of(result, objective, "HyperModel.fit()")
        return sign_of(objective) * metrics[objective.name]


def _are_close(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=1e-5, abs_tol=1e-10)
