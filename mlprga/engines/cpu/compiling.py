"""How kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from mlprga.fingerprint import source_digest

# Not all of fastmath: its "nnan" and "ninf" flags would delete the checks for divergence.
# error_model="numpy" drops the zero-division checks, which stop loops from vectorising.
# Constants are passed as np.int64(0) or np.bool_(0): for a literal, Numba compiles the callee once more.
# Kernels allocate nothing, so they go without Numba's runtime and its atomic count on every array view.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_SOURCE = source_digest(
    *(Path(__file__).parents[2] / part for part in ("engines", "networks", "tables/encodings/scaling.py"))
)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled at its first call, and kept on disk where some folder can be written to."""
    # Numba checks a cache against the kernel's own file alone, though code and constants from other files are
    # compiled in. It names the cache after the function, so this gives every state of the source its own.
    function.__qualname__ += f"_{_SOURCE}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # there is no such folder, so every process compiles for itself
        compiled.enable_caching()
    return compiled


# For pieces that only other kernels call. They are cached inside their callers.
piece: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS, **_NO_WRAPPERS)
# For pieces high up that have one or two callers.
# LLVM optimises all that a piece calls once more, which takes over a second each time.
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(
    **_OPTIONS, **_NO_WRAPPERS, inline="always"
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
