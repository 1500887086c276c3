"""The data among the arguments of `fit`, as float32 arrays."""

from collections.abc import Mapping
from math import floor
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from mlprga.tuner.compiled.strictness import Unsupported, public_name_of


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # in the shape that it was given in
    weights: np.ndarray

    @property
    def targets(self) -> np.ndarray:
        return self.y.reshape(len(self.y), -1)


def read_data(arguments: Mapping[str, Any]) -> tuple[Data, Data | None]:
    """For training, and for validation."""
    training, validation = _data(arguments["x"], arguments["y"], arguments["sample_weight"]), None
    if (given := arguments["validation_data"]) is not None:
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise Unsupported(f"validation_data given as a {public_name_of(given)}")
        validation = _data(*given)
        if (
            validation.x.shape[1:] != training.x.shape[1:]
            or validation.targets.shape[1] != training.targets.shape[1]
        ):
            raise Unsupported("validation_data of another shape than x and y")
    elif arguments["validation_split"]:
        n_training = floor(
            len(training.x) * (1.0 - arguments["validation_split"])
        )  # Keras holds out the last rows
        if not 0 < n_training < len(training.x):
            raise Unsupported("a validation_split that leaves one side empty")
        training, validation = (
            Data(*(each[at] for each in training)) for at in np.s_[:n_training, n_training:]
        )
    if arguments["class_weight"] is not None:
        if arguments["sample_weight"] is not None:
            raise Unsupported("class_weight together with sample_weight")
        training = training._replace(weights=_by_class(training.targets, arguments["class_weight"]))
    return training, validation


def _data(x: Any, y: Any, weights: Any = None) -> Data:
    x, y = _numbers(x, "x"), _numbers(y, "y")
    weights = np.ones(len(x), "f4") if weights is None else _numbers(weights, "sample_weight")
    if (
        x.ndim < 2
        or y.ndim > 2
        or weights.size != len(x)
        or not 0 < len(x) == len(y) == len(weights)
    ):
        raise Unsupported(
            f"x of shape {x.shape} with y of shape {y.shape} and weights of shape {weights.shape}"
        )
    return Data(x, y, weights.ravel())


def _numbers(values: Any, name: str) -> np.ndarray:
    is_dense_tensor = (
        keras.ops.is_tensor(values)
        and hasattr(values, "__array__")
        and not hasattr(values, "row_splits")
    )
    if not (
        type(values) in (np.ndarray, np.memmap)
        or isinstance(values, pd.DataFrame | pd.Series)
        or is_dense_tensor
    ):
        raise Unsupported(f"{name} given as a {public_name_of(values)}")
    values = np.asarray(values) if is_dense_tensor else values
    kinds = {
        dtype.kind
        for dtype in (values.dtypes if isinstance(values, pd.DataFrame) else [values.dtype])
    }
    if not kinds <= set("biuf") or not values.ndim:
        raise Unsupported(f"values in {name} that are not numbers")
    array = (
        np.asarray(values, "f4")
        if isinstance(values, np.ndarray)
        else values.to_numpy("f4", na_value=np.nan)
    )
    if not np.isfinite(array).all():
        raise Unsupported(f"NaN or infinite values in {name}")
    return array


def _by_class(targets: np.ndarray, class_weight: Any) -> np.ndarray:
    if not isinstance(class_weight, dict) or not all(
        isinstance(key, int | np.integer) for key in class_weight
    ):
        raise Unsupported("a class_weight that is no dict of class numbers")
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else np.round(targets[:, 0])
    weights = np.ones(len(labels), "f4")
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights
