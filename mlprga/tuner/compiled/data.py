"""The data among the arguments of `fit`, as float32 arrays in the order of the model's tensors."""

from collections.abc import Mapping
from math import floor
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.strictness import public_name_of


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

    def take(self, rows: Any) -> "Data":
        x = [each[rows] for each in self.x]
        return Data(x, [each[rows] for each in self.y], self.weights[rows])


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
        return dict(zip(names, values, strict=True))
    return values if isinstance(given, list | tuple) else values[0]


def read_data(arguments: Mapping[str, Any], names: TensorNames) -> tuple[Data, Data | None]:
    """Read the rows for training, and those for validation if there are any."""
    training = _data(names, arguments["x"], arguments["y"], arguments["sample_weight"])
    validation = None
    given = arguments["validation_data"]
    if given is not None:
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise Unsupported(f"validation_data given as a {public_name_of(given)}")
        validation = _data(names, *given)
        if _row_shapes(validation) != _row_shapes(training):
            raise Unsupported("validation_data of another shape than x and y")
    elif arguments["validation_split"]:  # Keras holds out the last rows
        n_training = floor(training.n_rows * (1.0 - arguments["validation_split"]))
        if not 0 < n_training < training.n_rows:
            raise Unsupported("a validation_split that leaves one side empty")
        validation = training.take(slice(n_training, None))
        training = training.take(slice(n_training))
    if arguments["class_weight"] is not None:
        if arguments["sample_weight"] is not None or len(training.y) > 1:
            raise Unsupported("class_weight together with sample_weight, or with several outputs")
        weights = _by_class(training.targets[0], arguments["class_weight"])
        training = training._replace(weights=weights)
    return training, validation


def _row_shapes(data: Data) -> list[tuple[int, ...]]:
    return [array.shape[1:] for array in data.x + data.targets]


def _data(names: TensorNames, x: Any, y: Any, weights: Any = None) -> Data:
    inputs = [_numbers(each, "x") for each in in_order(x, names.inputs, "x")]
    targets = [_numbers(each, "y") for each in in_order(y, names.outputs, "y")]
    n_rows = len(inputs[0])
    weights = np.ones(n_rows, "f4") if weights is None else _numbers(weights, "sample_weight")
    lengths = {weights.size, *map(len, [*inputs, *targets, weights])}
    if not n_rows or lengths != {n_rows} or any(each.ndim > 2 for each in targets):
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


def _by_class(targets: np.ndarray, class_weight: Any) -> np.ndarray:
    is_dict = isinstance(class_weight, dict)
    if not is_dict or not all(isinstance(key, int | np.integer) for key in class_weight):
        raise Unsupported("a class_weight that is no dict of class numbers")
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else np.round(targets[:, 0])
    weights = np.ones(len(labels), "f4")
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights
