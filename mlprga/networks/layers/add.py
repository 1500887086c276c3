"""The sum of tensors, as in a residual connection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mlprga.kernels.elementwise import add, copy
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape


@dataclass(frozen=True)
class Add(Layer):
    """Adds two or more inputs of one shape."""

    kind = "add"
    keras_classes = ("Add",)

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        self._require_equal(input_shapes)
        return input_shapes[0]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return reduce(np.add, inputs)

    def plan(self, plan: LayerPlan) -> None:
        output = plan.output
        so_far = plan.inputs[0].values
        for term in plan.inputs[1:]:
            plan.forward.append(add(output.values, so_far, term.values, output.n_units))
            so_far = output.values
        for term in plan.inputs:
            plan.backward.append(copy(term.gradient, output.gradient, output.n_units))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Add(name=name)]
