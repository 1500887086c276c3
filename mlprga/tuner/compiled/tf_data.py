"""Reading a `tf.data.Dataset`: its shapes without any batch, and then many batches in one call."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import CELLS_IN_A_CHUNK, TensorNames, in_order, like

_N_MADE_UP_ROWS = 16
_MOST_BATCHES_AT_ONCE = 256
# Lists a batch's tensors, or their specs, in the engine's order.
Parts = Callable[[Any], list[Any]]


def made_up_batch(dataset: Any, model: keras.Model, names: TensorNames) -> tuple[Any, ...]:
    """Random rows in the structure and the shapes of the dataset's batches.

    Where the dataset does not know the length of an axis, it is taken from the model.
    """
    spec = dataset.element_spec
    _require_numbers(spec)
    if not isinstance(spec, tuple) or len(spec) not in (2, 3):
        raise Unsupported("a tf.data.Dataset of neither (x, y) nor (x, y, sample_weight)")
    random = np.random.default_rng(0)
    x_shapes = _shapes(in_order(spec[0], names.inputs, "x"), getattr(model, "inputs", None))
    y_shapes = _shapes(in_order(spec[1], names.outputs, "y"), getattr(model, "outputs", None))
    x = [random.standard_normal(shape, "f4") for shape in x_shapes]
    y = [_made_up_targets(shape, random) for shape in y_shapes]
    weights = [0.5 + random.random(_N_MADE_UP_ROWS, "f4") for _ in spec[2:]]
    return like(spec[0], names.inputs, x), like(spec[1], names.outputs, y), *weights


def _require_numbers(element_spec: Any) -> None:
    for spec in tf.nest.flatten(element_spec):
        is_dense = type(spec) is tf.TensorSpec
        if not is_dense or not (
            spec.dtype.is_floating or spec.dtype.is_integer or spec.dtype.is_bool
        ):
            raise Unsupported("a tf.data.Dataset of other than dense tensors of numbers")
        if not spec.shape.rank:
            raise Unsupported("a tf.data.Dataset that is not in batches of a known rank")


def _shapes(specs: list[Any], tensors: list[Any] | None) -> list[Shape]:
    """The shape of each made-up array. `tensors` are the model's, if it is built."""
    shapes = []
    for number, spec in enumerate(specs):
        of_model: dict[int, Any] = dict(enumerate(tensors[number].shape)) if tensors else {}
        lengths = [length or of_model.get(axis) for axis, length in enumerate(spec.shape)]
        row: list[Any] = lengths[1:]
        if None in row:
            raise Unsupported("a tf.data.Dataset whose rows may differ in shape")
        shapes.append((_N_MADE_UP_ROWS, *row))
    return shapes


def _made_up_targets(shape: Shape, random: np.random.Generator) -> np.ndarray:
    """Zeros and ones, one-hot along a last axis if there is one. Every loss takes those."""
    if len(shape) == 1 or shape[-1] == 1:
        return random.integers(2, size=shape).astype("f4")
    labels = random.integers(shape[-1], size=(*shape[:-1], 1))
    return (labels == np.arange(shape[-1])).astype("f4")


def batches_of(dataset: Any, parts: Parts, n_steps: int | None) -> Iterator[list[np.ndarray]]:
    """Begin a pass through the dataset at once, as Keras does, since that draws its shuffle.

    With `n_steps` in an epoch, nothing is read beyond an epoch's end.
    """
    spec = dataset.element_spec
    _require_numbers(spec)
    places = tf.nest.pack_sequence_as(spec, range(len(tf.nest.flatten(spec))))
    return _batches(iter(dataset), parts(places), n_steps)


def _batches(iterator: Any, places: list[int], n_steps: int | None) -> Iterator[list[np.ndarray]]:
    """`places` are those of the engine's parts among a batch's flattened tensors."""
    n_read = 0
    for batch in iterator:
        first = tf.nest.flatten(batch)
        n_cells = sum(tensor.shape.num_elements() for tensor in first)
        count = min(CELLS_IN_A_CHUNK // (n_cells + 1), _MOST_BATCHES_AT_ONCE)
        if n_steps:
            count = min(count, n_steps - n_read % n_steps)
        if count > 1:
            columns = _with_next_batches(first, iterator, count)
        else:
            columns = [[tensor.numpy()] for tensor in first]
        n_read += len(columns[0])
        yield from map(list, zip(*(columns[place] for place in places), strict=True))


def _with_next_batches(first: list[Any], iterator: Any, count: int) -> list[list[np.ndarray]]:
    """For each tensor of a batch, its arrays in `count` batches, or in as many as are left."""
    try:
        joined, lengths = _read_in_graph(first, iterator, tf.constant(count))
    except tf.errors.InvalidArgumentError as error:  # if it is the dataset's, Keras will report it
        raise Unsupported("batches that cannot be read, or are of several shapes") from error
    columns = []
    for tensor, ends in zip(joined, lengths.numpy().cumsum(axis=0).T.tolist(), strict=True):
        rows = tensor.numpy()
        columns.append([rows[start:end] for start, end in zip([0, *ends], ends, strict=False)])
    return columns


@tf.function(autograph=False, reduce_retracing=True)
def _read_in_graph(first: list[Any], iterator: Any, count: Any) -> tuple[list[Any], Any]:
    """Each tensor joined over the batches, and a table of their lengths with a row for each batch.

    Asking for each batch from Python would cost more than most datasets take to make it.
    """

    def appended(lists: list[Any], tensors: list[Any]) -> list[Any]:
        lengths = tf.stack([[tf.shape(tensor)[0] for tensor in tensors]])
        pairs = zip(lists, [*tensors, lengths], strict=True)
        return [each.write(each.size(), tensor) for each, tensor in pairs]

    def read_one(lists: list[Any], has_more: Any) -> tuple[list[Any], Any]:
        batch = iterator.get_next_as_optional()
        longer = tf.cond(
            batch.has_value(),
            lambda: appended(lists, tf.nest.flatten(batch.get_value())),
            lambda: lists,
        )
        return longer, batch.has_value()

    def goes_on(lists: list[Any], has_more: Any) -> Any:
        return has_more & (lists[0].size() < count)

    dtypes = [*(tensor.dtype for tensor in first), tf.int32]
    empty = [tf.TensorArray(dtype, 0, dynamic_size=True, infer_shape=False) for dtype in dtypes]
    start = (appended(empty, first), True)
    lists, _ = tf.while_loop(goes_on, read_one, start, parallel_iterations=1)
    *joined, lengths = (each.concat() for each in lists)
    return joined, lengths
