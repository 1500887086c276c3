"""What all the fits of a search have in common: the engine, the threads, the clock and the bar."""

import gc
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self, TypeVar
from weakref import WeakSet, WeakValueDictionary

import keras
import keras_tuner as kt

from mlprga.engines.training_set import Halt
from mlprga.engines.workers import n_cores
from mlprga.search.progress import Progress
from mlprga.tuner.compiled.guard import Guard
from mlprga.tuner.oracle import EvolutionOracle

T = TypeVar("T")
_POLL_SECONDS = 0.05
# Collecting garbage takes longer than a compiled trial, so models pile up to this many weights.
_MOST_WEIGHTS_UNCOLLECTED = 5_000_000


class OutOfTime(BaseException):
    """The time is up. Like Ctrl-C, that fails no trial, so it passes `except Exception`."""


class Runner:
    """Holds the threads and the progress bar of one `search` or `refit`, as a context manager.

    `oracle` keeps the time limit; without one, nothing is cut short. With `warns`, the user is
    told why a model trains with Keras. `title` is shown before the bar.
    """

    def __init__(
        self,
        engine: str,
        n_jobs: int | None,
        *,
        shows_bar: bool,
        oracle: EvolutionOracle | None = None,
        trials_overlap: bool = False,
        warns: bool = True,
        title: str = "Tuning",
    ) -> None:
        self.engine = engine
        self.shows_bar = shows_bar
        self.trials_overlap = trials_overlap  # whether one may begin before the last has ended
        self.halt = Halt()
        self.guard = Guard()
        self._submitted = WeakSet[Any]()
        self._oracle = oracle
        self._warns = warns
        self._threads = ThreadPoolExecutor(n_cores(n_jobs))
        self._progress = Progress(1, shows_bar, title)
        self._share_shown = 0.0
        self._status = ""
        self._causes_told: set[str] = set()
        self._trained_variables = WeakValueDictionary[int, Any]()  # by id: a variable has no hash
        self._n_uncollected = 0.0

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(self._progress)
        self._stack.callback(self._threads.shutdown, cancel_futures=True)
        self._stack.callback(self.halt.set)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def submit(self, task: Callable[[], T], execution: Any) -> Future[T]:
        """Run an execution's training on one of the engine's threads."""
        self._submitted.add(execution)
        return self._threads.submit(task)

    def finish_all(self) -> None:
        """Wait for every compiled fit, and give its weights back to its Keras model."""
        for execution in list(self._submitted):
            execution.result(is_used_further=True)

    def wait_for(self, future: Future[T]) -> T:
        """Wait for a task's result, or raise `OutOfTime` if the time limit passes first."""
        while not wait([future], _POLL_SECONDS).done:
            self.check_time()
        return future.result()

    def check_time(self) -> None:
        """Raise `OutOfTime` if the time limit has passed."""
        if self._oracle and self._oracle.is_out_of_time:
            raise OutOfTime

    def show_progress(self, share_done: float, status: str) -> None:
        """Move the bar to this share of the search, with `status` after it."""
        self._progress.advance(share_done - self._share_shown, message=status)
        self._share_shown = share_done
        self._status = status

    def tick(self, n_epochs_run: int) -> None:
        """Check the time and show the epoch, during a fit that keeps this thread for long."""
        self.check_time()
        epoch = f"epoch {n_epochs_run + 1}"
        self._progress.note(f"{self._status}, {epoch}" if self._status else epoch)

    def fall_back(self, *causes: str) -> None:
        """Warn that a model trains with Keras, unless each of its causes has been told before.

        With engine="cpu", this raises an error instead.
        """
        listed = "; ".join(causes)
        if self.engine == "cpu":
            raise kt.errors.FatalValueError(
                f"The cpu engine cannot train this, because of {listed}. Use engine='auto'."
            )
        if self.engine == "auto" and self._warns and not self._causes_told.issuperset(causes):
            self._causes_told.update(causes)
            warnings.warn(
                "Training with Keras, and not on the much faster compiled engine, because of "
                f"{listed}. engine='keras' does so without this message.",
                stacklevel=3,
            )

    def note_trained(self, model: keras.Model) -> None:
        """Remember a model's variables, to know a later model that uses one of its layers."""
        self._trained_variables.update({id(each): each for each in model.trainable_weights})

    def has_trained_part_of(self, model: keras.Model) -> bool:
        """Whether an earlier fit has trained any of this model's variables."""
        return any(id(each) in self._trained_variables for each in model.trainable_weights)

    def note_garbage(self, n_weights: float) -> None:
        """Count the weights of a model that will be dropped.

        Give infinity after Keras's own `fit`, whose graphs are large and may be on a GPU.
        """
        self._n_uncollected += n_weights

    def collect_garbage(self) -> None:
        """Free the dropped models, if enough of them have piled up."""
        if self._n_uncollected > _MOST_WEIGHTS_UNCOLLECTED:
            self._n_uncollected = 0
            gc.collect()
