"""The matrix products of backpropagation, in tiles whose running sums just fill the registers."""

from functools import cache
from typing import Any, NamedTuple

from mlprga.kernels.declarations import BLOCK, Batch, Floats, Kernel, Vectors, intrinsic, kernel
from mlprga.kernels.tensors import Tensor, Weights
from mlprga.kernels.vectors import sum_of_rows


class Tiles(NamedTuple):
    """The sizes of tile that suit a processor. Any give right answers on any processor."""

    lanes: int  # float32 numbers in a register
    matmul_blocks: tuple[int, ...]  # how many blocks of rows a tile may take, down to one
    matmul_units: int
    gradient_inputs: int
    gradient_units: int


AVX2_TILES = Tiles(8, (1,), 6, 3, 4)  # also for Arm, whose 32 registers of 4 hold as much
AVX512_TILES = Tiles(16, (4, 2, 1), 6, 6, 4)


@cache
def native_tiles() -> Tiles:
    """The tiles for this processor."""
    from llvmlite.binding import get_host_cpu_features

    return AVX512_TILES if get_host_cpu_features().get("avx512f") else AVX2_TILES


@cache
def matmul_kernel(tiles: Tiles) -> Kernel:
    """Make the kernel for a dense layer's outputs, and for the gradient of its inputs."""
    most_units = tiles.matmul_units
    most_blocks = tiles.matmul_blocks[0]

    @intrinsic
    def tile(
        e: Any,
        out: Vectors,
        n_out: int,
        source: Vectors,
        n_in: int,
        matrix: Floats,
        output_step: int,
        input_step: int,
        biases: Floats,
        n_blocks: int,
        n_units: int,
    ) -> None:
        """out[u] = Σ_k matrix[k, u] × source[k] + biases[u], for a few blocks and units u."""
        source_step = e.ir.mul(n_in, e.index(BLOCK))
        out_step = e.ir.mul(n_out, e.index(BLOCK))
        for blocks in map(range, e.each_of(n_blocks, tiles.matmul_blocks)):
            for units in map(range, e.each_of(n_units, range(1, most_units + 1))):
                totals = {(unit, block): e.zeros(BLOCK) for unit in units for block in blocks}
                with e.loop(n_in) as k:
                    first = e.at(source, k, BLOCK)
                    values = [e.load(e.at(first, block, source_step), BLOCK) for block in blocks]
                    for unit in units:
                        weight = e.ir.load(e.at(e.at(matrix, k, input_step), unit, output_step))
                        for block in blocks:
                            e.add_product(totals[unit, block], e.repeat(weight), values[block])
                for (unit, block), total in totals.items():
                    result = e.ir.fadd(e.ir.load(total), e.repeat(e.ir.load(e.at(biases, unit))))
                    e.store(result, e.at(e.at(out, unit, BLOCK), block, out_step))

    def matmul(
        batch: Batch,
        inputs: Tensor,
        outputs: Tensor,
        weights: Weights,
        biases: Weights,
        is_backward: bool,
    ) -> None:
        """Set outputs = inputs @ weights + biases. Backward, it is the same by the transpose.

        The two are one kernel so that the tiles are compiled once. Backward, give zero biases.
        """
        source = outputs.gradient if is_backward else inputs.values
        out = inputs.gradient if is_backward else outputs.values
        n_in = outputs.n_units if is_backward else inputs.n_units
        n_out = inputs.n_units if is_backward else outputs.n_units
        output_step = n_in if is_backward else 1
        input_step = 1 if is_backward else n_out
        # Tiles are of even size: one of a single unit would wait on its own running sum.
        n_tiles = (n_out + most_units - 1) // most_units
        tile_units = (n_out + n_tiles - 1) // n_tiles
        tile_blocks = most_blocks
        block = 0
        while block < batch.n_blocks:
            while tile_blocks > batch.n_blocks - block:
                tile_blocks //= 2
            for unit in range(0, n_out, tile_units):
                tile(
                    out[block * n_out + unit :],
                    n_out,
                    source[block * n_in :],
                    n_in,
                    weights.values[unit * output_step :],
                    output_step,
                    input_step,
                    biases.values[unit:],
                    tile_blocks,
                    min(tile_units, n_out - unit),
                )
            block += tile_blocks

    return Kernel(matmul, variant=str(tiles.lanes))


@cache
def weights_gradient_kernel(tiles: Tiles) -> Kernel:
    """Make the kernel for the gradient of a dense layer's weights."""
    most_inputs = tiles.gradient_inputs
    most_units = tiles.gradient_units

    @intrinsic
    def tile(
        e: Any,
        out: Floats,
        inputs: Vectors,
        n_in: int,
        errors: Vectors,
        n_out: int,
        n_blocks: int,
        n_inputs: int,
        n_units: int,
    ) -> None:
        """out[i, u] = Σ_rows inputs[i] × errors[u], for a few inputs i and units u."""
        # A place past the last input works out the first one again.
        places = [
            e.ir.select(e.ir.icmp_signed("<", place, n_inputs), place, e.index(0))
            for place in map(e.index, range(most_inputs))
        ]
        for units in map(range, e.each_of(n_units, range(1, most_units + 1))):
            totals = [[e.zeros(tiles.lanes) for _ in units] for _ in places]
            with e.loop(n_blocks) as block:
                for lane in range(0, BLOCK, tiles.lanes):
                    below = e.at(e.at(inputs, e.ir.mul(block, n_in), BLOCK), lane)
                    above = e.at(e.at(errors, e.ir.mul(block, n_out), BLOCK), lane)
                    values = [e.load(e.at(below, place, BLOCK), tiles.lanes) for place in places]
                    for unit in units:
                        error = e.load(e.at(above, unit, BLOCK), tiles.lanes)
                        for value, row in zip(values, totals, strict=True):
                            e.add_product(row[unit], value, error)
            for place, row in zip(places, totals, strict=True):
                e.store(e.sums([e.ir.load(total) for total in row]), e.at(out, place, n_out))

    def weights_gradient(batch: Batch, inputs: Tensor, outputs: Tensor, weights: Weights) -> None:
        """Set the weights' gradient to inputs.T @ the outputs' gradient."""
        n_in = inputs.n_units
        n_out = outputs.n_units
        for first in range(0, n_in, most_inputs):
            for unit in range(0, n_out, most_units):
                tile(
                    weights.gradient[first * n_out + unit :],
                    inputs.values[first:],
                    n_in,
                    outputs.gradient[unit:],
                    n_out,
                    batch.n_blocks,
                    n_in - first,
                    min(most_units, n_out - unit),
                )

    return Kernel(weights_gradient, variant=str(tiles.lanes))


@kernel
def biases_gradient(batch: Batch, outputs: Tensor, biases: Weights) -> None:
    """Set each bias's gradient to the sum of its unit's over the rows."""
    for unit in range(outputs.n_units):
        total = 0.0
        for block in range(batch.n_blocks):
            total += outputs.gradient[block * outputs.n_units + unit]
        biases.gradient[unit] = sum_of_rows(total)
