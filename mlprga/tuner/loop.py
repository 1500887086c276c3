"""The loop over trials: ask the oracle for one, run it, and tell the oracle how it did."""

from collections import Counter, deque
from itertools import count
from typing import Any, NamedTuple

import keras_tuner as kt
from keras_tuner.src.engine import tuner_utils

from mlprga.tuner.calls import FitCall
from mlprga.tuner.cross_validation import NO_CV_IN_OWN_RUN_TRIAL, Folds
from mlprga.tuner.records import Rivals, TrialRecord
from mlprga.tuner.results import metrics_of
from mlprga.tuner.runner import OutOfTime, Runner
from mlprga.tuner.trial_run import TrialRun

# How many trials may be open at once: in the first population, and after it.
_OPEN_AT_FIRST = 4
_FEWEST_OPEN = 2
_MOST_OPEN = 32
_STARTED_PER_OPEN = 12


class _OpenTrial(NamedTuple):
    """A trial that the oracle has handed out, and whose score it has not yet been told."""

    trial: Any
    tuner_id: str
    rivals: list[TrialRecord]  # the earlier trials that it may be stopped for losing to
    runs: list[TrialRun]  # one, unless a subclass's `run_trial` calls ours more or less often
    error: Exception | None = None  # raised in starting it early, and kept until its turn


