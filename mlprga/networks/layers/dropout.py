"""Dropout.

A draw for each cell at each step would cost more than a dense layer. So one long mask is drawn at
the start, and each step reads it from a new, random offset.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlprga.kernels.declarations import BLOCK, Batch, Floats, Integers, Vectors, kernel
from mlprga.kernels.maths import draw_below
from mlprga.kernels.vectors import load
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Unsupported

_N_OFFSETS = 2**14


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes a share `rate` of the values, and scales the rest up to keep the mean."""

    kind = "dropout"
    keras_classes = ("Dropout",)
    keras_settings = ("rate", "seed")
    is_in_place = True

    rate: float

    @property
    def is_random(self) -> bool:
        return True

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return inputs[0]

    def plan(self, plan: LayerPlan) -> None:
        values, gradient, n_units = plan.output
        n_cells = plan.n_blocks * (n_units + 1) * BLOCK + _N_OFFSETS
        draws = np.random.default_rng([plan.seed, 1]).random(n_cells, np.float32)
        mask = (draws >= self.rate) * np.float32(1 / (1 - self.rate))
        offset = np.zeros(1, np.int64)
        plan.forward.append(_draw_offset(offset, plan.stream))
        plan.forward.append(_apply_mask(values, n_units, mask, offset))
        plan.backward.append(_apply_mask(gradient, n_units, mask, offset))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Dropout(self.rate, seed=seed, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer | None:
        if layer.rate == 1:
            raise Unsupported("a Dropout rate of 1")
        return cls(float(layer.rate)) if layer.rate else None


@kernel
def _draw_offset(batch: Batch, offset: Integers, stream: Integers) -> None:
    if batch.is_training:
        offset[0] = draw_below(stream, _N_OFFSETS)


@kernel
def _apply_mask(batch: Batch, cells: Vectors, n_units: int, mask: Floats, offset: Integers) -> None:
    if batch.is_training:
        for block in range(batch.n_blocks):
            # Any step from `n_units` up would do, but every seeded result depends on this one.
            factors = mask[offset[0] + block * (n_units + 1) * BLOCK :]
            for unit in range(n_units):
                cells[block * n_units + unit] *= load(factors, unit * BLOCK)
