"""Making a sequence of one vector, as the decoder of an encoder and decoder needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, kernel
from mlprga.kernels.tensors import Tensor
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape


@dataclass(frozen=True)
class RepeatVector(Layer):
    """Gives its input at each of `n_steps` steps."""

    kind = "repeat_vector"
    keras_classes = ("RepeatVector",)
    keras_settings = ("n",)

    n_steps: int

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        self._require_flat(input_shapes[0])
        return (self.n_steps, *input_shapes[0])

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return np.repeat(inputs[0][:, None], self.n_steps, axis=1)

    def plan(self, plan: LayerPlan) -> None:
        plan.forward.append(_forward(plan.inputs[0], plan.output, self.n_steps))
        plan.backward.append(_backward(plan.inputs[0], plan.output, self.n_steps))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.RepeatVector(self.n_steps, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(int(layer.n))


@kernel
def _forward(batch: Batch, inputs: Tensor, outputs: Tensor, n_steps: int) -> None:
    width = inputs.n_units
    for block in range(batch.n_blocks):
        for position in range(block * n_steps, (block + 1) * n_steps):
            for unit in range(width):
                outputs.values[position * width + unit] = inputs.values[block * width + unit]


@kernel
def _backward(batch: Batch, inputs: Tensor, outputs: Tensor, n_steps: int) -> None:
    width = inputs.n_units
    for block in range(batch.n_blocks):
        for unit in range(width):
            total = 0.0
            for position in range(block * n_steps, (block + 1) * n_steps):
                total += outputs.gradient[position * width + unit]
            inputs.gradient[block * width + unit] = total
