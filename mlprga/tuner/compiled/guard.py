"""Holding the engine to Keras as a search goes: two steps of the user's own model on each, for each new kind of model.

The readers refuse the settings that they do not know. This catches the ones that they misread, or cannot see.
"""

import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.networks.layers import Dropout
from mlprga.tuner.compiled.data import Data
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.strictness import Unsupported, config_of, defaults_of, name_of

_BATCH_SIZE, _N_BATCHES = 8, 2
_NUDGES = (3e-7, -4e-7, 1e-6)  # shares of each weight, about float32's last digit
_TOLERANCE, _MARGIN, _LEAST = 1e-3, 20, 3e-7
_NO_PART_OF_A_KIND = ("name", "seed", "units", "learning_rate", "shared_object_id", "batch_shape")


class _Outcome(NamedTuple):
    logs: dict[str, float]
    weights: list[np.ndarray]


class Guard:
    """For one search. A kind of model is a set of traits, such as a layer with the settings that it has changed.

    A model is checked only if it has a trait that has not passed yet. So the checks grow with the options of a
    space, and not with their combinations. Once one has failed, a combination may be at fault, and each is checked.
    """

    def __init__(self) -> None:
        self._passed_traits: set[str] = set()
        self._differences: dict[frozenset[str], str | None] = {}  # of each kind that was checked

    def check(self, model: keras.Model, arguments: dict[str, Any], fit: CompiledFit) -> None:
        """Raises `Unsupported` if the engine trains this kind otherwise than Keras. The model is left as it was."""
        traits = _traits(model, arguments)
        is_trusted = traits <= self._passed_traits and not any(self._differences.values())
        if traits not in self._differences and not is_trusted:
            self._differences[traits] = _difference(model, arguments, fit)
        if difference := self._differences.get(traits):
            raise Unsupported(
                f"a check on a few rows, in which the engine and Keras differed in {difference}"
            )
        self._passed_traits |= traits


def _difference(model: keras.Model, arguments: dict[str, Any], fit: CompiledFit) -> str | None:
    has_dropout = any(isinstance(layer, Dropout) for layer in fit.chain.network.layers)
    with _restored_afterwards(model):
        if _drops_out(model, fit.training.x[:_BATCH_SIZE]) != has_dropout:
            return "dropout"
    start = model.get_weights()
    # Unscaled rows can saturate a network, whose gradients are then all rounding. So it gets a second chance.
    for is_scaled in (False, True):
        few = _on_few_rows(arguments, fit, is_scaled)
        ours, *nudged = (_on_the_engine(model, few, nudge) for nudge in (0, *_NUDGES))
        if not (difference := _compared(model, start, _on_keras(model, few), ours, nudged)):
            return None
    return difference


def _compared(
    model: keras.Model,
    start: list[np.ndarray],
    theirs: _Outcome,
    ours: _Outcome,
    nudged: list[_Outcome],
) -> str | None:
    """What differs by more than rounding would. The `nudged` show how much that is: they began a last digit away."""
    if theirs.logs.keys() != ours.logs.keys():
        return "the names of the metrics"
    for name in sorted(theirs.logs, key=lambda name: name != "loss"):
        if _differ(
            theirs.logs[name], ours.logs[name], [each.logs[name] for each in nudged], origin=0.0
        ):
            return name
    for place, variable in enumerate(model.weights):
        others = [each.weights[place] for each in nudged]
        if _differ(theirs.weights[place], ours.weights[place], others, origin=start[place]):
            return f"the new {variable.name} of a layer"
    return None


def _differ(theirs: Any, ours: Any, nudged: list[Any], origin: Any) -> bool:
    """Beside the way that ours has come from `origin`. Where that has overflowed, nothing can be told."""

    def distance(other: Any) -> float:
        with np.errstate(all="ignore"):
            return float(np.linalg.norm(np.subtract(other, ours, dtype=float)))

    allowed = (
        _TOLERANCE * distance(origin) + _MARGIN * sum(map(distance, nudged)) / len(nudged) + _LEAST
    )
    return bool(np.isfinite(allowed)) and not distance(theirs) <= allowed


def _on_few_rows(arguments: dict[str, Any], fit: CompiledFit, is_scaled: bool) -> dict[str, Any]:
    """The arguments of `fit` for one short epoch, with weights given as the user gave them."""

    def some(data: Data, count: int) -> Data:
        rows = np.random.default_rng(int(is_scaled)).choice(
            len(data.x), min(count, len(data.x)), replace=False
        )
        x, y, weights = (each[rows] for each in data)
        return Data((x - x.mean(axis=0)) / (x.std() or 1) if is_scaled else x, y, weights)

    training = some(fit.training, _BATCH_SIZE * _N_BATCHES)
    return {name: each.default for name, each in FIT.parameters.items() if name != "self"} | {
        "x": training.x,
        "y": training.y,
        "sample_weight": None if arguments["sample_weight"] is None else training.weights,
        "class_weight": arguments["class_weight"],
        "validation_data": fit.validation and tuple(some(fit.validation, _BATCH_SIZE)),
        "batch_size": _BATCH_SIZE,
        "shuffle": False,
        "verbose": 0,
    }


