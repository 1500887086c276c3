"""Reading a Keras model that is a plain chain into our list of layers, and putting its weights back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any

import keras
import numpy as np
from keras import layers as stock

from mlprga.engines.cpu.epochs import VARIABLE
from mlprga.networks.activations import ACTIVATIONS
from mlprga.networks.layers import Activation, BatchNormalization, Dense, Dropout, Layer, LeakyReLU
from mlprga.networks.network import Network, n_weights_of
from mlprga.networks.spec import Output
from mlprga.tuner.compiled.strictness import (
    Causes,
    Unsupported,
    name_of,
    public_name_of,
    require_stock,
    settings_of,
)

Step = Callable[[np.ndarray], np.ndarray]

_FUNCTIONAL = type(
    keras.Model(_input := keras.Input((1,)), stock.Identity(name="identity")(_input), name="model")
)
_ACTIVATIONS = {
    getattr(keras.activations, each.keras_name): name for name, each in ACTIVATIONS.items()
}
_ON_INPUTS = (stock.Normalization, stock.Rescaling, stock.Flatten)
_ACTIVATION_LAYERS = (stock.Activation, stock.ReLU, stock.LeakyReLU, stock.ELU, stock.Softmax)
_LAYERS = (
    stock.Dense,
    stock.Dropout,
    stock.BatchNormalization,
    stock.Identity,
    *_ACTIVATION_LAYERS,
    *_ON_INPUTS,
)
_REGULARISERS = (keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2)


@dataclass(frozen=True)
class _Softmax(Layer):
    """Only while reading: it may be nothing but a network's output function."""


