"""The step rule of Moré and Thuente (1994), "Line search algorithms with guaranteed sufficient
decrease". SciPy's L-BFGS-B uses the same rule, so the two engines take the same steps.
"""

from typing import NamedTuple

import numpy as np

from mlprga.kernels.declarations import subroutine


class Point(NamedTuple):
    """A place on the line that is being searched, with the loss and its derivative there."""

    step: float
    loss: float
    slope: float


@subroutine
def _cubic_minimum(start: Point, end: Point) -> float:
    """Where the cubic through both points is least, as a share of the way. NaN if nowhere."""
    theta = 3 * (start.loss - end.loss) / (end.step - start.step) + start.slope + end.slope
    gamma = np.sqrt(theta * theta - start.slope * end.slope)
    if not end.step > start.step:
        gamma = -gamma
    return (gamma - start.slope + theta) / (2 * gamma - start.slope + end.slope)


@subroutine
def next_step(best: Point, other: Point, trial: Point, is_bracketed: bool) -> float:
    """The step to try after `trial`, by the four cases of the paper's section 4.

    If it `is_bracketed`, the minimum is known to lie between `best` and `other`.
    """
    step = trial.step
    way = best.step - step
    farthest = other.step if is_bracketed else step - 4 * way
    share = _cubic_minimum(trial, best)
    cubic = step + share * way
    secant = step + trial.slope / (trial.slope - best.slope) * way
    if trial.loss > best.loss:
        quadratic = best.step - best.slope / ((trial.loss - best.loss) / way + best.slope) / 2 * way
        is_cubic_nearer = abs(cubic - best.step) < abs(quadratic - best.step)
        return cubic if is_cubic_nearer else (cubic + quadratic) / 2
    if trial.slope * best.slope < 0:
        return cubic if abs(cubic - step) > abs(secant - step) else secant
    if abs(trial.slope) >= abs(best.slope):
        if is_bracketed:
            return step + _cubic_minimum(trial, other) * (other.step - step)
        return farthest
    if not share < 0:
        cubic = farthest
    if is_bracketed:
        nearer = cubic if abs(cubic - step) < abs(secant - step) else secant
        limit = step + 0.66 * (other.step - step)
        return min(limit, nearer) if way < 0 else max(limit, nearer)
    farther = cubic if abs(cubic - step) > abs(secant - step) else secant
    return max(min(farther, farthest), step - 1.1 * way)
