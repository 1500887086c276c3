"""Going on from the trials that one of KerasTuner's own tuners left in the directory.

That directory is only ever read, so KerasTuner can still go on with it. Our search has a folder
inside it, and refers to the earlier trials' own folders for their weights.
"""

import json
import warnings
from contextlib import suppress
from math import isclose, isfinite
from typing import Any, Self

import keras_tuner as kt
from keras_tuner.src import backend, utils
from keras_tuner.src.engine.hyperparameters import Float, Int
from keras_tuner.src.engine.trial import Trial

from mlprga.tuner import directory
from mlprga.tuner.budget import HYPERBAND_EPOCHS, HYPERBAND_INITIAL_EPOCH
from mlprga.tuner.configurations import is_active
from mlprga.tuner.results import COMPILED, INHERITED, metric_names

OUR_FOLDER = "evolution"
_UNREADABLE = (ValueError, KeyError, TypeError)  # a file that a kill cut off, or of an old release


class EarlierSearch:
    """A directory that KerasTuner wrote. `path` is its `project_dir`."""

    def __init__(self, path: str, state: dict[str, Any]) -> None:
        self.path = path
        self._state = state

    @classmethod
    def find(cls, path: str) -> Self | None:
        """The search in this directory, or None if there is none or it is one of ours."""
        text = directory.read(f"{path}/oracle.json")
        if text is None:
            return None
        state = {}
        with suppress(*_UNREADABLE):
            state = json.loads(text)
        return None if "evolution" in state else cls(path, state)

    def folder_of(self, trial_id: str) -> str:
        return f"{self.path}/trial_{trial_id}"

    def hand_over(self, tuner: Any) -> None:
        """Give the oracle of a new tuner the trials that it can go on from, and say how many."""
        folders = backend.io.glob(self.folder_of("*"))
        names = [str(folder).rpartition("trial_")[2] for folder in folders]
        ids = sorted(filter(str.isdigit, names), key=int)
        finished = self._finished_trials(ids)
        trials, cause = self._comparable(finished, tuner)
        if trials:
            tuner.oracle.inherit_space(kt.HyperParameters.from_config(self._space_config))
        # New trials get new ids, since a program may name files of its own by them.
        tuner.oracle.inherit(list(map(_with_notes, trials)), int(ids[-1]) + 1 if ids else 0)
        self._report(tuner, f"{len(trials)} of the {len(finished)}", cause)

    def check_epochs(self, tuner: Any, epochs: int) -> None:
        """Take the trials back if they turn out to have had other `epochs` than the new ones."""
        trials = list(tuner.oracle.trials.values())
        if not all(_may_have_run(trial, epochs) for trial in trials):
            tuner.oracle.inherit([], tuner.oracle.next_number)
            self._report(tuner, "none of the", f"They did not have {epochs} epochs.")

    def _report(self, tuner: Any, share: str, cause: str) -> None:
        parts = [
            f"Going on from {share} trials that KerasTuner finished in {self.path}.",
            cause,
            f"Its files stay as they are, and new trials go to {tuner.project_dir}.",
        ]
        print(" ".join(filter(None, parts)))  # as KerasTuner tells of reloading

    @property
    def _space_config(self) -> dict[str, Any]:
        return self._state["hyperparameters"]

    def _finished_trials(self, ids: list[str]) -> list[Trial]:
        trials = []
        for trial_id in ids:
            # Any other is under way, or left over from a search that was begun again.
            if trial_id in self._state.get("end_order", ()):
                text = directory.read(f"{self.folder_of(trial_id)}/trial.json")
                with suppress(*_UNREADABLE):
                    trials.append(Trial.from_state(json.loads(text or "")))
        return [each for each in trials if each.status == "COMPLETED" and isfinite(each.score)]

    def _comparable(self, finished: list[Trial], tuner: Any) -> tuple[list[Trial], str]:
        """The trials whose scores mean what new ones will, and a sentence on why others do not."""
        if not finished:
            return [], ""
        oracle = tuner.oracle
        space = oracle.hyperparameters.space
        their_names = {entry["config"]["name"] for entry in self._space_config["space"]}
        if tuner.cv is not None:
            return [], "They were not cross-validated."
        if new := [entry.name for entry in space if entry.name not in their_names]:
            return [], f"They lack the hyperparameter {new[0]!r}."
        epochs = oracle.max_epochs or self._state.get("max_epochs")
        checks = {
            "had another objective": lambda trial: _is_scored_as(trial, oracle),
            "were short or resumed, or had other epochs": lambda trial: _may_have_run(
                trial, epochs
            ),
            "lie outside today's ranges": lambda trial: _is_within(trial, space),
        }
        trials = finished
        causes = []
        for cause, check in checks.items():
            passed = list(filter(check, trials))
            if len(passed) < len(trials):
                causes.append(f"{len(trials) - len(passed)} {cause}")
            trials = passed
        if trials and not self._weights_suit(trials[-1], tuner):
            return [], "Their weights do not suit today's model."
        return trials, f"Of the rest, {'; '.join(causes)}." if causes else ""

    def _weights_suit(self, trial: Trial, tuner: Any) -> bool:
        """Whether the model that today's code builds for a trial takes its weights, if it has any.

        KerasTuner keeps no other record of the model.
        """
        folder = self.folder_of(trial.trial_id)
        if tuner.hypermodel is None or not backend.io.glob(f"{folder}/checkpoint*"):
            return True
        try:
            with warnings.catch_warnings(action="ignore"):  # of the optimizer's state
                model = tuner._build_hypermodel(trial.hyperparameters.copy())
                if not model.built:
                    config = utils.load_json(f"{folder}/build_config.json")
                    model.build_from_config(config)
                model.load_weights(f"{folder}/checkpoint.weights.h5")
        except Exception:  # the user's code may raise anything for the values of another search
            return False
        return True


