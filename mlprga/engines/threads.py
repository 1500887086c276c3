"""Keep BLAS to one thread while jobs run, so that results do not depend on `n_jobs`."""

import threading
from functools import cache

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


class _OneBlasThread:
    """A context manager that any number of threads may be inside at once.

    The limit holds for the whole process, so the first one in sets it, and the last out lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = _pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
