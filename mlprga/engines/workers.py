"""Where joblib runs tasks that share one large object: in threads, in processes, or on the user's Dask cluster."""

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
    """That of `joblib.parallel_config(backend="dask")`, or None."""
    return getattr(get_active_backend()[0], "client", None)


def is_in_dask_worker() -> bool:
    """Only a task's own thread has this private state. `get_worker` answers in any thread of a worker's process."""
    return "distributed" in sys.modules and hasattr(
        sys.modules["distributed"].worker.thread_state, "execution_state"
    )


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")


def n_cores(n_jobs: int | None) -> int:
    """How many of this machine's cores `n_jobs` means. Inside another parallel loop, -1 is only that task's share."""
    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured or 1
    if n_jobs > 0:
        return n_jobs
    available = cpu_count()
    if backend.nesting_level or is_in_dask_worker():
        is_own_process = threading.current_thread() is threading.main_thread()
        share = os.environ.get("OMP_NUM_THREADS", "")  # which joblib sets in its processes
        available = int(share) if is_own_process and share.isdigit() else 1
    return max(available + 1 + n_jobs, 1)


class Workers:
    """On this machine. A context manager."""

    is_cluster = False

    def __init__(self, shared: Any, count: int, backend: Any) -> None:
        self._shared, self.count, self._backend = shared, count, backend

    def __enter__(self) -> Self:
        options = {"return_as": "generator_unordered", "pre_dispatch": "all", "batch_size": 1}
        self._stack = ExitStack()
        self._parallel = self._stack.enter_context(Parallel(self.count, self._backend, **options))
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """Results as they come."""
        yield from (
            self._parallel([delayed(self._ready(task))(self._shared) for task in tasks])
            if tasks
            else ()
        )

    def new_halt(self) -> Halt:
        """One that reaches the tasks that are given it."""
        return Halt()

    def _ready(self, task: Task) -> Task:
        return task


class OneThread(Workers):
    """joblib would run compiled code in the caller's thread, which must stay free to see Ctrl-C."""

    def __enter__(self) -> Self:
        super().__enter__()
        self._aside = self._stack.enter_context(ThreadPoolExecutor(1))
        return self

    def _ready(self, task: Task) -> Task:
        return lambda shared: self._aside.submit(task, shared).result()
