"""The rectifier with any slope below zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Vectors, kernel
from mlprga.kernels.tensors import Tensor, new_vectors
from mlprga.kernels.vectors import where
from mlprga.networks.layers.activation import multiply_gradient
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan


@dataclass(frozen=True)
class LeakyReLU(Layer):
    """Leaves positive values as they are, and multiplies the others by `negative_slope`."""

    kind = "leaky_relu"
    keras_classes = ("LeakyReLU", "ReLU")
    keras_settings = ("negative_slope",)
    is_in_place = True

    negative_slope: float

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        (values,) = inputs
        return np.where(values > 0, values, self.negative_slope * values)

    def plan(self, plan: LayerPlan) -> None:
        slopes = new_vectors(len(plan.output.values))
        plan.forward.append(_rectify(plan.output, slopes, self.negative_slope))
        plan.backward.append(multiply_gradient(plan.output, slopes))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.LeakyReLU(self.negative_slope, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(float(layer.negative_slope))


@kernel
def _rectify(batch: Batch, tensor: Tensor, slopes: Vectors, negative_slope: float) -> None:
    for i in range(batch.n_blocks * tensor.n_units):
        slopes[i] = where(tensor.values[i] > 0, 1, negative_slope)
        tensor.values[i] *= slopes[i]
