"""Workers on a Dask cluster. Dask schedules and retries; this only delivers the shared object, and halts."""

from functools import lru_cache, partial
from typing import Any, Self
from uuid import uuid4

from distributed import Client, WorkerPlugin

from mlprga.networks.training import Halt
from mlprga.networks.workers import Task, Workers

_delivered: dict[str, Any] = {}  # to this process


class _Delivery(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, and to any that joins later.

    Scattered data would be lost with its worker, and thinned out between generations.
    """

    def __init__(self, shared: Any) -> None:
        self.name, self._shared = f"mlprga-{uuid4().hex}", shared

    def setup(self, worker: Any) -> None:
        _delivered[self.name] = self._shared

    def teardown(self, worker: Any) -> None:
        _delivered.pop(self.name, None)


class Cluster(Workers):
    is_cluster = True

    def __init__(self, shared: Any, client: Client) -> None:
        self._client, self._delivery = client, _Delivery(shared)
        super().__init__(self._delivery.name, -1, None)  # tasks carry only that name

    def __enter__(self) -> Self:
        super().__enter__()
        self.count = sum(self._client.nthreads().values())
        self._client.register_plugin(self._delivery)
        self._stack.callback(self._client.unregister_worker_plugin, self._delivery.name)
        self._delivery.setup(None)  # joblib runs tasks here whenever the cluster is down to one thread
        self._stack.callback(self._delivery.teardown, None)
        return self

    def new_halt(self) -> Halt:
        return _NamedHalt(uuid4().hex, self._client)

    def _ready(self, task: Task) -> Task:
        return partial(_with_delivery, task)


def _with_delivery(task: Task, name: str) -> Any:
    if name not in _delivered:
        raise RuntimeError("The search that this task belongs to has ended.")
    return task(_delivered[name])


class _NamedHalt(Halt):
    """In another process, the scheduler's too, it unpickles as that process's flag of the same name."""

    def __init__(self, name: str, client: Client | None = None) -> None:
        super().__init__()
        self._name, self._client = name, client

    def __reduce__(self) -> tuple[Any, ...]:
        return _halt_named, (self._name,)

    def set(self) -> None:
        super().set()
        if self._client:
            self._client.run(_set_halt, self._name, on_error="ignore")


@lru_cache(maxsize=1024)
def _halt_named(name: str) -> Halt:
    return _NamedHalt(name)


def _set_halt(name: str) -> None:
    _halt_named(name).set()
