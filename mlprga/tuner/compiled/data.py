"""The data among the arguments of `fit`, as float32 arrays in the order of the model's tensors."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.strictness import public_name_of

USUAL_BATCH_SIZE = 32
# A stream is read ahead by about this many numbers, and at least by one batch.
CELLS_IN_A_CHUNK = 2**20


class Data(NamedTuple):
    """An array for each input and each output, in the shapes that they were given in."""

    x: list[np.ndarray]
    y: list[np.ndarray]
    weights: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def targets(self) -> list[np.ndarray]:
        """`y`, with two axes."""
        return [each.reshape(self.n_rows, -1) for each in self.y]

    @property
    def row_shapes(self) -> list[tuple[int, ...]]:
        """The shape of a row of each input, and of each output. One target counts as a column."""
        return [each.shape[1:] for each in self.x] + [each.shape[1:] or (1,) for each in self.y]

    def take(self, rows: Any) -> "Data":
        x = [each[rows] for each in self.x]
        return Data(x, [each[rows] for each in self.y], self.weights[rows])


class Chunk(NamedTuple):
    """Batches that follow each other in an epoch, and that the engine runs without a pause."""

    data: Data
    rows: np.ndarray  # the numbers in `data` of the first batch's rows, then the second's, ...
    batch_sizes: np.ndarray


class Predicted(NamedTuple):
    """Some rows' targets and predictions, with an array of each for every output of the model."""

    targets: list[np.ndarray]
    outputs: list[np.ndarray]
    row_weights: np.ndarray


class TensorNames(NamedTuple):
    """The keys that a dict has for a model's inputs and for its outputs, in the model's order."""

    inputs: list[str]
    outputs: list[str]

    @staticmethod
    def of(model: keras.Model) -> "TensorNames":
        if isinstance(model, keras.Sequential) or not hasattr(model, "output_names"):
            return TensorNames([""], [""])
        return TensorNames(
            _names(model.input, [tensor.name for tensor in model.inputs]),
            _names(model.output, model.output_names),
        )


def _names(tensors: Any, own_names: list[str]) -> list[str]:
    if keras.tree.is_nested(tensors) and len(tensors) != len(own_names):
        raise Unsupported("inputs or outputs that are nested more than once")
    if isinstance(tensors, OrderedDict):  # Keras keeps its order, and sorts any other dict
        return list(tensors)
    return sorted(tensors) if isinstance(tensors, dict) else list(own_names)


def in_order(given: Any, names: list[str], what: str) -> list[Any]:
    """Read what is given for each of the named tensors: a list, a dict, or one value for one."""
    if isinstance(given, Mapping) and given.keys() == set(names):
        return [given[name] for name in names]
    if isinstance(given, list | tuple) and len(given) == len(names):
        return list(given)
    if len(names) > 1 or isinstance(given, Mapping | list | tuple):
        raise Unsupported(f"{what} given as a {public_name_of(given)}")
    return [given]


def like(given: Any, names: list[str], values: list[Any]) -> Any:
    """The reverse of `in_order`: put the values into the structure that `given` has."""
    if isinstance(given, Mapping):
        kind = OrderedDict if isinstance(given, OrderedDict) else dict
        return kind(zip(names, values, strict=True))
    return values if isinstance(given, list | tuple) else values[0]


def read_rows(names: TensorNames, x: Any, y: Any, weights: Any = None) -> Data:
    """Read arrays or DataFrames, in any structure that `fit` takes."""
    return checked_rows(in_order(x, names.inputs, "x"), in_order(y, names.outputs, "y"), weights)


def checked_rows(x: list[Any], y: list[Any], weights: Any = None) -> Data:
    """Read an array for each input and each output. All must hold as many rows of numbers."""
    inputs = [_numbers(each, "x") for each in x]
    targets = [_numbers(each, "y") for each in y]
    n_rows = len(inputs[0])
    weights = np.ones(n_rows, "f4") if weights is None else _numbers(weights, "sample_weight")
    lengths = {weights.size, *map(len, [*inputs, *targets, weights])}
    if not n_rows or lengths != {n_rows}:
        shapes = ", ".join(str(each.shape) for each in [*inputs, *targets, weights])
        raise Unsupported(f"x, y and weights of the shapes {shapes}")
    return Data(inputs, targets, weights.ravel())


def _numbers(values: Any, name: str) -> np.ndarray:
    is_ragged = hasattr(values, "row_splits")
    if keras.ops.is_tensor(values) and hasattr(values, "__array__") and not is_ragged:
        values = np.asarray(values)
    is_pandas = isinstance(values, pd.DataFrame | pd.Series)
    if not is_pandas and type(values) not in (np.ndarray, np.memmap):
        raise Unsupported(f"{name} given as a {public_name_of(values)}")
    dtypes = values.dtypes if isinstance(values, pd.DataFrame) else [values.dtype]
    if not values.ndim or any(dtype.kind not in "biuf" for dtype in dtypes):
        raise Unsupported(f"values in {name} that are not numbers")
    array = values.to_numpy("f4", na_value=np.nan) if is_pandas else np.asarray(values, "f4")
    if not np.isfinite(array).all():
        raise Unsupported(f"NaN or infinite values in {name}")
    return array


def weighted_by_class(data: Data, class_weight: Any, has_weights: bool) -> Data:
    """The rows with their classes' weights, if `fit` was given any. They may not have their own."""
    if class_weight is None:
        return data
    if has_weights or len(data.y) > 1:
        raise Unsupported("class_weight together with sample_weight, or with several outputs")
    if data.y[0].ndim > 2:
        raise Unsupported("class_weight with several labels for each row")
    (targets,) = data.targets
    is_dict = isinstance(class_weight, dict)
    if not is_dict or not all(isinstance(key, int | np.integer) for key in class_weight):
        raise Unsupported("a class_weight that is no dict of class numbers")
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else np.round(targets[:, 0])
    weights = np.ones(len(labels), "f4")
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return data._replace(weights=weights)
