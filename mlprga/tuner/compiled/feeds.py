"""Where the batches of a fit come from: arrays, or a stream such as a `tf.data.Dataset`."""

import warnings
from collections.abc import Iterator
from math import ceil, floor
from typing import Any

import keras
import numpy as np

from mlprga.engines.cpu.driver import shuffle
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import (
    USUAL_BATCH_SIZE,
    Chunk,
    Data,
    TensorNames,
    read_rows,
    weighted_by_class,
)
from mlprga.tuner.compiled.streams import StreamFeed, is_stream
from mlprga.tuner.compiled.strictness import public_name_of


class ArrayFeed:
    """Cuts rows that are all in memory into batches, as Keras does.

    `given` is x, y and the weights in the user's own structures. With `n_steps` in an epoch,
    training goes on where the last epoch ended, and an epoch ends early if the rows do.
    """

    is_made_up = False

    def __init__(
        self,
        data: Data,
        given: tuple[Any, Any, Any],
        batch_size: int | None,
        n_steps: int | None,
        is_training: bool,
        is_shuffled: bool = False,
    ) -> None:
        self.sample = data
        self.given = given
        usual = ceil(data.n_rows / n_steps) if n_steps else USUAL_BATCH_SIZE
        self.batch_size = min(int(batch_size or usual), data.n_rows)
        self.n_batches = int(n_steps or ceil(data.n_rows / self.batch_size))
        self._is_training = is_training
        self._is_shuffled = is_shuffled
        self._rows = np.arange(data.n_rows, dtype=np.int64)
        self._next_row = 0
        self._stream: np.ndarray | None = None  # of random numbers

    def chunks(self, seed: int) -> Iterator[Chunk]:
        """The batches of the next epoch. `seed` settles the shuffles of all epochs."""
        if self._is_shuffled and not self._next_row:
            if self._stream is None:
                self._stream = np.array([seed], np.int64)
            shuffle(self._rows, self._stream)
        rows = self._rows[self._next_row :][: self.n_batches * self.batch_size]
        if self._is_training:
            self._next_row = (self._next_row + len(rows)) % len(self._rows)
        n_left = np.arange(len(rows), 0, -self.batch_size, dtype=np.int64)  # before each batch
        sizes = np.minimum(n_left, self.batch_size)
        if len(sizes) < self.n_batches:
            warnings.warn("The rows ran out before the epoch had all its steps.", stacklevel=2)
        yield Chunk(self.sample, rows, sizes)

    def skip(self, n_epochs: int, seed: int) -> None:
        """Go on as after so many epochs."""
        for _ in range(n_epochs):
            next(self.chunks(seed))

    def close(self) -> None:
        """Arrays hold nothing that would outlast the fit."""


Feed = ArrayFeed | StreamFeed


def read_feeds(
    model: keras.Model, arguments: dict[str, Any], names: TensorNames
) -> tuple[Feed, Feed | None]:
    """Read the data for training, and that for validation if there is any."""
    given = (arguments["x"], arguments["y"], arguments["sample_weight"])
    is_split = arguments["validation_split"] and arguments["validation_data"] is None
    n_steps = arguments["steps_per_epoch"]
    class_weight = arguments["class_weight"]
    is_shuffled = arguments["shuffle"]
    if is_stream(given[0]):
        if is_split or given[1] is not None or given[2] is not None:
            name = public_name_of(given[0])
            raise Unsupported(f"y, sample_weight or validation_split beside a {name}")
        stream = StreamFeed(given[0], names, n_steps, True, is_shuffled, class_weight)
        stream.look(model, arguments)
        return stream, _given_validation(arguments, names)

    data = read_rows(names, *given)
    validation = _given_validation(arguments, names)
    if is_split:  # Keras holds out the last rows
        n_training = floor(data.n_rows * (1.0 - arguments["validation_split"]))
        if not 0 < n_training < data.n_rows:
            raise Unsupported("a validation_split that leaves one side empty")
        validation = _validation_arrays(data.take(slice(n_training, None)), given, arguments)
        data = data.take(slice(n_training))
    data = weighted_by_class(data, class_weight, has_weights=given[2] is not None)
    return ArrayFeed(data, given, arguments["batch_size"], n_steps, True, is_shuffled), validation


def _given_validation(arguments: dict[str, Any], names: TensorNames) -> Feed | None:
    given = arguments["validation_data"]
    if given is None:
        return None
    if is_stream(given):
        return StreamFeed(given, names, arguments["validation_steps"], is_training=False)
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise Unsupported(f"validation_data given as a {public_name_of(given)}")
    parts = keras.utils.unpack_x_y_sample_weight(given)
    return _validation_arrays(read_rows(names, *parts), parts, arguments)


def _validation_arrays(data: Data, given: tuple[Any, Any, Any], arguments: dict[str, Any]) -> Feed:
    batch_size = arguments["validation_batch_size"] or arguments["batch_size"]
    return ArrayFeed(data, given, batch_size, arguments["validation_steps"], is_training=False)