def _is_scored_as(trial: Trial, oracle: Any) -> bool:
    """Whether a trial has all the oracle's objectives, and the score that they would give it."""
    metrics = trial.metrics
    if not all(metrics.exists(each.name) for each in oracle.objectives):
        return False
    objective = oracle.objective
    if (
        not oracle.sum_of_objectives
        and metrics.get_direction(objective.name) != objective.direction
    ):
        return False
    values = {name: metrics.get_best_value(name) for name in metric_names(objective)}
    return isclose(objective.get_value(values), trial.score, rel_tol=1e-6, abs_tol=1e-9)


def _may_have_run(trial: Trial, epochs: float | None) -> bool:
    """Whether a trial may have been one fit of so many epochs.

    Hyperband notes them. Of another tuner's trial, only the best epoch is known.
    """
    values = trial.hyperparameters.values
    if epochs is None:
        return True
    if HYPERBAND_EPOCHS in values:
        return values[HYPERBAND_EPOCHS] == epochs and not values.get(HYPERBAND_INITIAL_EPOCH)
    return trial.best_step < epochs


def _is_within(trial: Trial, space: list[Any]) -> bool:
    values = trial.hyperparameters.values
    used = [entry for entry in space if entry.name in values and is_active(entry, values)]
    return all(_allows(entry, values[entry.name]) for entry in used)


def _allows(entry: Any, value: Any) -> bool:
    if not isinstance(entry, Float | Int):
        return value in entry.values
    if isinstance(value, str):
        return False
    # KerasTuner's steps can pass the end of a range by a rounding error.
    nearest = min(max(value, entry.min_value), entry.max_value)
    return isclose(value, nearest)


def _with_notes(trial: Trial) -> Trial:
    """Add the notes that our own trials have, as far as they are known."""
    notes = {INHERITED: 1}
    if trial.metrics.exists("loss"):  # it returned a `History`, whose steps are epochs
        notes |= {COMPILED: 0, "best_epoch": trial.best_step + 1}
    for name, value in notes.items():
        if not trial.metrics.exists(name):
            trial.metrics.register(name, direction="min")
            trial.metrics.update(name, value, step=trial.best_step)
    return trial
