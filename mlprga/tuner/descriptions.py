"""Describing in words what a trial's score depends on: the objective, the model and the data.

The descriptions are stored in the directory, and a reopened search is refused if one differs. So
they must stay the same from one run, machine, version of Keras or release to the next.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mlprga.tables.folds.splitting import Split
from mlprga.tuner.calls import FitCall
from mlprga.tuner.compiled.fit import FIT, USUAL_BATCH_SIZE
from mlprga.tuner.compiled.strictness import config_of, name_of

_MOST_CELLS = 2**21  # in an array's checksum; a larger array is judged by evenly spaced rows
_MOST_SHOWN = 16  # a list of so many layers or values is described by a checksum
_LAYER_AND_OPTIMIZER_SETTINGS = (
    "units", "filters", "kernel_size", "activation", "rate", "negative_slope",
    "kernel_regularizer", "l1", "l2", "learning_rate",
)  # fmt: skip
_LOSS_CLASSES = {
    name.lower(): kind for name, kind in vars(keras.losses).items() if isinstance(kind, type)
}
_LOSS_SETTINGS = ("delta", "from_logits", "label_smoothing", "gamma")
_CALLBACKS_THAT_CHANGE_A_SCORE = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.LearningRateScheduler,
)
_CUT = "the cut into folds (which needs the same seed, or a splitter with the same random_state)"


def describe_objectives(objectives: Iterable[kt.Objective]) -> str:
    return " and ".join(f"{objective.name} ({objective.direction})" for objective in objectives)


def describe_fits(n_executions: int, splits: Sequence[Split] | None) -> dict[str, str]:
    """Describe which fits a trial has. `splits` is None without cv, and empty if not yet known."""
    settings = {"executions_per_trial": str(n_executions)}
    if splits is None:
        settings["cv"] = "None"
    elif splits:
        settings["cv"] = f"{len(splits)} folds"
        sides = [np.append(side, -1) for split in splits for side in split]
        settings[_CUT] = _checksum(np.concatenate(sides))
    return settings


def describe_model(model: Any) -> str:
    """Describe a model well enough to tell another network, loss or optimizer."""
    if not isinstance(model, keras.Model):
        return name_of(model)
    layers = [
        _with_settings(layer)
        for layer in model.layers
        if not isinstance(layer, keras.layers.InputLayer)
    ]
    if len(layers) < _MOST_SHOWN:
        parts = [" → ".join(layers) or name_of(model)]
    else:
        parts = [f"{len(layers)} layers, {_checksum(np.array(layers))}"]
    parts += map(_describe_loss, keras.tree.flatten(getattr(model, "loss", None) or []))
    if getattr(model, "optimizer", None):
        parts.append(_with_settings(model.optimizer))
    return ", ".join(parts)


def _with_settings(thing: Any) -> str:
    """Describe a layer, an optimizer or a regulariser, as in "Dense(units=8, activation=relu)"."""
    found = {name: getattr(thing, name, None) for name in _LAYER_AND_OPTIMIZER_SETTINGS}
    shown = {name: _describe_setting(value) for name, value in found.items() if value is not None}
    return _as_call(name_of(thing), shown)


def _describe_setting(value: Any) -> str:
    if isinstance(value, keras.regularizers.Regularizer):
        return _with_settings(value)
    if callable(value):
        return name_of(value)
    if isinstance(value, int | tuple | str) or np.ndim(value):
        return str(value)
    return f"{float(value):.6g}"


def _describe_loss(loss: Any) -> str:
    """Describe a loss, the same for "mse", "mean_squared_error" and `MeanSquaredError()`."""
    with suppress(ValueError, TypeError):
        loss = keras.losses.get(loss)
    kind = _LOSS_CLASSES.get(name_of(loss).replace("_", "").lower())
    if kind and getattr(loss, "__module__", "").startswith("keras.") and not isinstance(loss, kind):
        loss = kind(name="loss")  # in place of Keras's function of the same name
    config = config_of(loss) if hasattr(loss, "get_config") else {}
    shown = {name: config[name] for name in _LOSS_SETTINGS if config.get(name)}
    return _as_call(name_of(loss), shown)


def _as_call(name: str, settings: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={value}" for key, value in settings.items())
    return f"{name}({listed})" if listed else name


def describe_search(call: FitCall) -> dict[str, str]:
    """Describe the data of a `search`, and each of its other arguments that can change a score."""
    ignored = ("self", "verbose", "callbacks", "validation_batch_size")
    given = {name: each.default for name, each in FIT.parameters.items() if name not in ignored}
    given |= {"x": call.x, "y": call.y, "groups": None, "time": "auto"}
    for name, value in call.options.items():
        if name in given or hasattr(value, "shape"):  # a user's own `fit` may take other arrays
            given[name] = value
    given |= {f"argument {number}": value for number, value in enumerate(call.args[2:], start=3)}
    given["batch_size"] = given["batch_size"] or USUAL_BATCH_SIZE
    callbacks = keras.tree.flatten(call.options.get("callbacks") or [])
    given["callbacks"] = sorted(
        name_of(each) for each in callbacks if isinstance(each, _CALLBACKS_THAT_CHANGE_A_SCORE)
    )
    return {f"search's {name}": _describe_argument(value) for name, value in given.items()}


def describe_validation_rows(arguments: Mapping[str, Any]) -> str:
    """Describe the validation rows of a `fit`, whatever their order and their batches."""
    data = arguments["validation_data"]
    if data is None:
        data = (arguments["x"], arguments["y"])
    parts = data[:2] if isinstance(data, tuple | list) else [data]
    arrays = [array for part in keras.tree.flatten(parts) for array in _arrays_behind(part)]
    return _checksum_in_any_order(arrays)


def _describe_argument(value: Any) -> str:
    if isinstance(value, Mapping):
        items = sorted(f"{name}: {_describe_argument(each)}" for name, each in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple):
        items = [_describe_argument(each) for each in value[:2000]]
        if len(value) < _MOST_SHOWN:
            return f"({', '.join(items)})"
        return f"{len(value)} rows, {_checksum(np.array(items))}"
    if hasattr(value, "__array__") and len(getattr(value, "shape", ())):
        step = int(np.prod(value.shape)) // _MOST_CELLS + 1
        rows = getattr(value, "iloc", value)[::step]
        return f"an array of shape {tuple(value.shape)} with {_checksum(np.asarray(rows))}"
    if hasattr(value, "element_spec"):
        return f"a tf.data.Dataset of {_describe_dataset(value)}"
    if isinstance(value, keras.utils.PyDataset):
        return f"a {name_of(value)} with {_checksum_in_any_order(_arrays_behind(value))}"
    if issparse(value):
        checksum = _checksum_in_any_order(_arrays_behind(value))
        return f"a sparse matrix of shape {value.shape} with {checksum}"
    return str(value) if value is None or np.isscalar(value) else "something other than an array"


def _describe_dataset(dataset: Any) -> str:
    """Describe a `tf.data.Dataset` by its shapes, and by the arrays or file names behind it."""
    shapes = [str(getattr(each, "shape", "")) for each in keras.tree.flatten(dataset.element_spec)]
    n_batches = int(dataset.cardinality()) if dataset.cardinality() >= 0 else "uncounted"
    checksum = _checksum_in_any_order(_arrays_behind(dataset))
    return f"{n_batches} batches {', '.join(shapes)} with {checksum}"


def _arrays_behind(data: Any) -> list[Any]:
    """The arrays or file names that some data is made from, as far as they can be seen.

    Reading a `tf.data.Dataset` would change its next shuffle, and may never end.
    """
    if isinstance(data, keras.utils.PyDataset):
        kinds = np.ndarray | pd.DataFrame | pd.Series
        return [each for each in vars(data).values() if isinstance(each, kinds)]
    if issparse(data):
        return [data.tocoo().data]
    if not hasattr(data, "element_spec"):
        is_ragged = hasattr(data, "row_splits")
        return [data] if hasattr(data, "__array__") and not is_ragged else []
    sources = []
    steps = [data]
    while steps:
        step = steps.pop()
        held = [getattr(step, "_tensors", []), getattr(step, "_filenames", [])]
        sources += keras.tree.flatten(held)
        steps += step._inputs()
    return [each for each in sources if hasattr(each, "numpy") and each.dtype.is_numpy_compatible]


def _checksum_in_any_order(arrays: list[Any]) -> str:
    """A checksum that ignores the order of the cells, for rows that each run may shuffle anew."""
    sums = []
    for array in arrays:
        cells = np.asarray(array).ravel()
        if cells.dtype.kind in "biuf":
            codes = cells.astype("f4", copy=False).view("u4")
        else:
            codes = pd.util.hash_array(cells.astype(object))
        sums.append(str(codes.sum(dtype="u8")))
    return _checksum(np.array(sorted(sums), str))


def _checksum(array: np.ndarray) -> str:
    """A short hash of an array.

    Numbers are taken in float32, as Keras reads them, so that another machine's last digits seldom
    matter.
    """
    if array.dtype.kind in "biuf":
        content = array.astype("f4").tobytes()
    else:
        content = "\0".join(map(str, array.flat)).encode()
    return f"checksum {hashlib.sha256(content).hexdigest()[:8]}"
