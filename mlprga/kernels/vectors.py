"""What a kernel can do with a `Vector`, besides arithmetic. A number may stand for a vector."""

from typing import Any

from mlprga.kernels.declarations import BLOCK, Floats, Integers, Mask, Vector, Vectors, intrinsic

LANES = 8  # a row of a table is read this many numbers at a time


@intrinsic
def where(e: Any, condition: Mask, if_true: Vector, if_false: Vector) -> Vector:
    """Choose for each row, as `np.where` does."""
    return e.ir.select(condition, if_true, if_false)


@intrinsic
def maximum(e: Any, first: Vector, second: Vector) -> Vector:
    """The greater of the two in each row, or `second` where either is NaN."""
    return e.ir.select(e.ir.fcmp_ordered(">", first, second), first, second)


@intrinsic
def minimum(e: Any, first: Vector, second: Vector) -> Vector:
    """The lesser of the two in each row, or `second` where either is NaN."""
    return e.ir.select(e.ir.fcmp_ordered("<", first, second), first, second)


@intrinsic
def absolute(e: Any, values: Vector) -> Vector:
    return e.call("fabs", values)


@intrinsic
def sqrt(e: Any, values: Vector) -> Vector:
    return e.call("sqrt", values)


@intrinsic
def floor(e: Any, values: Vector) -> Vector:
    return e.call("floor", values)


@intrinsic
def power_of_two(e: Any, exponents: Vector) -> Vector:
    """2 ** exponents, for whole numbers from -126 to 127, made from float32's bits."""
    biased = e.ir.add(e.ir.fptosi(exponents, e.integers(0).type), e.integers(127))
    return e.ir.bitcast(e.ir.shl(biased, e.integers(23)), exponents.type)


@intrinsic
def exponent_of(e: Any, values: Vector) -> Vector:
    """The whole number nearest to log2 of each positive value, read from float32's bits."""
    bits = e.ir.bitcast(values, e.integers(0).type)
    above_root_of_half = e.ir.sub(bits, e.integers(0x3F3504F3))
    return e.ir.sitofp(e.ir.ashr(above_root_of_half, e.integers(23)), values.type)


@intrinsic
def sum_of_rows(e: Any, values: Vector) -> float:
    """Add up the 16 numbers of a vector."""
    return e.ir.fpext(e.ir.extract_element(e.sums([values]), e.index(0)), e.double)


@intrinsic
def first_rows(e: Any, count: int) -> Mask:
    """True for the first `count` rows of a block."""
    return e.ir.icmp_signed("<", e.integers(*range(BLOCK)), e.repeat(e.ir.trunc(count, e.int32)))


@intrinsic
def load(e: Any, numbers: Floats, start: int) -> Vector:
    """Read `numbers[start : start + 16]` as a vector."""
    return e.load(e.at(numbers, start), BLOCK)


@intrinsic
def store(e: Any, numbers: Floats, start: int, values: Vector) -> None:
    """Write a vector to `numbers[start : start + 16]`."""
    e.store(values, e.at(numbers, start))


@intrinsic
def take(e: Any, column: Floats, width: int, rows: Integers) -> Vector:
    """Read 16 rows of one column of a table. `column` starts at its cell in the first row."""
    values = e.ir.load(e.zeros(BLOCK))
    for lane in range(BLOCK):
        cell = e.at(column, e.ir.load(e.at(rows, lane)), width)
        values = e.ir.insert_element(values, e.ir.load(cell), e.index(lane))
    return values


@intrinsic
def take_all(e: Any, out: Vectors, table: Floats, width: int, rows: Integers) -> None:
    """Copy 16 rows of a table into `width` vectors. `width` is a multiple of 8."""
    with e.loop(e.index(BLOCK // LANES)) as half:
        numbers = e.at(rows, half, LANES)
        sources = [e.at(table, e.ir.load(e.at(numbers, lane)), width) for lane in range(LANES)]
        with e.loop(e.ir.udiv(width, e.index(LANES))) as group:
            tile = [e.load(e.at(source, group, LANES), LANES) for source in sources]
            target = e.at(e.at(out, half, LANES), group, LANES * BLOCK)
            for unit, values in enumerate(e.transposed(tile)):
                e.store(values, e.at(target, unit, BLOCK))