@dataclass(frozen=True, eq=False)
class Chain:
    """`variables` has the Keras variable of each array of the network's weights; None for biases that it lacks."""

    input_steps: list[Step]  # the fixed layers at the front, which are applied to the data once
    network: Network
    variables: list[Any]
    fixed: list[
        tuple[Any, np.ndarray]
    ]  # the variables of the layers at the front, with their values
    keras_order: list[Any]  # all the variables, as `model.weights` lists them

    def prepare(self, x: np.ndarray) -> np.ndarray:
        for step in self.input_steps:
            x = step(x)
        return x.reshape(len(x), -1)

    def trainable(self) -> list[tuple[Any, slice]]:
        """Each variable, with its place in `network.weights`."""
        pairs = [
            pair
            for pair in zip(self.variables, self._arrays(), strict=True)
            if pair[0] is None or pair[0].trainable
        ]
        ends = np.cumsum([array.size for _, array in pairs]).tolist()
        return [
            (variable, slice(end - array.size, end))
            for (variable, array), end in zip(pairs, ends, strict=True)
        ]

    def penalties(self) -> np.ndarray:
        records = [
            (at.start, at.stop, *_l1_and_l2(variable), variable is None)
            for variable, at in self.trainable()
        ]
        return np.array(records, VARIABLE)

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the engine's weights, as the Keras model's `get_weights` would list them."""
        return [array.copy() for array in self._in_keras_order]

    def set_weights(self, weights: list[np.ndarray]) -> None:
        for array, new in zip(self._in_keras_order, weights, strict=True):
            array[...] = new

    def put_back(self, weights: np.ndarray) -> None:
        self.network.weights[:] = weights
        for variable, array in zip(self.variables, self._arrays(), strict=True):
            if variable is not None:
                variable.assign(array.copy())

    @contextmanager
    def holding(self, weights: np.ndarray) -> Iterator[None]:
        """The Keras model has these weights for a while. A later trial may have adapted a layer that they share."""
        present, fixed = (
            self.network.weights.copy(),
            [(variable, variable.numpy()) for variable, _ in self.fixed],
        )
        self.put_back(weights)
        for variable, value in self.fixed:
            variable.assign(value)
        yield
        self.put_back(present)
        for variable, value in fixed:
            variable.assign(value)

    @cached_property
    def _in_keras_order(self) -> list[np.ndarray]:
        pairs = (*zip(self.variables, self._arrays(), strict=True), *self.fixed)
        arrays = {id(variable): array for variable, array in pairs}
        return [arrays[id(variable)] for variable in self.keras_order]

    def _arrays(self) -> list[np.ndarray]:
        return [array for own in self.network.weights_by_layer() for array in own]


def read_chain(model: keras.Model, row_shape: tuple[int, ...]) -> Chain:
    """`row_shape` is that of one row of x."""
    keras_layers = _in_order(model)
    if len(set(map(id, keras_layers))) < len(keras_layers):
        raise Unsupported("a layer that is used twice")
    if not model.built:
        model.build((None, *row_shape))
    if tuple(model.inputs[0].shape) != (None, *row_shape) or model.inputs[0].dtype != "float32":
        raise Unsupported(
            f"an input of {model.inputs[0].dtype} {model.inputs[0].shape} for rows of shape {row_shape}"
        )
    steps: list[Step] = []
    layers: list[Layer] = []
    variables: list[Any] = []
    is_flat = len(row_shape) == 1
    causes = Causes()
    for layer in keras_layers:
        with causes.collecting():
            if isinstance(layer, stock.Flatten):
                is_flat = True
                settings_of(layer, "data_format")
                if layer.data_format != "channels_last":
                    raise Unsupported("Flatten's data_format")
                steps.append(lambda x: x.reshape(len(x), -1))
            elif isinstance(layer, _ON_INPUTS) and not layers:
                steps.append(_fixed_step(layer))
            elif not is_flat:
                raise Unsupported(f"{name_of(layer)} on rows of more than one dimension")
            else:
                ours, theirs = _read_layer(layer)
                layers += ours
                variables += theirs
    causes.raise_if_any()
    output = _take_output_function(layers)
    weights = np.zeros(n_weights_of(prod(row_shape), tuple(layers)), "f4")
    fixed = [
        (each, np.array(each.numpy()))
        for layer in keras_layers
        if isinstance(layer, _ON_INPUTS)
        for each in layer.weights
    ]
    chain = Chain(
        steps,
        Network(prod(row_shape), tuple(layers), output, weights),
        variables,
        fixed,
        model.weights,
    )
    for variable, array in zip(variables, chain._arrays(), strict=True):
        array[...] = 0 if variable is None else variable.numpy()
    return chain


def check_layers(model: keras.Model) -> None:
    """Where the model cannot be read as a whole: what stands in the way in each of its layers alone."""
    causes = Causes()
    with causes.collecting():
        _in_order(model)
    for layer in model.layers:
        with causes.collecting():
            if isinstance(layer, keras.Model):
                check_layers(layer)
            elif not isinstance(layer, stock.InputLayer):
                _require_plain(layer, _LAYERS, "layer")
                if layer.built and not isinstance(layer, _ON_INPUTS):
                    _read_layer(layer)
    causes.raise_if_any()


def _in_order(model: keras.Model) -> list[Any]:
    _require_plain(model, (keras.Sequential, _FUNCTIONAL), "model class")
    layers = []
    for layer in model.layers if isinstance(model, keras.Sequential) else _walk_back(model):
        if isinstance(layer, keras.Model):
            layers += _in_order(layer)
        else:
            _require_plain(layer, _LAYERS, "layer")
            layers.append(layer)
    return layers


def _require_plain(layer: Any, classes: tuple[type, ...], what: str) -> None:
    require_stock(layer, classes, what)
    name = "the model" if isinstance(layer, keras.Model) else name_of(layer)
    if layer.activity_regularizer is not None:
        raise Unsupported(f"{name}'s activity_regularizer")
    if not layer.trainable and not isinstance(layer, _ON_INPUTS):
        raise Unsupported(f"{name}'s frozen weights")


def _walk_back(model: keras.Model) -> list[Any]:
    """By the graph's private record, since `model.layers` omits operations, and the arguments of each call."""
    if len(model.inputs) != 1 or not isinstance(model.output, keras.KerasTensor):
        raise Unsupported("several inputs or outputs, or named ones")
    operations, tensor = [], model.output
    while tensor is not model.inputs[0]:
        operation, node_index, _ = tensor._keras_history
        require_stock(operation, (*_LAYERS, keras.Sequential, _FUNCTIONAL), "layer")
        call = operation._inbound_nodes[node_index].arguments
        if len(call.args) != 1 or len(call.keras_tensors) != 1:
            raise Unsupported(f"the arguments that {name_of(operation)} is called with")
        for name, value in call.kwargs.items():
            if value is not None and (name != "training" or value or _heeds_training_false()):
                raise Unsupported(f"{name_of(operation)} called with {name}={value}")
        operations.append(operation)
        tensor = call.keras_tensors[0]
    return operations[::-1]


@cache
def _heeds_training_false() -> bool:
    """Whether a layer that was called with `training=False` stays so in `fit`.

    Older versions of Keras overrule that, and even record it for a `Dropout` that was called without.
    """
    inputs = keras.Input((1,), name="input")
    outputs = stock.Dropout(0.5, seed=0, name="dropout")(inputs, training=False)
    return bool(
        keras.Model(inputs, outputs, name="probe")(np.ones((1, 1)), training=True)[0, 0] == 1
    )


