"""An engine takes (description, fold, seed) jobs and returns trained models with held-out predictions."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from importlib import import_module
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed

from mlprga.networks.model import Model
from mlprga.networks.network import initial_network
from mlprga.networks.problem import Problem
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.threads import one_blas_thread
from mlprga.networks.training import Halt, Trainer

_MODULES = {"cpu": "cpu.engine", "keras": "keras_engine"}
ENGINES = ("auto", *_MODULES)


class Job(NamedTuple):
    spec: NetworkSpec
    fold: int
    seed: int


class Trained(NamedTuple):
    model: Model
    predictions: np.ndarray  # for the fold's held-out rows
    iterations: int


class Engine:
    """A context manager: its threads last for the whole search, and leaving it stops them."""

    def __init__(
        self, name: str, n_jobs: int | None, say: Callable[[str], None] = lambda message: None
    ) -> None:
        if name not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {name!r}.")
        self.name = "cpu" if name == "auto" else name
        self.halt = Halt()
        self._n_jobs = 1 if self.name == "keras" else n_jobs  # TensorFlow has threads of its own
        self._say = say

    def __enter__(self) -> Self:
        from mlprga.networks.cpu.compiling import announcing_compilation  # predicting needs no Numba

        self._trainer: Trainer = import_module(f"mlprga.networks.{_MODULES[self.name]}").train
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread)
            stack.enter_context(announcing_compilation(self._say))
            parallel = Parallel(self._n_jobs, prefer="threads", return_as="generator", pre_dispatch="all")
            self._parallel = stack.enter_context(parallel)
            stack.callback(self.halt.set)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def run(self, problem: Problem, jobs: Iterable[Job]) -> Iterator[Trained | None]:
        """Results in the order of the jobs; None where training diverged."""
        return self._parallel(delayed(_run)(self._trainer, problem, job, self.halt) for job in jobs)


def _run(train: Trainer, problem: Problem, job: Job, halt: Halt) -> Trained | None:
    examples = problem.examples(job.fold)
    network = initial_network(job.spec, examples.inputs.shape[1], problem.n_classes, job.seed)
    iterations = train(network, job.spec.canonical(), examples, job.seed, halt)
    if not np.isfinite(network.weights).all():
        return None
    model = Model(problem.scaler(job.fold), network)
    with one_blas_thread:
        return Trained(model, model.predict(problem.matrix[problem.folds[job.fold].test]), iterations)
