"""Starting a trial's fits, each with the callbacks that KerasTuner would give it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras_tuner as kt
from keras_tuner.src import utils
from keras_tuner.src.engine.tuner_utils import TunerCallback

from mlprga.tuner.callbacks import Checkpoint, LearningCurve
from mlprga.tuner.calls import Call
from mlprga.tuner.code_checks import has_own_fit, overridden
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.execution import Arguments, Execution
from mlprga.tuner.records import Curves
from mlprga.tuner.runner import Runner
from mlprga.tuner.watching import unwatched

_HOOKS = ("on_epoch_begin", "on_epoch_end", "on_batch_begin", "on_batch_end")


class Fits:
    def __init__(self, tuner: Any, runner: Runner, trial: Any, seed: str) -> None:
        self._tuner, self._runner, self._trial, self._seed = tuner, runner, trial, seed

    def start_on_fold(
        self, call: Call, folds: Folds | None, fold: int, number: int, rivals: Sequence[Curves]
    ) -> Execution:
        """`number` counts the executions of a fold, of which the best is saved."""
        tuner, trial_id = self._tuner, self._trial.trial_id
        if not number:
            self._checkpoint = Checkpoint(
                tuner.oracle.objective, tuner._get_checkpoint_fname(trial_id)
            )
        call, name = (
            (folds.call_for(fold, call), f"{number}_fold{fold}") if folds else (call, str(number))
        )
        execution = self.start(call, name, rivals, self._checkpoint)
        if execution.model is not None:
            utils.save_json(
                tuner._get_build_config_fname(trial_id), execution.model.get_build_config()
            )
        return execution

    def start(
        self,
        call: Call,
        name: str,
        rivals: Sequence[Curves] = (),
        checkpoint: Checkpoint | None = None,
        adjust: Callable[[Arguments], Arguments] = lambda arguments: arguments,
    ) -> Execution:
        """`name` tells its run from the trial's others in TensorBoard."""
        tuner, runner, trial = self._tuner, self._runner, self._trial
        runner.check_time()
        runner.collect_garbage()
        curve = LearningCurve(
            tuner.oracle.objective, rivals, call.options.get("epochs"), runner.tick
        )
        callbacks = tuner._deepcopy_callbacks(list(call.options.get("callbacks") or []))
        with unwatched(trial):
            tuner._configure_tensorboard_dir(callbacks, trial, name)
        callbacks += [TunerCallback(tuner, trial), curve, *([checkpoint] if checkpoint else [])]
        obstacles = [
            f"the tuner's own {hook}" for hook in _HOOKS if overridden(tuner, kt.Tuner, hook)
        ]
        execution = tuner._starting = Execution(runner, curve, checkpoint, obstacles, adjust)
        try:
            build_and_fit = partial(
                self._build_and_fit, execution, call.with_options(callbacks=callbacks)
            )
            execution.start(build_and_fit, f"{self._seed} {name}")
        finally:
            tuner._starting = None
        return execution

    def _build_and_fit(self, execution: Execution, call: Call) -> Any:
        """Only where the user's code takes no part in it may the fit go on in the background."""
        if has_own_fit(self._tuner):
            return self._tuner._build_and_fit_model(self._trial, *call.args, **call.options)
        self._tuner._try_build(self._trial.hyperparameters)
        return execution.begin_fit(call)
