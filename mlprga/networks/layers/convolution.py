"""Convolution along one, two or three axes.

It is a dense layer over the *patch* that each window holds. Patches are copied out a few at a time,
so that they stay in the processor's cache for the matrix products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import Batch, Floats, Vectors, kernel, subroutine
from mlprga.kernels.products import matmul, matrix_of, outer_product, transposed
from mlprga.kernels.tensors import Tensor, Weights, new_vectors
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape
from mlprga.networks.layers.dense import biases_gradient
from mlprga.networks.layers.windows import (
    PADDING,
    Window,
    WindowTable,
    keras_names,
    patches,
    positions_read,
    require_channels_last,
    window_table,
)

_VECTORS_AT_ONCE = 2048  # of patches and their outputs
_FEWEST_PATCHES = 16  # with fewer, the kernel's gradient is mostly adding up lanes


@dataclass(frozen=True)
class Convolution(Layer):
    """Keras's `Conv1D`, `Conv2D` and `Conv3D`, with padding, strides and dilation."""

    kind = "convolution"
    keras_classes = keras_names("Conv")
    keras_settings = (
        *("filters", "kernel_size", "strides", "dilation_rate", "padding"),
        *("activation", "use_bias", "data_format"),
    )

    filters: int
    window: Window
    use_bias: bool = True

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (*positions_read(self.window, input_shapes[0]).shape[:-1], self.filters)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        matrix = (*self.window.size, input_shapes[0][-1], self.filters)
        return [matrix, (self.filters,)] if self.use_bias else [matrix]

    def n_multiplications(self, input_shapes: Sequence[Shape]) -> int:
        return prod((*self.output_shape(input_shapes), *self.window.size, input_shapes[0][-1]))

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        matrix = weights[0].reshape(-1, *weights[0].shape[-2:])
        sums = np.tensordot(patches(self.window, inputs[0], 0.0), matrix, 2)
        return sums + weights[1] if self.use_bias else sums

    def plan(self, plan: LayerPlan) -> None:
        table = window_table(self.window, plan.input_shapes[0])
        patch_size = table.n_cells * table.n_channels
        n_patches = max(_VECTORS_AT_ONCE // (patch_size + self.filters), _FEWEST_PATCHES)
        zeros = np.zeros(max(patch_size, self.filters), np.float32)
        state = _ConvolutionState(
            inputs=plan.inputs[0],
            outputs=plan.output,
            weights=plan.weights[0],
            table=table,
            n_filters=self.filters,
            patches=new_vectors(n_patches * patch_size),
            n_patches=n_patches,
        )
        plan.forward.append(_forward(state, plan.weights[1].values if self.use_bias else zeros))
        plan.backward.append(_kernel_gradient(state))
        if self.use_bias:
            plan.backward.append(biases_gradient(plan.output, plan.weights[1]))
        if plan.needs_gradient:
            plan.backward.append(_inputs_gradient(state, zeros))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        size, strides, dilation_rate, padding = self.window
        settings = {"use_bias": self.use_bias, "kernel_initializer": "zeros", "name": name}
        make = getattr(layers, f"Conv{len(size)}D")
        return [make(self.filters, size, strides, padding, dilation_rate=dilation_rate, **settings)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        require_channels_last(layer)
        sizes = map(tuple, (layer.kernel_size, layer.strides, layer.dilation_rate))
        size, strides, dilation_rate = sizes
        window = Window(size, strides, dilation_rate, layer.padding)
        return cls(int(layer.filters), window, bool(layer.use_bias))


class _ConvolutionState(NamedTuple):
    inputs: Tensor
    outputs: Tensor
    weights: Weights
    table: WindowTable
    n_filters: int
    patches: Vectors
    n_patches: int  # that there is room for


@subroutine
def _copy_patches(state: _ConvolutionState, first: int, count: int) -> None:
    """Fill `patches`. They are numbered through the positions of one block after another."""
    table = state.table
    for patch in range(count):
        block, position = divmod(first + patch, table.n_positions)
        values = state.inputs.values[block * state.inputs.n_units :]
        for cell in range(table.n_cells):
            source = table.sources[position * table.n_cells + cell]
            out = state.patches[(patch * table.n_cells + cell) * table.n_channels :]
            for channel in range(table.n_channels):
                out[channel] = (
                    0.0 if source == PADDING else values[source * table.n_channels + channel]
                )


@kernel
def _forward(batch: Batch, state: _ConvolutionState, biases: Floats) -> None:
    table = state.table
    matrix = matrix_of(state.weights.values, table.n_cells * table.n_channels, state.n_filters)
    total = batch.n_blocks * table.n_positions
    for first in range(0, total, state.n_patches):
        count = min(state.n_patches, total - first)
        _copy_patches(state, first, count)
        out = state.outputs.values[first * state.n_filters :]
        matmul(out, state.patches, matrix, count, biases, False)


@kernel
def _kernel_gradient(batch: Batch, state: _ConvolutionState) -> None:
    table = state.table
    out = matrix_of(state.weights.gradient, table.n_cells * table.n_channels, state.n_filters)
    total = batch.n_blocks * table.n_positions
    for first in range(0, total, state.n_patches):
        count = min(state.n_patches, total - first)
        _copy_patches(state, first, count)
        errors = state.outputs.gradient[first * state.n_filters :]
        outer_product(out, state.patches, errors, count, first > 0)


@kernel
def _inputs_gradient(batch: Batch, state: _ConvolutionState, zeros: Floats) -> None:
    """Work out the gradient of each patch, and add it to where the patch was copied from."""
    table = state.table
    matrix = matrix_of(state.weights.values, table.n_cells * table.n_channels, state.n_filters)
    for i in range(batch.n_blocks * state.inputs.n_units):
        state.inputs.gradient[i] = 0.0
    total = batch.n_blocks * table.n_positions
    for first in range(0, total, state.n_patches):
        count = min(state.n_patches, total - first)
        errors = state.outputs.gradient[first * state.n_filters :]
        matmul(state.patches, errors, transposed(matrix), count, zeros, False)
        for patch in range(count):
            block, position = divmod(first + patch, table.n_positions)
            gradient = state.inputs.gradient[block * state.inputs.n_units :]
            for cell in range(table.n_cells):
                source = table.sources[position * table.n_cells + cell]
                if source != PADDING:
                    of_cell = state.patches[(patch * table.n_cells + cell) * table.n_channels :]
                    for channel in range(table.n_channels):
                        gradient[source * table.n_channels + channel] += of_cell[channel]
