"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Floats, Vectors, kernel, subroutine
from mlprga.kernels.tensors import Tensor, Weights, new_vectors
from mlprga.kernels.vectors import first_rows, sum_of_rows, where
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported


@dataclass(frozen=True)
class BatchNormalization(Layer):
    """Standardises each unit over the batch, and outside training by its moving statistics.

    Its units are those of the last axis. So the steps of a sequence, or the pixels of an image,
    count as so many more rows.
    """

    kind = "batch_normalization"
    keras_classes = ("BatchNormalization",)
    keras_settings = ("momentum", "epsilon", "axis")
    is_in_place = True

    momentum: float = 0.99
    epsilon: float = 1e-3

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if not input_shapes[0]:
            raise Unsupported("BatchNormalization on rows without an axis")
        return input_shapes[0]

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [input_shapes[0][-1:]] * 2  # gamma and beta

    def statistics_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [input_shapes[0][-1:]] * 2  # the moving mean and variance

    def initialise(self, weights: Arrays) -> None:
        for array, value in zip(weights, (1, 0, 0, 1), strict=True):
            array.fill(value)

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        gamma, beta, mean, variance = weights
        return (inputs[0] - mean) / np.sqrt(variance + self.epsilon) * gamma + beta

    def plan(self, plan: LayerPlan) -> None:
        gamma, beta, mean, variance = plan.weights
        state = _BatchNormalizationState(
            gamma,
            beta,
            mean,
            variance,
            standardised=new_vectors(len(plan.output.values)),
            means=np.zeros(gamma.size, np.float32),
            scales=np.zeros(gamma.size, np.float32),
            totals=new_vectors(2 * gamma.size),
        )
        plan.forward.append(_forward(plan.output, state, self.momentum, self.epsilon))
        plan.backward.append(_backward(plan.output, state))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.BatchNormalization(momentum=self.momentum, epsilon=self.epsilon, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        if layer.built and (layer.axis + 1) % layer.input_spec.ndim:
            raise Unsupported("BatchNormalization's axis")
        return cls(float(layer.momentum), float(layer.epsilon))


class _BatchNormalizationState(NamedTuple):
    """The weights, and what the backward pass needs of the forward one."""

    gamma: Weights
    beta: Weights
    moving_mean: Weights
    moving_variance: Weights
    standardised: Vectors
    means: Floats
    scales: Floats  # 1 / each unit's standard deviation
    totals: Vectors  # two running sums for each unit, so that memory can be read in its order


@kernel
def _forward(
    batch: Batch, tensor: Tensor, state: _BatchNormalizationState, momentum: float, epsilon: float
) -> None:
    width = state.gamma.size
    means = state.moving_mean.values
    variances = state.moving_variance.values
    if batch.is_training:
        count = batch.n_rows * tensor.n_units // width
        _add_up(batch, tensor, state, False)
        for unit in range(width):
            mean = sum_of_rows(state.totals[unit]) / count
            means[unit] += (1 - momentum) * (mean - means[unit])
            state.means[unit] = mean
        _add_up(batch, tensor, state, True)
        for unit in range(width):
            variance = sum_of_rows(state.totals[unit]) / count
            variances[unit] += (1 - momentum) * (variance - variances[unit])
            state.scales[unit] = 1 / np.sqrt(variance + epsilon)
    else:
        for unit in range(width):
            state.means[unit] = means[unit]
            state.scales[unit] = 1 / np.sqrt(variances[unit] + epsilon)
    for start in range(0, batch.n_blocks * tensor.n_units, width):
        for unit in range(width):
            i = start + unit
            state.standardised[i] = (tensor.values[i] - state.means[unit]) * state.scales[unit]
            tensor.values[i] = state.standardised[i] * state.gamma.values[unit]
            tensor.values[i] += state.beta.values[unit]


@subroutine
def _add_up(batch: Batch, tensor: Tensor, state: _BatchNormalizationState, squares: bool) -> None:
    """Set `totals` to the sums of the values, or of the `squares` of their deviations.

    The rows that only fill up the last block have no part in them.
    """
    width = state.gamma.size
    for unit in range(width):
        state.totals[unit] = 0.0
    for block in range(batch.n_blocks):
        is_real = first_rows(batch.n_rows - block * BLOCK)
        for start in range(block * tensor.n_units, (block + 1) * tensor.n_units, width):
            for unit in range(width):
                value = tensor.values[start + unit]
                deviation = value - state.means[unit]
                state.totals[unit] += where(is_real, deviation * deviation if squares else value, 0)


@kernel
def _backward(batch: Batch, tensor: Tensor, state: _BatchNormalizationState) -> None:
    width = state.gamma.size
    count = batch.n_rows * tensor.n_units // width
    of_gamma = state.totals
    of_beta = state.totals[width:]
    for unit in range(2 * width):
        state.totals[unit] = 0.0
    for start in range(0, batch.n_blocks * tensor.n_units, width):
        for unit in range(width):
            of_gamma[unit] += tensor.gradient[start + unit] * state.standardised[start + unit]
            of_beta[unit] += tensor.gradient[start + unit]
    # The running sums are done with, and their place goes to what each gradient loses.
    through_variance = of_gamma
    through_mean = of_beta
    for unit in range(width):
        state.gamma.gradient[unit] = sum_of_rows(of_gamma[unit])
        state.beta.gradient[unit] = sum_of_rows(of_beta[unit])
        through_variance[unit] = state.gamma.gradient[unit] / count
        through_mean[unit] = state.beta.gradient[unit] / count
    for block in range(batch.n_blocks):
        is_real = first_rows(batch.n_rows - block * BLOCK)
        for start in range(block * tensor.n_units, (block + 1) * tensor.n_units, width):
            for unit in range(width):
                i = start + unit
                centred = tensor.gradient[i] - through_mean[unit]
                centred -= state.standardised[i] * through_variance[unit]
                gain = state.gamma.values[unit] * state.scales[unit]
                tensor.gradient[i] = where(is_real, gain * centred, 0)
