"""A Keras model as the engine holds it: a graph, and a copy of the weights as one vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np

from mlprga.networks.graph import Graph
from mlprga.networks.layers import Embedding, Reshape
from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import Data
from mlprga.tuner.compiled.layers import LayerReader
from mlprga.tuner.compiled.strictness import name_of

_LARGEST_EXACT = 2**24  # whole number in float32


class EngineModel:
    """The engine's copy of a model's weights. The Keras model is not changed until `put_back`.

    `row_shapes` are those of the data for each input.
    """

    def __init__(self, model: keras.Model, row_shapes: Sequence[Shape]) -> None:
        if not model.built and type(model) is keras.Sequential and row_shapes[0]:
            model.build((None, *row_shapes[0]))
        reader = LayerReader(model)
        if not model.built or len(model.inputs) != len(row_shapes):
            raise Unsupported(f"rows of shape {row_shapes[0]} for this model")
        shapes = map(_input_shape, model.inputs, row_shapes)
        self.graph = Graph(tuple(shapes), tuple(reader.nodes), tuple(reader.outputs))
        self.variables = _variables(self.graph, reader.keras_layers)  # for each array of weights
        self.weights = np.concatenate([each.numpy().ravel() for each in self.variables])
        self.whole_inputs = _ranges_of_whole_inputs(self.graph, model)
        # In the order of the optimizer's state.
        self.trainable_variables = model.trainable_variables

        views = {
            id(variable): self.weights[array.span].reshape(array.shape)
            for variable, array in zip(self.variables, self.graph.weight_arrays, strict=True)
        }
        # Those that the graph lacks never change in training, as a `Normalization`'s means.
        self._keras_variables = model.weights
        self._arrays = [
            views[id(each)] if id(each) in views else np.array(each.numpy())
            for each in model.weights
        ]

    def check_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        """Refuse numbers that Keras would round, or would raise an error for."""
        for number, (lowest, limit) in self.whole_inputs.items():
            values = inputs[number]
            if values.min() < lowest or values.max() >= limit or (values % 1).any():
                raise Unsupported(f"values in x that are not whole, from {lowest} to {limit - 1}")

    def with_valid_inputs(self, made_up: Data) -> Data:
        """Change made-up rows so that they pass `check_inputs`."""
        x = list(made_up.x)
        for number, (_, limit) in self.whole_inputs.items():
            x[number] = np.round(np.abs(2 * x[number])) % limit
        return made_up._replace(x=x)

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the engine's weights, as the Keras model's `get_weights` would list them."""
        return [array.copy() for array in self._arrays]

    def set_weights(self, weights: list[np.ndarray]) -> None:
        for array, new in zip(self._arrays, weights, strict=True):
            array[...] = new

    def put_back(self) -> None:
        """Give the engine's weights to the Keras model."""
        for variable, array in zip(self.variables, self.graph.weight_arrays, strict=True):
            variable.assign(self.weights[array.span].reshape(array.shape).copy())

    def take_back(self) -> None:
        """Take the Keras model's weights, which a callback may have changed."""
        self.set_weights([variable.numpy() for variable in self._keras_variables])

    @contextmanager
    def lending(self, weights: list[np.ndarray]) -> Iterator[None]:
        """Let the Keras model have these weights for a while, and then its own again.

        They include the fixed ones, since a later trial may have adapted a layer that both share.
        """
        own = [np.array(variable.numpy()) for variable in self._keras_variables]
        self._assign(weights)
        yield
        self._assign(own)

    def _assign(self, weights: list[np.ndarray]) -> None:
        for variable, array in zip(self._keras_variables, weights, strict=True):
            variable.assign(array)


def _input_shape(tensor: Any, row_shape: Shape) -> Shape:
    """The shape that Keras gives the rows of one input. It adds or drops a last axis of one."""
    batch_size, *wanted = tensor.shape
    shape = tuple(wanted) if {tuple(wanted), row_shape} == {(), (1,)} else row_shape
    fits = len(wanted) == len(shape) and all(map(lambda a, b: a in (None, b), wanted, shape))
    if batch_size or not fits or tensor.dtype not in ("float32", "int32", "int64"):
        raise Unsupported(
            f"an input of {tensor.dtype} {tensor.shape} for rows of shape {row_shape}"
        )
    return shape


def _variables(graph: Graph, keras_layers: list[Any]) -> list[Any]:
    """The Keras variable of each of the graph's arrays of weights."""
    if not graph.n_trainable:
        raise Unsupported("a model without weights to train")
    remaining = {
        array.node: list(keras_layers[array.node].weights) for array in graph.weight_arrays
    }
    variables = []
    for array in graph.weight_arrays:
        variable = remaining[array.node].pop(0)
        if variable.trainable != array.is_trainable:
            raise Unsupported(f"{name_of(keras_layers[array.node])}'s frozen weights")
        variables.append(variable)
    return variables


def _ranges_of_whole_inputs(graph: Graph, model: keras.Model) -> dict[int, tuple[int, int]]:
    """For each input that must hold whole numbers: the lowest, and one more than the highest."""
    ranges = {
        number: (-_LARGEST_EXACT + 1, _LARGEST_EXACT)
        for number, tensor in enumerate(model.inputs)
        if tensor.dtype != "float32"
    }
    for layer, (source, *_) in graph.nodes:
        if isinstance(layer, Embedding):
            while maker := graph.maker_of(source):
                if not isinstance(maker.layer, Reshape):
                    raise Unsupported("an Embedding of anything but an input")
                (source,) = maker.inputs
            _, limit = ranges.get(source, (0, layer.input_dim))
            ranges[source] = (0, min(limit, layer.input_dim))
    return ranges
