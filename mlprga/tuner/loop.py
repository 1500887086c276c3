"""The loop over trials: ask the oracle for one, run it, and tell the oracle how it did."""

from collections import Counter, deque
from itertools import count
from typing import Any, NamedTuple

import keras_tuner as kt
from keras_tuner.src.engine import tuner_utils

from mlprga.tuner.calls import FitCall
from mlprga.tuner.cross_validation import NO_CV_IN_OWN_RUN_TRIAL, Folds
from mlprga.tuner.pausing import delete_states
from mlprga.tuner.results import metrics_of
from mlprga.tuner.runner import OutOfTime, Runner
from mlprga.tuner.scheduling import LEAST_CHANCE, Scheduler, least_chance_beside_new_trials
from mlprga.tuner.starts import OutsideRangeError
from mlprga.tuner.stopping import StoppingRule
from mlprga.tuner.trial_run import TrialRun
from mlprga.tuner.watching import unwatched

# How many trials may be open at once: in the first population, and after it.
_OPEN_AT_FIRST = 4
_FEWEST_OPEN = 2
_MOST_OPEN = 32
_STARTED_PER_OPEN = 12


class _OpenTrial(NamedTuple):
    """A trial that the oracle has handed out, and whose score it has not yet been told."""

    trial: Any
    tuner_id: str | None  # None for a stopped trial that has been taken up again
    rule: StoppingRule
    runs: list[TrialRun]  # one, unless a subclass's `run_trial` calls ours more or less often
    error: Exception | None = None  # raised in starting it early, and kept until its turn


class _Report(NamedTuple):
    """What the oracle is told of a trial."""

    metrics: dict[str, Any]
    best_step: int


