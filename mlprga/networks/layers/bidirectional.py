"""Two recurrent layers that read a sequence from its two ends (Schuster and Paliwal, 1997)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from mlprga.kernels.tensors import new_tensor
from mlprga.networks.layers.add import Add
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported
from mlprga.networks.layers.concatenate import Concatenate
from mlprga.networks.layers.multiply import Multiply
from mlprga.networks.layers.recurrent import Recurrent, clear_input_gradient
from mlprga.networks.layers.rescaling import Rescaling

_MERGES = {"concat": Concatenate(), "sum": Add(), "ave": Add(), "mul": Multiply()}
_HALVING = Rescaling(centre=0.0, scale=0.5, offset=0.0)


@dataclass(frozen=True)
class Bidirectional(Layer):
    """Merges the outputs of two layers. A sequence from the second is first put back in order."""

    kind = "bidirectional"
    keras_classes = ("Bidirectional",)
    keras_settings = ("layer", "backward_layer", "merge_mode")

    forward_layer: Recurrent
    backward_layer: Recurrent
    merge_mode: str = "concat"

    @property
    def is_random(self) -> bool:
        return any(layer.is_random for layer in self._both)

    def n_multiplications(self, input_shapes: Sequence[Shape]) -> int:
        return sum(layer.n_multiplications(input_shapes) for layer in self._both)

    def n_serial_steps(self, input_shapes: Sequence[Shape]) -> int:
        return sum(layer.n_serial_steps(input_shapes) for layer in self._both)

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        shapes = [layer.output_shape(input_shapes) for layer in self._both]
        return _MERGES[self.merge_mode].output_shape(shapes)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [shape for layer in self._both for shape in layer.trainable_shapes(input_shapes)]

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        n_arrays = len(self.forward_layer.trainable_shapes([inputs[0].shape[1:]]))
        first = self.forward_layer.predict(inputs, weights[:n_arrays])
        second = self.backward_layer.predict(inputs, weights[n_arrays:])
        if self.backward_layer.return_sequences:
            second = second[:, ::-1]
        merged = _MERGES[self.merge_mode].predict([first, second], [])
        return _HALVING.predict([merged], []) if self.merge_mode == "ave" else merged

    def plan(self, plan: LayerPlan) -> None:
        """Each part has a plan of its own. Backward, the parts run in reverse."""
        shapes = [layer.output_shape(plan.input_shapes) for layer in self._both]
        outputs = [new_tensor(plan.n_blocks, prod(shape)) for shape in shapes]
        n_arrays = len(self.forward_layer.trainable_shapes(plan.input_shapes))
        first = replace(plan, output=outputs[0], weights=plan.weights[:n_arrays], backward=[])
        second = replace(plan, output=outputs[1], weights=plan.weights[n_arrays:], backward=[])
        merging = replace(plan, inputs=outputs, input_shapes=shapes, backward=[])
        halving = replace(merging, backward=[])
        # They all append to the one list `plan.forward`.
        self.forward_layer.plan_steps(first, is_output_reversed=False)
        self.backward_layer.plan_steps(second, is_output_reversed=True)
        _MERGES[self.merge_mode].plan(merging)
        if self.merge_mode == "ave":
            _HALVING.plan(halving)
        clear_input_gradient(plan)
        for part in (halving, merging, second, first):
            plan.backward += part.backward

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        (first,) = self.forward_layer.to_keras(f"forward_{name}", seed)
        (second,) = self.backward_layer.to_keras(f"backward_{name}", seed + 1)
        return [layers.Bidirectional(first, self.merge_mode, backward_layer=second, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer:
        if layer.merge_mode not in _MERGES:
            raise Unsupported(f"Bidirectional's merge_mode {layer.merge_mode}")
        first = Recurrent.from_keras(layer.forward_layer)
        second = Recurrent.from_keras(layer.backward_layer)
        return cls(first, second, layer.merge_mode)

    @property
    def _both(self) -> tuple[Recurrent, Recurrent]:
        return self.forward_layer, self.backward_layer
