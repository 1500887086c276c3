"""From a graph of layers to buffers and lists of kernel calls."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mlprga.engines.cpu.losses import Comparison, ScaledLoss
from mlprga.kernels.calls import Memory
from mlprga.kernels.declarations import Call
from mlprga.kernels.elementwise import add, copy
from mlprga.kernels.tensors import NOTHING, Tensor, Weights, count_blocks, new_tensor, new_vectors
from mlprga.kernels.vectors import LANES
from mlprga.networks.graph import Graph
from mlprga.networks.layers.base import LayerPlan


class GraphPlan:
    """A graph's buffers for a batch, and the calls that work out its loss and its gradient.

    Fill `inputs`, `targets` and `row_weights`, and run `forward`, `loss` and `backward` in turn.
    The gradient is then in `trainable`. The caller adds penalties, and an optimizer's step.

    Parameters
    ----------
    graph, weights
        The network. The calls read `weights` in place.
    losses
        One for each of the graph's outputs.
    batch_size
        The most rows in a batch.
    seed
        For dropout.
    """

    def __init__(
        self,
        graph: Graph,
        weights: np.ndarray,
        losses: Sequence[ScaledLoss],
        batch_size: int,
        seed: int = 0,
    ) -> None:
        self.memory = Memory()
        self.n_blocks = count_blocks(batch_size)
        self.trainable = Weights(weights, np.zeros_like(weights), graph.n_trainable)
        self.weight_arrays = _weight_arrays(graph, self.trainable)
        self.inputs = [input_tensor(self.n_blocks, prod(shape)) for shape in graph.input_shapes]
        self.row_weights = new_tensor(self.n_blocks, 1)
        self.tensors = list(self.inputs)
        self.forward: list[Call] = []
        self.backward: list[Call] = []
        self._graph = graph
        self._uses_left = graph.n_uses.copy()
        self._needs_gradient = [False] * len(self.inputs)

        self.stream = np.array([seed + 1], np.int64)  # the state of the layers' random numbers
        for number in range(len(graph.nodes)):
            self._add_node(number, seed, self.stream)
        self.comparisons = [
            self._comparison(output, loss)
            for output, loss in zip(graph.outputs, losses, strict=True)
        ]
        self.loss = [
            loss.kernel(comparison)
            for loss, comparison in zip(losses, self.comparisons, strict=True)
        ]
        self.targets = [comparison.targets for comparison in self.comparisons]

    def weights_of(self, node: int) -> list[Weights]:
        """A node's arrays of weights: the trainable ones, and then its statistics."""
        pairs = zip(self._graph.weight_arrays, self.weight_arrays, strict=True)
        return [weights for array, weights in pairs if array.node == node]

    def _add_node(self, number: int, seed: int, stream: np.ndarray) -> None:
        """Give the node its output, and add its calls. Backward, the nodes run in reverse."""
        graph = self._graph
        layer, sources = graph.nodes[number]
        inputs = [self._use(source) for source in sources]
        is_copied = layer.is_in_place and not graph.may_overwrite(sources[0])
        output = inputs[0]
        if is_copied or not layer.is_in_place:
            output = new_tensor(self.n_blocks, prod(graph.shapes[len(self.tensors)]))
        plan = LayerPlan(
            inputs=inputs,
            input_shapes=graph.shapes_read_by(graph.nodes[number]),
            output=output,
            weights=self.weights_of(number),
            needs_gradient=any(self._needs_gradient[source] for source in sources),
            n_blocks=self.n_blocks,
            seed=seed,
            stream=stream,
        )
        if is_copied:
            plan.forward.append(copy(output.values, inputs[0].values, output.n_units))
        layer.plan(plan)
        if is_copied and plan.needs_gradient:
            plan.backward.append(copy(inputs[0].gradient, output.gradient, output.n_units))
        self.tensors.append(output)
        self._needs_gradient.append(plan.needs_gradient or bool(plan.weights))
        self.forward += plan.forward
        if self._needs_gradient[-1]:
            self.backward[:0] = plan.backward

    def _use(self, number: int) -> Tensor:
        """A tensor for one of its readers, which is free to overwrite the gradient.

        The last reader runs first in the backward pass, and writes the tensor's own gradient. Any
        other reader writes to a buffer apart, which is added to that afterwards.
        """
        tensor = self.tensors[number]
        self._uses_left[number] -= 1
        if not self._uses_left[number] or not self._needs_gradient[number]:
            return tensor
        apart = new_vectors(len(tensor.gradient))
        self.backward.insert(0, add(tensor.gradient, tensor.gradient, apart, tensor.n_units))
        return tensor._replace(gradient=apart)

    def _comparison(self, output: int, loss: ScaledLoss) -> Comparison:
        outputs = self._use(output)
        targets = new_tensor(self.n_blocks, outputs.n_units)
        return Comparison(outputs, targets, self.row_weights, loss.scale, loss.setting, np.zeros(1))


def input_tensor(n_blocks: int, n_units: int) -> Tensor:
    """Make a tensor with room at its end, since rows are read into it 8 columns at a time."""
    return Tensor(new_vectors(n_blocks * n_units + LANES), new_vectors(n_blocks * n_units), n_units)


def _weight_arrays(graph: Graph, everything: Weights) -> list[Weights]:
    """Cut the weights and their gradient into each layer's arrays."""
    arrays = []
    for node, span, _, _ in graph.weight_arrays:
        values = everything.values[span]
        is_sparse = graph.nodes[node].layer.has_sparse_gradient
        squares = np.zeros_like(values) if is_sparse else NOTHING
        arrays.append(Weights(values, everything.gradient[span], len(values), is_sparse, squares))
    return arrays
