"""Running tasks that all need one large object through joblib, in threads or in processes.

`cluster.py` does the same on a Dask cluster, and `placement.py` chooses between them.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from numbers import Integral
from typing import Any, Self

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend

from mlprga.engines.training_set import Halt

Task = Callable[[Any], Any]  # is given the shared object


def dask_client() -> Any:
    """Return the client of an active `joblib.parallel_config(backend="dask")`, or None."""
    return getattr(get_active_backend()[0], "client", None)


def is_in_dask_worker() -> bool:
    """Return whether this thread is running a Dask task.

    Only a task's own thread has this private state. Dask's `get_worker` would answer in any thread
    of a worker's process.
    """
    distributed = sys.modules.get("distributed")
    return distributed is not None and hasattr(distributed.worker.thread_state, "execution_state")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")


def n_cores(n_jobs: int | None) -> int:
    """Return how many of this machine's cores `n_jobs` stands for.

    Inside another parallel loop, -1 means only the cores that the loop has given to this task.
    """
    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured or 1
    if n_jobs > 0:
        return n_jobs
    available = cpu_count()
    if backend.nesting_level or is_in_dask_worker():
        is_own_process = threading.current_thread() is threading.main_thread()
        given = os.environ.get("OMP_NUM_THREADS", "")  # which joblib sets in its processes
        available = int(given) if is_own_process and given.isdigit() else 1
    return max(available + 1 + n_jobs, 1)


class Workers:
    """`count` workers of a joblib backend, which last for a `with` block."""

    is_cluster = False

    def __init__(self, shared: Any, count: int, backend: Any) -> None:
        self._shared = shared
        self.count = count
        self._backend = backend

    def __enter__(self) -> Self:
        parallel = Parallel(
            self.count,
            self._backend,
            return_as="generator_unordered",
            pre_dispatch="all",
            batch_size=1,
        )
        self._stack = ExitStack()
        self._parallel = self._stack.enter_context(parallel)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """Call each task on the shared object, and yield the results as they come."""
        if tasks:
            yield from self._parallel(
                [delayed(self._wrapped(task))(self._shared) for task in tasks]
            )

    def new_halt(self) -> Halt:
        """Return a flag that tasks can be given, and that reaches them wherever they run."""
        return Halt()

    def _wrapped(self, task: Task) -> Task:
        """Return what joblib is to call in the place of a task."""
        return task


class OneThread(Workers):
    """A single worker, in a thread of its own.

    joblib would run compiled code in the caller's thread, which must stay free to see Ctrl-C.
    """

    def __enter__(self) -> Self:
        super().__enter__()
        self._aside = self._stack.enter_context(ThreadPoolExecutor(1))
        return self

    def _wrapped(self, task: Task) -> Task:
        return lambda shared: self._aside.submit(task, shared).result()
