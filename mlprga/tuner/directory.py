"""The files of a tuner's directory, which may lie in an object store."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras_tuner as kt

from mlprga.tables.atomic import replacing
from mlprga.tuner.reopening import describe_objectives
from mlprga.tuner.results import STOPPED, metric_of

FORMAT = 2


def write_whole(content: Any, path: str) -> None:
    """As JSON. KerasTuner writes in place, and cannot reload a file that a kill has cut off."""
    text = json.dumps(content)
    if "://" in path:  # an object store, whose writes are whole anyway
        from tensorflow.io import gfile

        with gfile.GFile(path, "w") as file:
            file.write(text)
        return
    with replacing(Path(path), sync=False) as draft:
        draft.write_text(text)


def describe_cv(n_folds: int | None) -> str:
    return f"{n_folds} folds" if n_folds else "None"


def migrated(state: dict[str, Any], trials: Sequence[Any], objectives: Sequence[kt.Objective]) -> dict[str, Any]:
    """Our part of the oracle's state, in today's format. The trials are brought up to date in place.

    Format 1 did not record its settings, so they are worked out from its trials as far as those tell.
    """
    if state.get("format", 1) > FORMAT:
        raise ValueError("This directory was written by a later version of mlprga. Upgrade to open it.")
    if "format" in state:
        return state
    done = [trial for trial in trials if trial.status == "COMPLETED"]
    n_folds = int(max((metric_of(trial, "n_folds", 0) for trial in done), default=0))
    for trial in done:
        if metric_of(trial, "n_folds", n_folds) < n_folds:
            trial.metrics.update(STOPPED, 1)
    settings = {"cv": describe_cv(n_folds)}
    if done:
        first = done[0].metrics
        scored = [name for name in first.metrics if all(_is_scored_by(trial, name) for trial in done)] or ["unknown"]
        name = objectives[0].name if objectives[0].name in scored else scored[0]
        direction = first.get_direction(name) if first.exists(name) else "unknown"
        others = [each for each in objectives[1:] if first.exists(each.name)]
        settings["the objective"] = describe_objectives([kt.Objective(name, direction), *others])
    return state | {"format": FORMAT, "settings": settings, "varying": []}


def _is_scored_by(trial: Any, name: str) -> bool:
    return bool(trial.metrics.exists(name) and trial.metrics.get_best_value(name) == trial.score)
