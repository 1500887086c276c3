"""The fully connected layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, kernel
from mlprga.kernels.products import matmul, matrix_of, outer_product, transposed
from mlprga.kernels.tensors import NOTHING, Tensor, Weights
from mlprga.kernels.vectors import sum_of_rows
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported

_VECTORS_IN_CACHE = 2048


@dataclass(frozen=True)
class Dense(Layer):
    """inputs @ kernel + biases, along the last axis. Keras's activation is a layer of its own.

    Each step of a sequence, or pixel of an image, is a *position*. To the kernels, a block's
    positions are so many more blocks.
    """

    kind = "dense"
    keras_classes = ("Dense",)
    keras_settings = ("units", "activation", "use_bias")

    units: int
    use_bias: bool = True

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if not input_shapes[0]:
            raise Unsupported("Dense on rows without an axis")
        return (*input_shapes[0][:-1], self.units)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        matrix = (input_shapes[0][-1], self.units)
        return [matrix, (self.units,)] if self.use_bias else [matrix]

    def n_multiplications(self, input_shapes: Sequence[Shape]) -> int:
        return prod(input_shapes[0]) * self.units

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        sums = inputs[0] @ weights[0]
        if self.use_bias:
            sums += weights[1]
        return sums

    def plan(self, plan: LayerPlan) -> None:
        *positions, n_inputs = plan.input_shapes[0]
        width = max(n_inputs, self.units)
        zeros = Weights(np.zeros(width, np.float32), NOTHING, width)
        biases = plan.weights[1] if self.use_bias else zeros
        operands = (plan.inputs[0], plan.output, plan.weights[0], prod(positions))
        plan.forward.append(_multiply(*operands, biases, False))
        plan.backward.append(_kernel_gradient(*operands))
        if self.use_bias:
            plan.backward.append(biases_gradient(plan.output, biases))
        if plan.needs_gradient:
            plan.backward.append(_multiply(*operands, zeros, True))

    def to_keras(self, name: str, seed: int, activation: str | None = None) -> list[Any]:
        from keras import layers

        # Keras's own initialiser would draw its seed from the user's global random state.
        settings = {"use_bias": self.use_bias, "kernel_initializer": "zeros", "name": name}
        return [layers.Dense(self.units, activation, **settings)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(layer.units, bool(layer.use_bias))


@kernel
def _multiply(
    batch: Batch,
    inputs: Tensor,
    outputs: Tensor,
    weights: Weights,
    n_positions: int,
    biases: Weights,
    is_backward: bool,
) -> None:
    """Set the outputs, or backward the inputs' gradient. One kernel does both, to compile once."""
    matrix = matrix_of(
        weights.values, inputs.n_units // n_positions, outputs.n_units // n_positions
    )
    source = outputs.gradient if is_backward else inputs.values
    out = inputs.gradient if is_backward else outputs.values
    matrix = transposed(matrix) if is_backward else matrix
    matmul(out, source, matrix, batch.n_blocks * n_positions, biases.values, False)


@kernel
def _kernel_gradient(
    batch: Batch, inputs: Tensor, outputs: Tensor, weights: Weights, n_positions: int
) -> None:
    out = matrix_of(weights.gradient, inputs.n_units // n_positions, outputs.n_units // n_positions)
    outer_product(out, inputs.values, outputs.gradient, batch.n_blocks * n_positions, False)


@kernel
def biases_gradient(batch: Batch, outputs: Tensor, biases: Weights) -> None:
    """Set the gradient of biases that are added along the last axis."""
    n_vectors = batch.n_blocks * outputs.n_units
    # A stretch at a time, which stays in the processor's cache while each unit is added up.
    stretch = biases.size * max(_VECTORS_IN_CACHE // biases.size, 16)
    for start in range(0, n_vectors, stretch):
        for unit in range(biases.size):
            total = 0.0
            for i in range(start + unit, min(start + stretch, n_vectors), biases.size):
                total += outputs.gradient[i]
            biases.gradient[unit] = sum_of_rows(total) + (biases.gradient[unit] if start else 0)
