"""What a layer must say about itself, and what the compiled engine gives it to work with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from mlprga.kernels.declarations import Call
from mlprga.kernels.tensors import Tensor, Weights

Shape = tuple[int, ...]  # of one row: the batch's axis is left out
Arrays = Sequence[np.ndarray]


class Unsupported(ValueError):
    """An engine cannot train something. Each of its `args` names one thing: "the layer Conv2D"."""


@dataclass
class LayerPlan:
    """One layer's buffers in the compiled engine, and the calls that make up its two passes.

    The forward calls set `output.values`. The backward calls read `output.gradient`, and set (not
    add to) the gradient of each input and of each trainable array of `weights`. They may read the
    inputs' values, but not the output's, which the next layer may have overwritten.
    """

    inputs: list[Tensor]
    input_shapes: list[Shape]
    output: Tensor
    weights: list[Weights]
    needs_gradient: bool  # false if no weights come before: the inputs' gradient may be skipped
    n_blocks: int  # in the largest batch, for the size of a buffer of the layer's own
    seed: int
    stream: np.ndarray  # of random numbers, for `maths.draw_below`
    forward: list[Call] = field(default_factory=list)
    backward: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Layer:
    """An operation with its settings. It holds no weights: they are passed in.

    As it stands here, it keeps the shape of its first input and has no weights. Methods import
    Keras only when they need it, since loading a model and predicting must work without.
    """

    kind: ClassVar[str]  # its name in a model file
    keras_classes: ClassVar[tuple[str, ...]] = ()  # those of `keras.layers` that `from_keras` reads
    keras_settings: ClassVar[tuple[str, ...]] = ()  # any other must be at its default
    # Whether it overwrites its one input. It is then given a copy wherever the input is needed
    # again, and in the compiled engine it finds the input in `output`, values and gradient alike.
    is_in_place: ClassVar[bool] = False
    # Whether its backward pass also sets `Weights.squares`.
    has_sparse_gradient: ClassVar[bool] = False

    @property
    def is_random(self) -> bool:
        """Whether it draws random numbers in training."""
        return False

    def n_multiplications(self, input_shapes: Sequence[Shape]) -> int:
        """How many a row's forward pass takes in matrix products, which the work is judged by."""
        return 0

    def n_serial_steps(self, input_shapes: Sequence[Shape]) -> int:
        """How many steps it takes that each wait for the one before, as a recurrent layer's do."""
        return 0

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        """The shape of its output. Raises `Unsupported` for inputs that it cannot take."""
        return input_shapes[0]

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        """The shapes of its trainable weights, in Keras's order."""
        return []

    def statistics_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        """The shapes of the weights that are measured and not trained. They follow the others."""
        return []

    def initialise(self, weights: Arrays) -> None:
        """Set its first weights, in place. They come filled with random numbers from 0 to 1."""

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        """The forward pass in NumPy, outside training. Arrays have a first axis of rows."""
        raise NotImplementedError

    def plan(self, plan: LayerPlan) -> None:
        """Add the calls of its forward and backward pass in the compiled engine to `plan`."""
        raise Unsupported(f"The cpu engine does not know {self.kind!r}. Use engine='keras'.")

    def to_keras(self, name: str, seed: int) -> list[Any]:
        """Stock Keras layers that do the same, one after another. The first takes the weights."""
        raise Unsupported(f"Keras has no layer here for {self}.")

    @classmethod
    def from_keras(cls, layer: Any) -> "Layer | None":
        """Read a built layer of one of the `keras_classes`. None is for one that does nothing."""
        return cls()

    def _require_flat(self, shape: Shape) -> None:
        if len(shape) != 1:
            raise Unsupported(f"{type(self).__name__} on rows of more than one dimension")

    def _require_equal(self, shapes: Sequence[Shape]) -> None:
        if len(shapes) < 2 or len(set(shapes)) > 1:
            raise Unsupported(f"{type(self).__name__} of one input, or of inputs of several shapes")
