"""Dropout of whole channels (Tompson et al., 2015). Recurrent layers use its masks too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Call, Floats, Integers, Vectors, kernel
from mlprga.kernels.maths import draw_below
from mlprga.kernels.tensors import new_vectors
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Unsupported

_N_DRAWS = 2**24  # how finely a rate is followed


@dataclass(frozen=True)
class SpatialDropout(Layer):
    """Dropout with one mask along the last axis, which all of a row's steps or pixels share."""

    kind = "spatial_dropout"
    keras_classes = ("SpatialDropout1D", "SpatialDropout2D")
    keras_settings = ("rate", "seed", "data_format")
    is_in_place = True

    rate: float
    n_axes: int = 1  # before the last

    @property
    def is_random(self) -> bool:
        return True

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return inputs[0]

    def plan(self, plan: LayerPlan) -> None:
        values, gradient, n_units = plan.output
        width = plan.input_shapes[0][-1]
        mask, draw = new_mask(plan, width, self.rate)
        plan.forward.append(draw)
        plan.forward.append(_apply_mask(values, n_units, mask, width))
        plan.backward.append(_apply_mask(gradient, n_units, mask, width))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [
            getattr(layers, self.keras_classes[self.n_axes - 1])(self.rate, seed=seed, name=name)
        ]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer | None:
        name = type(layer).__name__
        if layer.rate == 1:
            raise Unsupported(f"a {name} rate of 1")
        if getattr(layer, "data_format", None) == "channels_first":
            raise Unsupported(f"{name}'s data_format")
        return cls(float(layer.rate), cls.keras_classes.index(name) + 1) if layer.rate else None


def new_mask(plan: LayerPlan, width: int, rate: float) -> tuple[np.ndarray, Call]:
    """Make a mask of `width` factors for each row, and the call that draws it for a batch."""
    mask = new_vectors(plan.n_blocks * width)
    return mask, _draw_mask(mask, width, rate, plan.stream)


@kernel
def _draw_mask(batch: Batch, mask: Floats, width: int, rate: float, stream: Integers) -> None:
    """Outside training, every factor is 1."""
    factor = 1 / (1 - rate)
    for i in range(batch.n_blocks * width * BLOCK):
        if batch.is_training:
            mask[i] = factor * (draw_below(stream, _N_DRAWS) >= rate * _N_DRAWS)
        else:
            mask[i] = 1


@kernel
def _apply_mask(batch: Batch, cells: Vectors, n_units: int, mask: Vectors, width: int) -> None:
    if batch.is_training:
        for block in range(batch.n_blocks):
            for start in range(block * n_units, (block + 1) * n_units, width):
                for unit in range(width):
                    cells[start + unit] *= mask[block * width + unit]
