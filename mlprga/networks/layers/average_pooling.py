"""The mean of each window, channel by channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Floats, kernel
from mlprga.kernels.tensors import Tensor
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape
from mlprga.networks.layers.windows import (
    PADDING,
    Window,
    WindowTable,
    keras_names,
    patches,
    pooling_window,
    positions_read,
    window_table,
)


@dataclass(frozen=True)
class AveragePooling(Layer):
    """Padding has no part in a mean."""

    kind = "average_pooling"
    keras_classes = keras_names("AveragePooling")
    keras_settings = ("pool_size", "strides", "padding", "data_format")

    window: Window

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (*positions_read(self.window, input_shapes[0]).shape[:-1], input_shapes[0][-1])

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        counts = self._counts(inputs[0].shape[1:])
        return patches(self.window, inputs[0], 0.0).sum(axis=-2) / counts[..., None]

    def plan(self, plan: LayerPlan) -> None:
        (shape,) = plan.input_shapes
        operands = (
            plan.inputs[0],
            plan.output,
            window_table(self.window, shape),
            self._counts(shape),
        )
        plan.forward.append(_forward(*operands))
        plan.backward.append(_backward(*operands))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        size, strides, _, padding = self.window
        return [getattr(layers, f"AveragePooling{len(size)}D")(size, strides, padding, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(pooling_window(layer))

    def _counts(self, input_shape: Shape) -> np.ndarray:
        """How many cells of each window lie inside the input."""
        return (positions_read(self.window, input_shape) != PADDING).sum(axis=-1, dtype=np.float32)


@kernel
def _forward(
    batch: Batch, inputs: Tensor, outputs: Tensor, table: WindowTable, counts: Floats
) -> None:
    n_channels = table.n_channels
    for window in range(batch.n_blocks * table.n_positions):
        block, position = divmod(window, table.n_positions)
        values = inputs.values[block * inputs.n_units :]
        for channel in range(n_channels):
            total = 0.0
            for cell in range(table.n_cells):
                source = table.sources[position * table.n_cells + cell]
                if source != PADDING:
                    total += values[source * n_channels + channel]
            outputs.values[window * n_channels + channel] = total * (1 / counts[position])


@kernel
def _backward(
    batch: Batch, inputs: Tensor, outputs: Tensor, table: WindowTable, counts: Floats
) -> None:
    n_channels = table.n_channels
    for i in range(batch.n_blocks * inputs.n_units):
        inputs.gradient[i] = 0.0
    for window in range(batch.n_blocks * table.n_positions):
        block, position = divmod(window, table.n_positions)
        gradient = inputs.gradient[block * inputs.n_units :]
        errors = outputs.gradient[window * n_channels :]
        share = 1 / counts[position]
        for cell in range(table.n_cells):
            source = table.sources[position * table.n_cells + cell]
            if source != PADDING:
                for channel in range(n_channels):
                    gradient[source * n_channels + channel] += errors[channel] * share
