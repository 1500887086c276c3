"""Holding the engine to Keras as a search goes: each new kind of model takes two steps on both.

The readers refuse the settings that they do not know. This catches the ones that they misread, or
cannot see.
"""

import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import like
from mlprga.tuner.compiled.feeds import Feed
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.rates import schedule_of
from mlprga.tuner.compiled.strictness import config_of, defaults_of, name_of

_BATCH_SIZE = 8
_N_BATCHES = 2
_NUDGES = (3e-7, -4e-7, 1e-6)  # shares of each weight, about float32's last digit
# The engines may differ by a share of the change, some times what a nudge does, and a trifle.
_SHARE_OF_CHANGE = 1e-3
_TIMES_A_NUDGE = 20
_TRIFLE = 3e-7
_RATES_OF_DROPOUT = ("rate", "dropout", "recurrent_dropout")
_NOT_TRAITS = ("name", "seed", "units", "learning_rate", "shared_object_id", "batch_shape")


class _Outcome(NamedTuple):
    """The logs and the weights after the short epoch."""

    logs: dict[str, float]
    weights: list[np.ndarray]


class Guard:
    """The checks of one search.

    A kind of model is a set of traits, such as a layer with the settings that it has changed. A
    model is checked only if it has a trait that has not passed yet. So the checks grow with the
    options of a space, and not with their combinations. Once one has failed, a combination may be
    at fault, and each is checked.
    """

    def __init__(self) -> None:
        self._passed_traits: set[str] = set()
        self._differences: dict[frozenset[str], str | None] = {}  # of each kind that was checked

    def check(self, model: keras.Model, arguments: dict[str, Any], fit: CompiledFit) -> None:
        """Raise `Unsupported` if the engines train this kind differently. It changes no model."""
        traits = _traits(model, arguments, fit)
        is_trusted = traits <= self._passed_traits and not any(self._differences.values())
        if traits not in self._differences and not is_trusted:
            self._differences[traits] = _difference(model, arguments, fit)
        difference = self._differences.get(traits)
        if difference:
            raise Unsupported(
                f"a check on a few rows, in which the engine and Keras differed in {difference}"
            )
        self._passed_traits |= traits


def _difference(model: keras.Model, arguments: dict[str, Any], fit: CompiledFit) -> str | None:
    """Train the model for a short epoch on each engine, and name what differs, if anything."""
    has_dropout = any(node.layer.is_random for node in fit.model.graph.nodes)
    with _restored_afterwards(model):
        if _drops_out(model, _on_few_rows(arguments, fit, False)["x"]) != has_dropout:
            return "dropout"
    start = model.get_weights()
    # Unscaled rows can saturate a network, whose gradients are then all rounding. So it gets a
    # second chance.
    for is_scaled in (False, True):
        few = _on_few_rows(arguments, fit, is_scaled)
        ours, *nudged = (_on_the_engine(model, few, nudge) for nudge in (0, *_NUDGES))
        difference = _compared(model, start, _on_keras(model, few), ours, nudged)
        if not difference:
            return None
    return difference


def _compared(
    model: keras.Model,
    start: list[np.ndarray],
    theirs: _Outcome,
    ours: _Outcome,
    nudged: list[_Outcome],
) -> str | None:
    """Name what differs by more than rounding would.

    The `nudged` outcomes show how much that is: their weights began a last digit away.
    """
    if theirs.logs.keys() != ours.logs.keys():
        return "the names of the metrics"
    for name in sorted(theirs.logs, key=lambda name: name != "loss"):
        others = [each.logs[name] for each in nudged]
        if _differ(theirs.logs[name], ours.logs[name], others, origin=0.0):
            return name
    for place, variable in enumerate(model.weights):
        arrays = [each.weights[place] for each in nudged]
        if _differ(theirs.weights[place], ours.weights[place], arrays, origin=start[place]):
            return f"the new {variable.name} of a layer"
    return None


