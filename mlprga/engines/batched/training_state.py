"""One network's batches, learning rates and stopping.

They are decided on the host, which keeps the compiled program small.
"""

from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.driver import shuffle
from mlprga.engines.schedule import (
    ScheduleKind,
    after_epoch,
    before_first_epoch,
    rate_at,
    schedule_for,
)
from mlprga.networks.spec import ADAM_BETA_1, NetworkSpec

NO_ROW = -1  # fills up a batch that is shorter than its lane's


class StepInputs(NamedTuple):
    """What differs from one step to the next. A step without rows changes nothing."""

    rows: np.ndarray  # steps × batch
    rates: np.ndarray
    adam_rates: np.ndarray  # with the correction of Adam's bias
    dropout_keys: np.ndarray


class TrainingState:
    """How far one network has trained. Call `next_steps` and `report` in turn until `is_over`."""

    def __init__(self, spec: NetworkSpec, rows: np.ndarray, seed: int) -> None:
        self._beta_2 = spec.beta_2
        self._rows = rows
        self._schedule = schedule_for(spec, len(rows))
        self._schedule_state = before_first_epoch(self._schedule)
        self._shuffling = np.array([seed], np.uint64)  # the same stream as in the other engines
        self._dropout_keys = np.random.default_rng([seed, 1])
        self.batch_size = self._schedule.batch_size
        self.n_steps = self._schedule.n_steps
        self.steps_an_epoch = self.n_steps // spec.max_iter
        self.watches_loss = self._schedule.kind != ScheduleKind.COSINE
        self.diverged = False
        self._next_batches: np.ndarray = np.empty((0, self.batch_size), np.int32)
        self._step = 0
        self._epoch_loss = 0.0

    @property
    def is_over(self) -> bool:
        return self.diverged or self._schedule_state.is_over or self._step == self.n_steps

    @property
    def epochs_run(self) -> float:
        return self._step / self.steps_an_epoch

    def look_ahead(self, count: int) -> None:
        """Shuffle the rows for the next `count` steps. It can be done while the device is busy."""
        while len(self._next_batches) < min(count, self.n_steps - self._step):
            self._rows = self._rows.astype(np.int64)  # a copy, since other jobs use the fold's
            shuffle(self._rows, self._shuffling)
            epoch = np.full((self.steps_an_epoch, self.batch_size), NO_ROW, np.int32)
            epoch.ravel()[: len(self._rows)] = self._rows
            self._next_batches = np.concatenate([self._next_batches, epoch])

    def next_steps(self, most: int) -> StepInputs:
        """Hand out up to `most` steps. A network that watches its loss gets none past its epoch."""
        period = self.steps_an_epoch if self.watches_loss else self.n_steps
        count = min(most, period - self._step % period)
        self.look_ahead(count)
        self._batches, self._next_batches = np.split(self._next_batches, [count])
        numbers = self._step + np.arange(1.0, count + 1)
        self._step += count
        rates = np.array(
            [rate_at(self._schedule, self._schedule_state, step) for step in numbers.tolist()]
        )
        corrections = np.sqrt(1 - self._beta_2**numbers) / (1 - ADAM_BETA_1**numbers)
        return StepInputs(
            rows=self._batches,
            rates=rates,
            adam_rates=rates * corrections,
            dropout_keys=self._dropout_keys.random(count) * 2**31,
        )

    def report(self, losses: np.ndarray) -> None:
        """Take in the loss of each step that `next_steps` gave. Any further losses are ignored."""
        losses = losses[: len(self._batches)]
        self.diverged = not np.isfinite(losses).all()
        if self.watches_loss and not self.diverged:
            batch_sizes = (self._batches != NO_ROW).sum(axis=1)
            self._epoch_loss += float((losses * batch_sizes).sum()) / len(self._rows)
            if self._step % self.steps_an_epoch == 0:
                self._schedule_state = after_epoch(
                    self._schedule, self._schedule_state, int(self.epochs_run), self._epoch_loss
                )
                self._epoch_loss = 0.0

    def release(self) -> None:
        """Free the shuffled rows, which would add up: a generation's jobs are kept to its end."""
        self._rows = self._next_batches = self._batches = np.empty(0, np.int32)
