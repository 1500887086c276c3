"""Declaring compiled functions, and the types that they take.

A *kernel* is compiled and cached alone, at its first use. Its parameters are annotated with `int`,
`float`, `bool`, one of the array types here, or a `NamedTuple` of these. In a kernel an array is a
bare pointer: it can be indexed, and sliced as `array[start:]`, but it has no length and no check
of its bounds.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

BLOCK = 16  # the rows of a batch are processed in blocks of this many

# One float32 for each row of a block. It has +, -, *, / and comparisons, also with plain
# numbers, and the functions of `vectors.py`. There is no ** or abs.
Vector = Annotated[Any, "vector"]
Mask = Annotated[Any, "mask"]  # what comparing vectors gives

Vectors = Annotated[np.ndarray, "float32", "vectors"]  # made by `tensors.new_vectors`
Floats = Annotated[np.ndarray, "float32"]
Doubles = Annotated[np.ndarray, "float64"]
Integers = Annotated[np.ndarray, "int64"]
Flags = Annotated[np.ndarray, "bool"]
_PLAIN_TYPES = (int, float, bool, Vectors, Floats, Doubles, Integers, Flags)

Function = TypeVar("Function", bound=Callable[..., Any])

# The compiler takes these up before it compiles a kernel.
new_subroutines: list[Callable[..., Any]] = []
new_intrinsics: list[Callable[..., Any]] = []


class Batch(NamedTuple):
    """The rows in hand. A kernel that has a parameter of this type is given it by the driver."""

    rows: Integers  # their numbers in the table, and further rows to fill up the last block
    n_rows: int
    n_blocks: int
    is_training: int  # 1 or 0
    step: int  # of the optimizer, from 1
    learning_rate: float


class Kernel:
    """A function that returns a float or nothing, and that runs as compiled code.

    Calling it runs nothing. It gives a `Call`, which `calls.Memory` can run or put in a table.
    Kernels that are made by one factory need a `variant` each, which tells their caches apart.
    """

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        self.function = function
        self.name = f"{function.__name__}_{variant}"
        annotations = dict(function.__annotations__)
        self._check(annotations)
        self.returns_number = annotations.pop("return") is not None
        self.parameter_types = tuple(annotations.values())
        self.argument_types = tuple(each for each in self.parameter_types if each is not Batch)

    def _check(self, annotations: dict[str, Any]) -> None:
        for name in inspect.signature(self.function).parameters:
            kind = annotations.get(name)
            if kind not in _PLAIN_TYPES and not hasattr(kind, "_fields"):
                raise TypeError(
                    f"In the kernel {self.function.__name__}, {name} must be annotated with int, "
                    "float, bool, an array type of kernels/declarations.py, or a NamedTuple."
                )
        if annotations.get("return", "") not in (None, float):
            raise TypeError(f"The kernel {self.function.__name__} needs `-> None` or `-> float`.")

    def __call__(self, *arguments: Any) -> "Call":
        """Bind the kernel to its arguments, which are all but the `Batch`."""
        if len(arguments) != len(self.argument_types):
            raise TypeError(
                f"The kernel {self.function.__name__} takes {len(self.argument_types)} arguments "
                f"besides a Batch; it was given {len(arguments)}."
            )
        return Call(self, arguments)


class Call(NamedTuple):
    """A kernel with its arguments."""

    kernel: Kernel
    arguments: tuple[Any, ...]


@cache
def field_types(record: type) -> tuple[Any, ...]:
    """The annotations of a named tuple's fields."""
    return tuple(record.__annotations__.values())


def kernel(function: Callable[..., Any]) -> Kernel:
    """Declare a kernel."""
    return Kernel(function)


def subroutine(function: Function) -> Function:
    """Declare a function that kernels may call. It is compiled into each one that does."""
    new_subroutines.append(function)
    return function


def intrinsic(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function for kernels that is written as LLVM instructions.

    `emit` takes a `simd.Emitter` and then the arguments, whose types its annotations give.
    """
    new_intrinsics.append(emit)
    return emit
