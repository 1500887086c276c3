"""Mini-batch training: SGD with Nesterov momentum, Adam, and their schedules."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.backprop import Workspace, backpropagate, penalise, thin_out
from mlprga.engines.cpu.batches import Batch, Source, gather, row_order
from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.maths import ONE, flushed, shuffle
from mlprga.engines.cpu.simd import BLOCK
from mlprga.networks.spec import ADAM_BETA_1, ADAM_EPSILON, LOWEST_RATE, SCHEDULES, WARM_UP, NetworkSpec

_INVSCALING, _ADAPTIVE, _COSINE = map(SCHEDULES.index, ("invscaling", "adaptive", "cosine"))


class Descent(NamedTuple):
    """The solver's settings and state."""

    adam: bool
    schedule: int
    rate: float
    momentum: float
    beta_2: float
    weight_decay: float
    sparsity: float
    batch_size: int
    epochs: int
    tol: float
    patience: int
    velocity: np.ndarray
    variance: np.ndarray
    order: np.ndarray
    stream: np.ndarray


def descent(spec: NetworkSpec, net: Workspace, rows: np.ndarray, batch_size: int, seed: int) -> Descent:
    return Descent(
        spec.solver == "adam",
        SCHEDULES.index(spec.learning_rate),
        float(spec.learning_rate_init),
        float(spec.momentum),
        float(spec.beta_2),
        float(spec.weight_decay),
        float(spec.sparsity / len(rows) ** 0.5),
        int(batch_size),
        int(spec.max_iter),
        float(spec.tol),
        int(spec.n_iter_no_change),
        np.zeros_like(net.weights),
        np.zeros_like(net.weights),
        row_order(rows),
        np.array([seed], np.uint64),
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
        v = beta_2 * variance[i] + (ONE - beta_2) * (g * g + f32(1e-30))  # kept off denormals
        mean[i], variance[i] = m, v
        weights[i] = flushed(kept * weights[i] - size * m / (np.sqrt(v) + f32(ADAM_EPSILON)))


@piece
def _cosine(progress: float) -> float:
    if progress < WARM_UP:
        return progress / WARM_UP
    return 0.5 + 0.5 * np.cos(np.pi * (progress - WARM_UP) / (1 - WARM_UP))


@kernel
def descend(net: Workspace, solver: Descent, source: Source, batch: Batch, halt: np.ndarray) -> int:
    """Train `net.weights` in place and return the epochs run. Setting `halt[0]` ends it within a batch."""
    n_rows, batch_size = len(solver.order) - BLOCK, solver.batch_size
    rate, step, best, stalled = solver.rate, 0, np.inf, 0
    for epoch in range(1, solver.epochs + 1):
        shuffle(solver.order[:n_rows], solver.stream)
        loss = 0.0
        for start in range(0, n_rows, batch_size):
            if halt[0]:
                return epoch
            n = min(batch_size, n_rows - start)
            n_blocks = gather(batch, source, solver.order[start:], n)
            batch_loss = backpropagate(net, batch, np.int64(0), n_blocks)
            loss += (batch_loss + penalise(net, n) + thin_out(net, solver.sparsity)) * n / n_rows
            step += 1
            if solver.schedule == _COSINE:
                rate = solver.rate * _cosine((step - 0.5) / (solver.epochs * -(-n_rows // batch_size)))
            if solver.adam:
                _adam_step(net.weights, net.gradient, solver, rate, step)
            else:
                _sgd_step(net.weights, net.gradient, solver, rate)
        if not np.isfinite(loss):
            net.weights[0] = np.nan
            return epoch
        stalled = stalled + 1 if loss > best - solver.tol else 0
        best = min(best, loss)
        if solver.schedule == _INVSCALING:
            rate = solver.rate / np.sqrt(epoch * n_rows + 1.0)
        if stalled > solver.patience and solver.schedule != _COSINE:
            if solver.schedule != _ADAPTIVE or rate <= LOWEST_RATE:
                return epoch
            rate, stalled = rate / 5, 0
    return solver.epochs
