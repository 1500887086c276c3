"""Which engine a search gets."""

import shutil

from mlprga.networks.engines import Engine
from mlprga.networks.problem import Problem
from mlprga.networks.workers import dask_client

ENGINES = ("auto", "cpu", "batched", "keras")
# Rows × the weights of the largest network: 20,000 rows in the default space. Below that, or with little time,
# the cpu engine is done before Keras is imported and XLA has compiled.
_WORTH_A_GPU, _LEAST_SECONDS = 2e9, 60


def resolved(name: str, size: int, solvers: set[str], time_limit: float | None) -> str:
    if name != "auto":
        return name
    could_gain = size >= _WORTH_A_GPU and solvers != {"lbfgs"} and (time_limit or _LEAST_SECONDS) >= _LEAST_SECONDS
    return "batched" if could_gain and not dask_client() and _has_gpu() else "cpu"


def _has_gpu() -> bool:
    """Keras is asked only where NVIDIA's driver is installed, since importing it takes seconds."""
    if not shutil.which("nvidia-smi"):
        return False
    from mlprga.networks.backend import has_gpu

    return has_gpu()


def engine_named(name: str, problem: Problem, n_jobs: int | None) -> Engine:
    if name != "batched":
        return Engine(name, problem, n_jobs)
    from mlprga.networks.batched.engine import BatchedEngine

    return BatchedEngine(name, problem, n_jobs)
