"""A learnt vector for each category."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Floats, kernel, subroutine
from mlprga.kernels.tensors import Weights
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported

_MOST_CATEGORIES = 2**24  # tensors are float32, which tells no more whole numbers apart


@dataclass(frozen=True)
class Embedding(Layer):
    """Looks each input up in a table of `input_dim` rows, which adds a last axis of `output_dim`.

    Under TensorFlow, Keras keeps the gradient of each lookup apart. Adam, RMSprop and clipping by
    the norm then square each one before they add up those of a category. This layer does the same,
    so that a model trains alike on both engines.
    """

    kind = "embedding"
    keras_classes = ("Embedding",)
    keras_settings = ("input_dim", "output_dim")
    has_sparse_gradient = True

    input_dim: int
    output_dim: int

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if self.input_dim > _MOST_CATEGORIES:
            raise Unsupported(f"an Embedding of more than {_MOST_CATEGORIES:,} categories")
        return (*input_shapes[0], self.output_dim)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [(self.input_dim, self.output_dim)]

    def initialise(self, weights: Arrays) -> None:
        weights[0][:] = (weights[0] - 0.5) / 10  # within ±0.05, as in Keras

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return weights[0][inputs[0].astype(int)].astype(inputs[0].dtype)

    def plan(self, plan: LayerPlan) -> None:
        if plan.needs_gradient:
            raise Unsupported("an Embedding of numbers that other weights have made")
        (categories,) = plan.inputs
        lookups = (categories.values, categories.n_units, *plan.weights, self.output_dim)
        plan.forward.append(_look_up(plan.output.values, *lookups))
        plan.backward.append(_add_up(plan.output.gradient, *lookups))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Embedding(self.input_dim, self.output_dim, "zeros", name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(int(layer.input_dim), int(layer.output_dim))


@subroutine
def _start_of(category: float, table: Weights, width: int) -> int:
    """Where a category's vector begins. Whatever the input, that is inside the table."""
    start = int(category) * width if 0 <= category < _MOST_CATEGORIES else 0
    return min(start, table.size - width)


@kernel
def _look_up(
    batch: Batch, out: Floats, categories: Floats, n_lookups: int, table: Weights, width: int
) -> None:
    for vector in range(batch.n_blocks * n_lookups):
        for row in range(BLOCK):
            start = _start_of(categories[vector * BLOCK + row], table, width)
            for unit in range(width):
                out[(vector * width + unit) * BLOCK + row] = table.values[start + unit]


@kernel
def _add_up(
    batch: Batch, errors: Floats, categories: Floats, n_lookups: int, table: Weights, width: int
) -> None:
    for i in range(table.size):
        table.gradient[i] = 0
        table.squares[i] = 0
    for vector in range(batch.n_blocks * n_lookups):
        for row in range(BLOCK):
            start = _start_of(categories[vector * BLOCK + row], table, width)
            for unit in range(width):
                error = errors[(vector * width + unit) * BLOCK + row]
                table.gradient[start + unit] += error
                table.squares[start + unit] += error * error
