"""Refusing to go on with a directory whose trials cannot be compared with new ones."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import keras
import keras_tuner as kt
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mlprga.tuner.compiled.fit import FIT, USUAL_BATCH_SIZE
from mlprga.tuner.compiled.strictness import config_of, name_of

_MOST_CELLS = 2**21  # of an array's digest; a larger one is judged by evenly spaced rows
_MOST_SHOWN = 16
_TELLING_SETTINGS = (
    "units", "filters", "kernel_size", "activation", "rate", "negative_slope", "kernel_regularizer", "l1", "l2",
    "learning_rate",
)  # fmt: skip
_STEERING = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.LearningRateScheduler,
)
NOT_AN_ARRAY = "something other than an array"
_HARMLESS = ("verbose", "callbacks", "validation_batch_size")


def refusal(what: str, before: Any, now: Any) -> Exception:
    return kt.errors.FatalValueError(
        f"The trials in this directory cannot be compared with new ones, because {what} has changed: it was {before}, "
        f"and is now {now}. Change it back, choose another project_name, or give overwrite=True to delete them."
    )


def check_settings(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Both map a phrase, such as "the objective", to a description. Only what both have is compared."""
    for what in now:
        if before.get(what, now[what]) != now[what]:
            raise refusal(what, before[what], now[what])


def describe_objectives(objectives: Iterable[kt.Objective]) -> str:
    return " and ".join(f"{objective.name} ({objective.direction})" for objective in objectives)


def key_of(entry: Any) -> str:
    """One name may have a range of its own in each conditional scope."""
    scopes = (
        f" where {each.name} is {' or '.join(map(str, each.values))}" for each in entry.conditions
    )
    return repr(entry.name) + "".join(scopes)


def _definition(entry: Any) -> dict[str, Any]:
    config = entry.get_config()
    settings = {
        name: config[name]
        for name in config
        if name not in ("name", "conditions", "default", "ordered")
    }
    return {"kind": type(entry).__name__, **settings}


@dataclass
class Definitions:
    """The ranges that a reopened directory's trials were drawn from, to hold today's code to."""

    known: dict[str, dict[str, Any]] = field(default_factory=dict)
    unconfirmed: set[str] = field(
        default_factory=set
    )  # from the directory, and not yet met in today's code
    # The code gives these a range that depends on other values, or `hyperparameters` overrules it.
    varying: set[str] = field(default_factory=set)

    @classmethod
    def stored(cls, space: kt.HyperParameters, varying: Iterable[str]) -> "Definitions":
        known = {key_of(entry): _definition(entry) for entry in space.space}
        return cls(known, set(known), set(varying))

    def check(self, entry: Any, even_if_varying: bool = False) -> None:
        key, now = key_of(entry), _definition(entry)
        if self.known.setdefault(key, now) != now:
            if key in self.unconfirmed and (even_if_varying or key not in self.varying):
                raise refusal(f"the hyperparameter {key}", *map(_as_call, (self.known[key], now)))
            self.varying.add(key)
        self.unconfirmed.discard(key)


def _as_call(definition: dict[str, Any]) -> str:
    return f"{definition['kind']}({', '.join(f'{name}={value!r}' for name, value in list(definition.items())[1:])})"


def describe_model(model: Any) -> str:
    """Enough to tell another network, loss or optimizer, and nothing that differs from one run or Keras to the next."""
    if not isinstance(model, keras.Model):
        return name_of(model)
    layers = [
        _with_settings(layer)
        for layer in model.layers
        if not isinstance(layer, keras.layers.InputLayer)
    ]
    shown = (
        " → ".join(layers)
        if len(layers) < _MOST_SHOWN
        else f"{len(layers)} layers, {digest(np.array(layers))}"
    )
    losses = map(_describe_loss, keras.tree.flatten(getattr(model, "loss", None) or []))
    optimizer = [_with_settings(model.optimizer)] if getattr(model, "optimizer", None) else []
    return ", ".join([shown or name_of(model), *losses, *optimizer])


def _with_settings(thing: Any) -> str:
    found = ((name, getattr(thing, name, None)) for name in _TELLING_SETTINGS)
    shown = [f"{name}={_setting(value)}" for name, value in found if value is not None]
    return name_of(thing) + (f"({', '.join(shown)})" if shown else "")


def _setting(value: Any) -> str:
    if isinstance(value, keras.regularizers.Regularizer):
        return _with_settings(value)
    if callable(value):
        return name_of(value)
    return (
        str(value)
        if isinstance(value, int | tuple | str) or np.ndim(value)
        else f"{float(value):.6g}"
    )


