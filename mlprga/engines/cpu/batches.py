"""Batches of training rows, scaled as they are read, in the block layout of `simd`."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.maths import ONE, ZERO
from mlprga.engines.cpu.simd import BLOCK, LANES, gather_tile, piecewise_block, scale_block
from mlprga.engines.training_set import TrainingSet
from mlprga.tables.encodings.scaling import PiecewiseLinear


class Source(NamedTuple):
    """A `TrainingSet` as plain arrays, with room for one block of unscaled rows."""

    matrix: np.ndarray
    targets: np.ndarray  # rows × targets
    weights: np.ndarray
    centre: np.ndarray
    fill: np.ndarray
    scale: np.ndarray
    pieces: PiecewiseLinear
    scratch: np.ndarray


class Batch(NamedTuple):
    """Whole blocks: the rows that only fill up the last one have a share of zero."""

    inputs: np.ndarray  # one block after another
    block_step: int  # cells from one to the next
    targets: np.ndarray  # one row's after another's
    shares: np.ndarray  # each row's part in the loss


def whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32, starting on a cache line, so that no vector load straddles two."""
    size = shape[0] * shape[1]
    memory = np.zeros(size + BLOCK, f32)
    start = -memory.ctypes.data // 4 % BLOCK
    return memory[start : start + size].reshape(shape)


def source_of(training_set: TrainingSet) -> Source:
    scaler, scratch = training_set.scaler, aligned_zeros(1, training_set.matrix.shape[1] * BLOCK)[0]
    pieces = scaler.pieces or PiecewiseLinear(np.empty(0, np.int64), *np.empty((4, 0), f32))
    pieces = pieces._replace(
        source=pieces.source.astype(np.int64)
    )  # before NumPy 2, Windows's integers have 32 bits
    numbers = scaler.centre, scaler.fill, scaler.scale
    targets = np.ascontiguousarray(training_set.targets.reshape(len(training_set.targets), -1))
    return Source(training_set.matrix, targets, training_set.weights, *numbers, pieces, scratch)


def empty_batch(n_inputs: int, n_rows: int, n_targets: int = 1) -> Batch:
    """With room for the ones that the biases multiply, and on to a whole number of vectors."""
    size, block_step = whole(n_rows, BLOCK), whole(n_inputs + 1, LANES) * BLOCK
    inputs = aligned_zeros(1, size // BLOCK * block_step)[0]
    return Batch(inputs, block_step, np.zeros(size * n_targets, f32), np.zeros(size, f32))


def whole_batch(training_set: TrainingSet) -> Batch:
    source = source_of(training_set)
    batch = empty_batch(
        training_set.scaler.n_outputs, len(training_set.rows), source.targets.shape[1]
    )
    gather(batch, source, row_order(training_set.rows), len(training_set.rows))
    return batch


def row_order(rows: np.ndarray) -> np.ndarray:
    """The rows, then spare entries for `gather` to fill the last block from."""
    return np.resize(rows, len(rows) + BLOCK).astype(np.int64)


@piece
def _scale(out: np.ndarray, source: Source) -> None:
    block, n_columns, n_pieces = source.scratch, len(source.scale), len(source.pieces.source)
    scale_block(
        (block if n_pieces else out, block, n_columns, source.centre, source.fill, source.scale)
    )
    if n_pieces:
        for i in range(n_columns * BLOCK):
            block[i] /= ONE + abs(block[i])
        piecewise_block((out, block, n_pieces, source.pieces))


@kernel
def gather(batch: Batch, source: Source, rows: np.ndarray, n_rows: int) -> None:
    """Fill `batch` from the first `n_rows` of `rows`."""
    n_blocks, width, share = -(-n_rows // BLOCK), source.matrix.shape[1], f32(1 / n_rows)
    for block in range(n_blocks):
        for start in range(0, BLOCK, LANES):
            gather_tile((source.scratch, start, source.matrix, width, rows, block * BLOCK + start))
        _scale(batch.inputs[block * batch.block_step :], source)
    n_targets = source.targets.shape[1]
    for target in range(n_targets):
        for i in range(n_blocks * BLOCK):
            batch.targets[np.uint64(i * n_targets + target)] = source.targets[
                np.uint64(rows[i]), target
            ]
    for i in range(n_blocks * BLOCK):
        row = np.uint64(rows[i])
        batch.shares[i] = source.weights[row] * share if i < n_rows else ZERO