def _fixed_step(layer: Any) -> Step:
    if isinstance(layer, stock.Rescaling):
        settings_of(layer, "scale", "offset", "trainable")
        scale, offset = np.asarray(layer.scale, "f4"), np.asarray(layer.offset, "f4")
        if scale.ndim and keras.config.image_data_format() != "channels_last":
            raise Unsupported("Rescaling with channels first")
        return lambda x: x * scale + offset
    settings_of(layer, "axis", "mean", "variance", "trainable")
    mean, variance = np.array(layer.mean, "f4"), np.array(layer.variance, "f4")
    spread = np.maximum(np.sqrt(variance), np.float32(keras.config.epsilon()))
    return lambda x: (x - mean) / spread


def _read_layer(layer: Any) -> tuple[list[Layer], list[Any]]:
    """Our layers for it, and its variables in their order."""
    for variable in layer.trainable_weights:
        _l1_and_l2(variable)
        if variable.constraint is not None:
            raise Unsupported(f"a constraint on {name_of(layer)}'s {variable.name}")
    if isinstance(layer, stock.Dense):
        activation = _activation(layer.activation)
        settings_of(
            layer, "units", "activation", "use_bias", "kernel_regularizer", "bias_regularizer"
        )
        _require_trained(layer, 1 + layer.use_bias)
        return [Dense(layer.units), *activation], [
            layer.kernel,
            layer.bias if layer.use_bias else None,
        ]
    if isinstance(layer, stock.BatchNormalization):
        settings_of(layer, "momentum", "epsilon", "gamma_regularizer", "beta_regularizer")
        _require_trained(layer, 2)
        variables = [layer.gamma, layer.beta, layer.moving_mean, layer.moving_variance]
        return [BatchNormalization(float(layer.momentum), float(layer.epsilon))], variables
    if isinstance(layer, stock.Dropout):
        rate = float(settings_of(layer, "rate", "seed")["rate"])
        if rate == 1:
            raise Unsupported("a Dropout rate of 1")
        return [Dropout(rate)] if rate else [], []
    if isinstance(layer, stock.Activation):
        activation = _activation(layer.activation)
        settings_of(layer, "activation")
        return activation, []
    if isinstance(layer, stock.ReLU | stock.LeakyReLU):
        return [LeakyReLU(float(settings_of(layer, "negative_slope")["negative_slope"]))], []
    if isinstance(layer, _ON_INPUTS):
        raise Unsupported(f"{name_of(layer)} anywhere but at the front")
    settings_of(layer)
    plain: dict[type, list[Layer]] = {
        stock.ELU: [Activation("elu")],
        stock.Softmax: [_Softmax()],
        stock.Identity: [],
    }
    return plain[type(layer)], []


def _require_trained(layer: Any, n_variables: int) -> None:
    if len(layer.trainable_weights) != n_variables:
        raise Unsupported(f"{name_of(layer)}'s frozen weights")


def _activation(function: Any) -> list[Layer]:
    if function is keras.activations.softmax:
        return [_Softmax()]
    if type(function) in (
        stock.ReLU,
        stock.LeakyReLU,
        stock.ELU,
    ):  # Dense(activation=LeakyReLU(0.1))
        require_stock(function, _ACTIVATION_LAYERS, "activation")
        return _read_layer(function)[0]
    name = next((name for known, name in _ACTIVATIONS.items() if known is function), None)
    if name is None:
        raise Unsupported(f"the activation {public_name_of(function)}")
    return [] if name == "linear" else [Activation(name)]


def _l1_and_l2(variable: Any) -> tuple[float, float]:
    if variable is None or variable.regularizer is None:
        return 0.0, 0.0
    require_stock(variable.regularizer, _REGULARISERS, "regulariser")
    return float(getattr(variable.regularizer, "l1", 0)), float(
        getattr(variable.regularizer, "l2", 0)
    )


def _take_output_function(layers: list[Layer]) -> Output:
    """A last sigmoid or softmax leaves the list, because the cross-entropies work on logits."""
    functions: dict[Layer, Output] = {Activation("logistic"): "sigmoid", _Softmax(): "softmax"}
    output = functions[layers.pop()] if layers and layers[-1] in functions else "identity"
    if _Softmax() in layers:
        raise Unsupported("a softmax before the last layer")
    weighty = [layer for layer in layers if not isinstance(layer, Activation | LeakyReLU)]
    if not weighty or not isinstance(weighty[-1], Dense):
        raise Unsupported("a model that does not end in a Dense layer")
    return output
