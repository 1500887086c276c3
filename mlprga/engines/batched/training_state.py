"""One network's rows, rates and stopping. They are decided on the host, which keeps the compiled program small."""

from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.maths import shuffle
from mlprga.engines.schedule import ScheduleKind, after_epoch, rate_at, schedule_for
from mlprga.networks.spec import ADAM_BETA_1, NetworkSpec

NO_ROW = -1


class Steps(NamedTuple):
    """What differs from one step to the next. A step without rows changes nothing."""

    rows: np.ndarray  # steps × batch
    rates: np.ndarray
    adam_rates: np.ndarray  # with the correction of its bias
    dropout_keys: np.ndarray


class TrainingState:
    """Alternate `next_steps` and `report` until it `is_over`."""

    def __init__(self, spec: NetworkSpec, rows: np.ndarray, seed: int) -> None:
        self._spec, self._rows = spec, rows
        self._schedule, self._standing = schedule_for(spec, len(rows))
        self._stream, self._keys = np.array([seed], np.uint64), np.random.default_rng([seed, 1])
        self.batch_size, self.n_steps = self._schedule.batch_size, self._schedule.n_steps
        self.steps_an_epoch = self.n_steps // spec.max_iter
        self.watches_loss, self.diverged = self._schedule.kind != ScheduleKind.COSINE, False
        self._ahead: np.ndarray = np.empty((0, self.batch_size), np.int32)
        self._step, self._loss = 0, 0.0

    @property
    def is_over(self) -> bool:
        return self.diverged or self._standing.is_over or self._step == self.n_steps

    @property
    def epochs_run(self) -> float:
        return self._step / self.steps_an_epoch

    def look_ahead(self, count: int) -> None:
        """Shuffle for so many steps, which can be done while the device is busy."""
        while len(self._ahead) < min(count, self.n_steps - self._step):
            self._rows = self._rows.astype(np.int64)  # a copy: the fold's own are shared
            shuffle(self._rows, self._stream)
            epoch = np.full(self.steps_an_epoch * self.batch_size, NO_ROW, np.int32)
            epoch[: len(self._rows)] = self._rows
            self._ahead = np.concatenate([self._ahead, epoch.reshape(-1, self.batch_size)])

    def next_steps(self, most: int) -> Steps:
        """One that watches its loss waits at the end of each epoch."""
        left = (
            self.steps_an_epoch - self._step % self.steps_an_epoch
            if self.watches_loss
            else self.n_steps - self._step
        )
        count = min(most, left)
        self.look_ahead(count)
        self._given, self._ahead = self._ahead[:count], self._ahead[count:]
        numbers = self._step + np.arange(1.0, count + 1)
        self._step += count
        rates = np.array(
            [rate_at(self._schedule, self._standing, step) for step in numbers.tolist()]
        )
        corrections = np.sqrt(1 - self._spec.beta_2**numbers) / (1 - ADAM_BETA_1**numbers)
        return Steps(self._given, rates, rates * corrections, self._keys.random(count) * 2**31)

    def report(self, losses: np.ndarray) -> None:
        """A loss for each step given; more are ignored."""
        losses = losses[: len(self._given)]
        self.diverged = not np.isfinite(losses).all()
        if self.watches_loss and not self.diverged:
            self._loss += float((losses * (self._given != NO_ROW).sum(axis=1)).sum()) / len(
                self._rows
            )
            if self._step % self.steps_an_epoch == 0:
                self._standing = after_epoch(
                    self._schedule, self._standing, int(self.epochs_run), self._loss
                )
                self._loss = 0.0

    def release(self) -> None:
        """A generation's networks are kept after their training, and their shuffled rows would add up."""
        self._rows = self._ahead = self._given = np.empty(0, np.int32)