def _differ(theirs: Any, ours: Any, nudged: list[Any], origin: Any) -> bool:
    """Whether two results lie far apart, for the way that ours has come from `origin`."""

    def distance(other: Any) -> float:
        with np.errstate(all="ignore"):
            return float(np.linalg.norm(np.subtract(other, ours, dtype=float)))

    of_a_nudge = sum(map(distance, nudged)) / len(nudged)
    allowed = _SHARE_OF_CHANGE * distance(origin) + _TIMES_A_NUDGE * of_a_nudge + _TRIFLE
    return bool(np.isfinite(allowed)) and not distance(theirs) <= allowed  # overflow tells nothing


def _on_few_rows(arguments: dict[str, Any], fit: CompiledFit, is_scaled: bool) -> dict[str, Any]:
    """The arguments of `fit` for one short epoch, in the structures that the user gave."""

    def some(feed: Feed, count: int) -> tuple[Any, ...]:
        data = feed.sample
        assert data
        generator = np.random.default_rng(int(is_scaled))
        x, y, weights = data.take(generator.choice(data.n_rows, min(count, data.n_rows), False))
        for number, values in enumerate(x):
            if is_scaled and number not in fit.model.whole_inputs:
                x[number] = (values - values.mean(axis=0)) / (values.std() or 1)
        given_x, given_y, given_weights = feed.given
        return (
            like(given_x, fit.names.inputs, x),
            like(given_y, fit.names.outputs, y),
            None if given_weights is None else weights,
        )

    x, y, weights = some(fit.training, _BATCH_SIZE * _N_BATCHES)
    validation = None
    if fit.validation:  # a stream of validation rows is not looked at
        validation = some(fit.validation if fit.validation.sample else fit.training, _BATCH_SIZE)
        validation = validation[:2] if validation[2] is None else validation
    defaults = {name: each.default for name, each in FIT.parameters.items() if name != "self"}
    return defaults | {
        "x": x,
        "y": y,
        "sample_weight": weights,
        "class_weight": arguments["class_weight"],
        "validation_data": validation,
        "batch_size": _BATCH_SIZE,
        "shuffle": False,
        "verbose": 0,
    }


def _on_the_engine(model: keras.Model, arguments: dict[str, Any], nudge: float) -> _Outcome:
    with _without_dropout(model):
        fit = CompiledFit(model, arguments)
    weights = fit.model.weights
    weights *= 1 + nudge * np.random.default_rng(0).standard_normal(len(weights), "f4")
    with _eagerly(model):
        history = fit.run(0, Halt())
    return _Outcome(_first_logs(history), fit.model.get_weights())


def _first_logs(history: keras.callbacks.History) -> dict[str, float]:
    return {name: float(np.mean(values[0])) for name, values in history.history.items()}


def _on_keras(model: keras.Model, arguments: dict[str, Any]) -> _Outcome:
    with _restored_afterwards(model), _without_dropout(model), _eagerly(model):
        model.optimizer = _fresh_copy(model.optimizer)
        try:
            history = model.fit(**arguments)
        except Exception as error:  # the trial's own `fit` will report it
            cause = f"an error that Keras raises on these rows ({type(error).__name__})"
            raise Unsupported(cause) from error
        return _Outcome(_first_logs(history), model.get_weights())


def _drops_out(model: keras.Model, x: Any) -> bool:
    """Whether Keras draws random numbers in training, which moves a dropout layer's seed on."""
    generators = [getattr(layer, "seed_generator", None) for layer in model._flatten_layers()]
    seeds = [generator.state for generator in generators if generator]
    before = [seed.numpy().tolist() for seed in seeds]
    if seeds:
        model(x, training=True)
    return before != [seed.numpy().tolist() for seed in seeds]


