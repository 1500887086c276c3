"""KerasTuner's loop over trials, with several under way at once where they train in the background."""

import sys
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import FrameType
from typing import Any

import keras
import keras_tuner as kt
from keras_tuner.src.engine import tuner_utils

from mlprga.tuner.calls import Call, only_hands_back
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.fits import Fits
from mlprga.tuner.records import Record, Records
from mlprga.tuner.runner import OutOfTime, Runner
from mlprga.tuner.trial_run import TrialRun

# A trial is proposed without the results of those that are under way. That costs little once many are known, so
# their number grows with the search. It never depends on the cores, or the results would.
_FIRST_AT_ONCE, _FEWEST_AT_ONCE, _MOST_AT_ONCE, _TRIALS_FOR_EACH = 4, 2, 32, 12


def n_at_once(n_started: int, population_size: int) -> int:
    if n_started < population_size:  # the first population learns from no results
        return _FIRST_AT_ONCE
    return min(max(n_started // _TRIALS_FOR_EACH, _FEWEST_AT_ONCE), _MOST_AT_ONCE)


@dataclass
class _OpenTrial:
    trial: Any
    tuner_id: str
    rivals: list[Record]
    runs: list[TrialRun] = field(default_factory=list)  # one, unless a subclass's `run_trial` calls ours more often
    returned: Any = None  # by `run_trial`; the run itself if that goes on in the background
    error: Exception | None = None


class TrialLoop:
    """One call of `search`. Trials end in the order in which they began, and all the user's code runs on this thread.

    `n_rivals` has, for each trial under way, how many records there were when it began. The tuner saves it, so that
    a trial which is run again after a kill is stopped just as it would have been.
    """

    def __init__(
        self, tuner: Any, runner: Runner, folds: Folds | None, n_rivals: dict[str, int], prunes: bool, overlaps: bool
    ) -> None:
        self._tuner, self._oracle, self._runner, self._folds = tuner, tuner.oracle, runner, folds
        self._n_rivals, self._prunes, self._overlaps = n_rivals, prunes, overlaps
        self._is_worker = tuner._is_worker()
        self._records, self._open = Records(tuner.project_dir), deque[_OpenTrial]()
        self._attempts, self._started = Counter[str](), time.monotonic()
        self._share_shown, self.last_error = 0.0, ""

    def run(self, call: Call) -> None:
        self._records.load(() if self._is_worker else self._oracle.results)
        try:
            while self._step(call):
                pass
        except OutOfTime:
            self._oracle.withdraw_running()
            self._n_rivals.clear()
            self._tuner.save()
        except BaseException:
            if not self._is_worker:
                self._oracle.requeue_running()
            raise
        self._show()

    def run_trial(self, trial: Any, call: Call, caller: FrameType) -> Any:
        """What `EvolutionTuner.run_trial` does. `caller` is this loop, or a subclass's own `run_trial`."""
        opened, folds = self._open[-1], self._folds and self._folds.suited_to(call)
        seed = f"{self._tuner.seed} {trial.trial_id} {self._attempts[trial.trial_id]} {len(opened.runs)}"
        start = partial(Fits(self._tuner, self._runner, trial, seed).start_on_fold, call, folds)
        rivals = [] if opened.runs else opened.rivals
        run = TrialRun(
            start,
            len(folds.splits) if folds else None,
            self._tuner.executions_per_trial,
            self._oracle.objective,
            rivals,
        )
        opened.runs.append(run)
        return (
            run if self._overlaps and run.is_in_background and only_hands_back(caller, self._frame) else run.results()
        )

    def _step(self, call: Call) -> bool:
        """Begin a trial, or end one. False once there is nothing left of either."""
        if self._open and not self._has_room():
            self._end(self._open.popleft())
            return True
        self._tuner.pre_create_trial()
        taken = {each.tuner_id for each in self._open}
        names = (f"{self._tuner.tuner_id}/{number}" if number else self._tuner.tuner_id for number in count())
        tuner_id = next(name for name in names if name not in taken)
        trial = self._oracle.create_trial(tuner_id)
        if trial.status == "RUNNING":
            self._begin(trial, tuner_id, call)
        elif self._open:
            self._end(self._open.popleft())
        else:
            return bool(trial.status != "STOPPED")
        return True

    def _has_room(self) -> bool:
        if not all(isinstance(each.returned, TrialRun) for each in self._open):
            return False
        n_started = len(self._oracle.results) + len(self._open)
        return len(self._open) < n_at_once(n_started, self._oracle.population_size)

    def _begin(self, trial: Any, tuner_id: str, call: Call) -> None:
        self._tuner.on_trial_begin(trial)
        if self._is_worker:
            self._records.load()
        records = list(self._records.by_trial.values())
        n_rivals = self._n_rivals.setdefault(trial.trial_id, len(records))
        self._open.append(opened := _OpenTrial(trial, tuner_id, records[:n_rivals] if self._prunes else []))
        self._frame = sys._getframe()
        try:
            opened.returned = self._tuner.run_trial(trial, *call.args, **call.options)
        except Exception as error:
            opened.error = error
        finally:
            del self._frame

    def _end(self, opened: _OpenTrial) -> None:
        trial = opened.trial
        self._tuner._try_run_and_update_trial(trial, partial(self._report, opened))
        self.last_error = trial.message or self.last_error
        self._attempts[trial.trial_id] += 1
        self._n_rivals.pop(trial.trial_id, None)
        self._tuner.on_trial_end(trial)
        self._show()

    def _report(self, opened: _OpenTrial) -> None:
        if opened.error:
            raise opened.error
        results = opened.returned.results() if isinstance(opened.returned, TrialRun) else opened.returned
        trial_id, objective = opened.trial.trial_id, self._oracle.objective
        if self._folds and not opened.runs:
            raise kt.errors.FatalValueError(NO_CV_IN_OWN_RUN_TRIAL)
        if self._oracle.get_trial(trial_id).metrics.exists(objective.name):
            return  # the user's `run_trial` has called `update_trial`, which KerasTuner still allows
        tuner_utils.validate_trial_results(results, objective, "Tuner.run_trial()")
        for result in results if isinstance(results, list) else [results]:
            if isinstance(result, keras.callbacks.History) and objective.name not in result.history:
                raise kt.errors.FatalValueError(
                    f"The trial did not report {objective.name!r}; it reported {list(result.history)}."
                )
        metrics, record = tuner_utils.convert_to_metrics_dict(results, objective), None
        if opened.runs:
            metrics, record = opened.runs[-1].conclude(metrics)
        self._oracle.update_trial(trial_id, metrics, step=tuner_utils.get_best_step(results, objective))
        if record and len(opened.runs) == 1:
            self._records.add(trial_id, record)

    def _show(self) -> None:
        oracle, progress = self._oracle, self._runner.progress
        if not self._runner.shows_bar:
            return
        results = oracle.results.values()
        status = f"{len(results)} trials"
        if n_stopped := sum(result.is_stopped for result in results):
            status += f" ({n_stopped} stopped early)"
        if oracle.has_score:
            status += f", best {oracle.objective.name} {oracle.get_best_trials()[0].score:.4g}"
        of_time = (time.monotonic() - self._started) / max(oracle.deadline - self._started, 1e-9)
        share = max(len(results) / (oracle.max_trials or float("inf")), of_time)
        self._runner.status = status
        progress.advance(share - self._share_shown, message=status)
        self._share_shown = share


NO_CV_IN_OWN_RUN_TRIAL = (
    "cv cannot apply, because this tuner's run_trial does not call super().run_trial(trial, *args, **kwargs), "
    "which cuts the folds. Call that, or move the training into HyperModel.fit, or leave out cv."
)
