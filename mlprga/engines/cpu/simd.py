"""The means to write innermost loops as portable LLVM vector code.

BLAS copies both operands into a layout of its own on every call, which for a layer of 10 units costs
four times the arithmetic. Here a batch stays in that kind of layout throughout: *blocks* of 16 rows,
in which each unit's 16 values lie together.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mlprga.tables.encodings.scaling import FARTHEST

BLOCK = 16
LANES = 8  # numbers that a row of the table is read in

index, _FUSE = ir.IntType(64), ("contract",)
_ZIP = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
_ZIP_PAIRS = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
_ZIP_HALVES = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])


class Blocks(NamedTuple):
    """A layer's values for a batch. The steps are in cells."""

    cells: np.ndarray
    unit_step: int | np.int64
    block_step: int | np.int64


def _vector(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), lanes)


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_vector(BLOCK), [float(value)] * BLOCK)


class Emitter:
    """Vector operations on float32 pointers, over an LLVM builder."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.ir = context, builder

    def unwrap(self, kind: Any, value: Any) -> Any:
        """An array becomes its pointer, a tuple a list, and a number a 64-bit index."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.ir, value).data
        if isinstance(kind, types.BaseTuple):
            return list(map(self.unwrap, cast(Any, kind), cgutils.unpack_tuple(self.ir, value)))
        return self.context.cast(self.ir, value, kind, types.int64)

    def at(self, pointer: Any, count: Any, step: Any = 1) -> Any:
        count, step = (index(x) if isinstance(x, int) else x for x in (count, step))
        return self.ir.gep(pointer, [self.ir.mul(count, step)], inbounds=True)

    def load(self, pointer: Any, lanes: int) -> Any:
        return self.ir.load(self.ir.bitcast(pointer, _vector(lanes).as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.ir.store(value, self.ir.bitcast(pointer, value.type.as_pointer()), align=4)

    def pick(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.ir.shuffle_vector(
            a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        )

    def spread(self, numbers: Any, index: Any) -> Any:
        """One number, for every row of a block."""
        number = self.load(self.at(numbers, index), 1)
        return self.pick(number, number, [0] * BLOCK)

    def clipped(self, values: Any, low: float, high: float) -> Any:
        for sign, bound in ((">", _constant(low)), ("<", _constant(high))):
            values = self.ir.select(self.ir.fcmp_ordered(sign, values, bound), values, bound)
        return values

    def zeros(self, lanes: int) -> Any:
        total = cgutils.alloca_once(self.ir, _vector(lanes))
        self.ir.store(ir.Constant(_vector(lanes), None), total)
        return total

    def add_product(self, total: Any, a: Any, b: Any) -> None:
        self.ir.store(
            self.ir.fadd(self.ir.load(total), self.ir.fmul(a, b, flags=_FUSE), flags=_FUSE), total
        )

    def add_product_to(self, pointer: Any, a: Any, b: Any) -> None:
        """As `add_product`, for a block's worth of cells of an array."""
        self.store(
            self.ir.fadd(self.load(pointer, BLOCK), self.ir.fmul(a, b, flags=_FUSE), flags=_FUSE),
            pointer,
        )

    def sums(self, vectors: list[Any]) -> Any:
        """One to four vectors of 8 or 16 -> the vector of their sums."""
        if vectors[0].type.count > LANES:
            vectors = [
                self.ir.fadd(*(self.pick(each, each, range(at, at + LANES)) for at in (0, LANES)))
                for each in vectors
            ]
        count, vectors = len(vectors), (vectors * 4)[:4]
        for masks in (_ZIP, _ZIP_PAIRS):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.ir.fadd(*(self.pick(a, b, mask) for mask in masks)) for a, b in pairs]
        return self.ir.fadd(
            *(self.pick(vectors[0], vectors[0], range(at, at + count)) for at in (0, 4))
        )

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Eight vectors of 8."""
        rows = [self.pick(rows[i], rows[i + 1], mask) for i in (0, 2, 4, 6) for mask in _ZIP]
        rows = [self.pick(rows[i], rows[i + 2], mask) for i in (0, 1, 4, 5) for mask in _ZIP_PAIRS]
        return [self.pick(rows[i], rows[i + 4], mask) for mask in _ZIP_HALVES for i in range(4)]

    def least(self, a: Any, b: Any) -> Any:
        return self.ir.select(self.ir.icmp_signed("<", a, b), a, b)

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        with cgutils.for_range(self.ir, count) as loop:
            yield loop.index

    def each_of(self, size: Any, sizes: Iterable[int]) -> Iterator[int]:
        """Emit the caller's loop body once for each size, so that a narrow layer wastes no arithmetic."""
        for known in sizes:
            with self.ir.if_then(self.ir.icmp_signed("==", size, index(known))):
                yield known


def emitted(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *arguments)` callable from kernels, as `emit((arguments))`."""

    def typed(typing_context: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
            emitter = Emitter(context, builder)
            emit(emitter, *emitter.unwrap(arguments, values[0]))

        return types.void(arguments), generate

    return intrinsic(typed)


@emitted
def gather_tile(
    e: Emitter, out: Any, start: Any, table: Any, width: Any, rows: Any, first: Any
) -> None:
    """Copy the table's rows[first : first + 8] into half a block. `width` is a multiple of 8."""
    sources = [e.at(table, e.ir.load(e.at(e.at(rows, first), i)), width) for i in range(LANES)]
    with cgutils.for_range_slice(e.ir, index(0), width, index(LANES)) as (column, _):
        columns = e.transposed([e.load(e.at(source, column), LANES) for source in sources])
        for i, values in enumerate(columns):
            e.store(values, e.at(e.at(e.at(out, start), column, BLOCK), i, BLOCK))


@emitted
def scale_block(
    e: Emitter, out: Any, block: Any, n_units: Any, centre: Any, fill: Any, scale: Any
) -> None:
    """`Scaler.transform` without its pieces, to the same bits."""
    with e.loop(n_units) as unit:
        values = e.load(e.at(block, unit, BLOCK), BLOCK)
        values = e.ir.select(
            e.ir.fcmp_unordered("uno", values, values), e.spread(fill, unit), values
        )
        values = e.ir.fmul(e.ir.fsub(values, e.spread(centre, unit)), e.spread(scale, unit))
        e.store(e.clipped(values, -FARTHEST, FARTHEST), e.at(out, unit, BLOCK))


@emitted
def piecewise_block(e: Emitter, out: Any, block: Any, n_units: Any, pieces: Any) -> None:
    """`PiecewiseLinear.apply`."""
    with e.loop(n_units) as unit:
        slope, start, gain, shift = (e.spread(numbers, unit) for numbers in pieces[1:])
        values = e.load(e.at(block, e.ir.load(e.at(pieces[0], unit)), BLOCK), BLOCK)
        values = e.clipped(e.ir.fadd(e.ir.fmul(values, slope), start), 0, 1)
        e.store(e.ir.fadd(e.ir.fmul(values, gain), shift), e.at(out, unit, BLOCK))


@emitted
def move_unit(e: Emitter, out: Any, to: Any, block: Any, unit: Any) -> None:
    """Copy one unit's values from a block to another."""
    e.store(e.load(e.at(block, unit, BLOCK), BLOCK), e.at(out, to, BLOCK))
