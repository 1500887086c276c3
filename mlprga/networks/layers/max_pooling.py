"""The greatest value of each window, channel by channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Vectors, kernel
from mlprga.kernels.tensors import Tensor, new_vectors
from mlprga.kernels.vectors import absolute, where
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

_TIE = 1e-5


@dataclass(frozen=True)
class MaxPooling(Layer):
    """Ties are settled as in TensorFlow on a CPU.

    The first of the greatest cells gets the gradient. But with three axes, each cell within 1e-5 of
    the greatest gets all of it.
    """

    kind = "max_pooling"
    keras_classes = keras_names("MaxPooling")
    keras_settings = ("pool_size", "strides", "padding", "data_format")

    window: Window

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (*positions_read(self.window, input_shapes[0]).shape[:-1], input_shapes[0][-1])

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return patches(self.window, inputs[0], -np.inf).max(axis=-2)

    def plan(self, plan: LayerPlan) -> None:
        table = window_table(self.window, plan.input_shapes[0])
        winners = new_vectors(len(plan.output.values))
        operands = (plan.inputs[0], plan.output, table, winners, len(self.window.size) == 3)
        plan.forward.append(_forward(*operands))
        plan.backward.append(_backward(*operands))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        size, strides, _, padding = self.window
        return [getattr(layers, f"MaxPooling{len(size)}D")(size, strides, padding, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(pooling_window(layer))


@kernel
def _forward(
    batch: Batch,
    inputs: Tensor,
    outputs: Tensor,
    table: WindowTable,
    winners: Vectors,
    all_tie: bool,
) -> None:
    """`winners` gets the number of each output's cell, or if `all_tie` the output itself."""
    n_channels = table.n_channels
    for window in range(batch.n_blocks * table.n_positions):
        block, position = divmod(window, table.n_positions)
        values = inputs.values[block * inputs.n_units :]
        for channel in range(n_channels):
            greatest = -np.inf
            winner = 0.0
            for cell in range(table.n_cells):
                source = table.sources[position * table.n_cells + cell]
                if source != PADDING:
                    value = values[source * n_channels + channel]
                    # A NaN takes the place of what came before, so that divergence shows.
                    winner = where(value <= greatest, winner, cell)
                    greatest = where(value <= greatest, greatest, value)
            outputs.values[window * n_channels + channel] = greatest
            winners[window * n_channels + channel] = greatest if all_tie else winner


@kernel
def _backward(
    batch: Batch,
    inputs: Tensor,
    outputs: Tensor,
    table: WindowTable,
    winners: Vectors,
    all_tie: bool,
) -> None:
    n_channels = table.n_channels
    for block in range(batch.n_blocks):
        values = inputs.values[block * inputs.n_units :]
        gradient = inputs.gradient[block * inputs.n_units :]
        # Positions are cleared just before their first use, so that they are in the cache for it.
        n_cleared = 0
        for position in range(table.n_positions):
            first = (block * table.n_positions + position) * n_channels
            for cell in range(table.n_cells):
                source = table.sources[position * table.n_cells + cell]
                if source == PADDING:
                    continue
                for i in range(n_cleared * n_channels, (source + 1) * n_channels):
                    gradient[i] = 0.0
                n_cleared = max(n_cleared, source + 1)
                for channel in range(n_channels):
                    i = source * n_channels + channel
                    winner = winners[first + channel]
                    has_won = absolute(values[i] - winner) < _TIE if all_tie else winner == cell
                    gradient[i] += where(has_won, outputs.gradient[first + channel], 0)
        for i in range(n_cleared * n_channels, inputs.n_units):
            gradient[i] = 0.0
