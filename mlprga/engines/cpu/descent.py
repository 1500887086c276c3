"""Mini-batch training: all the epochs of a `NetworkSpec` in one call."""

from typing import NamedTuple

import numpy as np

from mlprga.engines import schedule
from mlprga.engines.cpu.backprop import backpropagate, penalise, values_at
from mlprga.engines.cpu.batches import Batch, Source, gather, row_order
from mlprga.engines.cpu.binned_dense import BinnedDense, bins_gradient, through_bins
from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.maths import shuffle
from mlprga.engines.cpu.optimizers import (
    KnownSolver,
    Optimizer,
    OptimizerSettings,
    new_optimizer,
    take_step,
)
from mlprga.engines.cpu.simd import BLOCK
from mlprga.engines.cpu.workspace import Workspace, known
from mlprga.networks.spec import (
    ADAM_BETA_1,
    ADAM_EPSILON,
    RMSPROP_EPSILON,
    RMSPROP_RHO,
    NetworkSpec,
)

_rate_at, _after_epoch = piece(schedule.rate_at), piece(schedule.after_epoch)


class Descent(NamedTuple):
    """The solver's settings and state."""

    optimizer: Optimizer
    schedule: schedule.Schedule
    start: schedule.Standing
    sparsity: float
    order: np.ndarray
    stream: np.ndarray


def descent(spec: NetworkSpec, net: Workspace, rows: np.ndarray, seed: int) -> Descent:
    settings = OptimizerSettings(known(KnownSolver, spec.solver), float(spec.weight_decay))
    settings = {
        "sgd": settings._replace(momentum=float(spec.momentum), nesterov=True),
        "adam": settings._replace(
            momentum=ADAM_BETA_1, rho=float(spec.beta_2), epsilon=ADAM_EPSILON
        ),
        "rmsprop": settings._replace(rho=RMSPROP_RHO, epsilon=RMSPROP_EPSILON),
    }[spec.solver]
    return Descent(
        new_optimizer(settings, len(net.weights)),
        *schedule.schedule_for(spec, len(rows)),
        sparsity=float(spec.sparsity / len(rows) ** 0.5),
        order=row_order(rows),
        stream=np.array([seed], np.uint64),
    )


@kernel
def descend(
    net: Workspace,
    solver: Descent,
    source: Source,
    batch: Batch,
    bins: BinnedDense,
    halt: np.ndarray,
) -> int:
    """Train `net.weights` in place and return the epochs run. Setting `halt[0]` ends it within a batch."""
    n_rows, batch_size = solver.schedule.n_rows, solver.schedule.batch_size
    standing, epoch, step = solver.start, 0, 0
    while not standing.is_over:
        epoch += 1
        shuffle(solver.order[:n_rows], solver.stream)
        loss = 0.0
        for start in range(0, n_rows, batch_size):
            if halt[0]:
                return epoch
            size = min(batch_size, n_rows - start)
            gather(batch, source, solver.order[start:], size)
            n_blocks, n_units = -(-size // BLOCK), net.widths[1]
            inputs = values_at(net, batch, np.int64(0), np.int64(0), n_blocks)
            sums = values_at(net, batch, np.int64(0), np.int64(1), n_blocks)
            if net.looks_up_bins:
                through_bins(bins, inputs, sums, n_units, net.weights, n_blocks)
            batch_loss = backpropagate(net, batch, np.int64(0), size)
            if net.looks_up_bins:
                bins_gradient(
                    bins,
                    inputs,
                    sums,
                    n_units,
                    net.gradient[: (net.widths[0] + 1) * n_units],
                    n_blocks,
                )
            loss += (batch_loss + penalise(net, size, solver.sparsity)) * size / n_rows
            step += 1
            take_step(
                solver.optimizer,
                net.weights,
                net.gradient,
                _rate_at(solver.schedule, standing, step),
                step,
            )
        if not np.isfinite(loss):
            net.weights[0] = np.nan
            return epoch
        standing = _after_epoch(solver.schedule, standing, epoch, loss)
    return epoch
