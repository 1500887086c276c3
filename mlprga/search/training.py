"""Running jobs through the engine, the journal and the clock."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from threading import Timer

import numpy as np

from mlprga.networks.engines import Engine
from mlprga.networks.jobs import Job, Trained
from mlprga.networks.problem import Problem
from mlprga.networks.spec import DEFAULTS
from mlprga.search.journal import Journal

_GRACE = 0.05  # seconds that training gets even when the time is up, so that there is a model


@dataclass(frozen=True)
class Training:
    engine: Engine
    journal: Journal

    @property
    def problem(self) -> Problem:
        return self.engine.problem

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Trained]]:
        """Results as they come, each in the journal before it is handed on."""
        if not self.journal:
            yield from self.engine.run(jobs)
            return
        for job, trained in self.engine.run(jobs, lambda job: self.journal.get(_key(job))):
            if trained.predictions is not None or not np.isfinite(trained.weights).all():
                self.journal.put(_key(job), trained.weights)
            yield job, trained

    @contextmanager
    def until(self, deadline: float | None) -> Iterator[None]:
        """Halt all training at this `time.monotonic()`."""
        self.engine.halt = halt = self.engine.workers.new_halt()
        timer = Timer(max(deadline - time.monotonic(), _GRACE), halt.set) if deadline else None
        if timer:
            timer.start()
        try:
            yield
        finally:
            halt.set()
            if timer:
                timer.cancel()


def _key(job: Job) -> str:
    """Without the settings that are at their defaults, so that a later release may add some."""
    settings = {name: value for name, value in asdict(job.spec).items() if value != DEFAULTS[name]}
    return json.dumps([settings, job.fold, job.seed], sort_keys=True, default=float)
