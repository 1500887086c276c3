"""The innermost loops of the matrix products, as portable LLVM vector code.

BLAS copies both operands into a layout of its own on every call, which for a layer of 10 units costs
four times the arithmetic. Here a batch stays in that kind of layout throughout: *blocks* of 16 rows,
in which each unit's 16 values lie together. A `Layer` is (array, step between units, step between blocks).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mlprga.tables.scaling import FARTHEST

Layer = tuple[np.ndarray, int | np.int64, int | np.int64]

BLOCK = 16
LANES = 8
# Each tile has 12 running sums, which with its operands fill AVX2's 16 registers.
COMBINE_UNITS = 6
CORRELATE_INPUTS, CORRELATE_UNITS = 3, 4

_INDEX, _FUSE = ir.IntType(64), ("contract",)
_ZIP = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
_ZIP_PAIRS = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
_ZIP_HALVES = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])


def _vector(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), lanes)


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_vector(BLOCK), [float(value)] * BLOCK)


class _Emitter:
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
        count, step = (_INDEX(x) if isinstance(x, int) else x for x in (count, step))
        return self.ir.gep(pointer, [self.ir.mul(count, step)], inbounds=True)

    def load(self, pointer: Any, lanes: int) -> Any:
        return self.ir.load(self.ir.bitcast(pointer, _vector(lanes).as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.ir.store(value, self.ir.bitcast(pointer, value.type.as_pointer()), align=4)

    def pick(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.ir.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))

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
        self.ir.store(self.ir.fadd(self.ir.load(total), self.ir.fmul(a, b, flags=_FUSE), flags=_FUSE), total)

    def sums(self, vectors: list[Any]) -> Any:
        """One to four vectors of 8 -> the vector of their sums."""
        count, vectors = len(vectors), (vectors * 4)[:4]
        for masks in (_ZIP, _ZIP_PAIRS):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.ir.fadd(*(self.pick(a, b, mask) for mask in masks)) for a, b in pairs]
        return self.ir.fadd(*(self.pick(vectors[0], vectors[0], range(at, at + count)) for at in (0, 4)))

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Eight vectors of 8."""
        rows = [self.pick(rows[i], rows[i + 1], mask) for i in (0, 2, 4, 6) for mask in _ZIP]
        rows = [self.pick(rows[i], rows[i + 2], mask) for i in (0, 1, 4, 5) for mask in _ZIP_PAIRS]
        return [self.pick(rows[i], rows[i + 4], mask) for mask in _ZIP_HALVES for i in range(4)]

    def each_size(self, size: Any, largest: int) -> Iterator[int]:
        """Emit the caller's loop body once per size, so that a narrow layer wastes no arithmetic."""
        for known in range(1, largest + 1):
            with self.ir.if_then(self.ir.icmp_signed("==", size, _INDEX(known))):
                yield known


