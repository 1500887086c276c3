"""The time limit of one `fit` or `refit`: when each of its stages ends, and what it can afford."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Real
from threading import Event, Thread

from mlprga.engines.dataset import EncodedDataset
from mlprga.engines.engine import Engine
from mlprga.engines.training_set import Halt
from mlprga.kernels import clock
from mlprga.search.plan import Plan

# Floating-point operations in a second. Candidates are sized by this until a speed is measured.
ASSUMED_SPEED = 60e9

# The share of the limit at which the search ends. It depends on how much training is to follow.
_SEARCH_WITH_FOLD_NETWORKS = 0.85
_SEARCH_WITHOUT_FOLD_NETWORKS = 0.6
_SEARCH_ON_A_SAMPLE = 0.4
_FIRST_CANDIDATE = 0.55  # of the time that is left once the table has been read
_FINAL_NETWORKS = 0.97
_WINNER = 1.25  # running over the limit is better than losing the search

# The first candidate and the winner get this long even if the time is up: a model needs both.
_LEAST_SECONDS = 1.0


class TimeLimitError(RuntimeError):
    """No network could learn within `time_limit`. A limit of `needed` seconds should do."""

    def __init__(self, time_limit: float, needed: float, option: str = "time_limit") -> None:
        super().__init__(time_limit, needed, option)
        self.time_limit = time_limit
        self.needed = math.ceil(max(needed, 2 * time_limit))
        self._option = option

    def restated(self, whole_limit: float | None, option: str = "time_limit") -> "TimeLimitError":
        """Return the error for a caller that gave this search only a part of `whole_limit`."""
        whole_limit = whole_limit or self.time_limit
        return TimeLimitError(whole_limit, self.needed * (whole_limit / self.time_limit), option)

    def __str__(self) -> str:
        return (
            "The time ran out before a network had learnt from this table. One needs about "
            f"{self.needed} seconds here: raise {self._option} from {self.time_limit:g} to that."
        )


class Deadlines:
    """The clock of one `fit` or `refit`, which starts when this object is made.

    Time spent compiling, which happens once on a machine, does not count.

    All training takes place in a stage: a `with` block that halts the engine when the stage's time
    is up, or else on leaving. The stage's first result has a deadline of its own, since there is no
    model without it. `first_is_done` then switches to the deadline of the rest. Without a
    `time_limit`, no stage runs out of time.
    """

    def __init__(self, time_limit: float | None) -> None:
        if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < 1e9):
            raise ValueError(
                f"time_limit must be None or a number of seconds above 0; got {time_limit!r}."
            )
        self.time_limit = time_limit
        self._started = clock.now()
        self._cancelled: Event | None = None  # of the timer, while one runs

    @property
    def elapsed(self) -> float:
        return clock.now() - self._started

    def warm_up(self, engine: Engine, plan: Plan) -> None:
        """Load the engine's code before any stage, since that cannot be halted."""
        if self.time_limit:
            engine.warm_up(plan.space.solvers())

    def search_stage(
        self, engine: Engine, plan: Plan, is_second_try: bool
    ) -> AbstractContextManager[None]:
        """Return the stage in which candidates are scored.

        On the first try, the first candidate is due early enough to leave time for a second.
        """
        spent = self.elapsed / (self.time_limit or math.inf)
        first_try = spent + _FIRST_CANDIDATE * (1 - spent)
        first = _SEARCH_WITH_FOLD_NETWORKS if is_second_try else first_try
        if plan.keeps_fold_networks:
            return self._stage(engine, first, _SEARCH_WITH_FOLD_NETWORKS)
        rest = _SEARCH_ON_A_SAMPLE if plan.ranks_on_sample else _SEARCH_WITHOUT_FOLD_NETWORKS
        return self._stage(engine, first, rest)

    def final_stage(self, engine: Engine) -> AbstractContextManager[None]:
        """Return the stage in which the winner is trained on all rows, and then the others."""
        return self._stage(engine, _WINNER, _FINAL_NETWORKS)

    def spare_stage(self, engine: Engine) -> AbstractContextManager[None]:
        """Return a stage for work that the model can do without. It gets what time is left."""
        return self._stage(engine, 1.0, 1.0, least_seconds=0.0)

    def leaves_search(self, seconds: float) -> bool:
        """Return whether the search stage, which has its first result, has this much time left."""
        return self.elapsed + seconds < self._rest_by * (self.time_limit or math.inf)

    def first_is_done(self) -> None:
        """Note that the stage has its first result, so that the deadline of the rest applies."""
        if self._cancelled:
            self._halt_at(self._rest_by)

    def too_short_for_winner(self, share_done: float) -> TimeLimitError:
        """Return the error for a winner that was halted after this share of its epochs."""
        assert self.time_limit
        return TimeLimitError(self.time_limit, 2 * self.elapsed / max(share_done, 0.1))

    @contextmanager
    def _stage(
        self, engine: Engine, first_by: float, rest_by: float, least_seconds: float = _LEAST_SECONDS
    ) -> Iterator[None]:
        """Halt the engine at these shares of the limit, but the first result not too soon."""
        self._halt = engine.renew_halt()
        self._rest_by = rest_by
        self._halt_at(first_by, least_seconds)
        try:
            yield
        finally:
            self._cancel_timer()
            self._halt.set()

    def _halt_at(self, share: float, least_seconds: float = 0.0) -> None:
        self._cancel_timer()
        if self.time_limit:
            seconds = max(share * self.time_limit - self.elapsed, least_seconds)
            self._cancelled = Event()
            arguments = (self._halt, clock.now() + seconds, self._cancelled)
            Thread(target=_halt_when_due, args=arguments, daemon=True).start()

    def _cancel_timer(self) -> None:
        if self._cancelled:
            self._cancelled.set()
        self._cancelled = None


def _halt_when_due(halt: Halt, due: float, cancelled: Event) -> None:
    """Wait until `due`, for longer if the clock stands still meanwhile, and then set `halt`."""
    while not cancelled.wait(max(due - clock.now(), 0.001)):
        if clock.now() >= due:
            halt.set()
            return


def share_of_limit_per_candidate(dataset: EncodedDataset) -> float:
    """Return how much of a time limit one candidate's folds may take.

    It is a quarter, or less if the folds are small: training on all rows may take no more either.
    """
    n_trained_on = sum(len(fold.train) for fold in dataset.folds)
    return min(n_trained_on / len(dataset.targets), 1) / 4
