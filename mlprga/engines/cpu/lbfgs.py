"""L-BFGS on the whole training set, with the constants and stopping rules of SciPy's L-BFGS-B."""

from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.full_batch import FullBatch
from mlprga.engines.cpu.line_search import Point, next_step
from mlprga.engines.cpu.planner import GraphPlan
from mlprga.engines.training_set import Halt
from mlprga.kernels.calls import CallTable, run_without_batch
from mlprga.kernels.declarations import Call, Doubles, Flags, Floats, kernel, subroutine
from mlprga.kernels.maths import add_multiple, dot, scale
from mlprga.kernels.tensors import Weights
from mlprga.networks.spec import NetworkSpec

_MEMORY = 10  # steps that are remembered
_SUFFICIENT_DECREASE = 1e-3  # these two are the strong Wolfe conditions
_CURVATURE = 0.9
_NARROWEST_BRACKET = 0.1
_MOST_TRIES = 20
_LOSS_TOLERANCE = 2.2e-9


class _Lbfgs(NamedTuple):
    """The solver's buffers. Those with a row for each remembered step are flattened."""

    evaluation: CallTable  # returns the loss at the present weights, and sets their gradient
    weights: Weights
    steps: Floats
    changes: Floats  # of the gradient, over each step
    curvatures: Doubles
    projections: Doubles
    direction: Floats  # uphill
    origin: Floats  # the weights at the start of a line search
    origin_gradient: Floats


def plan_lbfgs(
    plan: GraphPlan, full_batch: FullBatch, penalties: list[Call], spec: NetworkSpec, halt: Halt
) -> Call:
    """The call that trains the plan's weights in place, and returns the iterations run."""
    evaluation = full_batch.evaluation(plan, plan.forward + plan.loss + plan.backward, penalties)
    size = plan.trainable.size
    solver = _Lbfgs(
        plan.memory.table([evaluation]),
        plan.trainable,
        *np.empty((2, _MEMORY * size), np.float32),
        *np.empty((2, _MEMORY)),
        *np.empty((3, size), np.float32),
    )
    return _minimise(solver, int(spec.max_iter), spec.tol, halt.flag)


@kernel
def _minimise(solver: _Lbfgs, n_iterations: int, tol: float, halt: Flags) -> float:
    weights = solver.weights
    loss = run_without_batch(solver.evaluation)
    if not np.isfinite(loss):
        weights.values[0] = np.nan
        return 0
    n_stored = 0
    for iteration in range(n_iterations):
        if halt[0] or _is_flat(weights, tol):
            return iteration
        for i in range(weights.size):
            solver.origin[i] = weights.values[i]
            solver.origin_gradient[i] = weights.gradient[i]
            solver.direction[i] = weights.gradient[i]
        _apply_inverse_hessian(solver, n_stored)
        step = 1.0
        if iteration == 0:
            step /= np.sqrt(dot(solver.direction, solver.direction, weights.size))
        before = loss
        loss = _search_line(solver, loss, step)
        if before - loss <= _LOSS_TOLERANCE * max(before, 1.0):
            return iteration + 1
        n_stored = _remember(solver, n_stored)
    return n_iterations


@subroutine
def _is_flat(weights: Weights, tol: float) -> bool:
    for i in range(weights.size):  # noqa: SIM110  (Numba has no generator expressions)
        if abs(weights.gradient[i]) > tol:
            return False
    return True


@subroutine
def _apply_inverse_hessian(solver: _Lbfgs, n_stored: int) -> None:
    """Turn `direction` from the gradient into the quasi-Newton step, by the two-loop recursion."""
    direction = solver.direction
    size = solver.weights.size
    oldest = max(0, n_stored - _MEMORY)
    for age in range(n_stored - 1, oldest - 1, -1):
        slot = age % _MEMORY
        projection = dot(direction, solver.steps[slot * size :], size) / solver.curvatures[slot]
        add_multiple(direction, -projection, solver.changes[slot * size :], size)
        solver.projections[slot] = projection
    if n_stored:
        slot = (n_stored - 1) % _MEMORY
        change = solver.changes[slot * size :]
        scale(direction, solver.curvatures[slot] / dot(change, change, size), size)
    for age in range(oldest, n_stored):
        slot = age % _MEMORY
        back = dot(direction, solver.changes[slot * size :], size) / solver.curvatures[slot]
        add_multiple(direction, solver.projections[slot] - back, solver.steps[slot * size :], size)


@subroutine
def _move(solver: _Lbfgs, step: float) -> Point:
    """Put the weights this far downhill from the origin, and evaluate them."""
    weights = solver.weights
    for i in range(weights.size):
        weights.values[i] = solver.origin[i] - np.float32(step) * solver.direction[i]
    loss = run_without_batch(solver.evaluation)
    return Point(step, loss, -dot(weights.gradient, solver.direction, weights.size))


@subroutine
def _search_line(solver: _Lbfgs, loss: float, step: float) -> float:
    """Move the weights downhill until the strong Wolfe conditions hold. Return the loss there."""
    slope = -dot(solver.weights.gradient, solver.direction, solver.weights.size)
    best = Point(0.0, loss, slope)
    other = best
    is_bracketed = False
    for _ in range(_MOST_TRIES):
        trial = _move(solver, step)
        if not np.isfinite(trial.loss + trial.slope):
            step = (step + best.step) / 2
            continue
        has_fallen = trial.loss <= loss + _SUFFICIENT_DECREASE * step * slope
        if has_fallen and abs(trial.slope) <= -_CURVATURE * slope:
            return trial.loss
        step = next_step(best, other, trial, is_bracketed)
        if trial.loss > best.loss:
            other = trial
            is_bracketed = True
        else:
            if trial.slope * best.slope < 0:
                other = best
                is_bracketed = True
            best = trial
        is_narrow = abs(other.step - best.step) <= _NARROWEST_BRACKET * max(other.step, best.step)
        if not step > 0 or (is_bracketed and is_narrow):
            break
    return _move(solver, best.step).loss


@subroutine
def _remember(solver: _Lbfgs, n_stored: int) -> int:
    """Keep the last step if the loss curved upwards along it. Return how many have been kept."""
    weights = solver.weights
    curvature = 0.0
    for i in range(weights.size):
        step = weights.values[i] - solver.origin[i]
        curvature += step * (weights.gradient[i] - solver.origin_gradient[i])
    if not curvature > 0:
        return n_stored
    slot = n_stored % _MEMORY
    for i in range(weights.size):
        solver.steps[slot * weights.size + i] = weights.values[i] - solver.origin[i]
        solver.changes[slot * weights.size + i] = weights.gradient[i] - solver.origin_gradient[i]
    solver.curvatures[slot] = np.float32(curvature)
    return n_stored + 1