class TrialLoop:
    """Runs the trials of one call of `search`, whose arguments are `call`.

    Trials end in the order in which they began, and all the user's code runs on this thread. If
    none of that code stands between the tuner and `fit`, trials overlap: some train on the
    compiled engine's threads while the next ones are built.
    """

    def __init__(
        self, tuner: Any, runner: Runner, call: FitCall, folds: Folds | None, rivals: Rivals
    ) -> None:
        self._tuner = tuner
        self._oracle = tuner.oracle
        self._runner = runner
        self._call = call
        self._folds = folds
        self._rivals = rivals
        self._is_worker = tuner._is_worker()
        self._open = deque[_OpenTrial]()
        self._attempts = Counter[str]()
        self._last_error = ""

    def run(self) -> None:
        """Begin trials while there is room, and end the oldest when there is none."""
        self._rivals.begin_search(
            self._tuner.project_dir, () if self._is_worker else self._oracle.results
        )
        try:
            while True:
                status = self._begin_trial() if self._has_room() else "IDLE"
                if self._open and status != "RUNNING":
                    self._end_oldest_trial()
                elif status == "STOPPED":
                    break
        except OutOfTime:
            self._oracle.withdraw_running()
            self._rivals.forget_running()
            self._tuner.save()
        except BaseException:
            if not self._is_worker:
                self._oracle.requeue_running()
            raise
        self._show_progress()
        # A trial's error does not reach the chief, so a worker reports its own.
        may_all_have_failed = self._is_worker and self._last_error
        if may_all_have_failed and self._oracle.get_best_trials()[0].status != "COMPLETED":
            raise RuntimeError(
                f"No trial has succeeded. This worker's last error:\n{self._last_error}"
            )

    def _begin_trial(self) -> str:
        """Ask the oracle for a trial, and start its fits at once if trials overlap.

        Returns the oracle's answer: "RUNNING" if it gave a trial, "IDLE" if it may have one
        later, or "STOPPED".
        """
        self._tuner.pre_create_trial()
        tuner_id = self._free_tuner_id()
        trial = self._oracle.create_trial(tuner_id)
        if trial.status != "RUNNING":
            return str(trial.status)
        self._tuner.on_trial_begin(trial)
        if self._is_worker:
            self._rivals.read_other_workers()
        opened = _OpenTrial(trial, tuner_id, self._rivals.of(trial.trial_id), runs=[])
        if self._runner.trials_overlap:
            try:
                self._start_run(opened, self._call)
            except Exception as error:
                opened = opened._replace(error=error)
        self._open.append(opened)
        return "RUNNING"

    def _end_oldest_trial(self) -> None:
        """Run the oldest open trial to its end. KerasTuner turns an error into its status."""
        trial = self._open[0].trial
        self._tuner._try_run_and_update_trial(trial, self._run_and_report)
        self._open.popleft()
        self._last_error = trial.message or self._last_error
        self._attempts[trial.trial_id] += 1
        self._rivals.forget(trial.trial_id)
        self._tuner.on_trial_end(trial)
        self._show_progress()

    def _run_and_report(self) -> None:
        """Get the results of the oldest open trial, and give the oracle its metrics."""
        opened = self._open[0]
        if opened.error:
            raise opened.error
        if self._runner.trials_overlap:
            results = opened.runs[0].finish()
        else:  # through the user's `run_trial`, if there is one, to `run_fits` below
            results = self._tuner.run_trial(opened.trial, *self._call.args, **self._call.options)
        if self._folds and not opened.runs:
            raise kt.errors.FatalValueError(NO_CV_IN_OWN_RUN_TRIAL)
        trial_id = opened.trial.trial_id
        objective = self._oracle.objective
        if self._oracle.get_trial(trial_id).metrics.exists(objective.name):
            return  # the user's `run_trial` called `update_trial`, which KerasTuner still allows
        metrics = metrics_of(results, objective, "Tuner.run_trial()")
        if opened.runs:
            metrics, record = opened.runs[-1].report(metrics)
        best_step = tuner_utils.get_best_step(results, objective)
        self._oracle.update_trial(trial_id, metrics, step=best_step)
        if len(opened.runs) == 1:
            self._rivals.add(trial_id, record)

    def run_fits(self, call: FitCall) -> list[Any]:
        """Do the work of `EvolutionTuner.run_trial`: run the open trial's fits to their end."""
        return self._start_run(self._open[0], call).finish()

    def _start_run(self, opened: _OpenTrial, call: FitCall) -> TrialRun:
        trial_id = opened.trial.trial_id
        run = TrialRun(
            self._tuner,
            self._runner,
            opened.trial,
            call,
            folds=self._folds and self._folds.suited_to(call),
            rivals=[] if opened.runs else opened.rivals,
            seed=f"{self._tuner.seed} {trial_id} {self._attempts[trial_id]} {len(opened.runs)}",
        )
        run.start_stage()
        opened.runs.append(run)
        return run

    def _has_room(self) -> bool:
        """Whether another trial may begin.

        Keras trains on this thread, so nothing begins beside a trial of Keras's. On the compiled
        engine, a trial is proposed without the results of those that are under way. That costs
        little once many results are known, so more may be under way as the search grows. The
        limit depends on neither the cores nor `verbose`, or the search's results would.
        """
        if not self._open:
            return True
        if not all(each.runs and each.runs[0].is_compiled for each in self._open):
            return False
        n_started = len(self._oracle.results) + len(self._open)
        if n_started < self._oracle.population_size:  # these learn from no results anyway
            return len(self._open) < _OPEN_AT_FIRST
        return len(self._open) < min(max(n_started // _STARTED_PER_OPEN, _FEWEST_OPEN), _MOST_OPEN)

    def _free_tuner_id(self) -> str:
        """An id that has no open trial, since the oracle gives each id one trial at a time."""
        own = self._tuner.tuner_id
        taken = {each.tuner_id for each in self._open}
        names = (f"{own}/{number}" if number else own for number in count())
        return next(name for name in names if name not in taken)

    def _show_progress(self) -> None:
        if not self._runner.shows_bar:
            return
        oracle = self._oracle
        status = f"{len(oracle.results)} trials"
        if n_stopped := sum(result.is_stopped for result in oracle.results.values()):
            status += f" ({n_stopped} stopped early)"
        if oracle.has_score:
            status += f", best {oracle.objective.name} {oracle.get_best_trials()[0].score:.4g}"
        self._runner.show_progress(oracle.share_done, status)