def _describe_loss(loss: Any) -> str:
    """The same for "mse", "mean_squared_error" and `MeanSquaredError()`."""
    with suppress(ValueError, TypeError):
        loss = keras.losses.get(loss)
    words = name_of(loss).replace("_", "").lower()
    stock = (
        kind
        for name, kind in vars(keras.losses).items()
        if isinstance(kind, type) and name.lower() == words
    )
    kind = next(stock, None) if getattr(loss, "__module__", "").startswith("keras.") else None
    loss_object = kind(name="loss") if kind and not isinstance(loss, kind) else loss
    config = config_of(loss_object) if hasattr(loss_object, "get_config") else {}
    settings = ", ".join(
        f"{name}={config[name]}"
        for name in ("delta", "from_logits", "label_smoothing", "gamma")
        if config.get(name)
    )
    return name_of(kind or loss) + (f"({settings})" if settings else "")


def describe_search(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, str]:
    """The data, and those of `fit`'s arguments that change a score."""
    defaults = {
        name: each.default
        for name, each in FIT.parameters.items()
        if name not in ("self", *_HARMLESS)
    }
    given = defaults | dict(zip(("x", "y"), args, strict=False)) | {"groups": None, "time": "auto"}
    given |= {
        name: value for name, value in kwargs.items() if name in given or hasattr(value, "shape")
    }
    given |= {f"argument {place}": value for place, value in enumerate(args[2:], 3)}
    given["batch_size"] = given["batch_size"] or USUAL_BATCH_SIZE
    callbacks = keras.tree.flatten(kwargs.get("callbacks") or [])
    given["callbacks"] = sorted(name_of(each) for each in callbacks if isinstance(each, _STEERING))
    return {f"search's {name}": _describe(value) for name, value in given.items()}


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(sorted(f"{name}: {_describe(each)}" for name, each in value.items()))
            + "}"
        )
    if isinstance(value, list | tuple):
        is_short = len(value) < _MOST_SHOWN
        return (
            f"({', '.join(map(_describe, value))})"
            if is_short
            else f"{len(value)} rows, {digest(np.array([*map(_describe, value[:2000])]))}"
        )
    if hasattr(value, "__array__") and len(getattr(value, "shape", ())):
        rows = getattr(value, "iloc", value)[:: int(np.prod(value.shape)) // _MOST_CELLS + 1]
        return f"an array of shape {tuple(value.shape)} with {digest(np.asarray(rows))}"
    if hasattr(value, "element_spec"):
        return f"a tf.data.Dataset of {_describe_dataset(value)}"
    if isinstance(value, keras.utils.PyDataset):
        held = [
            each
            for each in vars(value).values()
            if isinstance(each, np.ndarray | pd.DataFrame | pd.Series)
        ]
        return f"a {name_of(value)} with {_digest_in_any_order(held)}"
    if issparse(value):
        return f"a sparse matrix of shape {value.shape} with {_digest_in_any_order([value.tocoo().data])}"
    return str(value) if value is None or np.isscalar(value) else NOT_AN_ARRAY


def _describe_dataset(dataset: Any) -> str:
    """By the arrays or file names that it is made from. Reading it would change its next shuffle, and may never end."""
    sources, steps = [], [dataset]
    while steps:
        step = steps.pop()
        sources += [
            each
            for name in ("_tensors", "_filenames")
            for each in keras.tree.flatten(getattr(step, name, []))
        ]
        steps += step._inputs()
    arrays = [each for each in sources if hasattr(each, "numpy") and each.dtype.is_numpy_compatible]
    shapes = [str(getattr(each, "shape", "")) for each in keras.tree.flatten(dataset.element_spec)]
    n_batches = int(dataset.cardinality()) if dataset.cardinality() >= 0 else "uncounted"
    return f"{n_batches} batches {', '.join(shapes)} with {_digest_in_any_order(arrays)}"


def _digest_in_any_order(arrays: list[Any]) -> str:
    """Such rows may be shuffled anew in each run."""
    sums = []
    for array in map(np.asarray, arrays):
        cells = array.ravel()
        is_numeric = cells.dtype.kind in "biuf"
        cells = (
            cells.astype("f4", copy=False).view("u4")
            if is_numeric
            else pd.util.hash_array(cells.astype(object))
        )
        sums.append(str(cells.sum(dtype="u8")))
    return digest(np.array(sorted(sums), str))


def digest(array: np.ndarray) -> str:
    """In float32, as Keras reads it, so that another machine's last digits seldom matter."""
    content = (
        array.astype("f4").tobytes()
        if array.dtype.kind in "biuf"
        else "\0".join(map(str, array.flat)).encode()
    )
    return f"checksum {hashlib.sha256(content).hexdigest()[:8]}"
