"""What later trials are measured against, to stop losers early: each trial's learning curve and fold scores."""

from collections.abc import Iterable
from typing import NamedTuple

from keras_tuner.src import backend, utils

from mlprga.tuner.directory import write_whole

_FILE = "learning.json"


class Curves(NamedTuple):
    """Of an earlier fit, by epoch."""

    objective: list[float]  # as a loss
    val_loss: list[float]


class Record(NamedTuple):
    """All are losses: lower is better."""

    loss: float
    fit_losses: list[float]  # of each fit that was run: by fold, and within a fold by execution
    is_whole: bool  # all of them were
    curve: list[
        float
    ]  # of the first fit, by epoch; empty if that was stopped, or if its score is not on it
    val_losses: list[float]  # of the same epochs, whatever the objective
    rates: list[float]  # that a callback gave the first fit, by epoch


class Records:
    """They lie in the trials' folders, where a resumed search and other workers find them."""

    def __init__(self, project_dir: str) -> None:
        self._project_dir = project_dir
        self.by_trial: dict[str, Record] = {}

    def add(self, trial_id: str, record: Record) -> None:
        self.by_trial[trial_id] = record
        write_whole(record._asdict(), self._path(trial_id))

    def load(self, trial_ids: Iterable[str] | None = None) -> None:
        """None is all that have one."""
        if trial_ids is None:
            trial_ids = sorted(
                path.rpartition("trial_")[2][: -len(_FILE) - 1]
                for path in backend.io.glob(self._path("*"))
            )
        for trial_id in trial_ids:
            if trial_id not in self.by_trial and backend.io.exists(self._path(trial_id)):
                self.by_trial[trial_id] = Record(**utils.load_json(self._path(trial_id)))

    def _path(self, trial_id: str) -> str:
        return f"{self._project_dir}/trial_{trial_id}/{_FILE}"
