"""A network's structure: layers, joined by tensors that have shapes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from mlprga.networks.layers.base import Arrays, Layer, Shape


class Node(NamedTuple):
    """A layer, and the numbers of the tensors that it reads."""

    layer: Layer
    inputs: tuple[int, ...]


class WeightArray(NamedTuple):
    """Where one array of a layer's weights lies in the network's one vector of them."""

    node: int
    span: slice
    shape: Shape
    is_trainable: bool


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which they run.

    Tensors are numbered from 0: first the inputs, and then the output of each node.

    A graph's weights are one float32 vector. It has every layer's trainable arrays, in Keras's
    order, and after all of them the moving statistics. So an optimizer can step through the first
    part in one loop.
    """

    input_shapes: tuple[Shape, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of a row of each tensor."""
        shapes = list(self.input_shapes)
        for node in self.nodes:
            shapes.append(node.layer.output_shape([shapes[each] for each in node.inputs]))
        return shapes

    @cached_property
    def weight_arrays(self) -> list[WeightArray]:
        """Every array of weights, in their order in the vector."""
        arrays = []
        start = 0
        for is_trainable in (True, False):
            for number, node in enumerate(self.nodes):
                layer = node.layer
                shapes_of = layer.trainable_shapes if is_trainable else layer.statistics_shapes
                for shape in shapes_of(self.shapes_read_by(node)):
                    span = slice(start, start + prod(shape))
                    arrays.append(WeightArray(number, span, shape, is_trainable))
                    start = span.stop
        return arrays

    @cached_property
    def n_weights(self) -> int:
        return sum(prod(array.shape) for array in self.weight_arrays)

    @cached_property
    def n_trainable(self) -> int:
        return sum(prod(array.shape) for array in self.weight_arrays if array.is_trainable)

    @cached_property
    def n_multiplications(self) -> int:
        """How many a row's forward pass takes in matrix products."""
        return sum(node.layer.n_multiplications(self.shapes_read_by(node)) for node in self.nodes)

    @cached_property
    def n_serial_steps(self) -> int:
        """How many steps its recurrent layers take, one after another."""
        return sum(node.layer.n_serial_steps(self.shapes_read_by(node)) for node in self.nodes)

    def shapes_read_by(self, node: Node) -> list[Shape]:
        return [self.shapes[each] for each in node.inputs]

    @cached_property
    def n_uses(self) -> Counter[int]:
        """How often each tensor is read, by a node or as an output."""
        return Counter([*self.outputs, *(each for node in self.nodes for each in node.inputs)])

    def may_overwrite(self, tensor: int, even_an_input: bool = False) -> bool:
        """Whether the node that reads this tensor is the only one to need it."""
        return self.n_uses[tensor] == 1 and (even_an_input or tensor >= len(self.input_shapes))

    def with_outputs(self, outputs: Sequence[int]) -> "Graph":
        """The graph that gives these tensors, without the nodes that they do not depend on."""
        first = len(self.input_shapes)
        needed = {*range(first), *outputs}
        for tensor in reversed(range(first, first + len(self.nodes))):
            if tensor in needed:
                needed.update(self.nodes[tensor - first].inputs)
        renumbered = {old: new for new, old in enumerate(sorted(needed))}
        nodes = [
            Node(node.layer, tuple(renumbered[each] for each in node.inputs))
            for tensor, node in enumerate(self.nodes, first)
            if tensor in needed
        ]
        return Graph(self.input_shapes, tuple(nodes), tuple(renumbered[each] for each in outputs))

    def maker_of(self, tensor: int) -> Node | None:
        """The node whose output a tensor is, or None for an input."""
        number = tensor - len(self.input_shapes)
        return self.nodes[number] if number >= 0 else None

    def weights_by_node(self, weights: np.ndarray) -> list[list[np.ndarray]]:
        """Views of the vector, as each Keras layer's `get_weights` would list them."""
        by_node: list[list[np.ndarray]] = [[] for _ in self.nodes]
        for array in self.weight_arrays:
            by_node[array.node].append(weights[array.span].reshape(array.shape))
        return by_node

    def predict(
        self, inputs: Arrays, weights: np.ndarray, may_overwrite_inputs: bool = False
    ) -> list[np.ndarray]:
        """Work out the outputs in NumPy, in the inputs' precision, without Keras or Numba."""
        tensors = dict(enumerate(inputs))
        nodes = zip(self.nodes, self.weights_by_node(weights), strict=True)
        for number, ((layer, sources), arrays) in enumerate(nodes, len(inputs)):
            # A tensor is let go at its only use, so that the next can take its place in the cache.
            values = [
                tensors.pop(each) if self.n_uses[each] == 1 else tensors[each] for each in sources
            ]
            if layer.is_in_place and not self.may_overwrite(sources[0], may_overwrite_inputs):
                values = [values[0].copy()]
            tensors[number] = layer.predict(values, arrays)
        return [tensors[each] for each in self.outputs]


@lru_cache(maxsize=4096)
def chain(n_inputs: int, layers: tuple[Layer, ...]) -> Graph:
    """The graph in which each layer reads the one before, as in a Keras `Sequential`."""
    nodes = tuple(Node(layer, (number,)) for number, layer in enumerate(layers))
    return Graph(((n_inputs,),), nodes, outputs=(len(layers),))
