"""L-BFGS on the whole training set, with the constants and stopping rules of SciPy's L-BFGS-B."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.backprop import backpropagate, penalise
from mlprga.engines.cpu.batches import Batch
from mlprga.engines.cpu.compiling import inlined, kernel, piece
from mlprga.engines.cpu.line_search import next_step
from mlprga.engines.cpu.maths import ONE, accumulate, add_scaled, copy, dot
from mlprga.engines.cpu.simd import BLOCK
from mlprga.engines.cpu.workspace import Workspace
from mlprga.networks.spec import NetworkSpec

CHUNK = 256  # rows at a time, so that the layers stay in cache
_MEMORY = 10
_DECREASE, _CURVATURE, _NARROWEST, _TRIES = 1e-3, 0.9, 0.1, 20
_LOSS_TOLERANCE = 2.2e-9


class Lbfgs(NamedTuple):
    """The training rows, the solver's settings, and its memory of the last steps."""

    batch: Batch
    n_rows: int
    iterations: int
    tol: float
    steps: np.ndarray
    changes: np.ndarray  # of the gradient, over each step
    curvatures: np.ndarray
    projections: np.ndarray
    direction: np.ndarray
    origin: np.ndarray
    origin_gradient: np.ndarray
    gradient_so_far: np.ndarray


def lbfgs(spec: NetworkSpec, net: Workspace, batch: Batch, n_rows: int) -> Lbfgs:
    pairs = np.empty((2, _MEMORY, len(net.weights)), f32)
    numbers, vectors = np.empty((2, _MEMORY)), np.empty((4, len(net.weights)), f32)
    return Lbfgs(batch, n_rows, int(spec.max_iter), float(spec.tol), *pairs, *numbers, *vectors)


@piece
def _evaluate(net: Workspace, solver: Lbfgs) -> float:
    loss = 0.0
    for first in range(0, solver.n_rows, CHUNK):
        if first:
            copy(solver.gradient_so_far, net.gradient)
        loss += backpropagate(net, solver.batch, first // BLOCK, min(CHUNK, solver.n_rows - first))
        if first:
            accumulate(net.gradient, ONE, solver.gradient_so_far)
    return loss + penalise(net, solver.n_rows, 0.0)


@piece
def _choose_direction(gradient: np.ndarray, solver: Lbfgs, stored: int) -> None:
    """The two-loop recursion. It leaves H × gradient, which points uphill."""
    direction, oldest = solver.direction, max(0, stored - _MEMORY)
    copy(direction, gradient)
    for age in range(stored - 1, oldest - 1, -1):
        slot = age % _MEMORY
        solver.projections[slot] = dot(direction, solver.steps[slot]) / solver.curvatures[slot]
        accumulate(direction, f32(-solver.projections[slot]), solver.changes[slot])
    if stored:
        slot = (stored - 1) % _MEMORY
        change = solver.changes[slot][: len(direction)]
        scale = f32(solver.curvatures[slot] / dot(change, change))
        for i in range(len(direction)):
            direction[i] *= scale
    for age in range(oldest, stored):
        slot = age % _MEMORY
        back = dot(direction, solver.changes[slot]) / solver.curvatures[slot]
        accumulate(direction, f32(solver.projections[slot] - back), solver.steps[slot])


@inlined
def _search_line(net: Workspace, solver: Lbfgs, loss: float, step: float) -> float:
    """Move the weights downhill until the strong Wolfe conditions hold; return the loss there."""
    slope = -dot(net.gradient, solver.direction)
    best = other = (0.0, loss, slope)
    bracketed: np.bool_ = np.bool_(0)
    for _ in range(_TRIES):
        add_scaled(net.weights, solver.origin, f32(-step), solver.direction)
        trial = (step, _evaluate(net, solver), -dot(net.gradient, solver.direction))
        if not np.isfinite(trial[1] + trial[2]):
            step = (step + best[0]) / 2
            continue
        if trial[1] <= loss + _DECREASE * step * slope and abs(trial[2]) <= -_CURVATURE * slope:
            return trial[1]
        step = next_step(best, other, trial, bracketed)
        if trial[1] > best[1]:
            other, bracketed = trial, np.bool_(1)
        else:
            if trial[2] * best[2] < 0:
                other, bracketed = best, np.bool_(1)
            best = trial
        if not step > 0 or (
            bracketed and abs(other[0] - best[0]) <= _NARROWEST * max(other[0], best[0])
        ):
            break
    add_scaled(net.weights, solver.origin, f32(-best[0]), solver.direction)
    return _evaluate(net, solver)


@piece
def _remember(net: Workspace, solver: Lbfgs, stored: int) -> int:
    """Keep the last step if the loss curved upwards along it; return how many have been kept."""
    curvature = 0.0
    for i in range(len(net.weights)):
        curvature += (net.weights[i] - solver.origin[i]) * (
            net.gradient[i] - solver.origin_gradient[i]
        )
    if not curvature > 0:
        return stored
    slot, size = stored % _MEMORY, len(net.weights)  # the memory may be a larger network's
    add_scaled(solver.steps[slot][:size], net.weights, -ONE, solver.origin)
    add_scaled(solver.changes[slot][:size], net.gradient, -ONE, solver.origin_gradient)
    solver.curvatures[slot] = f32(curvature)
    return stored + 1


@piece
def _is_flat(gradient: np.ndarray, tol: float) -> bool:
    for value in gradient:  # noqa: SIM110  (Numba has no generator expressions)
        if abs(value) > tol:
            return False
    return True


@kernel
def minimise(net: Workspace, solver: Lbfgs, halt: np.ndarray) -> int:
    """Train `net.weights` in place and return the iterations run. Setting `halt[0]` ends it within one."""
    loss, stored = _evaluate(net, solver), np.int64(0)
    if not np.isfinite(loss):
        net.weights[0] = np.nan
        return 0
    for iteration in range(solver.iterations):
        if halt[0] or _is_flat(net.gradient, solver.tol):
            return iteration
        _choose_direction(net.gradient, solver, stored)
        copy(solver.origin, net.weights)
        copy(solver.origin_gradient, net.gradient)
        step = 1.0 if iteration else 1 / np.sqrt(dot(solver.direction, solver.direction))
        before, loss = loss, _search_line(net, solver, loss, step)
        if before - loss <= _LOSS_TOLERANCE * max(before, 1.0):
            return iteration + 1
        stored = _remember(net, solver, stored)
    return solver.iterations
