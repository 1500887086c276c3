"""A KerasTuner oracle over the ask/tell algorithms."""

import json
import time
from pathlib import Path
from typing import Any

import keras_tuner as kt
import numpy as np
import pandas as pd

from mlprga.evolution import Algorithm, RealCodedGA, as_algorithm
from mlprga.evolution.base import check_count
from mlprga.tables.atomic import replacing
from mlprga.tuner import configurations, ranking
from mlprga.tuner.configurations import Tried, Values, Watched
from mlprga.tuner.population import Population, PopulationState

_HOPELESS_START = 8  # this many errors, and not one success, mean that the fault is in the user's code
_ESCAPE_TRIES = 200
# Tuning a network in a few dozen trials, the paper's small and rare mutations can lose to random search.
_LIVELY_GA = RealCodedGA(mutation_probability=1.0, gene_probability=0.5, eta=4.0, tournament_size=4)


class EvolutionOracle(kt.Oracle):
    """Proposes trials by evolution. It works in `EvolutionTuner`, and in KerasTuner's own tuners.

    Parameters
    ----------
    objective : str, keras_tuner.Objective, or a list of them
        Several give a Pareto front, by NSGA-II. The first is a trial's `score`, and picks its best epoch.
    algorithm : "rga", "ga", "pso", "odma", "random" or an algorithm instance
    population_size : int or None
        None suits it to `max_trials`.
    max_consecutive_failed_trials : int or None
        None goes on past any number of failures, once one trial has succeeded.

    The other parameters are those of `keras_tuner.Oracle`; a `seed` of 0 counts as a seed.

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
    ) -> None:
        given = objective if isinstance(objective, list | tuple) else [objective]
        self.objectives = [_as_objective(each) for each in given]
        seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
        super().__init__(
            objective=self.objectives[0], max_trials=max_trials, hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries, tune_new_entries=tune_new_entries, seed=seed + 1,
            max_retries_per_trial=max_retries_per_trial, max_consecutive_failed_trials=max_consecutive_failed_trials,
        )  # fmt: skip
        self.seed, self.algorithm = seed, as_algorithm(algorithm, rga=_LIVELY_GA)
        suited = min(max(round(1.3 * (max_trials or 500) ** 0.5), 4), 30)
        self.population_size = suited if population_size is None else population_size
        check_count("population_size", self.population_size, 2)
        self._declared = {entry.name for entry in self.hyperparameters.space}
        self._population: Population | None = None
        self._generation, self._must_restart = 0, False
        self._generations: dict[str, int] = {}
        self._read: dict[str, list[str]] = {}
        self._tried = Tried()

    @property
    def history_(self) -> pd.DataFrame:
        """A row per finished trial. Higher `score` is better: an objective to minimise is negated there."""
        rows = []
        for trial in (self.trials[name] for name in dict.fromkeys(self.end_order)):
            metrics = {name: trial.metrics.get_last_value(name) for name in trial.metrics.metrics}
            facts = {
                "generation": self._generations[trial.trial_id],
                "score": -self._loss(trial.trial_id),
                "n_weights": np.nan,
            }
            rows.append(facts | metrics | self._what_mattered(trial) | {"trial_id": trial.trial_id})
        return pd.DataFrame(rows)

    def pareto_front(self) -> list[Any]:
        """The trials that no other beats in every objective."""
        return next(iter(ranking.fronts(list(self.trials.values()), self.objectives)), [])

    def get_best_trials(self, num_trials: int = 1) -> list[Any]:
        ranked = [trial for front in ranking.fronts(list(self.trials.values()), self.objectives) for trial in front]
        return list(dict.fromkeys([*ranked, *self.trials.values()]))[:num_trials]

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        random = np.random.default_rng([self.seed, len(self.trials)])
        population, genes = self._next_genes(random)
        # Hyperparameters that have appeared since the run began are drawn at random until it restarts.
        widened = np.append(genes, random.random(len(self.hyperparameters.space) - len(genes)))
        untried = self._untried(widened, random)
        if untried is None and self.ongoing_trials:  # they may yet reveal new hyperparameters
            time.sleep(0.2)  # KerasTuner would ask again without a pause
            return {"status": "IDLE", "values": None}
        if untried is None:
            self._raise_if_all_raised()
            return {"status": "STOPPED", "values": None}
        population.state.current.append((untried[: len(genes)], trial_id))
        self._generations[trial_id] = self._generation
        return {"status": "RUNNING", "values": configurations.decode(self.hyperparameters, untried)}

    @kt.synchronized
    def create_trial(self, tuner_id: str) -> Any:
        trial = super().create_trial(tuner_id)
        trial.hyperparameters.values = Watched(trial.hyperparameters.values)
        return trial

    @kt.synchronized
    def end_trial(self, trial: Any) -> None:
        read = getattr(trial.hyperparameters.values, "read", None)  # lost on the way from a worker
        if read and trial.status == "COMPLETED":
            self._read[trial.trial_id] = sorted(read | self._declared)
        super().end_trial(trial)
        self._tried.add(trial.trial_id, self._what_mattered(trial))

    def _next_genes(self, random: np.random.Generator) -> tuple[Population, np.ndarray]:
        """Never waits for a trial: KerasTuner's workers spin while they are idle, and one may have died."""
        population = self._population = self._population or self._restart(random)
        while (genes := population.next_genes()) is None:
            state = population.state
            self._generation += bool(state.current)
            is_behind = (
                self._must_restart or bool(self.ongoing_trials) or state.n_genes < len(self.hyperparameters.space)
            )
            if state.current and (is_behind or len(self.objectives) > 1):
                population = self._population = self._restart(random)
            else:
                population.close_generation([self._loss(trial_id) for _, trial_id in state.current])
                if not state.generations[-1]:  # an algorithm that proposes nothing must not stall the search
                    population = self._population = self._restart(random, n_parents=1)
        return population, genes

    def _restart(self, random: np.random.Generator, n_parents: int | None = None) -> Population:
        """A new run from the best trials so far: how new genes, late results and NSGA-II come in."""
        space, self._must_restart = self.hyperparameters, bool(self.ongoing_trials)
        best = ranking.survivors(list(self.trials.values()), self.objectives, n_parents or self.population_size)
        parents = [configurations.encode(space, self._what_mattered(trial), random) for trial in best]
        losses = [
            float(place) if self.objectives[1:] else self._loss(trial.trial_id) for place, trial in enumerate(best)
        ]
        state = PopulationState([self.seed, len(self.trials)], len(space.space), self.population_size, parents, losses)
        return Population(self.algorithm, state)

    def _untried(self, genes: np.ndarray, random: np.random.Generator) -> list[float] | None:
        """The chromosome, with as few genes drawn again as make it new; None if the space is used up."""
        space, running = (
            self.hyperparameters,
            [trial.hyperparameters.values for trial in self.ongoing_trials.values()],
        )

        def is_new(chromosome: Any) -> bool:
            values = configurations.decode(space, chromosome)
            return self._tried.find(values) is None and values not in running

        for attempt in range(_ESCAPE_TRIES):
            redrawn = random.permutation(len(genes)) < np.ceil(attempt / 8)
            if is_new(changed := np.where(redrawn, random.random(len(genes)), genes)):
                return changed.tolist()
        return next(map(list, filter(is_new, configurations.every_chromosome(space))), None)

    def _loss(self, trial_id: str) -> float:
        return ranking.losses_of(self.trials[trial_id], self.objectives)[0]

    def _what_mattered(self, trial: Any) -> Values:
        values, tuned = (dict(trial.hyperparameters.values), {entry.name for entry in self.hyperparameters.space})
        return {
            name: values[name] for name in self._read.get(trial.trial_id, values) if name in values and name in tuned
        }

    def _check_objective_found(self, metrics: dict[str, Any]) -> None:
        if missing := [objective.name for objective in self.objectives if objective.name not in metrics]:
            raise kt.errors.FatalValueError(f"The trial did not report {missing}; it reported {list(metrics)}.")

    def _check_consecutive_failures(self) -> None:
        if self.max_consecutive_failed_trials is not None:
            super()._check_consecutive_failures()
        elif len(self.end_order) == min(_HOPELESS_START, self.max_trials or _HOPELESS_START):
            self._raise_if_all_raised()

    def _raise_if_all_raised(self) -> None:
        messages = [self.trials[name].message for name in self.end_order]
        if messages and all(messages):
            raise RuntimeError(f"Each of the first {len(messages)} trials raised an error. The last:\n{messages[-1]}")

    def get_state(self) -> dict[str, Any]:
        ours = {
            "lineage": self._population and vars(self._population.state),
            "population_size": self.population_size,
            "generation": self._generation,
            "must_restart": self._must_restart,
            "generations": self._generations,
            "read": self._read,
        }
        return super().get_state() | {"evolution": ours}

    def set_state(self, state: dict[str, Any]) -> None:
        ours = state["evolution"]
        # A kill can fall between the writing of a new trial and that of the oracle.
        self.trials: dict[str, Any] = {name: self.trials[name] for name in state["start_order"]}
        super().set_state(state)
        self._population = ours["lineage"] and Population(self.algorithm, PopulationState(**ours["lineage"]))
        self.population_size, self._generation, self._must_restart = (
            ours["population_size"],
            ours["generation"],
            ours["must_restart"],
        )
        self._generations, self._read = ours["generations"], ours["read"]
        self.ongoing_trials: dict[str, Any] = {
            tuner: trial for tuner, trial in self.ongoing_trials.items() if trial.trial_id not in self.end_order
        }
        for name in self.end_order:
            self._tried.add(name, self._what_mattered(self.trials[name]))

    def save(self) -> None:
        save_whole(self, self._get_oracle_fname())

    def _save_trial(self, trial: Any) -> None:
        save_whole(trial, f"{self._get_trial_dir(trial.trial_id)}/trial.json")


def _as_objective(objective: Any) -> kt.Objective:
    return (
        kt.Objective("n_weights", "min")
        if isinstance(objective, str) and objective == "n_weights"
        else kt.Oracle(objective, seed=1).objective
    )


def save_whole(stateful: Any, path: str) -> None:
    """KerasTuner writes in place, and cannot reload a file that a kill has cut off."""
    text = json.dumps(stateful.get_state())
    if "://" in path:  # an object store, whose writes are whole anyway
        from tensorflow.io import gfile

        with gfile.GFile(path, "w") as file:
            file.write(text)
        return
    with replacing(Path(path), sync=False) as draft:
        draft.write_text(text)
