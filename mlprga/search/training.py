"""Handing jobs to the engine, with the checkpoint in between."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.engine import Engine
from mlprga.engines.jobs import Job, Trained
from mlprga.networks.spec import DEFAULTS
from mlprga.search.checkpoint import SearchCheckpoint
from mlprga.search.deadlines import Deadlines


@dataclass(frozen=True)
class Training:
    """All that one `fit` or `refit` trains networks with."""

    engine: Engine
    checkpoint: SearchCheckpoint
    deadlines: Deadlines
    gene_seed: int
    weight_seed: int

    @property
    def dataset(self) -> EncodedDataset:
        return self.engine.dataset

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Trained]]:
        """Train a network for each job, and yield the results as they come.

        A job that the checkpoint holds is not trained again. Any other is recorded before it is
        yielded, unless it was halted.
        """
        if not self.checkpoint:
            yield from self.engine.run(jobs)
            return
        for job, trained in self.engine.run(jobs, lambda job: self.checkpoint.get(_key(job))):
            if not was_halted(trained):
                self.checkpoint.put(_key(job), trained.weights)
            yield job, trained
        self.checkpoint.flush()


def was_halted(trained: Trained) -> bool:
    """Return whether a network was stopped before its end, as against finished or diverged."""
    return trained.predictions is None and bool(np.isfinite(trained.weights).all())


def _key(job: Job) -> str:
    """Name a job's record. Settings at their defaults are left out, so that more can be added."""
    settings = {name: value for name, value in asdict(job.spec).items() if value != DEFAULTS[name]}
    return json.dumps([settings, job.fold, job.seed], sort_keys=True, default=float)