class TrialLoop:
    """Runs the trials of one call of `search`, whose arguments are `call`.

    Trials end in the order in which they began, and all the user's code runs on this thread. If
    none of that code stands between the tuner and `fit`, trials overlap: some train on the
    compiled engine's threads while the next ones are built.
    """

    def __init__(
        self, tuner: Any, runner: Runner, call: FitCall, folds: Folds | None, scheduler: Scheduler
    ) -> None:
        self._tuner = tuner
        self._oracle = tuner.oracle
        self._runner = runner
        self._call = call
        self._folds = folds
        self._scheduler = scheduler
        self._is_worker = tuner._is_worker()
        # A worker cannot tell its chief of a trial that has ended once already.
        self._may_pause = (
            scheduler.prunes and tuner._user_code.lets_trials_pause and not self._is_worker
        )
        self._open = deque[_OpenTrial]()
        self._attempts = Counter[str]()
        self._last_error = ""

    def run(self) -> None:
        """Begin trials while there is room, and end the oldest when there is none."""
        ended = () if self._is_worker else self._oracle.results
        self._scheduler.begin_search(self._tuner.project_dir, ended)
        # Those that were under way when an earlier search was killed.
        self._interrupted = deque(self._scheduler.running)
        try:
            while True:
                status = self._begin_trial() if self._has_room() else "IDLE"
                if self._open and status != "RUNNING":
                    self._end_oldest_trial()
                elif status == "STOPPED":
                    break
        except OutOfTime:
            self._withdraw_open_trials()
        except OutsideRangeError:
            if not self._is_worker:  # or the next search would begin with the refused trial
                self._withdraw_open_trials()
            raise
        except BaseException:
            if not self._is_worker:
                self._oracle.requeue_running()
            raise
        if self._may_pause:
            delete_states(self._tuner.project_dir)
        self._show_progress()
        # A trial's error does not reach the chief, so a worker reports its own.
        may_all_have_failed = self._is_worker and self._last_error
        if may_all_have_failed and self._oracle.get_best_trials()[0].status != "COMPLETED":
            raise RuntimeError(
                f"No trial has succeeded. This worker's last error:\n{self._last_error}"
            )

    def _withdraw_open_trials(self) -> None:
        self._oracle.withdraw_running()
        self._scheduler.running.clear()
        self._tuner.save()

    def _begin_trial(self) -> str:
        """Take up a stopped trial that is promising enough, or else ask the oracle for a new one.

        Returns "RUNNING" if a trial has begun, "IDLE" if one may later, or "STOPPED".
        """
        least_chance = self._least_chance()
        if self._take_up(least_chance):
            return "RUNNING"
        self._tuner.pre_create_trial()
        tuner_id = self._free_tuner_id()
        trial = self._oracle.create_trial(tuner_id)
        if trial.status == "STOPPED" and self._take_up(LEAST_CHANCE):
            return "RUNNING"
        if trial.status != "RUNNING":
            return str(trial.status)
        self._tuner.on_trial_begin(trial)
        if self._is_worker:
            self._scheduler.read_other_workers()
        with unwatched(trial):
            is_start = self._tuner._starts.includes(trial.hyperparameters)
        self._open_trial(trial, tuner_id, least_chance=0 if is_start else least_chance)
        return "RUNNING"

    def _least_chance(self) -> float:
        """The chance of winning below which a trial is not worth more epochs for now."""
        oracle = self._oracle
        if not self._may_pause or (oracle.max_trials and not self._tuner.time_limit):
            return LEAST_CHANCE
        n_whole = sum(result.is_whole for result in oracle.results.values())
        return least_chance_beside_new_trials(n_whole, oracle.share_done)

    def _take_up(self, least_chance: float) -> bool:
        """Go on with the most promising stopped trial, and return whether there was one."""
        oracle = self._oracle
        if not self._may_pause or oracle.is_out_of_time:
            return False
        stopped = [result.trial_id for result in oracle.results.values() if result.is_stopped]
        if self._interrupted:  # they begin again in the same order, new ones among them
            trial_id = self._interrupted.popleft()
            if trial_id not in stopped:
                return False
        elif oracle.is_out_of_epochs:
            return False
        elif best := self._scheduler.most_promising(stopped, least_chance):
            trial_id = best
        else:
            return False
        if oracle.verbose:
            print(f"\nTrial {trial_id} was stopped early, and now goes on.")
        self._open_trial(oracle.take_up(trial_id), None, least_chance)
        return True

    def _open_trial(self, trial: Any, tuner_id: str | None, least_chance: float) -> None:
        """Add a trial to the open ones, and start its fits at once if trials overlap."""
        rule = self._scheduler.rule_for(trial.trial_id, least_chance)
        opened = _OpenTrial(trial, tuner_id, rule, runs=[])
        if self._runner.trials_overlap:
            try:
                self._start_run(opened, self._call)
            except Exception as error:
                opened = opened._replace(error=error)
        self._open.append(opened)

    def _end_oldest_trial(self) -> None:
        """Run the oldest open trial to its end. KerasTuner turns an error into its status."""
        trial, tuner_id, *_ = self._open[0]
        self._report = _Report({}, 0)
        self._tuner._try_run_and_update_trial(trial, self._run_and_report)
        self._tuner._starts.check(trial.hyperparameters)  # its code may have defined new ranges
        self._open.popleft()
        self._last_error = trial.message or self._last_error
        self._attempts[trial.trial_id] += 1
        self._scheduler.running.pop(trial.trial_id)
        if tuner_id is None:
            self._oracle.replace(trial, *self._report)
            self._tuner.save()
        else:
            self._tuner.on_trial_end(trial)
        self._show_progress()

    def _run_and_report(self) -> None:
        """Get the results of the oldest open trial, and give the oracle a new trial's metrics."""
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
        is_new = opened.tuner_id is not None
        if is_new and self._oracle.get_trial(trial_id).metrics.exists(objective.name):
            return  # the user's `run_trial` called `update_trial`, which KerasTuner still allows
        metrics = metrics_of(results, objective, "Tuner.run_trial()")
        if opened.runs:
            metrics, record = opened.runs[-1].report(metrics)
        self._report = _Report(metrics, tuner_utils.get_best_step(results, objective))
        if is_new:
            self._oracle.update_trial(trial_id, *self._report)
        if len(opened.runs) == 1:
            self._scheduler.add(trial_id, record)

    def run_fits(self, call: FitCall) -> list[Any]:
        """Do the work of `EvolutionTuner.run_trial`: run the open trial's fits to their end."""
        return self._start_run(self._open[0], call).finish()

    def _start_run(self, opened: _OpenTrial, call: FitCall) -> TrialRun:
        trial_id = opened.trial.trial_id
        folds = self._folds and self._folds.suited_to(call)
        n_fits = self._tuner.executions_per_trial * (len(folds.splits) if folds else 1)
        run = TrialRun(
            self._tuner,
            self._runner,
            opened.trial,
            call,
            folds=folds,
            rule=opened.rule if opened.rule.suits(n_fits) and not opened.runs else StoppingRule([]),
            seed=f"{self._tuner.seed} {trial_id} {self._attempts[trial_id]} {len(opened.runs)}",
            may_pause=self._may_pause,
            earlier=None if opened.tuner_id else self._scheduler.records[trial_id],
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
        n_started = len(self._oracle.results) + sum(bool(each.tuner_id) for each in self._open)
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
