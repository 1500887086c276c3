"""The learning rate at each step, and when training stops: once, for all engines.

The cpu engine compiles these very lines, and the others run them in Python.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from mlprga.kernels.declarations import subroutine
from mlprga.networks.spec import NetworkSpec

WARM_UP = 0.1  # the share of steps over which the cosine schedule first rises
# As in scikit-learn, the adaptive schedule divides the rate on a plateau, down to the lowest.
_DIVISOR = 5
_LOWEST_RATE = 1e-6


class ScheduleKind(IntEnum):
    CONSTANT = 0
    INVSCALING = 1
    ADAPTIVE = 2
    COSINE = 3


class Schedule(NamedTuple):
    """All that settles the batches, the learning rates and the end of one network's training."""

    initial_rate: float
    n_rows: int
    batch_size: int
    n_steps: int  # in all epochs
    n_epochs: int  # at most
    kind: int
    tol: float
    patience: int


class ScheduleState(NamedTuple):
    """Where training stands between two epochs."""

    rate: float
    best_loss: float
    n_stalled: int  # epochs in a row that did not lower the loss by `tol`
    is_over: bool


def schedule_for(spec: NetworkSpec, n_rows: int) -> Schedule:
    """The schedule that the hyperparameters describe, for this many training rows."""
    batch_size = int(spec.rows_per_batch(n_rows))
    return Schedule(
        initial_rate=float(spec.learning_rate_init),
        n_rows=n_rows,
        batch_size=batch_size,
        n_steps=int(spec.max_iter) * math.ceil(n_rows / batch_size),
        n_epochs=int(spec.max_iter),
        kind=ScheduleKind[spec.learning_rate.upper()].value,
        tol=float(spec.tol),
        patience=int(spec.n_iter_no_change),
    )


@subroutine
def before_first_epoch(schedule: Schedule) -> ScheduleState:
    return ScheduleState(schedule.initial_rate, math.inf, 0, False)


@subroutine
def rate_at(schedule: Schedule, state: ScheduleState, step: int) -> float:
    """The learning rate of a step, counted from 1."""
    if schedule.kind != ScheduleKind.COSINE:
        return state.rate
    progress = (step - 0.5) / schedule.n_steps  # at the step's middle, so that no rate is zero
    if progress < WARM_UP:
        return schedule.initial_rate * (progress / WARM_UP)
    angle = math.pi * (progress - WARM_UP) / (1 - WARM_UP)
    return schedule.initial_rate * (0.5 + 0.5 * math.cos(angle))


@subroutine
def after_epoch(schedule: Schedule, state: ScheduleState, epoch: int, loss: float) -> ScheduleState:
    """The state after an epoch, counted from 1, with this mean loss.

    The cosine schedule never stops early.
    """
    rate = state.rate
    is_over = epoch == schedule.n_epochs
    n_stalled = state.n_stalled + 1 if loss > state.best_loss - schedule.tol else 0
    if schedule.kind == ScheduleKind.INVSCALING:
        rate = schedule.initial_rate / math.sqrt(epoch * schedule.n_rows + 1.0)
    if n_stalled > schedule.patience and schedule.kind != ScheduleKind.COSINE:
        is_over = is_over or schedule.kind != ScheduleKind.ADAPTIVE or rate <= _LOWEST_RATE
        rate /= _DIVISOR
        n_stalled = 0
    return ScheduleState(rate, min(state.best_loss, loss), n_stalled, is_over)
