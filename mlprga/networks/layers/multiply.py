"""The product of tensors, unit by unit, as in a gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Call
from mlprga.kernels.elementwise import multiply
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape


@dataclass(frozen=True)
class Multiply(Layer):
    """Multiplies two or more inputs of one shape."""

    kind = "multiply"
    keras_classes = ("Multiply",)

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        self._require_equal(input_shapes)
        return input_shapes[0]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return reduce(np.multiply, inputs)

    def plan(self, plan: LayerPlan) -> None:
        output = plan.output
        factors = [each.values for each in plan.inputs]
        plan.forward += _product(output.values, factors, output.n_units)
        for place, each in enumerate(plan.inputs):
            others = factors[:place] + factors[place + 1 :]
            plan.backward += _product(each.gradient, [output.gradient, *others], output.n_units)

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Multiply(name=name)]


def _product(out: np.ndarray, factors: list[np.ndarray], n_units: int) -> list[Call]:
    """The calls that set `out` to the product of the factors."""
    first, second, *rest = factors
    further = [multiply(out, out, factor, n_units) for factor in rest]
    return [multiply(out, first, second, n_units), *further]
