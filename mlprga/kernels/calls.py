"""Lists of calls: how one compiled loop runs kernels that were compiled apart from it.

Every kernel has one signature in machine code: the address of its packed arguments, and that of
the `Batch`. So a list of calls is a table of addresses, and running it costs a few nanoseconds for
each call.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np

from mlprga.kernels.declarations import (
    Batch,
    Call,
    Floats,
    Integers,
    Kernel,
    field_types,
    intrinsic,
    subroutine,
)
from mlprga.kernels.tensors import address_of

WORD = 8  # bytes of each packed argument: an integer, a float64 or an address
_Entry = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)


class CallTable(NamedTuple):
    """A list of calls as kernels take it: each one's kernel and arguments, by their addresses."""

    addresses: Integers
    n_calls: int


class _Layout(NamedTuple):
    """How some values are packed. A small network's are packed in about the time that it trains."""

    by_address: list[tuple[int, Any]]  # the place of each array with its dtype, or named tuple
    pack: Callable[..., bytes]
    new_buffer: Callable[[bytes], Any]


@cache
def _layout(owner: Any) -> _Layout:
    """The layout of a kernel's arguments, or of a named tuple's fields."""
    kinds = owner.argument_types if isinstance(owner, Kernel) else field_types(owner)
    by_address = [
        (place, kind if isinstance(kind, type) else np.dtype(get_args(kind)[1]))
        for place, kind in enumerate(kinds)
        if kind not in (int, float, bool)
    ]
    packer = struct.Struct("".join("d" if kind is float else "q" for kind in kinds))
    return _Layout(by_address, packer.pack, (ctypes.c_char * packer.size).from_buffer_copy)


class Memory:
    """Packs arguments for compiled code, and keeps alive all that they point to.

    A named tuple is packed once, however many calls it is given to. They read it anew each time
    that they run, so a kernel that `assign`s one of its fields changes it for all of them.
    """

    def __init__(self, addresses: dict[int, int] | None = None) -> None:
        self._addresses = addresses or {}  # by the id of an array or a named tuple
        self._kept: list[Any] = []

    def table(self, calls: Sequence[Call]) -> CallTable:
        """Compile the calls' kernels if need be, and list them for `run_all`."""
        addresses = []
        for kernel, arguments in calls:
            addresses.append(_address_of_code(kernel))
            addresses.append(self._packed(_layout(kernel), arguments))
        return CallTable(np.array(addresses, np.int64), len(calls))

    def run(self, *calls: Call) -> float:
        """Run kernels that take no `Batch`, without the GIL. Return the sum of their results."""
        # What is packed only for this run is forgotten after it.
        passing = Memory(self._addresses.copy())
        total = 0.0
        for kernel, arguments in calls:
            total += _entry(kernel)(passing._packed(_layout(kernel), arguments), None)
        return total

    def pack(self, record: Any) -> int:
        """Pack a named tuple for good, if it has not been yet, and return its address."""
        return self._addresses.get(id(record)) or self._new_address(type(record), record)

    def field(self, record: Any, name: str) -> int:
        """The address of a field of a named tuple, for `assign`."""
        return self.pack(record) + WORD * record._fields.index(name)

    def _packed(self, layout: _Layout, values: Sequence[Any]) -> int:
        """Write the values as words, and return the address of the first."""
        words = list(values)
        for place, kind in layout.by_address:
            value = words[place]
            words[place] = self._addresses.get(id(value)) or self._new_address(kind, value)
        buffer = layout.new_buffer(layout.pack(*words))
        self._kept.append(buffer)
        return ctypes.addressof(buffer)

    def _new_address(self, kind: Any, value: Any) -> int:
        """A value of another kind is refused, since the kernel would misread memory."""
        if type(value) is kind:
            address = self._packed(_layout(value.__class__), value)
        elif isinstance(value, np.ndarray) and value.dtype == kind and value.flags.c_contiguous:
            address = address_of(value)
        else:
            wanted = kind.__name__ if isinstance(kind, type) else f"contiguous array of {kind}"
            raise TypeError(f"A kernel needs a {wanted}; it was given a {type(value).__name__}.")
        self._kept.append(value)
        self._addresses[id(value)] = address
        return address


@cache
def _address_of_code(kernel: Kernel) -> int:
    from mlprga.kernels.compiler import compiled

    return compiled(kernel).address


@cache
def _entry(kernel: Kernel) -> Callable[[int, None], float]:
    return _Entry(_address_of_code(kernel))


@subroutine
def run_all(table: CallTable, batch: Batch) -> float:
    """Run the calls in order, and return the sum of their results: the loss, for a network."""
    total = 0.0
    for call in range(table.n_calls):
        total += _call(table.addresses[2 * call], table.addresses[2 * call + 1], batch)
    return total


@subroutine
def run_without_batch(table: CallTable) -> float:
    """Run calls that take no `Batch`."""
    return run_all(table, Batch(table.addresses, 0, 0, 0, 0, 0.0))


@intrinsic
def _call(e: Any, code: int, arguments: int, batch: Batch) -> float:
    return e.call_address(code, arguments, batch)


@intrinsic
def assign(e: Any, field: int, value: int) -> None:
    """Change the field of a named tuple whose address `Memory.field` gave."""
    e.ir.store(value, e.ir.inttoptr(field, e.index.as_pointer()))


@intrinsic
def address(e: Any, array: Floats) -> int:
    """An array of floats or of vectors, as the value for `assign`."""
    return e.ir.ptrtoint(array, e.index)