def _on_the_engine(model: keras.Model, arguments: dict[str, Any], nudge: float) -> _Outcome:
    with _without_dropout(model):
        fit = CompiledFit(model, arguments)
    weights = fit.chain.network.weights
    weights *= 1 + nudge * np.random.default_rng(0).standard_normal(len(weights), "f4")
    logs = fit.run(0, Halt()).history
    return _Outcome({name: values[0] for name, values in logs.items()}, fit.chain.get_weights())


def _on_keras(model: keras.Model, arguments: dict[str, Any]) -> _Outcome:
    with _restored_afterwards(model), _without_dropout(model):
        model.run_eagerly = True  # since tracing a graph would take a second
        model.optimizer = _fresh_copy(model.optimizer)
        try:
            logs = model.fit(**arguments).history
        except Exception as error:  # the trial's own `fit` will report it
            raise Unsupported(
                f"an error that Keras raises on these rows ({type(error).__name__})"
            ) from error
        return _Outcome(
            {name: float(np.mean(values[0])) for name, values in logs.items()}, model.get_weights()
        )


def _drops_out(model: keras.Model, rows: np.ndarray) -> bool:
    """Whether Keras draws random numbers in training, which moves a dropout layer's seed on."""
    seeds = [
        layer.seed_generator.state
        for layer in _all_layers(model)
        if hasattr(layer, "seed_generator")
    ]
    before = [seed.numpy().tolist() for seed in seeds]
    if seeds:
        model(rows, training=True)
    return before != [seed.numpy().tolist() for seed in seeds]


def _fresh_copy(optimizer: Any) -> Any:
    """With the plain settings that `get_config` may leave out."""
    copy = type(optimizer).from_config(optimizer.get_config())
    vars(copy).update(
        {
            name: value
            for name, value in vars(optimizer).items()
            if isinstance(value, bool | int | float)
        }
    )
    return copy


@contextmanager
def _restored_afterwards(model: keras.Model) -> Iterator[None]:
    """So that a trial is the same whether or not it was the one to be checked."""
    values = [(variable, np.array(variable.numpy())) for variable in model.variables]
    optimizer, history, eagerly = (
        model.optimizer,
        getattr(model, "history", None),
        model.run_eagerly,
    )
    state = random.getstate()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for variable, value in values:
            variable.assign(value)
        model.optimizer, model.history, model.run_eagerly = optimizer, history, eagerly
        model.train_function = model.test_function = None
        model.reset_metrics()
        random.setstate(state)


@contextmanager
def _without_dropout(model: keras.Model) -> Iterator[None]:
    """The engine draws other random numbers than Keras."""
    rates = [
        (layer, layer.rate)
        for layer in _all_layers(model)
        if isinstance(layer, keras.layers.Dropout)
    ]
    for layer, _ in rates:
        layer.rate = 0.0
    try:
        yield
    finally:
        for layer, rate in rates:
            layer.rate = rate


def _all_layers(model: keras.Model) -> Iterator[Any]:
    for layer in model.layers:
        yield layer
        if isinstance(layer, keras.Model):
            yield from _all_layers(layer)


def _traits(model: keras.Model, arguments: dict[str, Any]) -> frozenset[str]:
    layers = list(_all_layers(model))
    metrics = model._compile_metrics.metrics if model._compile_metrics else []
    traits = {_trait(part) for part in (*layers, model.optimizer, *metrics)}
    traits.add(f"{_trait(model.loss)} after {_trait(layers[-1])} in a {name_of(model)}")
    traits |= {name for name in ("sample_weight", "class_weight") if arguments[name] is not None}
    return frozenset(traits)


def _trait(part: Any) -> str:
    if isinstance(part, list | tuple):
        return " ".join(map(_trait, part))
    if not hasattr(part, "get_config") or isinstance(part, keras.Model):
        return name_of(part)
    defaults = defaults_of(part)
    changed = {
        name: value for name, value in config_of(part).items() if value != defaults.get(name)
    }
    return f"{name_of(part)} {_without_numbers(changed)}"


def _without_numbers(value: Any) -> Any:
    """Two rates of dropout are of one kind, but none at all is another."""
    if isinstance(value, Mapping):
        kept = (
            name
            for name in value
            if name not in _NO_PART_OF_A_KIND and not name.endswith("_initializer")
        )
        return {name: _without_numbers(value[name]) for name in kept}
    if isinstance(value, int | float | np.number | list | tuple | np.ndarray) and not isinstance(
        value, bool
    ):
        return bool(np.any(value))
    return value
