"""Layer normalisation (Ba, Kiros and Hinton, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlprga.kernels.declarations import Batch, Vectors, kernel
from mlprga.kernels.tensors import Tensor, Weights, new_vectors
from mlprga.kernels.vectors import sqrt, sum_of_rows
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported


@dataclass(frozen=True)
class LayerNormalization(Layer):
    """Standardises each row along its last axis, and then scales by gamma and adds beta."""

    kind = "layer_normalization"
    keras_classes = ("LayerNormalization",)
    keras_settings = ("epsilon", "axis", "rms_scaling")
    is_in_place = True

    epsilon: float = 1e-3
    axes: tuple[int, ...] = (-1,)  # as Keras has them, which may count from the first

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if self.axes not in ((-1,), (len(input_shapes[0]),)):
            raise Unsupported("LayerNormalization's axis")
        return input_shapes[0]

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [input_shapes[0][-1:]] * 2  # gamma and beta

    def initialise(self, weights: Arrays) -> None:
        weights[0].fill(1)
        weights[1].fill(0)

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        gamma, beta = weights
        centred = inputs[0] - inputs[0].mean(axis=-1, keepdims=True)
        return centred / np.sqrt(centred.var(axis=-1, keepdims=True) + self.epsilon) * gamma + beta

    def plan(self, plan: LayerPlan) -> None:
        gamma, beta = plan.weights
        n_vectors = len(plan.output.values)
        standardised = new_vectors(n_vectors)
        state = _LayerNormalizationState(
            gamma, beta, standardised, new_vectors(n_vectors // gamma.size)
        )
        plan.forward.append(_forward(plan.output, state, self.epsilon))
        plan.backward.append(_backward(plan.output, state))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.LayerNormalization(epsilon=self.epsilon, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        if layer.rms_scaling:
            raise Unsupported("LayerNormalization's rms_scaling")
        return cls(float(layer.epsilon), tuple(np.ravel(layer.axis).tolist()))


class _LayerNormalizationState(NamedTuple):
    """The weights, and what the backward pass needs of the forward one.

    A *group* is the `gamma.size` vectors of a block that are standardised together.
    """

    gamma: Weights
    beta: Weights
    standardised: Vectors
    scales: Vectors  # for each group, 1 / the standard deviation


@kernel
def _forward(batch: Batch, tensor: Tensor, state: _LayerNormalizationState, epsilon: float) -> None:
    width = state.gamma.size
    for group in range(batch.n_blocks * tensor.n_units // width):
        values = tensor.values[group * width :]
        standardised = state.standardised[group * width :]
        total = 0.0
        for unit in range(width):
            total += values[unit]
        squares = 0.0
        for unit in range(width):
            values[unit] -= total / width
            squares += values[unit] * values[unit]
        state.scales[group] = 1 / sqrt(squares / width + epsilon)
        for unit in range(width):
            standardised[unit] = values[unit] * state.scales[group]
            values[unit] = standardised[unit] * state.gamma.values[unit] + state.beta.values[unit]


@kernel
def _backward(batch: Batch, tensor: Tensor, state: _LayerNormalizationState) -> None:
    width = state.gamma.size
    n_vectors = batch.n_blocks * tensor.n_units
    for unit in range(width):
        of_gamma = 0.0
        of_beta = 0.0
        for i in range(unit, n_vectors, width):
            of_gamma += tensor.gradient[i] * state.standardised[i]
            of_beta += tensor.gradient[i]
        state.gamma.gradient[unit] = sum_of_rows(of_gamma)
        state.beta.gradient[unit] = sum_of_rows(of_beta)
    for group in range(n_vectors // width):
        gradient = tensor.gradient[group * width :]
        standardised = state.standardised[group * width :]
        through_mean = 0.0
        through_variance = 0.0
        for unit in range(width):
            gradient[unit] *= state.gamma.values[unit]
            through_mean += gradient[unit]
            through_variance += gradient[unit] * standardised[unit]
        for unit in range(width):
            gradient[unit] -= (through_mean + standardised[unit] * through_variance) / width
            gradient[unit] *= state.scales[group]
