"""Fixed scaling of the units: Keras's `Rescaling`, and a `Normalization` that has been adapted."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import Batch, Floats, Vectors, kernel
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported

Numbers = Any  # one number, or nested lists of them that broadcast against a batch


@dataclass(frozen=True, eq=False)
class Rescaling(Layer):
    """(values − centre) × scale + offset"""

    kind = "rescaling"
    keras_classes = ("Rescaling", "Normalization")
    keras_settings = ("scale", "offset", "axis", "mean", "variance", "trainable")
    is_in_place = True

    centre: Numbers
    scale: Numbers
    offset: Numbers

    __eq__ = object.__eq__  # lists have no hash, so each layer equals only itself
    __hash__ = object.__hash__

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        one_row = (1, *input_shapes[0])
        if np.broadcast_shapes(one_row, *map(np.shape, astuple(self))) != one_row:
            raise Unsupported("a Rescaling that changes the shape")
        return input_shapes[0]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        centre, scale, offset = (np.array(each, np.float32) for each in astuple(self))
        return (inputs[0] - centre) * scale + offset

    def plan(self, plan: LayerPlan) -> None:
        values, gradient, n_units = plan.output
        one_row = (1, *plan.input_shapes[0])
        centre, scale, offset = (np.full(one_row, each, np.float32) for each in astuple(self))
        zeros = np.zeros_like(scale)
        plan.forward.append(_rescale(values, n_units, centre, scale, offset))
        plan.backward.append(_rescale(gradient, n_units, zeros, scale, zeros))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        centring = layers.Rescaling(1.0, np.negative(self.centre).tolist(), name=f"{name}_centre")
        return [centring, layers.Rescaling(self.scale, self.offset, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        import keras

        if isinstance(layer, keras.layers.Normalization):
            spread = np.maximum(np.sqrt(np.array(layer.variance)), keras.config.epsilon())
            return cls(np.array(layer.mean).tolist(), (1 / spread).tolist(), 0.0)
        if np.ndim(layer.scale) and keras.config.image_data_format() != "channels_last":
            raise Unsupported("Rescaling with channels first")
        return cls(0.0, np.array(layer.scale).tolist(), np.array(layer.offset).tolist())


@kernel
def _rescale(
    batch: Batch, cells: Vectors, n_units: int, centre: Floats, scale: Floats, offset: Floats
) -> None:
    for block in range(batch.n_blocks):
        for unit in range(n_units):
            i = block * n_units + unit
            cells[i] = (cells[i] - centre[unit]) * scale[unit] + offset[unit]
