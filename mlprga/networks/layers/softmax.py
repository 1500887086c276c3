"""The softmax as a layer. A cross-entropy does without it, and works on the logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from mlprga.kernels.declarations import Batch, Vector, Vectors, kernel, subroutine
from mlprga.kernels.maths import exp
from mlprga.kernels.tensors import Tensor, new_vectors
from mlprga.kernels.vectors import maximum
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported


@dataclass(frozen=True)
class Softmax(Layer):
    """Turns its input into probabilities that sum to one along the last axis."""

    kind = "softmax"
    keras_classes = ("Softmax",)
    is_in_place = True

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if not input_shapes[0]:
            raise Unsupported("a Softmax over the rows of a batch")
        return input_shapes[0]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return softmax(inputs[0], axis=-1)

    def plan(self, plan: LayerPlan) -> None:
        width = plan.input_shapes[0][-1]
        probabilities = new_vectors(len(plan.output.values))
        plan.forward.append(_forward(plan.output, width, probabilities))
        plan.backward.append(_backward(plan.output, width, probabilities))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Softmax(name=name)]


@subroutine
def exponentiate(out: Vectors, logits: Vectors, n_units: int) -> tuple[Vector, Vector]:
    """For one block, write exp(logit − the greatest) to `out`. Return the greatest and the sum."""
    greatest = logits[0]
    for unit in range(1, n_units):
        greatest = maximum(logits[unit], greatest)
    total = 0.0
    for unit in range(n_units):
        out[unit] = exp(logits[unit] - greatest)
        total += out[unit]
    return greatest, total


@kernel
def _forward(batch: Batch, tensor: Tensor, width: int, probabilities: Vectors) -> None:
    for start in range(0, batch.n_blocks * tensor.n_units, width):
        _, total = exponentiate(probabilities[start:], tensor.values[start:], width)
        for i in range(start, start + width):
            probabilities[i] /= total
            tensor.values[i] = probabilities[i]


@kernel
def _backward(batch: Batch, tensor: Tensor, width: int, probabilities: Vectors) -> None:
    for start in range(0, batch.n_blocks * tensor.n_units, width):
        mean = 0.0
        for i in range(start, start + width):
            mean += probabilities[i] * tensor.gradient[i]
        for i in range(start, start + width):
            tensor.gradient[i] = probabilities[i] * (tensor.gradient[i] - mean)
