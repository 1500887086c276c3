"""`EvolutionOracle`: chooses each trial's hyperparameters, and keeps the trials that have ended."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from math import inf
from random import randrange
from typing import Any
from uuid import uuid4

import keras_tuner as kt
import numpy as np
import pandas as pd
from keras_tuner.src.distribute.utils import is_chief_oracle
from keras_tuner.src.engine.metrics_tracking import MetricsTracker
from keras_tuner.src.engine.trial import Trial

from mlprga.engines.threads import one_blas_thread
from mlprga.evolution import Algorithm, RandomSearch, RealCodedGA, Screened, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.evolution.screening import BOLD_GA
from mlprga.kernels import clock
from mlprga.migrations import tuner_directory
from mlprga.tuner import directory
from mlprga.tuner.budget import TrialBudget
from mlprga.tuner.configurations import TriedConfigurations, Values, decode, is_active
from mlprga.tuner.descriptions import describe_objectives
from mlprga.tuner.effects import Effects, effects_of
from mlprga.tuner.history import history_table
from mlprga.tuner.population import GenerationalProposer
from mlprga.tuner.ranking import fronts
from mlprga.tuner.reopening import KnownRanges, check_settings
from mlprga.tuner.results import STOPPED, TrialResult, losses_of, metric_names, metric_of, summed
from mlprga.tuner.screening import ScreeningProposer
from mlprga.tuner.starts import StartingConfigurations
from mlprga.tuner.watching import WatchedHyperParameters, stop_watching, unwatched

# This many failures, and not one success, mean that the fault is in the user's code.
_FAILURES_TO_GIVE_UP = 8
_OPTIMISM_IF_LOSERS_ARE_CHEAP = 5.5
# In a few dozen trials, the paper's small and rare mutations can lose to random search.
_UNSCREENED_GA = RealCodedGA(
    mutation_probability=1.0, gene_probability=0.5, eta=4.0, tournament_size=4
)


class EvolutionOracle(kt.Oracle):
    """Proposes trials by evolution. It works in `EvolutionTuner`, and in KerasTuner's own tuners.

    The other parameters are those of `keras_tuner.Oracle`; a `seed` of 0 counts as a seed.

    Parameters
    ----------
    objective : str, keras_tuner.Objective, or a list of them
        Several give a Pareto front, by NSGA-II. As in KerasTuner, a trial's `score` is then their
        sum, with those to maximise negated. "n_weights" has no part in that sum.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size : int or None
        None suits it to `max_trials`.
    max_consecutive_failed_trials : int or None
        None goes on past any number of failures, once one trial has succeeded.
    screen : bool or None
        Breed many children for each trial, and take the one that a model of past trials likes
        best. None does so, except for "random".
    try_first : list of dict, or None
        Configurations for the first trials. The defaults follow them.
    budget : TrialBudget or None
        `EvolutionTuner`'s limits other than `max_trials`.

    Examples
    --------
    >>> keras_tuner.Tuner(EvolutionOracle("val_loss", max_trials=60), build_model)
    """

    # KerasTuner's own.
    objective: kt.Objective
    trials: dict[str, Trial]
    ongoing_trials: dict[str, Trial]
    start_order: list[str]
    end_order: list[str]
    _retry_queue: list[str]

    def __init__(
        self,
        objective: Any = None,
        max_trials: int | None = 10,
        algorithm: str | Algorithm = "rga",
        population_size: int | None = None,
        seed: int | None = None,
        hyperparameters: kt.HyperParameters | None = None,
        allow_new_entries: bool = True,
        tune_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int | None = None,
        *,
        screen: bool | None = None,
        try_first: Any = None,
        budget: TrialBudget | None = None,
    ) -> None:
        given = objective if isinstance(objective, list | tuple) else [objective]
        self.objectives = [_as_objective(each) for each in given]
        self.sum_of_objectives = summed(self.objectives)
        self._is_seeded = seed is not None
        if seed is None:
            seed = randrange(2**31)  # which `keras.utils.set_random_seed` settles
        super().__init__(
            objective=self.objectives[0],
            max_trials=max_trials,
            hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries,
            tune_new_entries=tune_new_entries,
            seed=seed + 1,  # KerasTuner takes 0 for no seed
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
        )
        self.seed = seed
        self.budget = budget or TrialBudget()
        self.starts = StartingConfigurations(try_first)
        self.algorithm = _as_algorithm(algorithm, screen)
        if population_size is None:
            most = 10 if isinstance(self.algorithm, Screened) else 30
            n_trials = max_trials or self.budget.expected_trials or 500
            population_size = min(max(round(1.3 * n_trials**0.5), 4), most)
        check_count("population_size", population_size, 2)
        self.population_size = population_size
        self._proposer = self._new_proposer()
        self.start_clock(time_limit=None)

        self.results: dict[str, TrialResult] = {}  # of the trials that have ended, in that order
        self._taken_up: dict[str, Trial] = {}  # running copies of trials that were stopped
        self._tried = TriedConfigurations()
        self._generations: dict[str, int] = {}  # of each trial
        self._names_read: dict[str, list[str]] = {}  # by each trial's code, where that is known
        self._n_skipped_ids = 0  # of trials that KerasTuner ran here, and that were not inherited
        self.unsaved_trials: list[Trial] = []  # inherited ones, until the search is first saved

        # What a reopened directory must agree with.
        self.given_space = self.hyperparameters.copy()
        self.ranges = KnownRanges(self.given_space, self.given_space, varying=())
        self.settings = {"the objective": describe_objectives(self.objectives)}
        # Nothing is written to a reopened directory until a trial shows that the code suits it.
        self.is_read_only = False
        self._search_id: str | None = uuid4().hex  # tells this search from one that replaces it
        self._stored_text: str | None = None  # of oracle.json, as last read or written

    @property
    def max_epochs(self) -> int | None:
        """The most epochs of a trial, if the tuner was given any argument of Hyperband's."""
        return self.budget.max_epochs

    def pick_epochs_by_sum(self) -> None:
        """Have the sum of several objectives pick a trial's best epoch, in place of the first.

        `EvolutionTuner` asks for this. In another tuner, the first objective picks the epoch.
        """
        self.objective = self.sum_of_objectives or self.objective

    def explore_more(self) -> None:
        """Screen with more optimism, for a search in which a poor trial costs only a few epochs."""
        if isinstance(self.algorithm, Screened):
            self.algorithm = replace(self.algorithm, optimism=_OPTIMISM_IF_LOSERS_ARE_CHEAP)
            self._proposer = self._new_proposer()

    def _new_proposer(self) -> ScreeningProposer | GenerationalProposer:
        if isinstance(self.algorithm, Screened):
            n_objectives = len(self.objectives)
            return ScreeningProposer(self.algorithm, self.population_size, n_objectives, self.seed)
        return GenerationalProposer(self.algorithm, self.population_size, self.seed)

    # Beginning and ending trials

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        """Choose the values of a new trial. KerasTuner calls this from `create_trial`."""
        if self.is_out_of_time or self._should_give_up:
            return {"status": "STOPPED", "values": None}
        if self.is_out_of_epochs:
            return self._wait_or_stop()  # trials under way may end early, and leave epochs over
        space = self.hyperparameters
        running = self._running_values()
        under_way = self._starts_under_way()
        starts = list(self.starts.in_space(space))
        for position, values in enumerate(starts):
            if position not in under_way and self._tried.is_new(values, running):
                self._generations[trial_id] = max(self._generations.values(), default=0)
                return {"status": "RUNNING", "values": values | self.budget.hyperband_values}
        random = np.random.default_rng([self.seed, len(self.trials)])
        with one_blas_thread:  # the matrices are small, and trials are using the other cores
            candidates = self._proposer.propose(space, list(self.results.values()), running, random)
        # A running trial may have values that the space lacks so far, and so not look the same.
        taken = running + [starts[position] for position in under_way]
        genes = self._tried.find_new(space, candidates, taken, random)
        if genes is None:
            return self._wait_or_stop()  # trials under way may reveal new hyperparameters
        self._generations[trial_id] = self._proposer.assign(trial_id, genes)
        return {"status": "RUNNING", "values": decode(space, genes) | self.budget.hyperband_values}

    def _wait_or_stop(self) -> dict[str, Any]:
        """Answer that there is no trial to give: for now, if any are under way."""
        if not self.ongoing_trials:
            return {"status": "STOPPED", "values": None}
        time.sleep(0.2 if is_chief_oracle() else 0)  # a worker asks again without a pause
        return {"status": "IDLE", "values": None}

    def _starts_under_way(self) -> set[int]:
        """The positions of the starting configurations that running trials have."""
        positions: set[int] = set()
        for trial in self.ongoing_trials.values():
            with unwatched(trial):
                positions |= self.starts.positions_of(trial.hyperparameters)
        return positions

    def _running_values(self) -> list[Values]:
        running = []
        added = self.budget.hyperband_values
        for trial in sorted(self.ongoing_trials.values(), key=lambda trial: int(trial.trial_id)):
            with unwatched(trial):
                values = trial.hyperparameters.values.items()
                running.append({name: value for name, value in values if name not in added})
        return running

    @kt.synchronized
    def create_trial(self, tuner_id: str) -> Trial:
        """Hand out a new trial or a retry, and start to note which values its code reads."""
        is_new = tuner_id not in self.ongoing_trials and not self._retry_queue
        trial = self._new_trial(tuner_id) if is_new else super().create_trial(tuner_id)
        if trial.status == "RUNNING":
            # KerasTuner would keep those of a failed attempt.
            trial.metrics = MetricsTracker()
            trial.message = None
            number = int(trial.trial_id)
            # A starting configuration has the defaults of those that its code defines.
            draws_new = self.tune_new_entries and not self.starts.includes(trial.hyperparameters)
            random = np.random.default_rng([self.seed, number, 1]) if draws_new else None
            trial.hyperparameters = WatchedHyperParameters.of(
                trial.hyperparameters, self.ranges, random
            )
        elif trial.status == "STOPPED" and not is_chief_oracle() and not self.ongoing_trials:
            self.raise_if_all_failed()
        return trial

    def _new_trial(self, tuner_id: str) -> Trial:
        """Propose a trial and register it, or return an empty one whose status says why not.

        KerasTuner would always stop at `max_trials`, and could reuse an inherited trial's id.
        """
        trial_id = str(self.next_number).zfill(len(str(self.max_trials)))
        answer: dict[str, Any] = {"status": "STOPPED"}
        if len(self.trials) < self._most_trials:
            answer = self.populate_space(trial_id)
        trial = Trial(self.get_space(), trial_id, answer["status"])
        trial.hyperparameters.values = answer.get("values") or {}
        if trial.status == "STOPPED":  # a chief serves until every worker has been told so
            self.tuner_ids.discard(tuner_id)
        else:
            self.tuner_ids.add(tuner_id)
        if trial.status == "RUNNING":
            self._record_values(trial)
            self.trials[trial_id] = trial
            self.ongoing_trials[tuner_id] = trial
            self.start_order.append(trial_id)
            self._save_trial(trial)
            self.save()
            self._display.on_trial_begin(trial)
        return trial

    @property
    def next_number(self) -> int:
        """The number in the next trial's id."""
        return len(self.trials) + self._n_skipped_ids

    @kt.synchronized
    def end_trial(self, trial: Trial) -> None:
        """Score and save a trial, or queue it for a retry."""
        self._wind_up(trial)
        super().end_trial(trial)
        # A chief's error would reach one worker, and leave the others waiting.
        if self._should_give_up and not is_chief_oracle():
            self.raise_if_all_failed()

    def _wind_up(self, trial: Trial) -> None:
        """Note what a trial's code has read. That it ran shows that it suits the directory."""
        names = stop_watching(trial)
        if names and trial.status == "COMPLETED":
            names |= {entry.name for entry in self.given_space.space}
            self._names_read[trial.trial_id] = sorted(names)
        if self.is_read_only:
            self.is_read_only = False
            for each in self.ongoing_trials.values():
                self._save_trial(each)

    def take_up(self, trial_id: str) -> Trial:
        """A copy of a stopped trial, to run on.

        The trial itself stays as it is until `replace`, so that a kill or the time limit loses
        nothing.
        """
        hp = WatchedHyperParameters.of(self.trials[trial_id].hyperparameters, self.ranges, None)
        self._taken_up[trial_id] = Trial(hp, trial_id)
        return self._taken_up[trial_id]

    def replace(self, trial: Trial, metrics: dict[str, Any], step: int) -> None:
        """Put a copy from `take_up` in its trial's place, with these `metrics` unless it failed."""
        self._wind_up(trial)
        self.update_space(trial.hyperparameters)
        self.trials[trial.trial_id] = trial
        if trial.status == "COMPLETED":
            self.update_trial(trial.trial_id, metrics, step)
            self.score_trial(trial)
        if trial.status != "COMPLETED" or np.isnan(trial.score):
            trial.status = "FAILED"
        del self._taken_up[trial.trial_id]
        self._add_result(trial)
        self._save_trial(trial)

    def score_trial(self, trial: Trial) -> None:
        """Set a trial's score and best step, by the sum of the objectives if there are several."""
        if self.sum_of_objectives is None:
            super().score_trial(trial)
            return
        by_step = defaultdict[int, dict[str, float]](dict)  # a trial usually reports one step
        for name in metric_names(self.sum_of_objectives):
            for observation in trial.metrics.get_history(name):
                by_step[observation.step][name] = observation.mean()
        sums = {step: self.sum_of_objectives.get_value(values) for step, values in by_step.items()}
        trial.best_step = min(sums, key=lambda step: sums[step])
        trial.score = float(sums[trial.best_step])

    def _add_result(self, trial: Trial) -> None:
        values = trial.hyperparameters.values
        tuned = {entry.name for entry in self.hyperparameters.space}
        read = tuned.intersection(self._names_read.get(trial.trial_id, values))
        result = TrialResult(
            trial_id=trial.trial_id,
            values=values,
            read_values={name: value for name, value in values.items() if name in read},
            losses=losses_of(trial, self.objectives),
            is_stopped=trial.status == "COMPLETED" and bool(metric_of(trial, STOPPED, 0)),
        )
        self.results[trial.trial_id] = result
        self._tried.add(result.read_values)

    def requeue_running(self) -> None:
        """Make the trials that have not ended the first of the next search."""
        running = {trial.trial_id for trial in self.ongoing_trials.values()} - self.results.keys()
        self._retry_queue = sorted({*running, *self._retry_queue}, key=int, reverse=True)
        self.ongoing_trials = {}
        self._taken_up = {}

    def withdraw_running(self) -> None:
        """Forget the trials that have not ended, as if they had never been proposed.

        A trial's id is its position, so only the latest can go. Any others are queued again.
        """
        self.requeue_running()
        while self._retry_queue and self._retry_queue[0] == self.start_order[-1]:
            del self.trials[self._retry_queue.pop(0)]
            del self.start_order[-1]
        self._proposer.set_state({"generations": self._generations})

    # The trials of an earlier search by KerasTuner

    def inherit_space(self, space: kt.HyperParameters) -> None:
        """Add the hyperparameters that today's code has not defined yet, with their ranges."""
        if self.allow_new_entries:
            self.update_space(space)
        for entry in self.hyperparameters.space:
            self.ranges.trust(entry)

    def inherit(self, trials: list[Trial], next_number: int) -> None:
        """Begin the search from these finished trials alone, and number new ones as told."""
        self.trials = {trial.trial_id: trial for trial in trials}
        self.start_order = list(self.trials)
        self.end_order = list(self.trials)
        self.unsaved_trials = list(trials)
        self._n_skipped_ids = next_number - len(trials)
        self._generations = dict.fromkeys(self.trials, 0)
        self._proposer.set_state({"generations": self._generations})
        self._read_results()

    # Ending the search

    @property
    def _most_trials(self) -> float:
        return self.budget.most_trials(self.max_trials, self.hyperparameters)

    def remaining_trials(self) -> int | None:
        """How many more trials may begin, or None if no number limits them."""
        most = self._most_trials
        return None if most == inf else max(int(most) - len(self.trials), 0)

    @property
    def is_out_of_epochs(self) -> bool:
        """Whether the budget's epochs are used up, if each trial under way runs all of its own."""
        return self.budget.share_of_epochs((self.trials | self._taken_up).values()) >= 1

    @property
    def share_done(self) -> float:
        """How near the search is to the first of its limits, from 0 to 1."""
        epochs = self.budget.share_of_epochs(self.trials[name] for name in self.results)
        return min(max(len(self.results) / self._most_trials, epochs, self.share_of_time_used), 1)

    def start_clock(self, time_limit: float | None) -> None:
        """Allow the search so many seconds from now. None is no limit."""
        self._started = clock.now()
        self._time_limit = time_limit or inf

    @property
    def share_of_time_used(self) -> float:
        return (clock.now() - self._started) / self._time_limit

    @property
    def is_out_of_time(self) -> bool:
        """Whether the time limit has passed. It waits for a first score, so as to give a result."""
        return self.share_of_time_used > 1 and self.has_score

    @property
    def _should_give_up(self) -> bool:
        """Whether the first trials have all failed. A limit of the user's own overrules this."""
        has_own_limit = self.max_consecutive_failed_trials is not None
        has_many = len(self.results) >= _FAILURES_TO_GIVE_UP
        return has_many and not has_own_limit and not self.has_score

    def raise_if_all_failed(self) -> None:
        """Raise an error with the likely cause, if trials have ended and none has a score."""
        if not self.results or self.has_score:
            return
        messages = [self.trials[name].message for name in self.end_order]
        if last := next(filter(None, reversed(messages)), None):
            cause = f"The last error:\n{last}"
        else:
            cause = (
                f"Each gave a {self.objective.name} that is NaN or infinite, or raised an error "
                "that its worker's log shows. Look for gaps or unscaled columns in the data, and "
                "for learning rates that are too high."
            )
        raise RuntimeError(f"Each of the first {len(self.results)} trials failed. {cause}")

    # The results

    @property
    def has_score(self) -> bool:
        """Whether any trial has ended with a finite score."""
        return any(result.has_score for result in self.results.values())

    @property
    def history_(self) -> pd.DataFrame:
        """A table with a row for each finished trial.

        A higher `score` is better: an objective to minimise is negated there.
        """
        return history_table(
            trials=[self.trials[name] for name in self.results],
            values=[result.read_values for result in self.results.values()],
            generations=[self._generations[name] for name in self.results],
            objective=self.sum_of_objectives or self.objective,
        )

    def effects(self) -> Effects:
        """How each hyperparameter acts on the score, as a loss: lower is better."""
        results = list(self.results.values())
        losses = np.array([result.losses[0] for result in results])
        if self.sum_of_objectives:
            scores = [self.trials[result.trial_id].score for result in results]
            losses = np.where(np.isfinite(losses), np.array(scores, float), np.nan)
        with one_blas_thread:
            return effects_of(self.hyperparameters, results, losses)

    def pareto_front(self) -> list[Trial]:
        """The trials that no other beats in every objective."""
        front = self._fronts(is_stopped=False)[0] if self.has_score else []
        return sorted(front, key=lambda trial: trial.score) if self.sum_of_objectives else front

    def get_best_trials(self, num_trials: int = 1) -> list[Trial]:
        """The best trials: first those that ran to their end, then stopped ones, then failures."""
        ranked = list(chain(*self._fronts(is_stopped=False), *self._fronts(is_stopped=True)))
        if self.sum_of_objectives:
            ranked.sort(key=lambda trial: trial.score)
        return list(dict.fromkeys([*ranked, *self.trials.values()]))[:num_trials]

    def _fronts(self, is_stopped: bool) -> list[list[Trial]]:
        results = [result for result in self.results.values() if result.is_stopped == is_stopped]
        return [[self.trials[result.trial_id] for result in front] for front in fronts(results)]

    # The directory

    def require_settings(self, settings: Mapping[str, str]) -> None:
        """Record what scores depend on, and refuse it if the scores so far had other settings."""
        if self.has_score:
            check_settings(self.settings, settings)
        self.settings |= settings

    def has_directory_changed(self) -> bool:
        """Whether another search has written to the directory since this oracle last used it."""
        return directory.read(self._get_oracle_fname()) not in (None, self._stored_text)

    def is_directory_replaced(self) -> bool:
        """Whether the directory now holds the trials of another search."""
        text = directory.read(self._get_oracle_fname())
        if text is None:
            return False
        return json.loads(text).get("evolution", {}).get("search_id") != self._search_id

    def get_state(self) -> dict[str, Any]:
        ours = {
            "format": tuner_directory.FORMAT,
            "search_id": self._search_id,
            "population_size": self.population_size,
            "generations": self._generations,
            "read": self._names_read,
            "skipped_ids": self._n_skipped_ids,
            "settings": self.settings,
            "varying": sorted(self.ranges.varying),
        }
        return super().get_state() | {"evolution": ours | self._proposer.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on from a stored search, whose trials KerasTuner has just read into `trials`."""
        if "evolution" not in state:
            raise ValueError(
                "Another kind of tuner wrote this directory. "
                "Choose another project_name, or give overwrite=True to delete its trials."
            )
        ended = [self.trials[name] for name in state["end_order"]]
        if not any(trial.status == "COMPLETED" and np.isfinite(trial.score) for trial in ended):
            self.trials = {}  # there is nothing to keep, and the user may have mended the cause
            return
        # A kill can fall between the writing of a new trial and that of the oracle. Such a trial
        # is not in "start_order", and is left out.
        ours, trials = tuner_directory.migrated(
            state["evolution"],
            [self.trials[name].get_state() for name in state["start_order"]],
            objectives=[(each.name, each.direction) for each in self.objectives],
            algorithm=repr(self.algorithm),
            has_other_seed=self._is_seeded and state["seed"] != self.seed,
        )
        check_settings(ours["settings"], self.settings)
        self.trials = {trial["trial_id"]: Trial.from_state(trial) for trial in trials}
        super().set_state(state)
        self.is_read_only = True
        self._search_id = ours["search_id"]
        self.settings = ours["settings"] | self.settings
        self.ranges = KnownRanges(self.hyperparameters, self.given_space, ours["varying"])
        self.population_size = ours["population_size"]
        self._generations = ours["generations"]
        self._names_read = ours["read"]
        self._proposer = self._new_proposer()
        self._proposer.set_state(ours)
        self._n_skipped_ids = ours.get("skipped_ids", 0)
        self._read_results()
        self.requeue_running()

    def _read_results(self) -> None:
        """Take in every trial that has ended, in place of any results so far."""
        self.results.clear()
        self._tried = TriedConfigurations()
        for name in self.end_order:
            # An earlier format's file may have a score by the first objective alone.
            if self.sum_of_objectives and self.trials[name].status == "COMPLETED":
                self.score_trial(self.trials[name])
            self._add_result(self.trials[name])

    def reload(self) -> None:
        self._stored_text = directory.read(self._get_oracle_fname())
        super().reload()

    def save(self) -> None:
        while self.unsaved_trials:
            self._save_trial(self.unsaved_trials.pop())
        if not self.is_read_only:
            self._stored_text = directory.write_json(self.get_state(), self._get_oracle_fname())

    # The rest override private methods of KerasTuner's.

    def _save_trial(self, trial: Trial) -> None:
        if not self.is_read_only and trial.trial_id not in self._taken_up:
            path = f"{self._get_trial_dir(trial.trial_id)}/trial.json"
            with unwatched(trial):
                directory.write_json(trial.get_state(), path)

    def _record_values(self, trial: Trial) -> None:
        """Drop the values of inactive hyperparameters.

        KerasTuner would also drop an active one whose name is used again in an inactive scope.
        """
        hp = trial.hyperparameters
        active = {entry.name for entry in hp.space if is_active(entry, hp.values)}
        for name in {entry.name for entry in hp.space} - active:
            hp.values.pop(name, None)

    def _check_objective_found(self, metrics: dict[str, Any]) -> None:
        if missing := [each.name for each in self.objectives if each.name not in metrics]:
            raise kt.errors.FatalValueError(
                f"The trial did not report {missing}; it reported {list(metrics)}."
            )

    def _check_consecutive_failures(self) -> None:
        """Also take in the last trial's result.

        KerasTuner calls this once a trial has ended for good, and before it shows the best one.
        """
        self._add_result(self.trials[self.end_order[-1]])
        if self.max_consecutive_failed_trials is not None:
            super()._check_consecutive_failures()


def _as_algorithm(given: str | Algorithm, screen: bool | None) -> Algorithm:
    """The algorithm that the parameters `algorithm` and `screen` ask for."""
    algorithm = as_algorithm(given, rga=_UNSCREENED_GA if screen is False else BOLD_GA)
    if isinstance(algorithm, Screened):
        return algorithm.algorithm if screen is False else algorithm
    if screen is None:
        screen = not isinstance(algorithm, RandomSearch)
    return Screened(algorithm) if screen else algorithm


def _as_objective(objective: Any) -> kt.Objective:
    if isinstance(objective, str) and objective == "n_weights":
        return kt.Objective("n_weights", "min")
    return kt.Oracle(objective, seed=1).objective  # KerasTuner infers a name's direction
