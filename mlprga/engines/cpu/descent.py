"""Mini-batch training: SGD with Nesterov momentum, Adam and RMSprop, each step as Keras takes it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines import schedule
from mlprga.engines.cpu.backprop import backpropagate, penalise
from mlprga.engines.cpu.batches import Batch, Source, gather, row_order
from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.maths import ONE, flushed, shuffle
from mlprga.engines.cpu.workspace import Workspace, known
from mlprga.networks.spec import ADAM_BETA_1, ADAM_EPSILON, RMSPROP_EPSILON, RMSPROP_RHO, NetworkSpec

_OFF_DENORMALS = f32(1e-30)  # added to squared gradients
_rate_at, _after_epoch = piece(schedule.rate_at), piece(schedule.after_epoch)


class KnownSolver(IntEnum):
    SGD = 0
    ADAM = 1
    RMSPROP = 2


class Descent(NamedTuple):
    """The solver's settings and state."""

    kind: int
    schedule: schedule.Schedule
    start: schedule.Standing
    momentum: float
    beta_2: float
    weight_decay: float
    sparsity: float
    velocity: np.ndarray
    variance: np.ndarray
    order: np.ndarray
    stream: np.ndarray


def descent(spec: NetworkSpec, net: Workspace, rows: np.ndarray, seed: int) -> Descent:
    return Descent(
        known(KnownSolver, spec.solver),
        *schedule.schedule_for(spec, len(rows)),
        momentum=float(spec.momentum),
        beta_2=float(spec.beta_2),
        weight_decay=float(spec.weight_decay),
        sparsity=float(spec.sparsity / len(rows) ** 0.5),
        velocity=np.zeros_like(net.weights),
        variance=np.zeros_like(net.weights),
        order=row_order(rows),
        stream=np.array([seed], np.uint64),
    )


@piece
def _sgd_step(weights: np.ndarray, gradient: np.ndarray, solver: Descent, rate: float) -> None:
    velocity, momentum, kept = solver.velocity, f32(solver.momentum), f32(1 - rate * solver.weight_decay)
    for i in range(len(weights)):
        push = f32(rate) * gradient[i]
        velocity[i] = flushed(momentum * velocity[i] - push)
        weights[i] = flushed(kept * weights[i] + momentum * velocity[i] - push)


@piece
def _adam_step(weights: np.ndarray, gradient: np.ndarray, solver: Descent, rate: float, step: int) -> None:
    mean, variance, beta_1, beta_2 = solver.velocity, solver.variance, f32(ADAM_BETA_1), f32(solver.beta_2)
    size = f32(rate * np.sqrt(1 - solver.beta_2 ** float(step)) / (1 - ADAM_BETA_1 ** float(step)))
    kept = f32(1 - rate * solver.weight_decay)
    for i in range(len(weights)):
        g = flushed(gradient[i])
        m = flushed(beta_1 * mean[i] + (ONE - beta_1) * g)
        v = beta_2 * variance[i] + (ONE - beta_2) * (g * g + _OFF_DENORMALS)
        mean[i], variance[i] = m, v
        weights[i] = flushed(kept * weights[i] - size * m / (np.sqrt(v) + f32(ADAM_EPSILON)))


@piece
def _rmsprop_step(weights: np.ndarray, gradient: np.ndarray, solver: Descent, rate: float) -> None:
    variance, rho, kept = solver.variance, f32(RMSPROP_RHO), f32(1 - rate * solver.weight_decay)
    for i in range(len(weights)):
        g = flushed(gradient[i])
        variance[i] = v = rho * variance[i] + (ONE - rho) * (g * g + _OFF_DENORMALS)
        weights[i] = flushed(kept * weights[i] - f32(rate) * g / np.sqrt(v + f32(RMSPROP_EPSILON)))


@kernel
def descend(net: Workspace, solver: Descent, source: Source, batch: Batch, halt: np.ndarray) -> int:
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
            batch_loss = backpropagate(net, batch, np.int64(0), size)
            loss += (batch_loss + penalise(net, size, solver.sparsity)) * size / n_rows
            step += 1
            rate = _rate_at(solver.schedule, standing, step)
            if solver.kind == KnownSolver.ADAM:
                _adam_step(net.weights, net.gradient, solver, rate, step)
            elif solver.kind == KnownSolver.SGD:
                _sgd_step(net.weights, net.gradient, solver, rate)
            elif solver.kind == KnownSolver.RMSPROP:
                _rmsprop_step(net.weights, net.gradient, solver, rate)
        if not np.isfinite(loss):
            net.weights[0] = np.nan
            return epoch
        standing = _after_epoch(solver.schedule, standing, epoch, loss)
    return epoch
