"""Running jobs through the engine, the checkpoint and the clock."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from threading import Timer

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job, Trained
from mlprga.networks.spec import DEFAULTS
from mlprga.search.checkpoint import Checkpoint


class Training:
    def __init__(self, engine: Engine, checkpoint: Checkpoint) -> None:
        self.engine, self.checkpoint = engine, checkpoint
        self._timer: Timer | None = None

    @property
    def dataset(self) -> EncodedDataset:
        return self.engine.dataset

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Trained]]:
        """Results as they come, each in the checkpoint before it is handed on."""
        if not self.checkpoint:
            yield from self.engine.run(jobs)
            return
        for job, trained in self.engine.run(jobs, lambda job: self.checkpoint.get(_key(job))):
            if trained.predictions is not None or not np.isfinite(trained.weights).all():
                self.checkpoint.put(_key(job), trained.weights)
            yield job, trained
        self.checkpoint.flush()

    @contextmanager
    def until(self, deadline: float | None) -> Iterator[None]:
        """Halt all training at this `time.monotonic()`, or else on leaving."""
        self.engine.halt = self.engine.workers.new_halt()
        self.move_deadline(deadline)
        try:
            yield
        finally:
            self.move_deadline(None)
            self.engine.halt.set()

    def move_deadline(self, deadline: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = (
            None if deadline is None else Timer(deadline - time.monotonic(), self.engine.halt.set)
        )
        if self._timer:
            self._timer.start()


def _key(job: Job) -> str:
    """Without the settings that are at their defaults, so that a later release may add some."""
    settings = {name: value for name, value in asdict(job.spec).items() if value != DEFAULTS[name]}
    return json.dumps([settings, job.fold, job.seed], sort_keys=True, default=float)
