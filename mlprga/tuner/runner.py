"""What all the fits of one search share: the choice of engine, the threads, the clock and the progress bar."""

import gc
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self, TypeVar
from weakref import WeakSet

import keras_tuner as kt

from mlprga.engines.training_set import Halt
from mlprga.engines.workers import n_cores
from mlprga.search.progress import Progress
from mlprga.tuner.compiled.fit import warm_up

T = TypeVar("T")
_POLL_SECONDS = 0.05
# A full collection takes longer than a compiled trial, so their models pile up to this many weights first.
_MOST_WEIGHTS_UNCOLLECTED = 5_000_000


class OutOfTime(BaseException):
    """Like Ctrl-C, it is no failure of a trial, so it passes `except Exception`."""


class Runner:
    """A context manager. `oracle` has the deadline; without one, nothing is cut short."""

    def __init__(
        self,
        engine: str,
        n_jobs: int | None,
        shows_bar: bool,
        oracle: Any = None,
        explains: bool = True,
        title: str = "Tuning",
    ) -> None:
        self.engine, self.shows_bar, self._oracle = engine, shows_bar, oracle
        self.halt, self.trained_layers = Halt(), WeakSet[Any]()
        self._threads, self._is_warm, self._has_explained = ThreadPoolExecutor(n_cores(n_jobs)), False, not explains
        self._n_uncollected, self._title = 0.0, title
        self.status = ""  # of the search, for the bar

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.progress = self._stack.enter_context(Progress(1, self.shows_bar, self._title))
        self._stack.callback(self._threads.shutdown, cancel_futures=True)
        self._stack.callback(self.halt.set)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def submit(self, task: Callable[[], T]) -> Future[T]:
        if not self._is_warm:
            started, self._is_warm = time.monotonic(), True
            warm_up()
            if self._oracle and self.progress.has_compiled:  # that happens once, and is no part of the search
                self._oracle.deadline += time.monotonic() - started
        return self._threads.submit(task)

    def wait_for(self, future: Future[T]) -> T:
        while not wait([future], _POLL_SECONDS).done:
            self.check_time()
        return future.result()

    def check_time(self) -> None:
        """The first trial may always finish, since there is no result without it."""
        if self._oracle and time.monotonic() > self._oracle.deadline and self._oracle.has_score:
            raise OutOfTime

    def tick(self, n_epochs_run: int) -> None:
        """From a fit on this thread, which may take long."""
        self.check_time()
        self.progress.note(", ".join(filter(None, [self.status, f"epoch {n_epochs_run + 1}"])))

    def fall_back(self, cause: str) -> None:
        """Say once what keeps a model off the compiled engine."""
        if self.engine == "cpu":
            raise kt.errors.FatalValueError(f"The cpu engine cannot train this, because of {cause}. Use engine='auto'.")
        if self.engine == "auto" and not self._has_explained:
            self._has_explained = True
            warnings.warn(
                f"Training with Keras, and not on the much faster compiled engine, because of {cause}. "
                "engine='keras' does so without this message.",
                stacklevel=3,
            )

    def note_garbage(self, n_weights: float) -> None:
        """Infinity after Keras's own `fit`, whose graphs are large and may be on a GPU."""
        self._n_uncollected += n_weights

    def collect_garbage(self) -> None:
        if self._n_uncollected > _MOST_WEIGHTS_UNCOLLECTED:
            self._n_uncollected = 0
            gc.collect()
