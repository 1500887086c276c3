"""Giving each row another shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported


@dataclass(frozen=True)
class Reshape(Layer):
    """Keeps the units in their order. One size of `target_shape` may be -1, as in NumPy."""

    kind = "reshape"
    keras_classes = ("Reshape", "Flatten")
    keras_settings = ("target_shape", "data_format")
    is_in_place = True

    target_shape: Shape

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return np.empty(input_shapes[0], bool).reshape(self.target_shape).shape

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        (values,) = inputs
        return values.reshape(len(values), *self.output_shape([values.shape[1:]]))

    def plan(self, plan: LayerPlan) -> None:
        """There is nothing to do: the engine keeps every tensor flat."""

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Reshape(self.target_shape, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        if getattr(layer, "data_format", None) == "channels_first":
            raise Unsupported("Flatten's data_format")
        return cls(tuple(getattr(layer, "target_shape", (-1,))))