def _emitted(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *arguments)` callable from kernels, as `emit((arguments))`."""

    def typed(typing_context: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
            emitter = _Emitter(context, builder)
            emit(emitter, *emitter.unwrap(arguments, values[0]))

        return types.void(arguments), generate

    return intrinsic(typed)


@_emitted
def combine_tile(
    e: _Emitter, out: Any, source: Any, matrix: Any, block: Any, first: Any, size: Any, depth: Any
) -> None:
    """out[first + u] = Σ_k matrix[first + u, k] × source[k], in one block, for u below `size`."""
    weights, start, unit_step, depth_step = matrix
    weights = e.at(e.at(weights, start), first, unit_step)
    values, target = e.at(source[0], block, source[2]), e.at(e.at(out[0], block, out[2]), first, out[1])
    for n_units in e.each_size(size, COMBINE_UNITS):
        totals = [e.zeros(BLOCK) for _ in range(n_units)]
        with cgutils.for_range(e.ir, depth) as k:
            value = e.load(e.at(values, k.index, source[1]), BLOCK)
            for unit, total in enumerate(totals):
                e.add_product(total, e.spread(e.at(e.at(weights, k.index, depth_step), unit, unit_step), 0), value)
        for unit, total in enumerate(totals):
            e.store(e.ir.load(total), e.at(target, unit, out[1]))


@_emitted
def correlate_tile(
    e: _Emitter, out: Any, below: Any, above: Any, inputs: Any, first: Any, size: Any, n_blocks: Any
) -> None:
    """out[i, first + u] = Σ_rows below[i] × above[first + u], for i in `inputs` and u below `size`."""
    matrix, start, input_step = out
    for n_units in e.each_size(size, CORRELATE_UNITS):
        totals = [[e.zeros(LANES) for _ in range(n_units)] for _ in inputs]
        with cgutils.for_range(e.ir, n_blocks) as block:
            for half in range(0, BLOCK, LANES):
                lower, upper = (e.at(e.at(layer[0], block.index, layer[2]), half) for layer in (below, above))
                values = [e.load(e.at(lower, i, below[1]), LANES) for i in inputs]
                for unit in range(n_units):
                    delta = e.load(e.at(e.at(upper, first, above[1]), unit, above[1]), LANES)
                    for value, row in zip(values, totals, strict=True):
                        e.add_product(row[unit], value, delta)
        for i, row in zip(inputs, totals, strict=True):
            target = e.at(e.at(e.at(matrix, start), i, input_step), first)
            e.store(e.sums([e.ir.load(total) for total in row]), target)


@_emitted
def gather_tile(e: _Emitter, out: Any, start: Any, table: Any, width: Any, rows: Any, first: Any) -> None:
    """Copy the table's rows[first : first + 8] into half a block. `width` is a multiple of 8."""
    sources = [e.at(table, e.ir.load(e.at(e.at(rows, first), i)), width) for i in range(LANES)]
    with cgutils.for_range_slice(e.ir, _INDEX(0), width, _INDEX(LANES)) as (column, _):
        columns = e.transposed([e.load(e.at(source, column), LANES) for source in sources])
        for i, values in enumerate(columns):
            e.store(values, e.at(e.at(e.at(out, start), column, BLOCK), i, BLOCK))


@_emitted
def scale_block(e: _Emitter, out: Any, block: Any, n_units: Any, centre: Any, fill: Any, scale: Any) -> None:
    """`Scaler.transform` without its ramps, to the same bits."""
    with cgutils.for_range(e.ir, n_units) as unit:
        values = e.load(e.at(block, unit.index, BLOCK), BLOCK)
        values = e.ir.select(e.ir.fcmp_unordered("uno", values, values), e.spread(fill, unit.index), values)
        values = e.ir.fmul(e.ir.fsub(values, e.spread(centre, unit.index)), e.spread(scale, unit.index))
        e.store(e.clipped(values, -FARTHEST, FARTHEST), e.at(out, unit.index, BLOCK))


@_emitted
def ramp_block(e: _Emitter, out: Any, block: Any, n_units: Any, ramps: Any) -> None:
    """`Ramps.apply`."""
    with cgutils.for_range(e.ir, n_units) as unit:
        slope, start, gain, shift = (e.spread(numbers, unit.index) for numbers in ramps[1:])
        values = e.load(e.at(block, e.ir.load(e.at(ramps[0], unit.index)), BLOCK), BLOCK)
        values = e.clipped(e.ir.fadd(e.ir.fmul(values, slope), start), 0, 1)
        e.store(e.ir.fadd(e.ir.fmul(values, gain), shift), e.at(out, unit.index, BLOCK))


@_emitted
def move_unit(e: _Emitter, out: Any, to: Any, block: Any, unit: Any) -> None:
    """Copy one unit's values from a block to another."""
    e.store(e.load(e.at(block, unit, BLOCK), BLOCK), e.at(out, to, BLOCK))
