"""Feeding the engine from a `tf.data.Dataset`, a `PyDataset` or a generator, a chunk at a time.

Keras's own `EpochIterator` says which batches an epoch has. So a stream is begun anew, shuffled and
told of an epoch's end just when it would be under this version of Keras.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from types import GeneratorType
from typing import Any

import keras
import numpy as np
from keras.src.trainers.epoch_iterator import EpochIterator

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import (
    CELLS_IN_A_CHUNK,
    Chunk,
    Data,
    TensorNames,
    checked_rows,
    in_order,
    weighted_by_class,
)
from mlprga.tuner.compiled.strictness import public_name_of

_N_LOOKED_AT = 2  # Keras, too, first reads this many batches for their shapes
_MOST_BATCHES_IN_A_CHUNK = 1024
# An array for each input, then for each output, and last the weights if there are any.
FlatBatch = list[np.ndarray]


def is_stream(data: Any) -> bool:
    """Whether `fit` takes this as a source of whole batches that the engine can read."""
    return isinstance(data, keras.utils.PyDataset | GeneratorType) or _is_tf_dataset(data)


def _is_tf_dataset(data: Any) -> bool:
    return hasattr(data, "element_spec") and hasattr(data, "cardinality")


class StreamFeed:
    """Gathers a stream's batches into chunks. It may raise `Unsupported` in any epoch.

    `n_steps` is the number of batches in an epoch, if `fit` was given one. Nothing is read before
    `look` or `chunks` is called.
    """

    def __init__(
        self,
        source: Any,
        names: TensorNames,
        n_steps: int | None,
        is_training: bool,
        is_shuffled: bool = False,
        class_weight: Any = None,
    ) -> None:
        self.sample: Data | None = None  # some rows, once `look` has been called
        self.given: tuple[Any, Any, Any] = (None, None, None)  # a batch, in the user's structures
        self.is_made_up = _is_tf_dataset(source)  # whether the sample is
        self.batch_size = None  # it is not known ahead, and may vary
        self._source = source
        self._names = names
        self._n_steps = n_steps
        self._is_training = is_training
        self._is_shuffled = is_shuffled
        self._class_weight = class_weight
        self._epochs: EpochIterator | None = None

    @property
    def n_batches(self) -> int | None:
        """The batches in an epoch, if that is known."""
        if self._n_steps or not _is_tf_dataset(self._source):
            return self._n_steps or getattr(self._source, "num_batches", None)
        count = int(self._source.cardinality())
        return count if count >= 0 else None

    def look(self, model: keras.Model, arguments: dict[str, Any]) -> None:
        """Get the `sample`, without changing the batches that the engine or Keras will get.

        What is read from Python is kept, and `arguments["x"]` is replaced to give it again.
        Reading a `tf.data.Dataset` would change its next shuffle, so its sample is made up.
        """
        source = self._source
        if isinstance(source, GeneratorType):
            if self._class_weight is not None:
                raise Unsupported("class_weight with a generator")
            batches = list(islice(source, _N_LOOKED_AT))
            self._source = arguments["x"] = _joined_generator(batches, source)
        elif isinstance(source, keras.utils.PyDataset):
            batches = _first_batches(source)
            arguments["x"] = _LookedAt(source, batches)
        else:
            from mlprga.tuner.compiled import tf_data

            batches = [tf_data.made_up_batch(source, model, self._names)]
        if not batches:
            raise Unsupported(f"a {public_name_of(source)} without batches")
        self.sample = self._chunk([self._flat(batch) for batch in batches]).data
        self.given = keras.utils.unpack_x_y_sample_weight(batches[0])

    def chunks(self, seed: int) -> Iterator[Chunk]:
        """The batches of the next epoch. The stream has its own random numbers, and no `seed`."""
        for batches in _in_groups(batch for _, _, (batch,) in self._begin_epoch()):
            chunk = self._chunk(batches)
            batches.clear()  # or the rows would be in memory twice
            yield chunk

    def close(self) -> None:
        """End a pass that is under way, which may hold a shuffle's buffer or workers."""
        if self._epochs:
            if workers := getattr(self._epochs.data_adapter, "enqueuer", None):
                workers.stop()
            vars(self._epochs).clear()  # it refers to itself, and garbage is collected seldom
            self._epochs = None

    def _begin_epoch(self) -> EpochIterator:
        """Do what Keras does before the first epoch of training, and before each validation."""
        if self._epochs and self._is_training:
            return self._epochs
        if not self._epochs:
            self._epochs = self._epoch_iterator()
        self._epochs.reset()
        return self._epochs

    def _epoch_iterator(self) -> EpochIterator:
        source = self._source
        is_indexed = isinstance(source, keras.utils.PyDataset) and source.num_batches is not None
        is_shuffled = self._is_shuffled and is_indexed
        epochs = EpochIterator(source, steps_per_epoch=self._n_steps, shuffle=is_shuffled)
        if isinstance(source, keras.utils.PyDataset) and not self.sample:
            _first_batches(source)  # as Keras does, which may draw random numbers
        if _is_tf_dataset(source):
            from mlprga.tuner.compiled import tf_data

            begin: Callable[[], Iterator[Any]]
            begin = partial(tf_data.batches_of, source, self._parts, self._n_steps)
            epochs._get_iterator = begin
        else:
            begin = epochs.data_adapter.get_numpy_iterator
            epochs._get_iterator = lambda: map(self._flat, begin())
        return epochs

    def _parts(self, batch: Any) -> list[Any]:
        """What a batch holds, in the order of a `FlatBatch`."""
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise Unsupported("batches that are neither (x, y) nor (x, y, sample_weight)")
        x, y, *weights = batch
        names = self._names
        return [*in_order(x, names.inputs, "x"), *in_order(y, names.outputs, "y"), *weights]

    def _flat(self, batch: Any) -> FlatBatch:
        """Copy a batch, since the user's code may fill the same arrays for the next."""
        parts = self._parts(batch)
        for part in parts:
            if not hasattr(part, "__array__") or hasattr(part, "row_splits"):
                raise Unsupported(f"batches that hold a {public_name_of(part)}")
        return [np.asarray(part).copy() for part in parts]

    def _chunk(self, batches: list[FlatBatch]) -> Chunk:
        lengths = [{part.shape[:1] for part in batch} for batch in batches]
        if any(len(each) > 1 or each & {(), (0,)} for each in lengths):
            raise Unsupported("an empty batch, or one whose parts differ in length")
        try:
            parts = [np.concatenate(each) for each in zip(*batches, strict=True)]
        except ValueError:
            raise Unsupported("batches of several shapes") from None
        n_inputs = len(self._names.inputs)
        n_tensors = n_inputs + len(self._names.outputs)
        data = checked_rows(parts[:n_inputs], parts[n_inputs:n_tensors], *parts[n_tensors:])
        data = weighted_by_class(data, self._class_weight, has_weights=len(parts) > n_tensors)
        sizes = np.array([len(batch[0]) for batch in batches], np.int64)
        return Chunk(data, np.arange(data.n_rows), sizes)


