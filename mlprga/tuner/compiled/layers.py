"""Reading a Keras model's layers, and how they are joined, into the nodes of a graph."""

from dataclasses import replace
from functools import cache
from typing import Any

import keras
import numpy as np

from mlprga.networks.graph import Node
from mlprga.networks.layers import (
    ACTIVATIONS,
    LAYERS,
    Activation,
    Layer,
    LayerNormalization,
    Recurrent,
    Softmax,
)
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.strictness import (
    Causes,
    name_of,
    public_name_of,
    require_stock,
    settings_of,
)

_input = keras.Input((1,), name="input")
_FUNCTIONAL = type(keras.Model(_input, keras.layers.Identity(name="same")(_input), name="model"))
_OURS = {
    getattr(keras.layers, name): ours for ours in LAYERS.values() for name in ours.keras_classes
}
_KNOWN = {*_OURS, keras.layers.TimeDistributed}
_OPERATORS = {"Add": LAYERS["add"], "Multiply": LAYERS["multiply"]}  # as `a + b` and `a * b`
_ACTIVATION_LAYERS = (keras.layers.ReLU, keras.layers.LeakyReLU, keras.layers.ELU)
_RECURRENT = [keras_class for keras_class, ours in _OURS.items() if ours is Recurrent]
_CELLS = (keras.layers.LSTMCell, keras.layers.GRUCell, keras.layers.SimpleRNNCell)
# These act along the last axis alone, so `TimeDistributed` changes nothing about them.
_SAME_AT_EACH_STEP = (
    keras.layers.Dense,
    keras.layers.Dropout,
    keras.layers.Activation,
    keras.layers.LayerNormalization,
    keras.layers.Softmax,
    *_ACTIVATION_LAYERS,
)
_REGULARISERS = (keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2)


class LayerReader:
    """Reads a model as it is made, and raises `Unsupported` with all that stands in the way.

    Tensors are numbered as in a `Graph`. The model need not be built, if only that is asked.
    """

    def __init__(self, model: keras.Model) -> None:
        self.nodes: list[Node] = []
        self.keras_layers: list[Any] = []  # for each node, the one that has its weights
        self._n_inputs = len(model.inputs) if type(model) is _FUNCTIONAL else 1
        self._causes = Causes()
        self._seen_weights: set[int] = set()
        self.outputs = self._read(model, list(range(self._n_inputs)))
        self._causes.raise_if_any()

    def _read(self, part: Any, inputs: list[int]) -> list[int]:
        """Add the nodes of a layer or a model that reads these tensors. Return those it gives."""
        if isinstance(part, keras.Model):
            return self._read_model(part, inputs)
        weights = set(map(id, part.weights))  # since two wrappers may hold one layer
        if weights & self._seen_weights:
            self._causes.add("a layer that is used twice")
        self._seen_weights |= weights
        with self._causes.collecting():
            for layer in read_layer(part):
                inputs = self._add_node(layer, inputs, part)
        return inputs[:1]

    def _add_node(self, layer: Layer, inputs: list[int], keras_layer: Any) -> list[int]:
        self.nodes.append(Node(layer, tuple(inputs)))
        self.keras_layers.append(keras_layer)
        return [self._n_inputs + len(self.nodes) - 1]

    def _read_model(self, model: keras.Model, inputs: list[int]) -> list[int]:
        with self._causes.collecting():
            require_stock(model, (keras.Sequential, _FUNCTIONAL), "model class")
            if model.activity_regularizer is not None:
                raise Unsupported("the model's activity_regularizer")
        if type(model) is _FUNCTIONAL and len(inputs) == len(model.inputs):
            return self._read_functional(model, inputs)
        for layer in model.layers:  # a model of another class is read so only to name its layers
            inputs = self._read(layer, inputs)
        return inputs

    def _read_functional(self, model: keras.Model, inputs: list[int]) -> list[int]:
        """By Keras's private record, since `model.layers` omits operators and calls' arguments."""
        numbers = dict(zip(map(id, model.inputs), inputs, strict=True))
        for depth in sorted(model._nodes_by_depth, reverse=True):
            for call in model._nodes_by_depth[depth]:
                if call.is_input:
                    continue
                sources = [numbers[id(each)] for each in call.arguments.keras_tensors]
                results = self._read_call(call.operation, call.arguments, sources)
                for place, tensor in enumerate(call.outputs):
                    numbers[id(tensor)] = results[place % len(results)]  # fewer if it was refused
        return [numbers[id(each)] for each in model.outputs]

    def _read_call(self, operation: Any, arguments: Any, sources: list[int]) -> list[int]:
        name = name_of(operation)
        if not isinstance(operation, keras.Layer):
            is_stock = type(operation).__module__.startswith("keras.")
            if not (is_stock and name in _OPERATORS and len(sources) == 2):
                self._causes.add(f"the operation {name}")
                return sources
            return self._add_node(_OPERATORS[name](), sources, None)
        given = keras.tree.flatten(arguments.args)
        is_plain = len(arguments.args) == 1 and not isinstance(arguments.args[0], dict)
        if type(operation) in _KNOWN or isinstance(operation, keras.Model):
            if not is_plain or len(given) != len(sources):
                self._causes.add(f"the arguments that {name} is called with")
            for keyword, value in arguments.kwargs.items():
                if _changes_training(keyword, value):
                    shown = f"{keyword}={value}" if isinstance(value, bool) else keyword
                    self._causes.add(f"{name} called with {shown}")
        return self._read(operation, sources)