def _fresh_copy(optimizer: Any) -> Any:
    """An untrained copy of an optimizer, with the plain settings that `get_config` may omit."""
    rate = schedule_of(optimizer) or float(optimizer.learning_rate.numpy())
    copy = type(optimizer).from_config(config_of(optimizer) | {"learning_rate": rate})
    for name, value in vars(optimizer).items():
        if isinstance(value, bool | int | float):
            vars(copy)[name] = value
    return copy


@contextmanager
def _restored_afterwards(model: keras.Model) -> Iterator[None]:
    """Undo what a check does, so that a trial is the same whether or not it was checked."""
    values = [(variable, np.array(variable.numpy())) for variable in model.variables]
    names = ("optimizer", "history")
    attributes = {name: getattr(model, name, None) for name in names}
    state = random.getstate()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for variable, value in values:
            variable.assign(value)
        for name, attribute in attributes.items():
            setattr(model, name, attribute)
        model.train_function = model.test_function = None
        model.reset_metrics()
        random.setstate(state)


@contextmanager
def _eagerly(model: keras.Model) -> Iterator[None]:
    """Have no graph traced for a while, since that takes far longer than two steps."""
    was_eager = model.run_eagerly
    model.run_eagerly = True
    try:
        yield
    finally:
        model.run_eagerly = was_eager


@contextmanager
def _without_dropout(model: keras.Model) -> Iterator[None]:
    """Switch dropout off for a while, since the engine draws other random numbers than Keras.

    That reaches the layers inside wrappers, and the cells, which hold a recurrent layer's rates.
    """
    rates = [
        (layer, name, vars(layer)[name])
        for layer in model._flatten_layers()
        for name in _RATES_OF_DROPOUT
        if isinstance(vars(layer).get(name), Real)
    ]
    for layer, name, _ in rates:
        setattr(layer, name, 0.0)
    try:
        yield
    finally:
        for layer, name, rate in rates:
            setattr(layer, name, rate)


def _all_layers(model: keras.Model) -> Iterator[Any]:
    for layer in model.layers:
        yield layer
        if isinstance(layer, keras.Model):
            yield from _all_layers(layer)


def _traits(model: keras.Model, arguments: dict[str, Any], fit: CompiledFit) -> frozenset[str]:
    """Describe each part of a model and its `fit` by its class and the settings it has changed."""
    layers = list(_all_layers(model))
    metrics = model._compile_metrics.metrics if model._compile_metrics else []
    traits = {_trait(part) for part in (*layers, model.optimizer, *metrics)}
    traits.add(f"{_trait(model.loss)} after {_trait(layers[-1])} in a {name_of(model)}")
    traits.add(f"loss_weights {_without_numbers(model._compile_loss._user_loss_weights)}")
    optional = {
        "sample_weight": fit.training.given[2],
        "class_weight": arguments["class_weight"],
        "schedule": schedule_of(model.optimizer),
    }
    traits |= {name for name, given in optional.items() if given is not None}
    traits |= {node.layer.kind for node in fit.model.graph.nodes if len(node.inputs) > 1}
    return frozenset(traits)


def _trait(part: Any) -> str:
    if keras.tree.is_nested(part):
        return " ".join(map(_trait, keras.tree.flatten(part)))
    if not hasattr(part, "get_config") or isinstance(part, keras.Model):
        return name_of(part)
    defaults = defaults_of(part)
    config = config_of(part)
    changed = {name: value for name, value in config.items() if value != defaults.get(name)}
    return f"{name_of(part)} {_without_numbers(changed)}"


def _without_numbers(value: Any) -> Any:
    """Keep of each number only whether it is zero: two rates of dropout are of one kind."""
    if isinstance(value, Mapping):
        return {
            name: _without_numbers(value[name])
            for name in value
            if name not in _NOT_TRAITS and not name.endswith("_initializer")
        }
    is_numeric = isinstance(value, int | float | np.number | list | tuple | np.ndarray)
    return bool(np.any(value)) if is_numeric else value