def _in_groups(batches: Iterable[FlatBatch]) -> Iterator[list[FlatBatch]]:
    """Gather enough batches at a time that calling the engine costs little for each."""
    group: list[FlatBatch] = []
    n_cells = 0
    for batch in batches:
        group.append(batch)
        n_cells += sum(part.size for part in batch)
        if n_cells >= CELLS_IN_A_CHUNK or len(group) == _MOST_BATCHES_IN_A_CHUNK:
            yield group
            group = []
            n_cells = 0
    if group:
        yield group


def _joined_generator(first: list[Any], rest: Iterator[Any]) -> Generator[Any, None, None]:
    """Keras takes only a true generator. Closing this one leaves `rest` open for the next trial."""
    yield from chain(first, rest)


def _first_batches(dataset: keras.utils.PyDataset) -> list[Any]:
    count = _N_LOOKED_AT if dataset.num_batches is None else min(dataset.num_batches, _N_LOOKED_AT)
    return [dataset[index] for index in range(count)]


class _LookedAt(keras.utils.PyDataset):
    """A dataset whose first batches have been made. Keras's own look at them does not make more."""

    def __init__(self, dataset: keras.utils.PyDataset, batches: list[Any]) -> None:
        super().__init__(dataset.workers, dataset.use_multiprocessing, dataset.max_queue_size)
        self._dataset = dataset
        self._unused = dict(enumerate(batches))

    @property
    def num_batches(self) -> Any:
        return self._dataset.num_batches

    def __getitem__(self, index: int) -> Any:
        return self._unused.pop(index) if index in self._unused else self._dataset[index]

    def on_epoch_begin(self) -> None:
        self._dataset.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self._dataset.on_epoch_end()
