"""The loop over trials: ask the oracle for one, run it, and tell the oracle how it did."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import keras_tuner as kt
from keras_tuner.src.engine import tuner_utils

from mlprga.tuner.calls import Call
from mlprga.tuner.cross_validation import Folds
from mlprga.tuner.fits import Fits
from mlprga.tuner.records import Record, Records
from mlprga.tuner.results import metrics_of
from mlprga.tuner.runner import OutOfTime, Runner
from mlprga.tuner.trial_run import TrialRun

# A trial is proposed without the results of those that are under way. That costs little once many are known, so
# their number grows with the search. It depends on neither the cores nor `verbose`, or the results would.
_FIRST_AT_ONCE, _FEWEST_AT_ONCE, _MOST_AT_ONCE, _TRIALS_FOR_EACH = 4, 2, 32, 12
NO_CV_IN_OWN_RUN_TRIAL = (
    "cv cannot apply, because this tuner's run_trial does not call super().run_trial(trial, *args, **kwargs), "
    "which cuts the folds. Call that, or move the training into HyperModel.fit, or leave out cv."
)


def n_at_once(n_started: int, population_size: int) -> int:
    """How many trials may be under way together."""
    if n_started < population_size:  # the first population learns from no results
        return _FIRST_AT_ONCE
    return min(max(n_started // _TRIALS_FOR_EACH, _FEWEST_AT_ONCE), _MOST_AT_ONCE)


@dataclass
class _OpenTrial:
    """One that has been asked for, and not yet told."""

    trial: Any
    tuner_id: str
    rivals: list[Record]
    runs: list[TrialRun] = field(
        default_factory=list
    )  # one, unless a subclass's `run_trial` calls ours more often
    error: Exception | None = None  # from starting it ahead of its turn

    @property
    def is_on_the_engine(self) -> bool:
        return bool(self.runs) and self.runs[0].is_compiled


class TrialLoop:
    """One call of `search`. Trials end in the order in which they began, and all the user's code runs on this thread.

    With `overlaps`, none of the user's code stands between the tuner and `fit`, so a trial can train on the compiled
    engine while the next ones are built.

    `n_rivals` has, for each trial under way, how many records there were when it began. The tuner saves it, so that
    a trial which is run again after a kill is stopped just as it would have been.
    """

    def __init__(
        self,
        tuner: Any,
        runner: Runner,
        folds: Folds | None,
        n_rivals: dict[str, int],
        prunes: bool,
        overlaps: bool,
    ) -> None:
        self._tuner = tuner
        self._oracle = tuner.oracle
        self._runner = runner
        self._folds = folds
        self._n_rivals = n_rivals
        self._prunes = prunes
        self._overlaps = overlaps
        self._is_worker = tuner._is_worker()
        self._records = Records(tuner.project_dir)
        self._open = deque[_OpenTrial]()
        self._attempts = Counter[str]()
        self._started = time.monotonic()
        self._share_shown = 0.0
        self.last_error = ""

    def run(self, call: Call) -> None:
        self._records.load(() if self._is_worker else self._oracle.results)
        try:
            self._run_trials(call)
        except OutOfTime:
            self._oracle.withdraw_running()
            self._n_rivals.clear()
            self._tuner.save()
        except BaseException:
            if not self._is_worker:
                self._oracle.requeue_running()
            raise
        self._show()

    def run_trial(self, trial: Any, call: Call) -> list[Any]:
        """What `EvolutionTuner.run_trial` does: all the trial's fits, to their end."""
        return self._start_run(self._open[0], call).results()

    def _run_trials(self, call: Call) -> None:
        while True:
            status = self._ask(call) if self._has_room() else "IDLE"
            if status == "RUNNING":
                continue
            if self._open:
                self._finish_oldest(call)
            elif status == "STOPPED":
                return

    def _has_room(self) -> bool:
        """For one more trial. Keras trains on this thread, so beside one of its trials there is none."""
        if not self._open:
            return True
        if not all(each.is_on_the_engine for each in self._open):
            return False
        n_started = len(self._oracle.results) + len(self._open)
        return len(self._open) < n_at_once(n_started, self._oracle.population_size)

    def _ask(self, call: Call) -> str:
        """Open the oracle's next trial, if it has one. Returns its status: "RUNNING", "IDLE" or "STOPPED"."""
        self._tuner.pre_create_trial()
        tuner_id = self._free_tuner_id()
        trial = self._oracle.create_trial(tuner_id)
        if trial.status != "RUNNING":
            return str(trial.status)
        self._tuner.on_trial_begin(trial)
        opened = _OpenTrial(trial, tuner_id, self._rivals_of(trial))
        self._open.append(opened)
        if self._overlaps:
            try:
                self._start_run(opened, call)
            except Exception as error:
                opened.error = error
        return "RUNNING"

    def _finish_oldest(self, call: Call) -> None:
        opened = self._open[0]
        trial = opened.trial
        # KerasTuner turns an error into the trial's status.
        self._tuner._try_run_and_update_trial(trial, partial(self._run_and_tell, opened, call))
        self._open.popleft()
        self.last_error = trial.message or self.last_error
        self._attempts[trial.trial_id] += 1
        self._n_rivals.pop(trial.trial_id, None)
        self._tuner.on_trial_end(trial)
        self._show()

    def _run_and_tell(self, opened: _OpenTrial, call: Call) -> None:
        if opened.error:
            raise opened.error
        if self._overlaps:
            results = opened.runs[0].results()
        else:
            results = self._tuner.run_trial(opened.trial, *call.args, **call.options)
        if self._folds and not opened.runs:
            raise kt.errors.FatalValueError(NO_CV_IN_OWN_RUN_TRIAL)
        trial_id = opened.trial.trial_id
        objective = self._oracle.objective
        if self._oracle.get_trial(trial_id).metrics.exists(objective.name):
            return  # the user's `run_trial` has called `update_trial`, which KerasTuner still allows
        metrics = metrics_of(results, objective, "Tuner.run_trial()")
        record = None
        if opened.runs:
            metrics, record = opened.runs[-1].conclude(metrics)
        self._oracle.update_trial(
            trial_id, metrics, step=tuner_utils.get_best_step(results, objective)
        )
        if record and len(opened.runs) == 1:
            self._records.add(trial_id, record)

    def _start_run(self, opened: _OpenTrial, call: Call) -> TrialRun:
        trial = opened.trial
        folds = self._folds and self._folds.suited_to(call)
        seed = f"{self._tuner.seed} {trial.trial_id} {self._attempts[trial.trial_id]} {len(opened.runs)}"
        run = TrialRun(
            start=partial(Fits(self._tuner, self._runner, trial, seed).start_on_fold, call, folds),
            n_folds=len(folds.splits) if folds else None,
            n_executions=self._tuner.executions_per_trial,
            objective=self._oracle.objective,
            rivals=[] if opened.runs else opened.rivals,
        )
        opened.runs.append(run)
        return run

    def _free_tuner_id(self) -> str:
        """The oracle gives each id one trial at a time."""
        own = self._tuner.tuner_id
        taken = {each.tuner_id for each in self._open}
        names = (f"{own}/{number}" if number else own for number in count())
        return next(name for name in names if name not in taken)

    def _rivals_of(self, trial: Any) -> list[Record]:
        if self._is_worker:
            self._records.load()
        records = list(self._records.by_trial.values())
        n_rivals = self._n_rivals.setdefault(trial.trial_id, len(records))
        return records[:n_rivals] if self._prunes else []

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
