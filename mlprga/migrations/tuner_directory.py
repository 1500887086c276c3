"""Bringing the tuner's directories of formats 1 and 2 up to date, as plain data.

A directory is KerasTuner's, with our state under "evolution" in oracle.json, and a trial.json for
each trial. The phrases below are spelt as those formats stored them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

FORMAT = 3
_Json = dict[str, Any]
_CUT = "the cut into folds (which needs the same seed, or a splitter with the same random_state)"


def migrated(
    state: _Json,
    trials: list[_Json],
    *,
    objectives: Sequence[tuple[str, str]],
    algorithm: str,
    has_other_seed: bool,
) -> tuple[_Json, list[_Json]]:
    """Return our part of oracle.json, and the contents of each trial.json, in today's format.

    At least one trial must be complete. The keywords describe the tuner that opens the directory:
    the (name, direction) of each of its objectives, the `repr` of its algorithm, and whether its
    seed differs from the stored one.
    """
    if state.get("format", 1) > FORMAT:
        raise ValueError(
            "This directory was written by a later version of mlprga. Upgrade to open it."
        )
    if "format" not in state:
        state, trials = _from_format_1(state, trials, objectives, algorithm)
    if state["format"] == 2:
        state = _from_format_2(state, has_other_seed)
    return state, trials


def _from_format_2(state: _Json, has_other_seed: bool) -> _Json:
    """Drop the settings that would now be described otherwise, though nothing has changed.

    Format 2 knew nothing of a dataset's contents, nor of Huber's delta on some versions of Keras.
    And the same seed may now cut other folds.
    """
    settings = {
        name: description
        for name, description in state["settings"].items()
        if "something other than an array" not in description and "Huber" not in description
    }
    if not has_other_seed:
        settings.pop(_CUT, None)
    return state | {"format": 3, "settings": settings, "search_id": None}


def _from_format_1(
    state: _Json, trials: list[_Json], objectives: Sequence[tuple[str, str]], algorithm: str
) -> tuple[_Json, list[_Json]]:
    """Work out what format 1 did not record, as far as its trials tell.

    That is its settings, and which trials were stopped. Its algorithm is taken to be today's.
    """
    completed = [trial for trial in trials if trial["status"] == "COMPLETED"]
    n_folds = int(max(_n_folds(trial, default=0) for trial in completed))
    settings = {
        "cv": f"{n_folds} folds" if n_folds else "None",
        "the objective": _objectives_of(completed, objectives),
    }
    state = {"algorithm": algorithm} | state | {"format": 2, "settings": settings, "varying": []}
    return state, [_marked_if_stopped(trial, n_folds) for trial in trials]


def _marked_if_stopped(trial: _Json, n_folds: int) -> _Json:
    """The trial, with the metric that says it was stopped if it ran fewer folds than others."""
    if trial["status"] != "COMPLETED" or _n_folds(trial, default=n_folds) >= n_folds:
        return trial
    mark = {"direction": "min", "observations": [{"value": [1.0], "step": 0}]}
    return trial | {"metrics": {"metrics": _metrics(trial) | {"tuner/stopped": mark}}}


def _objectives_of(completed: list[_Json], objectives: Sequence[tuple[str, str]]) -> str:
    """Describe the objectives that the trials had, in agreement with today's where they may.

    The first was a metric whose best value is every trial's score. Of the others, the trials only
    tell whether they were reported.
    """
    metrics = _metrics(completed[0])
    possible = [name for name in metrics if all(_is_scored_by(each, name) for each in completed)]
    (first, _), *others = objectives
    if first not in possible:
        first = possible[0] if possible else "unknown"
    direction = metrics[first]["direction"] if first in metrics else "unknown"
    reported = [f"{name} ({goal})" for name, goal in others if name in metrics]
    return " and ".join([f"{first} ({direction})", *reported])


def _is_scored_by(trial: _Json, name: str) -> bool:
    metric = _metrics(trial).get(name)
    if metric is None:
        return False
    best_of = np.nanmin if metric["direction"] == "min" else np.nanmax
    return bool(best_of(_values(metric)) == trial["score"])


def _n_folds(trial: _Json, default: int) -> float:
    metric = _metrics(trial).get("n_folds")
    return _values(metric)[-1] if metric else default


def _metrics(trial: _Json) -> _Json:
    return trial["metrics"]["metrics"]


def _values(metric: _Json) -> list[float]:
    """A metric's value at each step, which for KerasTuner is the mean of those reported there."""
    return [np.mean(observation["value"]) for observation in metric["observations"]]
