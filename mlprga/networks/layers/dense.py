"""The fully connected layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels import products
from mlprga.kernels.tensors import NOTHING, Weights
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape


@dataclass(frozen=True)
class Dense(Layer):
    """inputs @ kernel + biases. A Keras layer's activation becomes a layer of its own."""

    kind = "dense"
    keras_classes = ("Dense",)
    keras_settings = ("units", "activation", "use_bias")

    units: int
    use_bias: bool = True

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        self._require_flat(input_shapes[0])
        return (self.units,)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        kernel = (*input_shapes[0], self.units)
        return [kernel, (self.units,)] if self.use_bias else [kernel]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        sums = inputs[0] @ weights[0]
        if self.use_bias:
            sums += weights[1]
        return sums

    def plan(self, plan: LayerPlan) -> None:
        matmul = products.matmul_kernel(products.native_tiles())
        weights_gradient = products.weights_gradient_kernel(products.native_tiles())
        (inputs,) = plan.inputs
        kernel = plan.weights[0]
        width = max(inputs.n_units, self.units)
        zeros = Weights(np.zeros(width, np.float32), NOTHING, width)
        biases = plan.weights[1] if self.use_bias else zeros
        plan.forward.append(matmul(inputs, plan.output, kernel, biases, False))
        plan.backward.append(weights_gradient(inputs, plan.output, kernel))
        if self.use_bias:
            plan.backward.append(products.biases_gradient(plan.output, biases))
        if plan.needs_gradient:
            plan.backward.append(matmul(inputs, plan.output, kernel, zeros, True))

    def to_keras(self, name: str, seed: int, activation: str | None = None) -> list[Any]:
        from keras import layers

        # Keras's own initialiser would draw its seed from the user's global random state.
        settings = {"use_bias": self.use_bias, "kernel_initializer": "zeros", "name": name}
        return [layers.Dense(self.units, activation, **settings)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        return cls(layer.units, bool(layer.use_bias))
