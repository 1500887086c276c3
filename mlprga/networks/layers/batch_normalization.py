"""Batch normalisation (Ioffe and Szegedy, 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Floats, Vectors, kernel
from mlprga.kernels.tensors import Tensor, Weights, new_vectors
from mlprga.kernels.vectors import first_rows, sum_of_rows, where
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape


@dataclass(frozen=True)
class BatchNormalization(Layer):
    """Standardises each unit over the batch, and outside training by its moving statistics."""

    kind = "batch_normalization"
    keras_classes = ("BatchNormalization",)
    keras_settings = ("momentum", "epsilon")
    is_in_place = True

    momentum: float = 0.99
    epsilon: float = 1e-3

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        self._require_flat(input_shapes[0])
        return input_shapes[0]

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [input_shapes[0]] * 2  # gamma and beta

    def statistics_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [input_shapes[0]] * 2  # the moving mean and variance

    def initialise(self, weights: Arrays) -> None:
        for array, value in zip(weights, (1, 0, 0, 1), strict=True):
            array.fill(value)

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        gamma, beta, mean, variance = weights
        return (inputs[0] - mean) / np.sqrt(variance + self.epsilon) * gamma + beta

    def plan(self, plan: LayerPlan) -> None:
        gamma, beta, mean, variance = plan.weights
        standardised = new_vectors(len(plan.output.values))
        scales = np.zeros(plan.output.n_units, np.float32)
        state = _BatchNormalizationState(gamma, beta, mean, variance, standardised, scales)
        plan.forward.append(_forward(plan.output, state, self.momentum, self.epsilon))
        plan.backward.append(_backward(plan.output, state))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.BatchNormalization(momentum=self.momentum, epsilon=self.epsilon, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(float(layer.momentum), float(layer.epsilon))


class _BatchNormalizationState(NamedTuple):
    """The weights, and what the backward pass needs of the forward one."""

    gamma: Weights
    beta: Weights
    moving_mean: Weights
    moving_variance: Weights
    standardised: Vectors
    scales: Floats  # 1 / each unit's standard deviation


@kernel
def _forward(
    batch: Batch, tensor: Tensor, state: _BatchNormalizationState, momentum: float, epsilon: float
) -> None:
    """The rows that only fill up the last block have no part in any mean."""
    for unit in range(tensor.n_units):
        mean = float(state.moving_mean.values[unit])
        variance = float(state.moving_variance.values[unit])
        if batch.is_training:
            total = 0.0
            for block in range(batch.n_blocks):
                is_real = first_rows(batch.n_rows - block * BLOCK)
                total += where(is_real, tensor.values[block * tensor.n_units + unit], 0)
            mean = sum_of_rows(total) / batch.n_rows
            squares = 0.0
            for block in range(batch.n_blocks):
                is_real = first_rows(batch.n_rows - block * BLOCK)
                deviation = tensor.values[block * tensor.n_units + unit] - mean
                squares += where(is_real, deviation * deviation, 0)
            variance = sum_of_rows(squares) / batch.n_rows
            means = state.moving_mean.values
            variances = state.moving_variance.values
            means[unit] += (1 - momentum) * (mean - means[unit])
            variances[unit] += (1 - momentum) * (variance - variances[unit])
        state.scales[unit] = 1 / np.sqrt(variance + epsilon)
        for i in range(unit, batch.n_blocks * tensor.n_units, tensor.n_units):
            state.standardised[i] = (tensor.values[i] - mean) * state.scales[unit]
            tensor.values[i] = state.standardised[i] * state.gamma.values[unit]
            tensor.values[i] += state.beta.values[unit]


@kernel
def _backward(batch: Batch, tensor: Tensor, state: _BatchNormalizationState) -> None:
    for unit in range(tensor.n_units):
        of_gamma = 0.0
        of_beta = 0.0
        for i in range(unit, batch.n_blocks * tensor.n_units, tensor.n_units):
            of_gamma += tensor.gradient[i] * state.standardised[i]
            of_beta += tensor.gradient[i]
        state.gamma.gradient[unit] = sum_of_rows(of_gamma)
        state.beta.gradient[unit] = sum_of_rows(of_beta)
        gain = state.gamma.values[unit] * state.scales[unit]
        through_mean = state.beta.gradient[unit] / batch.n_rows
        through_variance = state.gamma.gradient[unit] / batch.n_rows
        for block in range(batch.n_blocks):
            i = block * tensor.n_units + unit
            centred = tensor.gradient[i] - through_mean - state.standardised[i] * through_variance
            tensor.gradient[i] = where(first_rows(batch.n_rows - block * BLOCK), gain * centred, 0)
