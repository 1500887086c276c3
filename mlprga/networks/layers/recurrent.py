"""The layer that takes a cell along a sequence: Keras's `LSTM`, `GRU` and `SimpleRNN`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from mlprga.kernels.tensors import Weights
from mlprga.networks.layers.activation import ACTIVATIONS
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape, Unsupported
from mlprga.networks.layers.cell import Cell
from mlprga.networks.layers.gru import GRUCell
from mlprga.networks.layers.lstm import LSTMCell
from mlprga.networks.layers.simple_rnn import SimpleRNNCell
from mlprga.networks.layers.steps import at_every_step, clear, of_sequence
from mlprga.networks.layers.unrolling import Operand, Unrolling

_CELLS = {cell.keras_class: cell for cell in (LSTMCell, GRUCell, SimpleRNNCell)}
_ACTIVATION_NAMES = {function.keras_name: name for name, function in ACTIVATIONS.items()}


@dataclass(frozen=True)
class Recurrent(Layer):
    """Runs a cell over rows of shape (steps, inputs), from states of zeros.

    As in Keras, a row keeps its dropout masks through all the steps. With `recurrent_dropout` each
    gate has masks of its own, for the inputs too, and without it the gates share one.
    """

    kind = "recurrent"
    keras_classes = tuple(_CELLS)
    keras_settings = (
        *("units", "activation", "recurrent_activation", "use_bias", "reset_after"),
        *("return_sequences", "go_backwards", "dropout", "recurrent_dropout", "seed"),
        *("kernel_regularizer", "recurrent_regularizer", "bias_regularizer"),
        # These change nothing once the weights are made, since masks are left to Keras.
        *("unit_forget_bias", "unroll", "zero_output_for_mask"),
    )

    cell: Cell
    use_bias: bool = True
    return_sequences: bool = False
    go_backwards: bool = False
    dropout: float = 0.0
    recurrent_dropout: float = 0.0

    @property
    def is_random(self) -> bool:
        return bool(self.dropout or self.recurrent_dropout)

    def n_multiplications(self, input_shapes: Sequence[Shape]) -> int:
        n_steps, n_inputs = input_shapes[0]
        return n_steps * (n_inputs + self.cell.units) * self.cell.n_gates * self.cell.units

    def n_serial_steps(self, input_shapes: Sequence[Shape]) -> int:
        return input_shapes[0][0]

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        if len(input_shapes[0]) != 2 or not input_shapes[0][0]:
            raise Unsupported(f"{self.cell.keras_class} on rows of shape {input_shapes[0]}")
        n_steps, _ = input_shapes[0]
        return (n_steps, self.cell.units) if self.return_sequences else (self.cell.units,)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        n_columns = self.cell.n_gates * self.cell.units
        kernels: list[Shape] = [(input_shapes[0][-1], n_columns), (self.cell.units, n_columns)]
        return [*kernels, self.cell.bias_shape] if self.use_bias else kernels

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        (sequences,) = inputs
        if not self.use_bias:
            weights = [*weights, np.zeros(self.cell.bias_shape, np.float32)]
        zeros = np.zeros((len(sequences), self.cell.units), sequences.dtype)
        states: Arrays = [zeros] * self.cell.n_states
        steps = sequences.swapaxes(0, 1)
        outputs = []
        for step in steps[::-1] if self.go_backwards else steps:
            states = self.cell.predict(step, states, weights)
            if self.return_sequences:
                outputs.append(states[0])
        return np.stack(outputs, axis=1) if self.return_sequences else states[0]

    def plan(self, plan: LayerPlan) -> None:
        clear_input_gradient(plan)
        self.plan_steps(plan, is_output_reversed=False)

    def plan_steps(self, plan: LayerPlan, is_output_reversed: bool) -> None:
        """As `plan`, but the backward pass adds to the inputs' gradient."""
        n_steps, n_inputs = plan.input_shapes[0]
        units = self.cell.units
        unrolling = Unrolling(plan, units, self.cell.n_gates)
        has_masks_for_each_gate = bool(self.recurrent_dropout)
        hidden = Operand(
            values=at_every_step(unrolling.hidden.values, units),
            gradient=at_every_step(unrolling.hidden.gradient, units),
            width=units,
            weights=plan.weights[1],
            masks=unrolling.new_masks(units, self.recurrent_dropout, has_masks_for_each_gate),
        )
        order = (n_steps, n_inputs, self.go_backwards)
        inputs = Operand(
            values=of_sequence(plan.inputs[0].values, *order),
            gradient=of_sequence(plan.inputs[0].gradient, *order) if plan.needs_gradient else None,
            width=n_inputs,
            weights=plan.weights[0],
            masks=unrolling.new_masks(n_inputs, self.dropout, has_masks_for_each_gate),
        )
        self.cell.plan(unrolling, hidden, inputs, self._rows_of_biases(plan))

        if self.return_sequences:
            values = of_sequence(plan.output.values, n_steps, units, is_output_reversed)
            gradient = of_sequence(plan.output.gradient, n_steps, units, is_output_reversed)
            output_steps = range(n_steps)
        else:
            values = at_every_step(plan.output.values, units)
            gradient = at_every_step(plan.output.gradient, units)
            output_steps = range(n_steps - 1, n_steps)
        unrolling.repeat(values, gradient, output_steps)

    def _rows_of_biases(self, plan: LayerPlan) -> list[Weights]:
        if not self.use_bias:
            return []
        biases = plan.weights[2]
        width = self.cell.bias_shape[-1]
        starts = range(0, biases.size, width)
        return [Weights(biases.values[start:], biases.gradient[start:], width) for start in starts]

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        settings = asdict(self)
        settings |= settings.pop("cell")
        for setting in settings.keys() & {"activation", "recurrent_activation"}:
            settings[setting] = ACTIVATIONS[settings[setting]].keras_name
        # Keras's own initialisers would draw their seeds from the user's global random state.
        settings |= {"kernel_initializer": "zeros", "recurrent_initializer": "zeros"}
        return [getattr(layers, self.cell.keras_class)(**settings, seed=seed, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> "Recurrent":
        name = type(layer).__name__
        if getattr(layer, "use_cudnn", None) is True:
            raise Unsupported(f"{name}'s use_cudnn")
        dropout = float(layer.dropout)
        recurrent_dropout = float(layer.recurrent_dropout)
        if 1 in (dropout, recurrent_dropout):
            raise Unsupported(f"{name}'s dropout rate of 1")
        usual = 1 if recurrent_dropout else 2  # the first has masks for each gate
        if (dropout or recurrent_dropout) and getattr(layer.cell, "implementation", usual) != usual:
            raise Unsupported(f"{name}'s implementation")
        settings = {each.name: getattr(layer.cell, each.name) for each in fields(_CELLS[name])}
        for setting in settings.keys() & {"activation", "recurrent_activation"}:
            settings[setting] = _ACTIVATION_NAMES[settings[setting].__name__]
        settings["units"] = int(layer.units)
        return cls(
            cell=_CELLS[name](**settings),
            use_bias=bool(layer.use_bias),
            return_sequences=bool(layer.return_sequences),
            go_backwards=bool(layer.go_backwards),
            dropout=dropout,
            recurrent_dropout=recurrent_dropout,
        )


def clear_input_gradient(plan: LayerPlan) -> None:
    """Add the call that zeroes the inputs' gradient, for later calls to add to."""
    if plan.needs_gradient:
        plan.backward.append(clear(plan.inputs[0].gradient, plan.inputs[0].n_units))
