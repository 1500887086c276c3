"""A KerasTuner oracle over the ask/tell algorithms."""

import json
import time
from collections.abc import Mapping
from itertools import chain
from random import randrange
from typing import Any
from uuid import uuid4

import keras_tuner as kt
import numpy as np
import pandas as pd
from keras_tuner.src.distribute.utils import is_chief_oracle
from keras_tuner.src.engine.metrics_tracking import MetricsTracker

from mlprga.engines.threads import one_blas_thread
from mlprga.evolution import Algorithm, RandomSearch, RealCodedGA, Screened, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.evolution.screening import BOLD_GA
from mlprga.tuner import configurations, directory
from mlprga.tuner.configurations import Tried, Values
from mlprga.tuner.history import history_table
from mlprga.tuner.population import Generations
from mlprga.tuner.reopening import Definitions, check_settings, describe_objectives, key_of
from mlprga.tuner.results import Result, fronts, result_of, summed
from mlprga.tuner.screening import Screening
from mlprga.tuner.watching import stop_watching, unwatched, watch

_HOPELESS_START = (
    8  # this many failures, and not one success, mean that the fault is in the user's code
)
_ESCAPE_TRIES = 200
_MOST_PARENTS, _MOST_PARENTS_IF_SCREENED = 30, 10
# Tuning a network in a few dozen trials, the paper's small and rare mutations can lose to random search.
_LIVELY_GA = RealCodedGA(mutation_probability=1.0, gene_probability=0.5, eta=4.0, tournament_size=4)


