"""What all the fits of one search share: the choice of engine, the threads, the clock and the progress bar."""

import gc
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import keras
import keras_tuner as kt

from mlprga.engines.training_set import Halt
from mlprga.engines.workers import n_cores
from mlprga.search.progress import Progress
from mlprga.tuner.compiled.fit import warm_up
from mlprga.tuner.compiled.guard import Guard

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
        self.engine = engine
        self.shows_bar = shows_bar
        self.halt = Halt()
        self.guard = Guard()
        self.in_background: list[Any] = []  # the executions whose weights the engine still holds
        self._trained_variables = WeakValueDictionary[
            int, Any
        ]()  # by their ids: a variable has no hash
        self._oracle = oracle
        self._threads = ThreadPoolExecutor(n_cores(n_jobs))
        self._is_warm = False
        self._explains = explains
        self._explained: set[str] = set()
        self._n_uncollected = 0.0
        self._title = title
        self.status = ""  # of the search, for the bar

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.progress = self._stack.enter_context(Progress(1, self.shows_bar, self._title))
        self._stack.callback(self._threads.shutdown, cancel_futures=True)
        self._stack.callback(self.halt.set)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def warm_up(self) -> None:
        if not self._is_warm:
            started, self._is_warm = time.monotonic(), True
            warm_up()
            if (
                self._oracle and self.progress.has_compiled
            ):  # that happens once, and is no part of the search
                self._oracle.deadline += time.monotonic() - started

    def submit(self, task: Callable[[], T]) -> Future[T]:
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

    def fall_back(self, *causes: str) -> None:
        """Say what keeps a model off the compiled engine, unless all of that has been said."""
        listed = "; ".join(causes)
        if self.engine == "cpu":
            raise kt.errors.FatalValueError(
                f"The cpu engine cannot train this, because of {listed}. Use engine='auto'."
            )
        if self.engine == "auto" and self._explains and not self._explained.issuperset(causes):
            self._explained.update(causes)
            warnings.warn(
                f"Training with Keras, and not on the much faster compiled engine, because of {listed}. "
                "engine='keras' does so without this message.",
                stacklevel=3,
            )

    def note_trained(self, model: keras.Model) -> None:
        self._trained_variables.update(
            {id(variable): variable for variable in model.trainable_weights}
        )

    def has_trained_part_of(self, model: keras.Model) -> bool:
        return any(id(variable) in self._trained_variables for variable in model.trainable_weights)

    def note_garbage(self, n_weights: float) -> None:
        """Infinity after Keras's own `fit`, whose graphs are large and may be on a GPU."""
        self._n_uncollected += n_weights

    def collect_garbage(self) -> None:
        if self._n_uncollected > _MOST_WEIGHTS_UNCOLLECTED:
            self._n_uncollected = 0
            gc.collect()
