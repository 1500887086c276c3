"""An engine takes jobs, and returns trained models with their held-out predictions."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Self

import numpy as np

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.jobs import Job, Known, Trained, run_job
from mlprga.engines.placement import workers_for
from mlprga.engines.threads import one_blas_thread
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.engines.workers import Workers
from mlprga.networks.model import Model
from mlprga.networks.network import initial_network
from mlprga.networks.spec import NetworkSpec


class Engine:
    """Trains one network for each job, with the `train` of `cpu/cpu_engine` or `keras_engine`.

    Its workers last for the outermost `with` block.
    """

    def __init__(self, name: str, dataset: EncodedDataset, n_jobs: int | None) -> None:
        self.name = name
        self.dataset = dataset
        module = "keras_engine" if name == "keras" else "cpu.cpu_engine"
        self._train = import_module(f"mlprga.engines.{module}").train  # Keras is slow to import
        self._n_jobs = n_jobs
        self._depth = 0  # of `with` blocks

    def __enter__(self) -> Self:
        if not self._depth:
            with ExitStack() as stack:
                self._start(stack)
                self._stop = stack.pop_all()
        self._depth += 1
        return self

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._stop.close()

    def _start(self, stack: ExitStack) -> None:
        stack.enter_context(one_blas_thread)
        workers = workers_for(self.dataset, self._n_jobs, "threads")
        if self.name == "keras" and not workers.is_cluster:
            workers = Workers(self.dataset, 1, "threading")  # Keras has threads of its own
        self.workers = stack.enter_context(workers)
        self.renew_halt()
        stack.callback(lambda: self.halt.set())

    def __str__(self) -> str:
        threads = f", {self.workers.count} Dask threads" if self.workers.is_cluster else ""
        return f"{self.name} engine{threads}"

    def renew_halt(self) -> Halt:
        """Make and return a new flag that stops the jobs that are run from now on."""
        self.halt = self.workers.new_halt()
        return self.halt

    def warm_up(self, solvers: set[str]) -> None:
        """Train a tiny network with each solver, which loads the code. That cannot be halted."""
        examples = Examples(np.zeros((2, 1), "f4"), np.zeros(2, "f4"), np.ones(2, "f4"))
        for solver in solvers:
            spec = NetworkSpec((1,), solver=solver, max_iter=1)
            self._train(initial_network(spec, 1, 2, 0), spec, TrainingSet.of(examples), 0, Halt())

    def run(
        self, jobs: Sequence[Job], known: Known = lambda job: None
    ) -> Iterator[tuple[Job, Trained]]:
        """Run the jobs side by side, and yield each with its result as it ends."""
        tasks = [partial(run_job, self._train, job, known(job), self.halt) for job in jobs]
        for job, trained in self.workers.run(tasks):
            scaler = self.dataset.scaler(job.fold, job.spec, made=trained.model.scaler)
            yield job, trained._replace(model=Model(scaler, trained.model.network))
