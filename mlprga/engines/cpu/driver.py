"""The mini-batch loop: it runs a list of calls for each batch of each epoch."""

from collections.abc import Sequence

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


def train_by_schedule(
    calls: Sequence[Call], rows: np.ndarray, schedule: Schedule, seed: int, halt: Halt
) -> tuple[int, float]:
    """Run the calls on shuffled batches, until the schedule ends training or `halt` is set.

    The calls read a batch, work out its loss and take a step. Returns how many epochs began, and
    the last one's mean loss, which is not finite if training has diverged.
    """
    memory = Memory()
    stream = np.array([seed], np.int64)
    loss = np.zeros(1)
    call = _run_epochs(memory.table(calls), _padded(rows), stream, schedule, halt.flag, loss)
    n_epochs = int(memory.run(call))
    return n_epochs, float(loss[0])


def _padded(rows: np.ndarray) -> np.ndarray:
    """A copy of the rows, followed by a block of spare ones to fill up the last batch."""
    return np.concatenate([rows, rows.take(range(BLOCK), mode="wrap")], dtype=np.int64)


class ListedLoop:
    """A list of calls, run on batches that the caller lists, each with its learning rate."""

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
        listed = (_padded(rows), sizes, rates, len(sizes))
        call = _run_listed(self._calls, *listed, self._is_training, n_steps, halt.flag)
        return self._memory.run(call)


@subroutine
def _run_batch(
    calls: CallTable, rows: Integers, n_rows: int, is_training: int, step: int, rate: float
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
    rows: Integers,
    stream: Integers,
    schedule: Schedule,
    halt: Flags,
    loss: Doubles,
) -> float:
    state = before_first_epoch(schedule)
    epoch = 0
    step = 0
    while not state.is_over:
        epoch += 1
        _shuffle(rows, schedule.n_rows, stream)
        loss[0] = 0.0
        for start in range(0, schedule.n_rows, schedule.batch_size):
            if halt[0]:
                return epoch
            step += 1
            n_rows = min(schedule.batch_size, schedule.n_rows - start)
            rate = rate_at(schedule, state, step)
            total = _run_batch(calls, rows[start:], n_rows, 1, step, rate)
            loss[0] += total / schedule.n_rows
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
