"""An engine takes (description, fold, seed) jobs and returns trained models with held-out predictions."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from mlprga.networks.model import Model
from mlprga.networks.network import Network, initial_network
from mlprga.networks.problem import Problem
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.threads import one_blas_thread
from mlprga.networks.training import Examples, Halt, Trainer

_MODULES = {"cpu": "cpu.engine", "keras": "keras_engine"}
ENGINES = ("auto", *_MODULES)


class Job(NamedTuple):
    spec: NetworkSpec
    fold: int
    seed: int


class Trained(NamedTuple):
    model: Model
    weights: np.ndarray  # the model's; not all finite if training diverged
    predictions: np.ndarray | None  # for the fold's held-out rows; None if training diverged or was halted


class Engine:
    """A context manager: its threads last for the whole search, and leaving it stops them."""

    def __init__(self, name: str, n_jobs: int | None) -> None:
        self.name = "cpu" if name == "auto" else name
        self.halt = Halt()
        self._n_jobs = 1 if self.name == "keras" else n_jobs  # TensorFlow has threads of its own

    def __enter__(self) -> Self:
        self._trainer: Trainer = import_module(f"mlprga.networks.{_MODULES[self.name]}").train
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread)
            if self.name == "cpu" and effective_n_jobs(self._n_jobs) == 1:
                # joblib would train in this thread, which must stay free to see Ctrl-C.
                aside, train = stack.enter_context(ThreadPoolExecutor(1)), self._trainer
                self._trainer = lambda *job: aside.submit(train, *job).result()
            parallel = Parallel(self._n_jobs, prefer="threads", return_as="generator_unordered", pre_dispatch="all")
            self._parallel = stack.enter_context(parallel)
            stack.callback(lambda: self.halt.set())
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def warm_up(self, solvers: set[str]) -> None:
        """Compile or load the solvers now, since that cannot be halted."""
        examples = Examples(np.zeros((2, 1), "f4"), np.zeros(2, "f4"), np.ones(2, "f4"))
        for spec in (NetworkSpec((1,), solver=solver, max_iter=1) for solver in solvers):
            self._trainer(initial_network(spec, 1, 2, 0), spec, examples, 0, Halt())

    def run(
        self, problem: Problem, jobs: Sequence[Job], known: Callable[[Job], np.ndarray | None] = lambda job: None
    ) -> Iterator[tuple[Job, Trained]]:
        """Results as they come. Where `known` has a job's weights, they are not trained again."""
        return self._parallel([delayed(_run)(self._trainer, problem, job, known(job), self.halt) for job in jobs])


def _run(train: Trainer, problem: Problem, job: Job, weights: np.ndarray | None, halt: Halt) -> tuple[Job, Trained]:
    scaler = problem.scaler(job.fold, job.spec)
    network = initial_network(job.spec, scaler.n_outputs, problem.n_classes, job.seed)
    if weights is not None:
        network = replace(network, weights=weights)
    elif not halt:
        train(network, _as_trained(job.spec, network), problem.examples(job.fold, job.spec), job.seed, halt)
        _undo_target_scale(network, *problem.target_scale(job.fold))
    model, predictions = Model(scaler, network), None
    if not halt and np.isfinite(network.weights).all():
        with one_blas_thread:
            predictions = model.predict(problem.matrix[problem.fold(job.fold).test])
    return job, Trained(model, network.weights, predictions)


def _as_trained(spec: NetworkSpec, network: Network) -> NetworkSpec:
    """Squared error is the log loss of a value with normal noise."""
    is_regression = network.output == "identity" and spec.loss == "log_loss"
    return replace(spec, loss="squared_error") if is_regression else spec


def _undo_target_scale(network: Network, mean: float, spread: float) -> None:
    if network.output == "identity":
        kernel, biases = network.layers()[-1]
        with np.errstate(all="ignore"):  # it may have diverged
            kernel *= spread
            biases[:] = biases * spread + mean