class EvolutionOracle(kt.Oracle):
    """Proposes trials by evolution. It works in `EvolutionTuner`, and in KerasTuner's own tuners.

    The other parameters are those of `keras_tuner.Oracle`; a `seed` of 0 counts as a seed.

    Parameters
    ----------
    objective : str, keras_tuner.Objective, or a list of them
        Several give a Pareto front, by NSGA-II. As in KerasTuner, a trial's `score` is then their sum, with those to
        maximise negated. "n_weights" has no part in that sum.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size : int or None
        None suits it to `max_trials`.
    max_consecutive_failed_trials : int or None
        None goes on past any number of failures, once one trial has succeeded.
    screen : bool or None
        Breed many children for each trial, and take the one that a model of past trials likes best.
        None does so, except for "random".

    Examples
    --------
    >>> keras_tuner.Tuner(EvolutionOracle("val_loss", max_trials=60), build_model)
    """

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
    ) -> None:
        given = objective if isinstance(objective, list | tuple) else [objective]
        self.objectives = [_as_objective(each) for each in given]
        self.sum_of_objectives = summed(self.objectives)
        self._is_seeded = seed is not None
        seed = (
            randrange(2**31) if seed is None else seed
        )  # which `keras.utils.set_random_seed` settles
        super().__init__(
            objective=self.objectives[0], max_trials=max_trials, hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries, tune_new_entries=tune_new_entries, seed=seed + 1,
            max_retries_per_trial=max_retries_per_trial, max_consecutive_failed_trials=max_consecutive_failed_trials,
        )  # fmt: skip
        self.seed, self.algorithm = seed, _as_algorithm(algorithm, screen)
        most = _MOST_PARENTS_IF_SCREENED if isinstance(self.algorithm, Screened) else _MOST_PARENTS
        suited = min(max(round(1.3 * (max_trials or 500) ** 0.5), 4), most)
        self.population_size = suited if population_size is None else population_size
        check_count("population_size", self.population_size, 2)
        self.deadline = (
            np.inf
        )  # the `time.monotonic()` after which no trial starts, once one has a score
        self.given_space = self.hyperparameters.copy()
        self.definitions = Definitions.stored(self.given_space, map(key_of, self.given_space.space))
        self.settings = {"the objective": describe_objectives(self.objectives)}
        self._proposer = self._new_proposer()
        self._generations: dict[str, int] = {}
        self._read: dict[str, list[str]] = {}
        # Of the trials that have ended, in that order.
        self.results: dict[str, Result] = {}
        self._values: dict[str, Values] = {}
        self._mattered: dict[str, Values] = {}
        self._tried = Tried()
        # Nothing is written to a reopened directory until a trial has shown that the code still suits it.
        self.is_read_only = False
        self._search_id: str | None = (
            uuid4().hex
        )  # tells this search's directory from one that has replaced it
        self._stored: str | None = (
            None  # the directory's state, as this oracle last read or wrote it
        )

    @property
    def history_(self) -> pd.DataFrame:
        """A row per finished trial. Higher `score` is better: an objective to minimise is negated there."""
        trials, generations = (
            [each[name] for name in self.results] for each in (self.trials, self._generations)
        )
        return history_table(
            trials,
            list(self._mattered.values()),
            generations,
            self.sum_of_objectives or self.objective,
        )

    @property
    def has_score(self) -> bool:
        return any(result.has_score for result in self.results.values())

    def pareto_front(self) -> list[Any]:
        """The trials that no other beats in every objective."""
        front = self._ranked(stopped=False)[0] if self.has_score else []
        return sorted(front, key=lambda trial: trial.score) if self.sum_of_objectives else front

    def get_best_trials(self, num_trials: int = 1) -> list[Any]:
        """One that was stopped early comes after all that ran to their end, and before those that failed."""
        ranked = list(chain(*self._ranked(stopped=False), *self._ranked(stopped=True)))
        if self.sum_of_objectives:
            ranked.sort(key=lambda trial: trial.score)
        return list(dict.fromkeys([*ranked, *self.trials.values()]))[:num_trials]

    def score_trial(self, trial: Any) -> None:
        if self.sum_of_objectives is None:
            super().score_trial(trial)
            return
        # At each step that the trial reported, which is usually one.
        names = [each.name for each in self.sum_of_objectives.objectives]
        by_step: dict[int, dict[str, float]] = {}
        for name in names:
            for seen in trial.metrics.get_history(name):
                by_step.setdefault(seen.step, {})[name] = seen.mean()
        sums = {step: self.sum_of_objectives.get_value(values) for step, values in by_step.items()}
        trial.best_step = min(sums, key=sums.__getitem__)
        trial.score = float(sums[trial.best_step])

    def has_directory_changed(self) -> bool:
        """Whether another search has written to it since this oracle last read or wrote it."""
        return directory.read(self._get_oracle_fname()) not in (None, self._stored)

    def is_directory_replaced(self) -> bool:
        """Whether it now holds the trials of another search."""
        stored = directory.read(self._get_oracle_fname())
        return (
            stored is not None
            and json.loads(stored).get("evolution", {}).get("search_id") != self._search_id
        )

    def first_to_read(self, name: str) -> Values | None:
        """The values of the trial in which the code came upon this hyperparameter."""
        return next(
            (self._values[trial_id] for trial_id, read in self._mattered.items() if name in read),
            None,
        )

    def hold_to(self, settings: Mapping[str, str]) -> None:
        """Record what scores depend on, and refuse what differs from that of the scores so far."""
        if self.has_score:
            check_settings(self.settings, settings)
        self.settings |= settings

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if (time.monotonic() > self.deadline and self.has_score) or self._is_hopeless(
            _HOPELESS_START
        ):
            return {"status": "STOPPED", "values": None}
        random, running = np.random.default_rng([self.seed, len(self.trials)]), self._running()
        with one_blas_thread:  # its matrices are small, and trials are using the other cores
            candidates = self._proposer.candidates(
                self.hyperparameters,
                list(self.results.values()),
                self._values,
                self._mattered,
                running,
                random,
            )
        genes = self._untried(candidates, running, random)
        if genes is None and running:  # they may yet reveal new hyperparameters
            time.sleep(0.2 * is_chief_oracle())  # a worker would ask again without a pause
            return {"status": "IDLE", "values": None}
        if genes is None:
            return {"status": "STOPPED", "values": None}
        self._generations[trial_id] = len(self.trials) // self.population_size
        if isinstance(self._proposer, Generations):
            self._proposer.hand_out(genes, trial_id)
            self._generations[trial_id] = self._proposer.generation
        return {"status": "RUNNING", "values": configurations.decode(self.hyperparameters, genes)}

    @kt.synchronized
    def create_trial(self, tuner_id: str) -> Any:
        trial = super().create_trial(tuner_id)
        if trial.status == "RUNNING":
            trial.metrics, trial.message = (
                MetricsTracker(),
                None,
            )  # KerasTuner keeps a failed attempt's
            # As in KerasTuner, the first trial has the defaults of those that its code defines.
            draws = np.random.default_rng([self.seed, int(trial.trial_id), 1])
            watch(
                trial,
                self.definitions,
                draws if self.tune_new_entries and int(trial.trial_id) else None,
            )
        elif trial.status == "STOPPED" and not is_chief_oracle() and not self.ongoing_trials:
            self.raise_if_hopeless()
        return trial

    @kt.synchronized
    def end_trial(self, trial: Any) -> None:
        read = stop_watching(trial)
        if read and trial.status == "COMPLETED":
            self._read[trial.trial_id] = sorted(
                read | {entry.name for entry in self.given_space.space}
            )
        if self.is_read_only:
            self.is_read_only = False
            for each in self.ongoing_trials.values():
                self._save_trial(each)
        super().end_trial(trial)
        if (
            not is_chief_oracle()
        ):  # whose error would reach one worker, and leave the others waiting
            self.raise_if_hopeless(_HOPELESS_START)

    def requeue_running(self) -> None:
        """The trials that have not ended will be the first of the next search."""
        running = [
            trial.trial_id
            for trial in self.ongoing_trials.values()
            if trial.trial_id not in self.results
        ]
        self._retry_queue: list[str] = sorted({*running, *self._retry_queue}, key=int, reverse=True)
        self.ongoing_trials: dict[str, Any] = {}

    def withdraw_running(self) -> None:
        """Forget them, as if they had not been proposed. A trial's number is its place, so only the latest can go."""
        self.requeue_running()
        while self._retry_queue and self._retry_queue[0] == self.start_order[-1]:
            del self.trials[self._retry_queue.pop(0)], self.start_order[-1]
        if isinstance(self._proposer, Generations):
            self._proposer.set_state({"generations": self._generations})

    def raise_if_hopeless(self, least: int = 1) -> None:
        """If at least so many trials have ended, and none with a score."""
        if self._is_hopeless(least):
            message = next(
                filter(None, (self.trials[name].message for name in reversed(self.end_order))), None
            )
            cause = f"The last error:\n{message}" if message else (
                f"Each gave a {self.objective.name} that is NaN or infinite, or raised an error that its worker's log "
                "shows. Look for gaps or unscaled columns in the data, and for learning rates that are too high."
            )  # fmt: skip
            raise RuntimeError(f"Each of the first {len(self.results)} trials failed. {cause}")

    def get_state(self) -> dict[str, Any]:
        ours = {
            "format": directory.FORMAT,
            "search_id": self._search_id,
            "population_size": self.population_size,
            "generations": self._generations,
            "read": self._read,
            "settings": self.settings,
            "varying": sorted(self.definitions.varying),
        }
        proposer = self._proposer.get_state() if isinstance(self._proposer, Generations) else {}
        return super().get_state() | {"evolution": ours | proposer}

    def set_state(self, state: dict[str, Any]) -> None:
        if "evolution" not in state:
            raise ValueError(
                "Another kind of tuner wrote this directory. "
                "Choose another project_name, or give overwrite=True to delete its trials."
            )
        # A kill can fall between the writing of a new trial and that of the oracle.
        trials = {name: self.trials[name] for name in state["start_order"]}
        if not any(
            trials[name].status == "COMPLETED" and np.isfinite(trials[name].score)
            for name in state["end_order"]
        ):
            self.trials: dict[
                str, Any
            ] = {}  # there is nothing to keep, and the user may have mended the cause
            return
        has_other_seed = self._is_seeded and state["seed"] != self.seed
        ours = directory.migrated(
            state["evolution"], list(trials.values()), self.objectives, has_other_seed
        )
        self._search_id = ours["search_id"]
        check_settings(ours["settings"], self.settings)
        self.trials, self.settings, self.is_read_only = (
            trials,
            ours["settings"] | self.settings,
            True,
        )
        super().set_state(state)
        self.definitions = Definitions.stored(self.hyperparameters, ours["varying"])
        for entry in self.given_space.space:
            self.definitions.check(entry, even_if_varying=True)
            self.definitions.varying.add(key_of(entry))
        self.population_size, self._generations, self._read = (
            ours["population_size"],
            ours["generations"],
            ours["read"],
        )
        self._proposer = self._new_proposer()
        self.results.clear()
        if isinstance(self._proposer, Generations):
            self._proposer.set_state(ours)
        for name in self.end_order:
            if self.sum_of_objectives and self.trials[name].status == "COMPLETED":
                self.score_trial(self.trials[name])  # up to format 2, by the first objective alone
            self._remember(self.trials[name])
        self.requeue_running()

    def reload(self) -> None:
        self._stored = directory.read(self._get_oracle_fname())
        super().reload()

    def save(self) -> None:
        if not self.is_read_only:
            self._stored = directory.write_whole(self.get_state(), self._get_oracle_fname())

    def _save_trial(self, trial: Any) -> None:
        if not self.is_read_only:
            with unwatched(trial):
                directory.write_whole(
                    trial.get_state(), f"{self._get_trial_dir(trial.trial_id)}/trial.json"
                )

    def _new_proposer(self) -> Screening | Generations:
        if isinstance(self.algorithm, Screened):
            return Screening(self.algorithm, self.population_size, len(self.objectives), self.seed)
        return Generations(self.algorithm, self.population_size, self.seed)

    def _running(self) -> list[Values]:
        running = []
        for trial in sorted(self.ongoing_trials.values(), key=lambda trial: int(trial.trial_id)):
            with unwatched(trial):
                running.append(dict(trial.hyperparameters.values))
        return running

    def _untried(
        self, candidates: np.ndarray, running: list[Values], random: np.random.Generator
    ) -> list[float] | None:
        """The first that is new, or else the first with as few genes drawn again as make it so; None if none is."""
        space, genes = self.hyperparameters, candidates[0]

        def is_new(chromosome: Any) -> bool:
            values = configurations.decode(space, chromosome)
            return values not in self._tried and not any(
                self._tried.may_repeat(values, each) for each in running
            )

        changed = (
            np.where(
                random.permutation(len(genes)) < np.ceil(attempt / 8),
                random.random(len(genes)),
                genes,
            )
            for attempt in range(1, _ESCAPE_TRIES)
        )
        found = next(filter(is_new, chain(candidates, changed)), None)
        found = (
            next(filter(is_new, configurations.every_chromosome(space)), None)
            if found is None
            else found
        )
        return None if found is None else list(map(float, found))

    def _remember(self, trial: Any) -> None:
        name, values = trial.trial_id, trial.hyperparameters.values
        tuned = {entry.name for entry in self.hyperparameters.space} & set(
            self._read.get(name, values)
        )
        self._values[name], self._mattered[name] = (
            values,
            {each: values[each] for each in values if each in tuned},
        )
        self.results[name] = result_of(trial, self.objectives)
        self._tried.add(self._mattered[name])

    def _ranked(self, stopped: bool) -> list[list[Any]]:
        results = [result for result in self.results.values() if result.is_stopped == stopped]
        return [[self.trials[result.trial_id] for result in front] for front in fronts(results)]

    def _is_hopeless(self, least: int) -> bool:
        """With a limit of the user's own on failures, that decides when to give up."""
        is_ours_to_say = least == 1 or self.max_consecutive_failed_trials is None
        return is_ours_to_say and len(self.results) >= least and not self.has_score

    def _record_values(self, trial: Any) -> None:
        """KerasTuner's would drop a value whose name is also used in a scope that is not active."""
        space, values = trial.hyperparameters.space, trial.hyperparameters.values
        active = {entry.name for entry in space if configurations.is_active(entry, values)}
        for name in {entry.name for entry in space} - active:
            values.pop(name, None)

    def _check_objective_found(self, metrics: dict[str, Any]) -> None:
        if missing := [
            objective.name for objective in self.objectives if objective.name not in metrics
        ]:
            raise kt.errors.FatalValueError(
                f"The trial did not report {missing}; it reported {list(metrics)}."
            )

    def _check_consecutive_failures(self) -> None:
        """KerasTuner calls this when a trial has ended for good, and before it shows the best one."""
        self._remember(self.trials[self.end_order[-1]])
        if self.max_consecutive_failed_trials is not None:
            super()._check_consecutive_failures()


def _as_algorithm(given: str | Algorithm, screen: bool | None) -> Algorithm:
    algorithm = as_algorithm(given, rga=_LIVELY_GA if screen is False else BOLD_GA)
    if isinstance(algorithm, Screened):
        return algorithm.algorithm if screen is False else algorithm
    return (
        Screened(algorithm)
        if screen or (screen is None and not isinstance(algorithm, RandomSearch))
        else algorithm
    )


def _as_objective(objective: Any) -> kt.Objective:
    if isinstance(objective, str) and objective == "n_weights":
        return kt.Objective("n_weights", "min")
    return kt.Oracle(objective, seed=1).objective
