"""Training as `keras.Model.fit` does it, an epoch at a time, so that callbacks can act in between."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.backprop import backward, forward
from mlprga.engines.cpu.batches import Batch, empty_batch, row_order
from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.dense import penalise_kernel
from mlprga.engines.cpu.keras_losses import KerasLoss, LossKind, keras_loss
from mlprga.engines.cpu.maths import ZERO, dot, fill, shuffle
from mlprga.engines.cpu.optimizers import Optimizer, OptimizerSettings, new_optimizer, take_step
from mlprga.engines.cpu.simd import BLOCK, LANES, gather_tile
from mlprga.engines.cpu.workspace import Workspace, workspace
from mlprga.engines.training_set import Halt, widened
from mlprga.networks.network import Network

# One record for each kernel, bias, gamma and beta: its place among the weights, and its regulariser.
# A dense layer without biases has them all the same, held at zero.
VARIABLE = np.dtype(
    [("start", "i8"), ("stop", "i8"), ("l1", "f8"), ("l2", "f8"), ("is_held", "?")], align=True
)


class Clipping(NamedTuple):
    """Of the gradient, by Keras's names. Zero is none."""

    clipnorm: float = 0.0
    global_clipnorm: float = 0.0
    clipvalue: float = 0.0


class Recipe(NamedTuple):
    """What `compile` and the regularisers settle."""

    loss: KerasLoss
    optimizer: OptimizerSettings
    clipping: Clipping
    variables: np.ndarray


class Rows(NamedTuple):
    """Data as the kernel reads it. It writes the network's answer for each row into `outputs`."""

    matrix: np.ndarray
    targets: np.ndarray  # rows × outputs, or one column of class numbers
    weights: np.ndarray
    outputs: np.ndarray
    order: np.ndarray


class Epochs:
    """Changes `network.weights` in place. Once `halt` is set, what it returns means nothing."""

    def __init__(
        self, network: Network, recipe: Recipe, batch_size: int, seed: int, halt: Halt
    ) -> None:
        self._recipe, self._batch_size, self._halt = recipe, batch_size, halt
        self._net = workspace(network, batch_size, seed)
        batch = empty_batch(network.n_inputs, batch_size)
        self._batch = batch._replace(targets=np.zeros(len(batch.targets) * network.widths[-1], f32))
        self._stream = np.array([seed], np.uint64)
        self.optimizer, self.n_steps = new_optimizer(recipe.optimizer, network.n_trainable), 0

    def rows(self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Rows:
        outputs = np.zeros((len(inputs), self._net.widths[-1]), f32)
        # Copies, since Numba compiles once more for an array that is read-only or not contiguous.
        targets, weights = np.array(targets, f32, order="C"), np.array(weights, f32)
        return Rows(widened(inputs), targets, weights, outputs, row_order(np.arange(len(inputs))))

    def train(self, rows: Rows, rate: float, shuffled: bool) -> float:
        """One epoch. Returns its loss: the mean over the rows, with the regularisers' penalties."""
        if shuffled:
            shuffle(rows.order[: len(rows.matrix)], self._stream)
        loss = self._pass(rows, rate, True)
        self.n_steps += -(-len(rows.matrix) // self._batch_size)
        return loss

    def evaluate(self, rows: Rows) -> float:
        return self._pass(rows, 0.0, False)

    def _pass(self, rows: Rows, rate: float, is_training: bool) -> float:
        return _through_rows(
            self._net, self._recipe, self.optimizer, rows, self._batch, self._batch_size, float(rate), self.n_steps,
            is_training, self._halt.flag,
        )  # fmt: skip


@kernel
def _through_rows(
    net: Workspace, recipe: Recipe, optimizer: Optimizer, rows: Rows, batch: Batch, batch_size: int, rate: float,
    step: int, is_training: bool, halt: np.ndarray,
) -> float:  # fmt: skip
    n_rows, n_outputs, total = len(rows.matrix), net.widths[-1], 0.0
    for start in range(0, n_rows, batch_size):
        if halt[0]:
            break
        size = min(batch_size, n_rows - start)
        order = rows.order[start : start + -(-size // BLOCK) * BLOCK]
        _gather(batch, rows, order, size, recipe.loss)
        forward(net, batch, np.int64(0), size, is_training)
        outputs = net.values[-1][: n_outputs * len(order)]
        for i in range(size):
            for output in range(n_outputs):
                rows.outputs[order[i], output] = outputs[output * len(order) + i]
        loss = keras_loss(
            recipe.loss, outputs, batch.targets, batch.shares[: len(order)], net.saved[-1]
        )
        if is_training:
            backward(net, batch, np.int64(0), size)
        total += (loss + _regularise(net, recipe.variables)) * size
        if is_training:
            step += 1
            _clip(net.gradient, recipe.variables, recipe.clipping)
            take_step(optimizer, net.weights, net.gradient, rate, step)
    return total / n_rows


@piece
def _gather(batch: Batch, rows: Rows, order: np.ndarray, n_rows: int, loss: KerasLoss) -> None:
    """`order` is whole blocks, of which the first `n_rows` count."""
    for first in range(0, len(order), LANES):
        block = batch.inputs[first // BLOCK * batch.block_step :]
        gather_tile((block, first % BLOCK, rows.matrix, rows.matrix.shape[1], order, first))
    n_outputs = rows.outputs.shape[1]
    n_classes = n_outputs if loss.kind == LossKind.CATEGORICAL_CROSSENTROPY else 2
    kept, spread = f32(1 - loss.label_smoothing), f32(loss.label_smoothing / n_classes)
    for i in range(len(order)):
        targets = rows.targets[order[i]]
        batch.shares[i] = rows.weights[order[i]] / f32(n_rows) if i < n_rows else ZERO
        for output in range(n_outputs):
            target = targets[output] if len(targets) == n_outputs else f32(targets[0] == output)
            batch.targets[output * len(order) + i] = target * kept + spread


@piece
def _regularise(net: Workspace, variables: np.ndarray) -> float:
    """Return the penalties, and add their gradient."""
    penalty = 0.0
    for place in range(len(variables)):
        variable = variables[place]
        gradient = net.gradient[variable.start : variable.stop]
        penalty += penalise_kernel(
            net.weights[variable.start : variable.stop], gradient, variable.l1, variable.l2
        )
        if variable.is_held:
            fill(gradient, ZERO)
    return penalty


@piece
def _clip(gradient: np.ndarray, variables: np.ndarray, clipping: Clipping) -> None:
    if clipping.clipnorm:
        for place in range(len(variables)):
            _shorten(gradient[variables[place].start : variables[place].stop], clipping.clipnorm)
    elif clipping.global_clipnorm:
        _shorten(gradient, clipping.global_clipnorm)
    elif clipping.clipvalue:
        most = f32(clipping.clipvalue)
        for i in range(len(gradient)):
            gradient[i] = (
                most if gradient[i] > most else -most if gradient[i] < -most else gradient[i]
            )


@piece
def _shorten(vector: np.ndarray, longest: float) -> None:
    factor = f32(longest / max(np.sqrt(dot(vector, vector)), longest))
    for i in range(len(vector)):
        vector[i] *= factor
