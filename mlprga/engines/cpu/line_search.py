"""The step rule of Moré and Thuente (1994), "Line search algorithms with guaranteed sufficient decrease".

SciPy's L-BFGS-B uses the same rule, so the two engines take the same steps. A point is (step, loss, slope).
"""

import numpy as np

from mlprga.engines.cpu.compiling import piece

Point = tuple[float, float, float]


@piece
def _cubic_minimum(a: Point, b: Point) -> float:
    """Where the cubic through both points is least, as a share of the way from a to b; NaN if nowhere."""
    theta = 3 * (a[1] - b[1]) / (b[0] - a[0]) + a[2] + b[2]
    gamma = np.sqrt(theta * theta - a[2] * b[2]) * (1.0 if b[0] > a[0] else -1.0)
    return (gamma - a[2] + theta) / (2 * gamma - a[2] + b[2])


@piece
def next_step(best: Point, other: Point, trial: Point, bracketed: bool) -> float:
    """The step to try after `trial`, by the paper's four cases (its section 4)."""
    step, way = trial[0], best[0] - trial[0]
    farthest = other[0] if bracketed else step - 4 * way
    share = _cubic_minimum(trial, best)
    cubic, secant = step + share * way, step + trial[2] / (trial[2] - best[2]) * way
    if trial[1] > best[1]:
        quadratic = best[0] - best[2] / ((trial[1] - best[1]) / way + best[2]) / 2 * way
        return cubic if abs(cubic - best[0]) < abs(quadratic - best[0]) else (cubic + quadratic) / 2
    if trial[2] * best[2] < 0:
        return cubic if abs(cubic - step) > abs(secant - step) else secant
    if abs(trial[2]) >= abs(best[2]):
        return step + _cubic_minimum(trial, other) * (other[0] - step) if bracketed else farthest
    if not share < 0:
        cubic = farthest
    if bracketed:
        nearer = cubic if abs(cubic - step) < abs(secant - step) else secant
        limit = step + 0.66 * (other[0] - step)
        return min(limit, nearer) if way < 0 else max(limit, nearer)
    farther = cubic if abs(cubic - step) > abs(secant - step) else secant
    return max(min(farther, farthest), step - 1.1 * way)
