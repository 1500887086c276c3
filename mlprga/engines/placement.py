"""Whether tasks run on this machine or on the user's cluster."""

from typing import Any, Literal

from joblib.parallel import get_active_backend

from mlprga.engines.workers import OneThread, Workers, dask_client, is_in_dask_worker, n_cores


def workers_for(shared: Any, n_jobs: int | None, kind: Literal["threads", "processes"]) -> Workers:
    """Return workers for tasks that are all given `shared`.

    They are the user's Dask cluster if there is one, and otherwise `n_jobs` threads or processes
    of this machine. Inside a task that is already on the cluster, the work stays in its process.
    """
    if dask_client() and not is_in_dask_worker():
        from mlprga.engines.cluster import Cluster  # which needs Dask

        return Cluster(shared, get_active_backend()[0])
    count = n_cores(n_jobs)
    if kind == "threads":
        return (Workers if count > 1 else OneThread)(shared, count, "threading")
    return Workers(shared, count, "threading" if is_in_dask_worker() else None)
