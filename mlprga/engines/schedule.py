"""The learning rate at each step, and when training stops: once, for all engines.

The functions are plain enough for Numba, so that the cpu engine compiles these very lines.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from mlprga.networks.spec import NetworkSpec

WARM_UP = 0.1  # the share of steps over which the cosine schedule first rises
# As in scikit-learn: the adaptive schedule divides the rate on a plateau, and gives up below the lowest.
_DIVISOR, _LOWEST_RATE = 5, 1e-6


class ScheduleKind(IntEnum):
    CONSTANT = 0
    INVSCALING = 1
    ADAPTIVE = 2
    COSINE = 3


class Schedule(NamedTuple):
    kind: int
    initial_rate: float
    n_rows: int
    batch_size: int
    n_epochs: int
    n_steps: int
    tol: float
    patience: int


class Standing(NamedTuple):
    """Where training stands between two epochs."""

    rate: float
    best_loss: float
    n_stalled: int  # epochs in a row that did not lower the loss by `tol`
    is_over: bool


def schedule_for(spec: NetworkSpec, n_rows: int) -> tuple[Schedule, Standing]:
    """The schedule, and the standing before the first epoch."""
    rate, batch_size, n_epochs = (
        float(spec.learning_rate_init),
        int(spec.rows_per_batch(n_rows)),
        int(spec.max_iter),
    )
    schedule = Schedule(
        kind=ScheduleKind[spec.learning_rate.upper()].value,
        initial_rate=rate,
        n_rows=n_rows,
        batch_size=batch_size,
        n_epochs=n_epochs,
        n_steps=n_epochs * math.ceil(n_rows / batch_size),
        tol=float(spec.tol),
        patience=int(spec.n_iter_no_change),
    )
    return schedule, Standing(rate, best_loss=math.inf, n_stalled=0, is_over=False)


def rate_at(schedule: Schedule, standing: Standing, step: int) -> float:
    """Steps count from 1. The cosine is read at the middle of each, so that none has a rate of zero."""
    if schedule.kind != ScheduleKind.COSINE:
        return standing.rate
    progress = (step - 0.5) / schedule.n_steps
    if progress < WARM_UP:
        return schedule.initial_rate * (progress / WARM_UP)
    return schedule.initial_rate * (
        0.5 + 0.5 * math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))
    )


def after_epoch(schedule: Schedule, standing: Standing, epoch: int, loss: float) -> Standing:
    """Epochs count from 1, and `loss` is the mean over the epoch's rows. The cosine schedule never stops early."""
    rate, is_over = standing.rate, epoch == schedule.n_epochs
    n_stalled = standing.n_stalled + 1 if loss > standing.best_loss - schedule.tol else 0
    if schedule.kind == ScheduleKind.INVSCALING:
        rate = schedule.initial_rate / math.sqrt(epoch * schedule.n_rows + 1.0)
    if n_stalled > schedule.patience and schedule.kind != ScheduleKind.COSINE:
        is_over = is_over or schedule.kind != ScheduleKind.ADAPTIVE or rate <= _LOWEST_RATE
        rate, n_stalled = rate / _DIVISOR, 0
    return Standing(rate, min(standing.best_loss, loss), n_stalled, is_over)
