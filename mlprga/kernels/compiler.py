"""Compiling one kernel with Numba, and keeping it on disk."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic, lower_builtin, register_jitable

from mlprga.fingerprint import source_digest
from mlprga.kernels import clock
from mlprga.kernels.declarations import Batch, Kernel, field_types, new_intrinsics, new_subroutines
from mlprga.kernels.numba_types import define, numba_type
from mlprga.kernels.simd import Emitter

_OPTIONS: dict[str, Any] = {
    # Kernels allocate nothing, so they go without Numba's runtime and its counting of references.
    "_nrt": False,
    # Checks for division by zero would stop loops from vectorising.
    "error_model": "numpy",
    # Not all of fastmath: its "nnan" and "ninf" flags would delete the checks for divergence.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_ENTRY_SIGNATURE = types.float64(types.voidptr, types.voidptr)

# Numba checks a cache against the kernel's own file alone, though code and constants from other
# files are compiled in. So the cache's name has a digest of all the source that kernels can use.
_SOURCE = source_digest(
    *(Path(__file__).parents[1] / folder for folder in ("kernels", "networks", "engines"))
)
_lock = threading.Lock()
_compiled: dict[Kernel, Any] = {}


def compiled(kernel: Kernel) -> Any:
    """Load or compile a kernel. The result is a Numba `cfunc`, whose `address` stays valid."""
    with _lock, ExitStack() as stack:
        if kernel not in _compiled:
            _take_up_declarations()
            entry = _entry_point(kernel)
            stack.enter_context(on_compiling(lambda: stack.enter_context(clock.paused())))
            try:
                _compiled[kernel] = numba.cfunc(_ENTRY_SIGNATURE, cache=True, **_OPTIONS)(entry)
            except RuntimeError:  # no folder can be written to, so each process compiles anew
                _compiled[kernel] = numba.cfunc(_ENTRY_SIGNATURE, **_OPTIONS)(entry)
        return _compiled[kernel]


def _entry_point(kernel: Kernel) -> Callable[..., float]:
    """Wrap a kernel in a function with the one signature, which unpacks its arguments.

    The wrapper is made from source text because Numba cannot inline a call with `*arguments`, and
    without inlining it would optimise every kernel twice.
    """
    name = f"{kernel.name}_{_SOURCE}"
    arguments = ", ".join(f"given[{place}]" for place in range(len(kernel.parameter_types)))
    source = (
        f"def {name}(packed, batch):\n"
        f"    given = unpack(packed, batch)\n"
        f"    result = kernel({arguments})\n"
        f"    return {'result' if kernel.returns_number else 0.0}\n"
    )
    namespace = {
        "__name__": kernel.function.__module__,
        "kernel": numba.njit(inline="always")(kernel.function),
        "unpack": _unpacker(kernel.parameter_types),
    }
    exec(compile(source, kernel.function.__code__.co_filename, "exec"), namespace)
    return namespace[name]


def _unpacker(parameter_types: tuple[Any, ...]) -> Any:
    """Make the reverse of `Memory`'s packing, which gives a kernel's arguments as a tuple."""
    result = types.Tuple([numba_type(each) for each in parameter_types])

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        packed, batch = addresses

        def read(kinds: tuple[Any, ...], start: Any) -> list[Any]:
            words = builder.bitcast(start, cgutils.voidptr_t.as_pointer())
            values = []
            for place, kind in enumerate(kinds):
                word = cgutils.gep_inbounds(builder, words, place)
                if hasattr(kind, "_fields"):
                    values.append(read_record(kind, builder.load(word)))
                else:
                    pointer_type = context.get_value_type(numba_type(kind)).as_pointer()
                    values.append(builder.load(builder.bitcast(word, pointer_type)))
            return values

        def read_record(kind: Any, start: Any) -> Any:
            return context.make_tuple(builder, numba_type(kind), read(field_types(kind), start))

        values = read(tuple(each for each in parameter_types if each is not Batch), packed)
        if Batch in parameter_types:
            values.insert(parameter_types.index(Batch), read_record(Batch, batch))
        return context.make_tuple(builder, result, values)

    return intrinsic(lambda typing_context, packed, batch: (result(packed, batch), generate))


def _take_up_declarations() -> None:
    """Tell Numba of the subroutines and intrinsics that were declared since the last time."""
    while new_subroutines:
        register_jitable(forceinline=True, **_OPTIONS)(new_subroutines.pop())
    while new_intrinsics:
        _define_intrinsic(new_intrinsics.pop())


def _define_intrinsic(emit: Callable[..., Any]) -> None:
    _, *parameters, result = emit.__annotations__.values()
    signature = numba_type(result)(*map(numba_type, parameters))
    define(emit, lambda *given: signature)

    @lower_builtin(emit, *signature.args)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = Emitter(builder)
        value = emit(emitter, *map(emitter.as_floats, values))
        return context.get_dummy_value() if value is None else value


class _FirstPass(event.Listener):
    """Calls a function at the first pass that Numba's compiler runs."""

    def __init__(self, notify: Callable[[], Any]) -> None:
        self._waiting = [notify]

    def on_start(self, started: event.Event) -> None:
        if self._waiting:
            self._waiting.pop()()

    def on_end(self, ended: event.Event) -> None:
        pass


def on_compiling(notify: Callable[[], Any]) -> AbstractContextManager[Any]:
    """Within a `with` block, call `notify` if, and as soon as, a kernel is not in the cache."""
    return event.install_listener("numba:run_pass", _FirstPass(notify))
