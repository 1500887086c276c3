"""The learning curves and fold losses of finished trials, which later trials are compared with.

Each record is a file in its trial's folder, where a resumed search and other workers find it.
"""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from keras_tuner.src import backend

from mlprga.tuner import directory

_FILE = "learning.json"


class Curves(NamedTuple):
    """The learning curves of an earlier fit, with a value for each epoch."""

    objective: list[float]  # signed so that lower is better
    val_loss: list[float]


class TrialRecord(NamedTuple):
    """How a trial's training went. A loss here is the objective, signed so that lower is better."""

    loss: float
    fit_losses: list[float]  # of each fit that was run: by fold, and within a fold by execution
    is_whole: bool  # whether every fit ran to its end, and `loss` is their mean
    curve: list[float]  # of the first fit; empty if that was stopped, or its score is not on it
    val_losses: list[float]  # Keras's `val_loss` in the epochs of `curve`, whatever the objective
    rates: list[float]  # the learning rates that a callback gave the first fit, by epoch


def read_record(project_dir: str, trial_id: str) -> TrialRecord | None:
    """The record in a trial's folder, or None if it has none."""
    text = directory.read(_path(project_dir, trial_id))
    return None if text is None else TrialRecord(**json.loads(text))


class Rivals:
    """The records of a search, and which of them each running trial is compared with.

    A trial's rivals are the records that were there when it began. `counts` has their number for
    each running trial. The tuner saves it, so that a trial which is run again after a kill is
    stopped just as it would have been. Unless the search `prunes`, no trial has rivals.
    """

    def __init__(self, prunes: bool, counts: Mapping[str, int] | None = None) -> None:
        self.prunes = prunes
        self.counts = dict(counts or {})

    def begin_search(self, project_dir: str, trial_ids: Iterable[str]) -> None:
        """Start with the records of these trials, in this order."""
        self._project_dir = project_dir
        self._records: dict[str, TrialRecord] = {}
        self._read(trial_ids)

    def read_other_workers(self) -> None:
        """Take in the records that other processes have written to the directory."""
        paths = backend.io.glob(_path(self._project_dir, "*"))
        self._read(sorted(path.rpartition("trial_")[2][: -len(f"/{_FILE}")] for path in paths))

    def of(self, trial_id: str) -> list[TrialRecord]:
        """The rivals of a trial that is beginning."""
        count = self.counts.setdefault(trial_id, len(self._records))
        return list(self._records.values())[:count] if self.prunes else []

    def add(self, trial_id: str, record: TrialRecord) -> None:
        self._records[trial_id] = record
        directory.write_json(record._asdict(), _path(self._project_dir, trial_id))

    def forget(self, trial_id: str) -> None:
        """Drop the count of a trial that has ended."""
        self.counts.pop(trial_id, None)

    def forget_running(self) -> None:
        """Drop every count, when the running trials have been withdrawn."""
        self.counts.clear()

    def _read(self, trial_ids: Iterable[str]) -> None:
        for trial_id in trial_ids:
            record = self._records.get(trial_id) or read_record(self._project_dir, trial_id)
            if record:
                self._records[trial_id] = record


def _path(project_dir: str, trial_id: str) -> str:
    return f"{project_dir}/trial_{trial_id}/{_FILE}"
