"""The loss and gradient of one batch: through the list of layers, and back.

Vectors run along the rows, so they are full however narrow a layer is.
"""

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.activation import activate
from mlprga.engines.cpu.batch_normalization import back_through_normalisation, normalise
from mlprga.engines.cpu.batches import Batch
from mlprga.engines.cpu.compiling import inlined, piece
from mlprga.engines.cpu.dense import (
    back_through_dense,
    dense_gradient,
    group_lasso,
    penalise_kernel,
    through_dense,
)
from mlprga.engines.cpu.dropout import draw_place
from mlprga.engines.cpu.losses import loss_and_gradient
from mlprga.engines.cpu.maths import multiply
from mlprga.engines.cpu.simd import BLOCK, Blocks
from mlprga.engines.cpu.workspace import KnownLayer, Workspace


@piece
def values_at(net: Workspace, batch: Batch, first_block: int, depth: int, n_blocks: int) -> Blocks:
    """After so many dense layers. The logits lie as plain (outputs × rows), which suits the losses."""
    if depth == 0:
        cells = batch.inputs[first_block * batch.block_step :][: n_blocks * batch.block_step]
        return Blocks(cells, np.int64(BLOCK), batch.block_step)
    if depth == len(net.widths) - 1:
        return Blocks(
            net.values[depth - 1][: net.widths[depth] * n_blocks * BLOCK],
            n_blocks * BLOCK,
            np.int64(BLOCK),
        )
    block_step = (net.widths[depth] + 1) * BLOCK
    return Blocks(net.values[depth - 1][: n_blocks * block_step], np.int64(BLOCK), block_step)


@piece
def forward(net: Workspace, batch: Batch, first_block: int, n_rows: int, is_training: bool) -> None:
    n_blocks, depth, start, statistics_start = -(-n_rows // BLOCK), np.int64(0), 0, 0
    for place in range(len(net.layers)):
        layer, here, width = (
            net.layers[place],
            values_at(net, batch, first_block, depth, n_blocks),
            net.widths[depth],
        )
        if layer.kind == KnownLayer.DENSE:
            depth += 1
            above = values_at(net, batch, first_block, depth, n_blocks)
            if start or not net.looks_up_bins:
                through_dense(here, width, above, net.widths[depth], net.weights[start:], n_blocks)
            start += (width + 1) * net.widths[depth]
        elif layer.kind == KnownLayer.ACTIVATION:
            activate(layer.activation, f32(layer.slope), here.cells, net.saved[layer.row])
        elif layer.kind == KnownLayer.DROPOUT and is_training:
            layer.mask_place = draw_place(net.stream)
            multiply(here.cells, net.masks[layer.row][layer.mask_place :])
        elif layer.kind == KnownLayer.BATCH_NORMALIZATION:
            normalise(
                here, width, n_rows, net.weights[start:], net.statistics[statistics_start:], f32(layer.momentum),
                f32(layer.epsilon), net.saved[layer.row], is_training,
            )  # fmt: skip
            start += 2 * width
            statistics_start += 2 * width


@piece
def backward(net: Workspace, batch: Batch, first_block: int, n_rows: int) -> None:
    """Each layer's values are replaced by the loss's gradient with respect to them, down to the first weights."""
    n_blocks, depth, start = -(-n_rows // BLOCK), len(net.widths) - 1, len(net.weights)
    for place in range(len(net.layers) - 1, -1, -1):
        layer, here, width = (
            net.layers[place],
            values_at(net, batch, first_block, depth, n_blocks),
            net.widths[depth],
        )
        if layer.kind == KnownLayer.DENSE:
            depth -= 1
            start -= (net.widths[depth] + 1) * width
            below = values_at(net, batch, first_block, depth, n_blocks)
            if start or not net.looks_up_bins:
                dense_gradient(
                    below, net.widths[depth], here, width, net.gradient[start:], n_blocks
                )
            if start:
                back_through_dense(
                    below, net.widths[depth], here, width, net.weights[start:], n_blocks
                )
        elif layer.kind == KnownLayer.ACTIVATION:
            multiply(here.cells, net.saved[layer.row])
        elif layer.kind == KnownLayer.DROPOUT:
            multiply(here.cells, net.masks[layer.row][layer.mask_place :])
        elif layer.kind == KnownLayer.BATCH_NORMALIZATION:
            start -= 2 * width
            back_through_normalisation(
                here, width, n_rows, net.weights[start:], net.gradient[start:], net.saved[layer.row]
            )
        if not start:
            return


@inlined
def _loss(net: Workspace, batch: Batch, first_block: int, n_rows: int) -> float:
    """Σ share × loss over `n_rows` rows from that block on. The logits become its gradient."""
    n_cells, start = -(-n_rows // BLOCK) * BLOCK, first_block * BLOCK
    forward(net, batch, first_block, n_rows, np.bool_(1))
    logits, n_targets = (
        net.values[-1][: net.widths[-1] * n_cells],
        len(batch.targets) // len(batch.shares),
    )
    targets, shares = (
        batch.targets[start * n_targets :][: n_cells * n_targets],
        batch.shares[start:],
    )
    total, scratch = 0.0, net.saved[-1]
    for target in range(n_targets):  # each of several has one output, and their losses add up
        own_logits, own_targets = logits, targets
        if n_targets > 1:
            own_logits, own_targets = logits[target * n_cells :][:n_cells], scratch[:n_cells]
            for i in range(n_cells):
                own_targets[i] = targets[i * n_targets + target]
        total += loss_and_gradient(net.loss, own_logits, own_targets, shares, scratch)
    return total


@inlined
def backpropagate(net: Workspace, batch: Batch, first_block: int, n_rows: int) -> float:
    """Return Σ share × loss over `n_rows` rows from that block on, and put its gradient in `net.gradient`."""
    loss = _loss(net, batch, first_block, n_rows)
    backward(net, batch, first_block, n_rows)
    return loss


@piece
def penalise(net: Workspace, n_rows: int, sparsity: float) -> float:
    """Return the kernels' penalties, and add their gradient. `alpha` is an L2 penalty of alpha / (2 × rows)."""
    total, depth, start = 0.0, 0, 0
    for place in range(len(net.layers)):
        layer, width = net.layers[place], net.widths[depth]
        if layer.kind == KnownLayer.DENSE:
            n_units = net.widths[depth + 1]
            kernel, gradient = (
                net.weights[start : start + width * n_units],
                net.gradient[start : start + width * n_units],
            )
            total += penalise_kernel(kernel, gradient, layer.l1, layer.l2 + net.alpha / n_rows / 2)
            total += group_lasso(kernel, gradient, n_units, 0.0 if depth else sparsity)
            depth, start = depth + 1, start + (width + 1) * n_units
        elif layer.kind == KnownLayer.BATCH_NORMALIZATION:
            start += 2 * width
    return total


@piece
def measure(net: Workspace, batch: Batch, n_rows: int, chunk: int) -> float:
    """The penalised loss over a whole batch, `chunk` rows at a time. `net.gradient` is left meaningless."""
    total = 0.0
    for first in range(0, n_rows, chunk):
        total += _loss(net, batch, first // BLOCK, min(chunk, n_rows - first))
    return total + penalise(net, n_rows, 0.0)
