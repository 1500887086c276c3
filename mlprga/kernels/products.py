"""The matrix products of backpropagation, in tiles whose running sums just fill the registers.

Kernels call `matmul` and `outer_product`. Both take arrays of vectors in which each of `n_blocks`
blocks has one vector for each of the matrix's inputs, or for each of its outputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import BLOCK, Floats, Vectors, intrinsic, subroutine

_MATMUL_UNITS = 6  # outputs in a tile
_OUTER_UNITS = 4
_BLOCKS_IN_A_PANEL = 32
_UNITS_IN_A_PANEL = 64
_FEWEST_FOR_PANELS = 32  # inputs and outputs, and a quarter as many blocks, to be worth the copying


class Tiles(NamedTuple):
    """The sizes of tile that suit a processor. Any give right answers on any processor."""

    lanes: int  # float32 numbers in a register
    matmul_blocks: tuple[int, ...]  # how many blocks of rows a tile may take, down to one
    outer_inputs: int


AVX2_TILES = Tiles(8, (1,), 3)  # also for Arm, whose 32 registers of 4 hold as much
AVX512_TILES = Tiles(16, (4, 2, 1), 6)


class Matrix(NamedTuple):
    """Weights or their gradient. That of an input and an output is so many steps from the first."""

    cells: Floats
    n_in: int
    n_out: int
    input_step: int
    output_step: int


@subroutine
def matrix_of(cells: Floats, n_in: int, n_out: int) -> Matrix:
    """A kernel as Keras keeps it: inputs × outputs."""
    return Matrix(cells, n_in, n_out, n_out, int(np.int64(1)))


@subroutine
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.cells, matrix.n_out, matrix.n_in, matrix.output_step, matrix.input_step)


def matmul_with(tiles: Tiles) -> Callable[..., None]:
    """Make `matmul` for these sizes of tile."""
    most_blocks = tiles.matmul_blocks[0]

    @intrinsic
    def tile(
        e: Any,
        out: Vectors,
        source: Vectors,
        matrix: Matrix,
        first: int,
        biases: Floats,
        adds: bool,
        n_blocks: int,
        n_units: int,
    ) -> None:
        """The product for a few blocks, and a few outputs from the `first` on."""
        cells, n_in, n_out, input_step, output_step = e.fields(matrix)
        weights = e.at(cells, first, output_step)
        source_step = e.ir.mul(n_in, e.index(BLOCK))
        out_step = e.ir.mul(n_out, e.index(BLOCK))
        for blocks in map(range, e.each_of(n_blocks, tiles.matmul_blocks)):
            for units in map(range, e.each_of(n_units, range(1, _MATMUL_UNITS + 1))):
                totals = {(unit, block): e.zeros(BLOCK) for unit in units for block in blocks}
                with e.loop(n_in) as k:
                    start = e.at(source, k, BLOCK)
                    values = [e.load(e.at(start, block, source_step), BLOCK) for block in blocks]
                    for unit in units:
                        weight = e.ir.load(e.at(e.at(weights, k, input_step), unit, output_step))
                        for block in blocks:
                            e.add_product(totals[unit, block], e.repeat(weight), values[block])
                for is_added in e.each_of(adds, (0, 1)):
                    for (unit, block), total in totals.items():
                        target = e.at(e.at(e.at(out, first, BLOCK), unit, BLOCK), block, out_step)
                        if is_added:
                            start = e.load(target, BLOCK)
                        else:
                            start = e.repeat(e.ir.load(e.at(e.at(biases, first), unit)))
                        e.store(e.ir.fadd(e.ir.load(total), start), target)

    @subroutine
    def matmul(
        out: Vectors, source: Vectors, matrix: Matrix, n_blocks: int, biases: Floats, adds: bool
    ) -> None:
        """Set out = source @ matrix + biases. If it `adds`, `out` takes the place of the biases."""
        # Tiles are of even size: one of a single unit would wait on its own running sum.
        n_tiles = (matrix.n_out + _MATMUL_UNITS - 1) // _MATMUL_UNITS
        tile_units = (matrix.n_out + n_tiles - 1) // n_tiles
        tile_blocks = most_blocks
        block = 0
        while block < n_blocks:
            while tile_blocks > n_blocks - block:
                tile_blocks //= 2
            targets = out[block * matrix.n_out :]
            values = source[block * matrix.n_in :]
            for first in range(0, matrix.n_out, tile_units):
                n_units = min(tile_units, matrix.n_out - first)
                tile(targets, values, matrix, first, biases, adds, tile_blocks, n_units)
            block += tile_blocks

    return matmul


@subroutine
def _pack(
    panels: Vectors, panel_width: int, source: Vectors, step: int, width: int, n_blocks: int
) -> None:
    """Copy `width` units of some blocks into panels of `panel_width` units, one after another."""
    for first in range(0, width, panel_width):
        for block in range(n_blocks):
            for unit in range(panel_width):
                cell = first * n_blocks + block * panel_width + unit
                panels[cell] = source[block * step + min(first + unit, width - 1)]


@intrinsic
def _room_for_panels(e: Any) -> Vectors:
    """Room for the errors' panels and then the inputs' one, until the kernel returns."""
    return e.on_stack((_UNITS_IN_A_PANEL + AVX512_TILES.outer_inputs) * _BLOCKS_IN_A_PANEL)


def outer_product_with(tiles: Tiles) -> Callable[..., None]:
    """Make `outer_product` for these sizes of tile."""
    most_inputs = tiles.outer_inputs

    @intrinsic
    def tiles_in_a_row(
        e: Any,
        out: Floats,
        out_step: int,
        inputs: Vectors,
        input_step: int,
        errors: Vectors,
        error_step: int,
        tile_step: int,
        n_blocks: int,
        adds: bool,
        n_inputs: int,
        width: int,
    ) -> None:
        """out[i, u] = Σ_rows inputs[i] × errors[u], for a few inputs i and `width` outputs u.

        Steps are from one input, block or tile to the next.
        """
        # Past the last input, a tile works out the first one again.
        places = [
            e.ir.select(e.ir.icmp_signed("<", place, n_inputs), place, e.index(0))
            for place in map(e.index, range(most_inputs))
        ]

        def tile(number: Any, units: range) -> None:
            totals = [[e.zeros(tiles.lanes) for _ in units] for _ in places]
            own_errors = e.at(errors, e.ir.mul(number, tile_step), BLOCK)
            # One register's worth of each block at a time: with more, LLVM spills running sums.
            for lane in range(0, BLOCK, tiles.lanes):
                with e.loop(n_blocks) as block:
                    below = e.at(e.at(inputs, e.ir.mul(block, input_step), BLOCK), lane)
                    above = e.at(e.at(own_errors, e.ir.mul(block, error_step), BLOCK), lane)
                    values = [e.load(e.at(below, place, BLOCK), tiles.lanes) for place in places]
                    for unit in units:
                        error = e.load(e.at(above, unit, BLOCK), tiles.lanes)
                        for value, row in zip(values, totals, strict=True):
                            e.add_product(row[unit], value, error)
            targets = [e.at(e.at(out, number, _OUTER_UNITS), place, out_step) for place in places]
            sums = [e.sums([e.ir.load(total) for total in row]) for row in totals]
            for is_added in e.each_of(adds, (0, 1)):
                results = sums
                if is_added:
                    earlier = [e.load(target, len(units)) for target in targets]
                    results = list(map(e.ir.fadd, sums, earlier))
                for result, target in zip(results, targets, strict=True):
                    e.store(result, target)

        n_whole = e.ir.udiv(width, e.index(_OUTER_UNITS))
        with e.loop(n_whole) as number:
            tile(number, range(_OUTER_UNITS))
        for n_left in e.each_of(e.ir.urem(width, e.index(_OUTER_UNITS)), range(1, _OUTER_UNITS)):
            tile(n_whole, range(n_left))

    @subroutine
    def outer_product(
        out: Matrix, inputs: Vectors, errors: Vectors, n_blocks: int, adds: bool
    ) -> None:
        """Set out = inputs.T @ errors, or add that. The cells of an input must lie together.

        What a tile reads of a large product is first copied into *panels*. Where it is, often a
        power of two apart from block to block, it would push itself out of the nearest cache.
        """
        errors_panels = _room_for_panels()
        inputs_panel = errors_panels[_UNITS_IN_A_PANEL * _BLOCKS_IN_A_PANEL :]
        has_panels = min(out.n_in, out.n_out, 4 * n_blocks) >= _FEWEST_FOR_PANELS
        input_step = most_inputs if has_panels else out.n_in
        error_step = _OUTER_UNITS if has_panels else out.n_out
        for start in range(0, n_blocks, _BLOCKS_IN_A_PANEL):
            count = min(_BLOCKS_IN_A_PANEL, n_blocks - start)
            for first_unit in range(0, out.n_out, _UNITS_IN_A_PANEL):
                width = min(_UNITS_IN_A_PANEL, out.n_out - first_unit)
                above = errors[start * out.n_out + first_unit :]
                if has_panels:
                    _pack(errors_panels, _OUTER_UNITS, above, out.n_out, width, count)
                    above = errors_panels
                for first in range(0, out.n_in, most_inputs):
                    n_inputs = min(most_inputs, out.n_in - first)
                    below = inputs[start * out.n_in + first :]
                    if has_panels:
                        _pack(inputs_panel, most_inputs, below, out.n_in, n_inputs, count)
                        below = inputs_panel
                    cells = out.cells[first * out.input_step + first_unit :]
                    tiles_in_a_row(
                        cells,
                        out.input_step,
                        below,
                        input_step,
                        above,
                        error_step,
                        _OUTER_UNITS * count if has_panels else _OUTER_UNITS,
                        count,
                        adds or start > 0,
                        n_inputs,
                        width,
                    )

    return outer_product


def _has_avx512() -> bool:
    """Ask NumPy, since asking LLVM would load the compiler."""
    features = np.show_config(mode="dicts").get("SIMD Extensions", {})  # empty lists are left out
    present = features.get("baseline", []) + features.get("found", [])
    return "AVX512F" in present or "X86_V4" in present


_TILES = AVX512_TILES if _has_avx512() else AVX2_TILES
matmul = matmul_with(_TILES)
outer_product = outer_product_with(_TILES)
