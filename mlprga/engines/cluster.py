"""Workers on a Dask cluster.

Dask schedules the tasks and retries them. This module only delivers the object that they all need,
and lets a search halt them.
"""

from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Self
from uuid import uuid4

from distributed import Client, WorkerPlugin

# Private, and used only here: there is no other way to mend the two faults that `_Backend` mends.
from joblib._dask import DaskDistributedBackend

from mlprga.engines.training_set import Halt
from mlprga.engines.workers import Task, Workers

_delivered: dict[str, Any] = {}  # the shared objects that have reached this process, by name


class _Delivery(WorkerPlugin):
    """Carries the shared object to the workers.

    The scheduler hands a plugin to each worker once, and to any that joins later. Scattered data
    would be lost with its worker, and thinned out between generations.
    """

    def __init__(self, shared: Any) -> None:
        self.name = f"mlprga-{uuid4().hex}"
        self._shared = shared

    def setup(self, worker: Any) -> None:
        _delivered[self.name] = self._shared

    def teardown(self, worker: Any) -> None:
        _delivered.pop(self.name, None)


class _Backend(DaskDistributedBackend):
    """joblib's Dask backend, mended for a cluster that loses workers."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        """Count at least two workers.

        With one, as after a worker's death, joblib would run everything in this process, however
        many workers join later.
        """
        return max(super().effective_n_jobs(n_jobs), 2)

    def submit(self, func: Any, callback: Any = None) -> Future[Any]:
        """Submit a task, and call back also if it fails.

        Otherwise joblib waits for ever for a task that Dask has given up on, such as one that
        kills one worker after another.
        """
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future


class Cluster(Workers):
    """Runs tasks on the cluster of the user's own joblib backend, with that backend's settings."""

    is_cluster = True

    def __init__(self, shared: Any, users_backend: DaskDistributedBackend) -> None:
        self._client = users_backend.client
        self._delivery = _Delivery(shared)
        backend = _Backend(
            client=self._client,
            wait_for_workers_timeout=users_backend.wait_for_workers_timeout,
            **users_backend.submit_kwargs,
        )
        super().__init__(self._delivery.name, -1, backend)  # tasks carry only that name

    def __enter__(self) -> Self:
        super().__enter__()
        with self._stack as stack:
            self.count = sum(self._client.nthreads().values())
            # Before registering, since the scheduler keeps a plugin that a worker failed to load.
            stack.callback(self._withdraw)
            self._client.register_plugin(self._delivery)
            self._stack = stack.pop_all()
        return self

    def _withdraw(self) -> None:
        """Remove the shared object from the workers.

        A worker that has gone, or never had it, must not cost a search its result. Dask relays
        such errors in any type.
        """
        with suppress(Exception):
            self._client.unregister_worker_plugin(self._delivery.name)

    def new_halt(self) -> Halt:
        return _NamedHalt(uuid4().hex, self._client)

    def _wrapped(self, task: Task) -> Task:
        return partial(_with_delivery, task)


def _with_delivery(task: Task, name: str) -> Any:
    return task(_delivered[name])


class _NamedHalt(Halt):
    """A halt that reaches other processes.

    In each of them, the scheduler's too, it unpickles as that process's flag of the same name.
    """

    def __init__(self, name: str, client: Client | None = None) -> None:
        super().__init__()
        self._name = name
        self._client = client

    def __reduce__(self) -> tuple[Any, ...]:
        return _halt_named, (self._name,)

    def set(self) -> None:
        super().set()
        if self._client:
            self._client.run(_set_halt, self._name, on_error="ignore")


@lru_cache(maxsize=1024)
def _halt_named(name: str) -> Halt:
    """Return this process's one flag of that name."""
    return _NamedHalt(name)


def _set_halt(name: str) -> None:
    _halt_named(name).set()
