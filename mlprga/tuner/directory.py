"""The files of a tuner's directory, which may lie in an object store."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras_tuner as kt
from filelock import FileLock, Timeout
from keras_tuner.src import backend

from mlprga.atomic import replacing
from mlprga.tuner.reopening import NOT_AN_ARRAY, describe_objectives
from mlprga.tuner.results import STOPPED, metric_of

FORMAT = 3
THE_CUT = "the cut into folds (which needs the same seed, or a splitter with the same random_state)"
_LOCK = ".lock"


@contextmanager
def locked(project_dir: str | Path) -> Iterator[None]:
    """Refuses a directory that a running search has. The lock dies with its process. An object store has none."""
    if "://" in str(project_dir):
        yield
        return
    lock = FileLock(Path(project_dir, _LOCK), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OSError(
            f"{project_dir} is in use by another search. Wait for it, or choose another project_name."
        ) from None
    try:
        yield
    finally:
        lock.release()


def read(path: str) -> str | None:
    if not backend.io.exists(path):
        return None
    with backend.io.File(path, "r") as file:
        return str(file.read())


def write_whole(content: Any, path: str) -> str:
    """As JSON, which it returns. KerasTuner writes in place, and cannot reload a file that a kill has cut off."""
    text = json.dumps(content)
    if "://" in path:  # an object store, whose writes are whole anyway
        from tensorflow.io import gfile

        with gfile.GFile(path, "w") as file:
            file.write(text)
        return text
    with replacing(Path(path), sync=False) as draft:
        draft.write_text(text)
    return text


def describe_cv(n_folds: int | None) -> str:
    return f"{n_folds} folds" if n_folds else "None"


def migrated(
    state: dict[str, Any],
    trials: Sequence[Any],
    objectives: Sequence[kt.Objective],
    has_other_seed: bool,
) -> dict[str, Any]:
    """Our part of the oracle's state, in today's format. The trials are brought up to date in place."""
    if state.get("format", 1) > FORMAT:
        raise ValueError(
            "This directory was written by a later version of mlprga. Upgrade to open it."
        )
    if "format" not in state:
        state = _from_format_1(state, trials, objectives)
    return _from_format_2(state, has_other_seed) if state["format"] == 2 else state


def _from_format_2(state: dict[str, Any], has_other_seed: bool) -> dict[str, Any]:
    """It knew nothing of a dataset, nor on some Keras of Huber's delta; and one seed may now cut other folds."""
    settings = {
        name: description
        for name, description in state["settings"].items()
        if NOT_AN_ARRAY not in description
        and "Huber" not in description
        and (name != THE_CUT or has_other_seed)
    }
    return state | {"format": FORMAT, "settings": settings, "search_id": None}


def _from_format_1(
    state: dict[str, Any], trials: Sequence[Any], objectives: Sequence[kt.Objective]
) -> dict[str, Any]:
    """It did not record its settings, so they are worked out from its trials as far as those tell."""
    done = [trial for trial in trials if trial.status == "COMPLETED"]
    n_folds = int(max((metric_of(trial, "n_folds", 0) for trial in done), default=0))
    for trial in done:
        if metric_of(trial, "n_folds", n_folds) < n_folds:
            trial.metrics.update(STOPPED, 1)
    settings = {"cv": describe_cv(n_folds)}
    if done:
        first = done[0].metrics
        scored = [
            name for name in first.metrics if all(_is_scored_by(trial, name) for trial in done)
        ] or ["unknown"]
        name = objectives[0].name if objectives[0].name in scored else scored[0]
        direction = first.get_direction(name) if first.exists(name) else "unknown"
        others = [each for each in objectives[1:] if first.exists(each.name)]
        settings["the objective"] = describe_objectives([kt.Objective(name, direction), *others])
    return state | {"format": 2, "settings": settings, "varying": []}


def _is_scored_by(trial: Any, name: str) -> bool:
    return bool(trial.metrics.exists(name) and trial.metrics.get_best_value(name) == trial.score)
