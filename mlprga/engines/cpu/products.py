"""The two matrix products of backpropagation, cut into tiles whose running sums just fill the processor's registers."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features

from mlprga.engines.cpu.compiling import piece
from mlprga.engines.cpu.simd import BLOCK, Blocks, Emitter, emitted, index


class Tiles(NamedTuple):
    lanes: int  # float32 numbers in a register
    combine_blocks: tuple[int, ...]  # how many blocks of rows a tile may take, down to one
    combine_units: int
    correlate_inputs: int
    correlate_units: int


TILES = {
    "16 registers of 8": Tiles(
        8, (1,), 6, 3, 4
    ),  # AVX2; and Arm, whose 32 registers of 4 hold as much
    "32 registers of 16": Tiles(16, (4, 2, 1), 6, 6, 4),  # AVX-512
}


class Matrix(NamedTuple):
    cells: np.ndarray
    output_step: int | np.int64
    input_step: int | np.int64


def products_with(tiles: Tiles) -> tuple[Any, Any]:
    """`combine` and `correlate`. Tiles of any size give right answers on any processor."""
    lanes, block_counts, combine_units, correlate_inputs, correlate_units = tiles

    @emitted
    def combine_tile(
        e: Emitter,
        out: Any,
        source: Any,
        matrix: Any,
        block: Any,
        n_blocks: Any,
        first: Any,
        size: Any,
        depth: Any,
    ) -> None:
        """out[first + u] = Σ_k matrix[first + u, k] × source[k], in so many blocks, for u below `size`."""
        out, source, matrix = Blocks(*out), Blocks(*source), Matrix(*matrix)
        weights = e.at(matrix.cells, first, matrix.output_step)
        values = e.at(source.cells, block, source.block_step)
        target = e.at(e.at(out.cells, block, out.block_step), first, out.unit_step)
        for count in e.each_of(n_blocks, block_counts):
            for n_units in e.each_of(size, range(1, combine_units + 1)):
                totals = [[e.zeros(BLOCK) for _ in range(count)] for _ in range(n_units)]
                with e.loop(depth) as k:
                    inputs = [
                        e.load(e.at(e.at(values, k, source.unit_step), i, source.block_step), BLOCK)
                        for i in range(count)
                    ]
                    for unit, row in enumerate(totals):
                        weight = e.spread(
                            e.at(e.at(weights, k, matrix.input_step), unit, matrix.output_step), 0
                        )
                        for total, value in zip(row, inputs, strict=True):
                            e.add_product(total, weight, value)
                for unit, row in enumerate(totals):
                    for i, total in enumerate(row):
                        e.store(
                            e.ir.load(total),
                            e.at(e.at(target, unit, out.unit_step), i, out.block_step),
                        )

    @emitted
    def correlate_tile(
        e: Emitter, out: Any, width: Any, below: Any, first_input: Any, last_input: Any, above: Any, first: Any,
        size: Any, n_blocks: Any,
    ) -> None:  # fmt: skip
        """out[i, first + u] = Σ_rows below[i] × above[first + u], for a few inputs i, and u below `size`."""
        below, above = Blocks(*below), Blocks(*above)
        # Past the last input, a tile works out that one again.
        inputs = [
            e.least(e.ir.add(first_input, index(i)), last_input) for i in range(correlate_inputs)
        ]
        for n_units in e.each_of(size, range(1, correlate_units + 1)):
            totals = [[e.zeros(lanes) for _ in range(n_units)] for _ in inputs]
            with e.loop(n_blocks) as block:
                for lane in range(0, BLOCK, lanes):
                    lower, upper = (
                        e.at(e.at(each.cells, block, each.block_step), lane)
                        for each in (below, above)
                    )
                    values = [e.load(e.at(lower, i, below.unit_step), lanes) for i in inputs]
                    for unit in range(n_units):
                        error = e.load(
                            e.at(e.at(upper, first, above.unit_step), unit, above.unit_step), lanes
                        )
                        for value, row in zip(values, totals, strict=True):
                            e.add_product(row[unit], value, error)
            for i, row in zip(inputs, totals, strict=True):
                e.store(
                    e.sums([e.ir.load(total) for total in row]), e.at(e.at(out, i, width), first)
                )

    most_blocks = block_counts[0]

    @piece
    def combine(
        out: Blocks, n_out: int, source: Blocks, n_in: int, matrix: Matrix, n_blocks: int
    ) -> None:
        """out = matrix @ source"""
        # Tiles of even size: one of a single unit would wait on its own running sum.
        size, block, count = -(-n_out // -(-n_out // combine_units)), 0, most_blocks
        while block < n_blocks:
            while count > n_blocks - block:
                count //= 2
            for first in range(0, n_out, size):
                combine_tile(
                    (out, source, matrix, block, count, first, min(size, n_out - first), n_in)
                )
            block += count

    @piece
    def correlate(
        out: np.ndarray, below: Blocks, n_below: int, above: Blocks, n_above: int, n_blocks: int
    ) -> None:
        """out (n_below × n_above) = below @ above.T"""
        for first_input in range(0, n_below, correlate_inputs):
            for first in range(0, n_above, correlate_units):
                size = min(correlate_units, n_above - first)
                correlate_tile(
                    (out, n_above, below, first_input, n_below - 1, above, first, size, n_blocks)
                )

    return combine, correlate


def _this_processors() -> Tiles:
    return TILES[
        "32 registers of 16" if get_host_cpu_features().get("avx512f") else "16 registers of 8"
    ]


combine, correlate = products_with(_this_processors())
