"""Writing innermost loops as portable LLVM vector code. Functions declared `intrinsic` use it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from mlprga.kernels.declarations import BLOCK
from mlprga.kernels.vectors import LANES

# Shuffles that interleave two vectors of 8: by ones, by twos, and by fours.
_ZIP = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
_ZIP_PAIRS = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
_ZIP_HALVES = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
_FUSED = ("contract",)


def _vector_type(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.FloatType(), lanes)


class Emitter:
    """Appends instructions to the function that `ir` is building. All values are LLVM's."""

    index = ir.IntType(64)
    int32 = ir.IntType(32)
    double = ir.DoubleType()

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def as_floats(self, value: Any) -> Any:
        """Turn a pointer to vectors into one to floats, so that steps are always in cells."""
        if value.type != _vector_type(BLOCK).as_pointer():
            return value
        return self.ir.bitcast(value, ir.FloatType().as_pointer())

    def fields(self, record: Any) -> list[Any]:
        """The fields of a named tuple."""
        return cgutils.unpack_tuple(self.ir, record, len(record.type))

    def at(self, pointer: Any, count: Any, step: Any = 1) -> Any:
        """The address `count` × `step` cells further on."""
        factors = [self.index(each) if isinstance(each, int) else each for each in (count, step)]
        return self.ir.gep(pointer, [self.ir.mul(*factors)], inbounds=True)

    def load(self, pointer: Any, lanes: int) -> Any:
        return self.ir.load(self.ir.bitcast(pointer, _vector_type(lanes).as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.ir.store(value, self.ir.bitcast(pointer, value.type.as_pointer()), align=4)

    def integers(self, *numbers: int) -> Any:
        """A constant vector of 16 integers, or of one integer 16 times."""
        return ir.Constant(ir.VectorType(self.int32, BLOCK), list(numbers * BLOCK)[:BLOCK])

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        """Pick lanes from two vectors, as if they were laid end to end."""
        numbers = ir.Constant(ir.VectorType(self.int32, len(lanes)), list(lanes))
        return self.ir.shuffle_vector(first, second, numbers)

    def repeat(self, number: Any) -> Any:
        """A vector that has one number for every row of a block."""
        empty = ir.Constant(ir.VectorType(number.type, 1), None)
        single = self.ir.insert_element(empty, number, self.index(0))
        return self.shuffle(single, single, [0] * BLOCK)

    def call(self, name: str, values: Any) -> Any:
        """Apply one of LLVM's own functions, such as "sqrt", to a vector."""
        kind = ir.FunctionType(values.type, [values.type])
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v{BLOCK}f32")
        return self.ir.call(function, [values])

    def call_address(self, code: Any, arguments: Any, batch: Any) -> Any:
        """Call the kernel whose machine code is at an address."""
        in_memory = cgutils.alloca_once_value(self.ir, batch)
        kind = ir.FunctionType(self.double, [self.index, in_memory.type])
        return self.ir.call(self.ir.inttoptr(code, kind.as_pointer()), [arguments, in_memory])

    def zeros(self, lanes: int) -> Any:
        """A variable for a running sum, which LLVM will keep in registers."""
        return cgutils.alloca_once_value(self.ir, ir.Constant(_vector_type(lanes), None))

    def on_stack(self, n_vectors: int) -> Any:
        """A small array of vectors, which lasts until the kernel returns."""
        return cgutils.alloca_once(self.ir, _vector_type(BLOCK), self.index(n_vectors))

    def add_product(self, total: Any, first: Any, second: Any) -> None:
        """Add first × second to a variable that `zeros` made."""
        product = self.ir.fmul(first, second, flags=_FUSED)
        self.ir.store(self.ir.fadd(self.ir.load(total), product, flags=_FUSED), total)

    def sums(self, vectors: list[Any]) -> Any:
        """Turn one to four vectors of 8 or 16 lanes into the vector of their sums."""
        count = len(vectors)
        if vectors[0].type.count > LANES:
            vectors = [self._add_parts(each, LANES, LANES) for each in vectors]
        vectors = (vectors * 4)[:4]
        for masks in (_ZIP, _ZIP_PAIRS):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.ir.fadd(*self._zipped(*pair, masks)) for pair in pairs]
        return self._add_parts(vectors[0], 4, count)

    def _add_parts(self, vector: Any, second_start: int, count: int) -> Any:
        first = self.shuffle(vector, vector, range(count))
        second = self.shuffle(vector, vector, range(second_start, second_start + count))
        return self.ir.fadd(first, second)

    def _zipped(self, first: Any, second: Any, masks: Sequence[Sequence[int]]) -> list[Any]:
        return [self.shuffle(first, second, mask) for mask in masks]

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Transpose eight vectors of 8 lanes."""
        rows = [self.shuffle(rows[i], rows[i + 1], m) for i in (0, 2, 4, 6) for m in _ZIP]
        rows = [self.shuffle(rows[i], rows[i + 2], m) for i in (0, 1, 4, 5) for m in _ZIP_PAIRS]
        return [self.shuffle(rows[i], rows[i + 4], m) for m in _ZIP_HALVES for i in range(4)]

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """Emit the `with` block as a loop from 0 to below `count`."""
        with cgutils.for_range(self.ir, count) as loop:
            yield loop.index

    def each_of(self, size: Any, sizes: Iterable[int]) -> Iterator[int]:
        """Emit the caller's loop body once for each size, so that a narrow layer wastes nothing."""
        for known in sizes:
            with self.ir.if_then(self.ir.icmp_signed("==", size, self.index(known))):
                yield known
