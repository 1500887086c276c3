"""The mini-batch loop: it runs a list of calls for each batch of each epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlprga.engines.schedule import Schedule, after_epoch, before_first_epoch, rate_at
from mlprga.engines.training_set import Halt
from mlprga.kernels.calls import CallTable, Memory, run_all
from mlprga.kernels.declarations import (
    BLOCK,
    Batch,
    Call,
    Doubles,
    Flags,
    Integers,
    kernel,
    subroutine,
)
from mlprga.kernels.maths import draw_below
from mlprga.kernels.tensors import count_blocks


class RowOrder(NamedTuple):
    """The rows of a table that an epoch goes through, in their present order."""

    rows: Integers  # and then a block of spare ones, to fill up the last batch
    n_rows: int
    is_shuffled: bool  # before each epoch
    stream: Integers  # of random numbers


def row_order(rows: np.ndarray, is_shuffled: bool = False, seed: int = 0) -> RowOrder:
    padded = np.concatenate([rows, rows.take(range(BLOCK), mode="wrap")], dtype=np.int64)
    return RowOrder(padded, len(rows), is_shuffled, np.array([seed], np.int64))


class Loop:
    """A list of calls that is ready to be run on batches of some rows.

    The calls read a batch and work out its loss. If it `is_training`, they also take a step.
    """

    def __init__(
        self, memory: Memory, calls: Sequence[Call], order: RowOrder, is_training: bool
    ) -> None:
        self._memory = memory
        self._calls = memory.table(calls)
        self._order = order
        self._is_training = is_training
        self._loss = np.zeros(1)

    @property
    def loss(self) -> float:
        """The mean over the last epoch's rows. If it is not finite, training has diverged."""
        return float(self._loss[0])

    def run(self, schedule: Schedule, halt: Halt) -> int:
        """Run epochs until the schedule ends them, or `halt` is set. Return how many began."""
        arguments = (self._calls, self._order, schedule, self._is_training)
        return int(self._memory.run(_run_epochs(*arguments, halt.flag, self._loss)))


class ListedLoop:
    """A `Loop` whose caller lists the batches, each with its rows and its learning rate."""

    def __init__(self, calls: Sequence[Call], is_training: bool) -> None:
        self._memory = Memory()
        self._calls = self._memory.table(calls)
        self._is_training = is_training

    def run(
        self, rows: np.ndarray, sizes: np.ndarray, rates: np.ndarray, n_steps: int, halt: Halt
    ) -> float:
        """Cut `rows` into batches of these `sizes`, and run them after `n_steps` earlier steps.

        Returns the sum of each batch's loss × its rows.
        """
        listed = (row_order(rows).rows, sizes, rates, len(sizes))
        call = _run_listed(self._calls, *listed, self._is_training, n_steps, halt.flag)
        return self._memory.run(call)


@subroutine
def _run_batch(
    calls: CallTable, rows: Integers, n_rows: int, is_training: bool, step: int, rate: float
) -> float:
    """Run the calls on the first `n_rows` of `rows`, and return their loss × their number."""
    batch = Batch(rows, n_rows, count_blocks(n_rows), is_training, step, rate)
    return run_all(calls, batch) * n_rows


@kernel
def _run_listed(
    calls: CallTable,
    rows: Integers,
    sizes: Integers,
    rates: Doubles,
    n_batches: int,
    is_training: bool,
    n_steps: int,
    halt: Flags,
) -> float:
    total = 0.0
    start = 0
    for number in range(n_batches):
        if halt[0]:
            break
        step = n_steps + number + 1
        total += _run_batch(calls, rows[start:], sizes[number], is_training, step, rates[number])
        start += sizes[number]
    return total


@kernel
def _run_epochs(
    calls: CallTable,
    order: RowOrder,
    schedule: Schedule,
    is_training: bool,
    halt: Flags,
    loss: Doubles,
) -> float:
    state = before_first_epoch(schedule)
    epoch = 0
    step = 0
    while not state.is_over:
        epoch += 1
        if order.is_shuffled:
            _shuffle(order.rows, order.n_rows, order.stream)
        loss[0] = 0.0
        for start in range(0, order.n_rows, schedule.batch_size):
            if halt[0]:
                return epoch
            step += 1
            n_rows = min(schedule.batch_size, order.n_rows - start)
            rate = rate_at(schedule, state, step)
            total = _run_batch(calls, order.rows[start:], n_rows, is_training, step, rate)
            loss[0] += total / order.n_rows
        if not np.isfinite(loss[0]):
            return epoch
        state = after_epoch(schedule, state, epoch, loss[0])
    return epoch


@subroutine
def _shuffle(rows: Integers, n_rows: int, stream: Integers) -> None:
    """Fisher and Yates's shuffle, in place."""
    for i in range(n_rows - 1, 0, -1):
        j = draw_below(stream, i + 1)
        rows[i], rows[j] = rows[j], rows[i]


@kernel
def _shuffle_alone(rows: Integers, n_rows: int, stream: Integers) -> None:
    _shuffle(rows, n_rows, stream)


def shuffle(rows: np.ndarray, stream: np.ndarray) -> None:
    """Shuffle as an epoch here does, so that the other engines can take the same batches."""
    Memory().run(_shuffle_alone(rows, len(rows), stream.view(np.int64)))
