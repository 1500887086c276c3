"""How each trial's training went: its learning curve, its folds' losses, and where it stopped.

Each record is a file in its trial's folder, where a resumed search and other workers find it.
"""

import json
from typing import Any, NamedTuple

import keras
import numpy as np
from keras_tuner.src import backend

from mlprga.tuner import directory

_FILE = "learning.json"


class EndedFit(NamedTuple):
    """What a trial reports of one of its fits."""

    result: Any  # what `HyperModel.fit` returned
    loss: float
    epochs_to_repeat: list[int]  # for each call of `model.fit`: the user's code may make several
    is_compiled: bool


class Pause(NamedTuple):
    """Where a trial was stopped, and all that it needs to go on but the arrays of its last fit."""

    seed: str
    fits: list[EndedFit]  # those that ran to their end
    logs: list[dict[str, Any]]  # if that is none: of each epoch of the first fit
    n_epochs_planned: int  # for the first fit
    n_epochs_run: int  # by all its fits, and by any that had to start again


class TrialRecord(NamedTuple):
    """How a trial's training went. A loss here is the objective, signed so that lower is better."""

    loss: float
    fit_losses: list[float]  # of each fit that was run: by fold, and within a fold by execution
    is_whole: bool  # whether every fit ran to its end, and `loss` is their mean
    curve: list[float]  # of the first fit; empty if its score is not on it
    val_losses: list[float]  # Keras's `val_loss` in the epochs of `curve`, whatever the objective
    rates: list[float]  # the learning rates that a callback gave the first fit, by epoch
    pause: Pause | None = None  # if it was stopped, and can be taken up again


def write_record(record: TrialRecord, project_dir: str, trial_id: str) -> None:
    content = record._asdict() | {"pause": record.pause and record.pause._asdict()}
    directory.write_text(json.dumps(content, default=_as_json), _path(project_dir, trial_id))


def read_record(project_dir: str, trial_id: str) -> TrialRecord | None:
    """The record in a trial's folder, or None if it has none."""
    text = directory.read(_path(project_dir, trial_id))
    if text is None:
        return None
    content = json.loads(text, object_hook=_from_json)
    if pause := content.get("pause"):
        content["pause"] = Pause(**pause | {"fits": [EndedFit(*fit) for fit in pause["fits"]]})
    return TrialRecord(**content)


def ids_with_records(project_dir: str) -> list[str]:
    """The ids of the trials that have a record, in order."""
    paths = backend.io.glob(_path(project_dir, "*"))
    return sorted(path.rpartition("trial_")[2][: -len(f"/{_FILE}")] for path in paths)


def _as_json(value: Any) -> Any:
    """A `History`, or a metric that is an array or a tensor, as plain data."""
    if isinstance(value, keras.callbacks.History):
        return {"keras_history": value.history, "epoch": getattr(value, "epoch", [])}
    return np.asarray(value, float).tolist()


def _from_json(content: dict[str, Any]) -> Any:
    if "keras_history" not in content:
        return content
    history = keras.callbacks.History()
    history.history = content["keras_history"]
    history.epoch = content["epoch"]
    return history


def _path(project_dir: str, trial_id: str) -> str:
    return f"{project_dir}/trial_{trial_id}/{_FILE}"
