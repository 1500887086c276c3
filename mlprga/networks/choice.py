"""Which engine a search gets."""

from mlprga.networks.engines import Engine
from mlprga.networks.problem import Problem

ENGINES = ("auto", "cpu", "batched", "keras")


def engine_named(name: str, problem: Problem, n_jobs: int | None) -> Engine:
    """The name "auto" means "cpu", since no measurement yet says from what size a GPU is faster."""
    if name != "batched":
        return Engine("cpu" if name == "auto" else name, problem, n_jobs)
    from mlprga.networks.batched.engine import BatchedEngine

    return BatchedEngine(name, problem, n_jobs)
