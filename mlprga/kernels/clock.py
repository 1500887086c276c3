"""The clock for time limits. It stands still while a kernel is being compiled.

Compiling happens once on a machine, whenever a kernel is first needed, and is no part of a search.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class _Pauses(NamedTuple):
    seconds: float  # of those that have ended
    since: float | None  # the start of the present one


_pauses = _Pauses(0.0, None)  # replaced whole, so that another thread never sees half a change


def now() -> float:
    """As `time.monotonic`, without the time spent compiling."""
    seconds, since = _pauses
    return (since or time.monotonic()) - seconds


@contextmanager
def paused() -> Iterator[None]:
    """Stop the clock for a `with` block. The compiler runs only one of these at a time."""
    global _pauses
    started = time.monotonic()
    _pauses = _Pauses(_pauses.seconds, started)
    try:
        yield
    finally:
        _pauses = _Pauses(_pauses.seconds + time.monotonic() - started, None)
