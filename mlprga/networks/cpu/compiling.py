"""How kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event

# Not all of fastmath: its "nnan" and "ninf" flags would delete the checks for divergence.
# error_model="numpy" drops the zero-division checks, which stop loops from vectorising.
# Kernels allocate nothing, so they go without Numba's runtime and its atomic count on every array view.
_OPTIONS = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}

kernel: Callable[[Callable[..., Any]], Any] = numba.njit(cache=True, **_OPTIONS)
# For pieces that only other kernels call. They are cached inside their callers.
piece: Callable[[Callable[..., Any]], Any] = numba.njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
)


class _FirstCompile(event.Listener):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._said = say, False

    def on_start(self, started: event.Event) -> None:
        if not self._said:
            self._said = True
            self._say("Compiling the engine for this machine (once; under half a minute) ...")

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def announcing_compilation(say: Callable[[str], None]) -> Iterator[None]:
    """Call `say` if, and as soon as, a kernel is not in Numba's cache."""
    with event.install_listener("numba:compile", _FirstCompile(say)):
        yield
