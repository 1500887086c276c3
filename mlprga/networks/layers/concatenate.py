"""Tensors side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Vectors, kernel
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported


@dataclass(frozen=True)
class Concatenate(Layer):
    """Joins its inputs along an axis. As in Keras, axis 0 is that of the rows."""

    kind = "concatenate"
    keras_classes = ("Concatenate",)
    keras_settings = ("axis",)

    axis: int = -1

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        first = input_shapes[0]
        axis = self._axis_in_row(first)
        return (*first[:axis], sum(shape[axis] for shape in input_shapes), *first[axis + 1 :])

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return np.concatenate(inputs, self.axis)

    def plan(self, plan: LayerPlan) -> None:
        """Each input is cut into runs of units that stay together, one for each earlier index."""
        first = plan.input_shapes[0]
        n_runs = prod(first[: self._axis_in_row(first)])
        whole = plan.output
        step = whole.n_units // n_runs
        start = 0
        for part in plan.inputs:
            length = part.n_units // n_runs
            plan.forward.append(
                _copy_runs(whole.values[start:], step, part.values, length, length, n_runs)
            )
            plan.backward.append(
                _copy_runs(part.gradient, length, whole.gradient[start:], step, length, n_runs)
            )
            start += length

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Concatenate(self.axis, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(int(layer.axis))

    def _axis_in_row(self, shape: Shape) -> int:
        axis = self.axis % (len(shape) + 1)
        if axis == 0:
            raise Unsupported("Concatenate along the rows")
        return axis - 1


@kernel
def _copy_runs(
    batch: Batch,
    out: Vectors,
    out_step: int,
    source: Vectors,
    source_step: int,
    length: int,
    n_runs: int,
) -> None:
    for run in range(batch.n_blocks * n_runs):
        for i in range(length):
            out[run * out_step + i] = source[run * source_step + i]
