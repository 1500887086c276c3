"""The greatest value, or the mean, of each channel over all of a row's positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Vectors, kernel
from mlprga.kernels.tensors import Tensor, new_vectors
from mlprga.kernels.vectors import where
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape
from mlprga.networks.layers.windows import keras_names, require_channels_last


@dataclass(frozen=True)
class GlobalPooling(Layer):
    """Positions that tie for the greatest get equal shares of the gradient, as in TensorFlow."""

    kind = "global_pooling"
    keras_classes = keras_names("GlobalMaxPooling") + keras_names("GlobalAveragePooling")
    keras_settings = ("keepdims", "data_format")

    is_max: bool
    n_axes: int
    keepdims: bool = False

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (1,) * (self.n_axes * self.keepdims) + input_shapes[0][-1:]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        pool = np.max if self.is_max else np.mean
        return pool(inputs[0], tuple(range(1, self.n_axes + 1)), keepdims=self.keepdims)

    def plan(self, plan: LayerPlan) -> None:
        (inputs,) = plan.inputs
        if self.is_max:
            greatest = new_vectors(len(plan.output.values))
            plan.forward.append(_max_forward(inputs, plan.output, greatest))
            plan.backward.append(_max_backward(inputs, plan.output, greatest))
        else:
            plan.forward.append(_mean_forward(inputs, plan.output))
            plan.backward.append(_mean_backward(inputs, plan.output))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        make = getattr(layers, f"Global{'Max' if self.is_max else 'Average'}Pooling{self.n_axes}D")
        return [make(keepdims=self.keepdims, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        require_channels_last(layer)
        name = type(layer).__name__
        return cls(is_max="Max" in name, n_axes=int(name[-2]), keepdims=bool(layer.keepdims))


@kernel
def _max_forward(batch: Batch, inputs: Tensor, outputs: Tensor, greatest: Vectors) -> None:
    n_channels = outputs.n_units
    for block in range(batch.n_blocks):
        values = inputs.values[block * inputs.n_units :]
        for channel in range(n_channels):
            top = values[channel]
            for i in range(channel, inputs.n_units, n_channels):
                top = where(values[i] <= top, top, values[i])
            greatest[block * n_channels + channel] = top
            outputs.values[block * n_channels + channel] = top


@kernel
def _max_backward(batch: Batch, inputs: Tensor, outputs: Tensor, greatest: Vectors) -> None:
    n_channels = outputs.n_units
    for block in range(batch.n_blocks):
        values = inputs.values[block * inputs.n_units :]
        gradient = inputs.gradient[block * inputs.n_units :]
        for channel in range(n_channels):
            top = greatest[block * n_channels + channel]
            n_ties = 0.0
            for i in range(channel, inputs.n_units, n_channels):
                n_ties += where(values[i] == top, 1, 0)
            share = outputs.gradient[block * n_channels + channel] / n_ties
            for i in range(channel, inputs.n_units, n_channels):
                gradient[i] = where(values[i] == top, share, 0)


@kernel
def _mean_forward(batch: Batch, inputs: Tensor, outputs: Tensor) -> None:
    n_channels = outputs.n_units
    for block in range(batch.n_blocks):
        values = inputs.values[block * inputs.n_units :]
        for channel in range(n_channels):
            total = 0.0
            for i in range(channel, inputs.n_units, n_channels):
                total += values[i]
            outputs.values[block * n_channels + channel] = total * (n_channels / inputs.n_units)


@kernel
def _mean_backward(batch: Batch, inputs: Tensor, outputs: Tensor) -> None:
    n_channels = outputs.n_units
    share = n_channels / inputs.n_units
    for block in range(batch.n_blocks):
        errors = outputs.gradient[block * n_channels :]
        for start in range(block * inputs.n_units, (block + 1) * inputs.n_units, n_channels):
            for channel in range(n_channels):
                inputs.gradient[start + channel] = errors[channel] * share