def _changes_training(keyword: str, value: Any) -> bool:
    """Whether a keyword that a layer was called with makes `fit` treat it otherwise."""
    if keyword == "training" and value is False:
        return _heeds_training_false()
    return any(each is not None for each in keras.tree.flatten(value))


@cache
def _heeds_training_false() -> bool:
    """Whether a layer that was called with `training=False` stays so in `fit`.

    Older versions of Keras overrule that, and even record it for a `Dropout` called without.
    """
    inputs = keras.Input((1,), name="input")
    outputs = keras.layers.Dropout(0.5, seed=0, name="dropout")(inputs, training=False)
    probe = keras.Model(inputs, outputs, name="probe")
    return bool(probe(np.ones((1, 1)), training=True)[0, 0] == 1)


def read_layer(layer: Any) -> list[Layer]:
    """Our layers for one of Keras's: itself, and then its activation."""
    if type(layer) is keras.layers.InputLayer:
        return []
    require_stock(layer, _KNOWN, "layer")
    name = name_of(layer)
    if layer.activity_regularizer is not None:
        raise Unsupported(f"{name}'s activity_regularizer")
    if type(layer) is keras.layers.TimeDistributed:
        require_stock(layer.layer, _SAME_AT_EACH_STEP, "TimeDistributed layer")
        settings_of(layer, "layer")
        return [_with_time_axis(each) for each in read_layer(layer.layer)]
    ours = _OURS[type(layer)]
    if not layer.trainable and "trainable" not in ours.keras_settings:
        raise Unsupported(f"{name}'s frozen weights")
    for variable in layer.trainable_weights:
        l1_and_l2(variable)
        if variable.constraint is not None:
            raise Unsupported(f"a constraint on {name}'s {variable.name}")
    _check_parts(layer)
    has_activation = "activation" in ours.keras_settings and hasattr(layer, "activation")
    is_last = has_activation and ours is not Recurrent  # which applies its own at each step
    activation = _read_activation(layer.activation) if is_last else []
    regularisers = [setting for setting in vars(layer) if setting.endswith("_regularizer")]
    settings_of(layer, *ours.keras_settings, *regularisers)
    is_ready = layer.built or not isinstance(layer, keras.layers.Normalization)
    own = ours.from_keras(layer) if is_ready else None
    return [own, *activation] if own else activation


def _with_time_axis(layer: Layer) -> Layer:
    """A layer that was read inside `TimeDistributed`, where axes are counted without the steps."""
    if isinstance(layer, LayerNormalization):
        return replace(layer, axes=tuple(axis + 1 if axis > 0 else axis for axis in layer.axes))
    return layer


def _check_parts(layer: Any) -> None:
    """Refuse the layers, cells and functions inside a layer that `from_keras` would misread."""
    if type(layer) is keras.layers.Bidirectional:
        for part in (layer.forward_layer, layer.backward_layer):
            require_stock(part, _RECURRENT, "Bidirectional layer")
            read_layer(part)
    elif type(layer) in _RECURRENT:
        require_stock(layer.cell, _CELLS, "cell")
        _activation_name(layer.cell.activation)
        _activation_name(getattr(layer.cell, "recurrent_activation", layer.cell.activation))


def _read_activation(function: Any) -> list[Layer]:
    if function is keras.activations.softmax:
        return [Softmax()]
    if isinstance(function, _ACTIVATION_LAYERS):  # as in Dense(activation=LeakyReLU(0.1))
        return read_layer(function)
    name = _activation_name(function)
    return [] if name == "linear" else [Activation(name)]


def _activation_name(function: Any) -> str:
    """The key in `ACTIVATIONS` of one of Keras's functions."""
    for name, known in ACTIVATIONS.items():
        if function is getattr(keras.activations, known.keras_name):
            return name
    raise Unsupported(f"the activation {public_name_of(function)}")


def l1_and_l2(variable: Any) -> tuple[float, float]:
    """The strengths of a variable's regulariser."""
    regulariser = variable.regularizer
    if regulariser is None:
        return 0.0, 0.0
    require_stock(regulariser, _REGULARISERS, "regulariser")
    return float(getattr(regulariser, "l1", 0)), float(getattr(regulariser, "l2", 0))
