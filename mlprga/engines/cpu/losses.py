"""The losses, for the estimators and the tuner alike.

Each kernel returns Σ row weight × a row's loss over a batch, and sets the outputs' gradient. A
row's loss is a sum over its outputs. A loss that treats each output alone is a function of two
vectors and a setting, which `_each_output` makes into a kernel.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlprga.kernels.declarations import Batch, Doubles, Kernel, Vector, kernel, subroutine
from mlprga.kernels.maths import exp, log
from mlprga.kernels.tensors import Tensor
from mlprga.kernels.vectors import absolute, maximum, minimum, sum_of_rows, where
from mlprga.networks.layers.softmax import exponentiate


class ScaledLoss(NamedTuple):
    """One of the kernels here, with what it is to be multiplied by, and its setting if any."""

    kernel: Kernel
    scale: float = 1.0
    setting: float = 0.0


class Comparison(NamedTuple):
    """What a loss's kernel is given."""

    outputs: Tensor
    targets: Tensor  # with one unit for each output: classes are one-hot
    row_weights: Tensor  # already divided by the rows of the batch
    scale: float
    setting: float
    running_total: Doubles  # of each batch's loss × its rows, for the logs


@subroutine
def _recorded(batch: Batch, comparison: Comparison, losses: Vector) -> float:
    """Add up a batch's losses, note them in the running total, and return them."""
    total = sum_of_rows(losses)
    comparison.running_total[0] += total * batch.n_rows
    return total


def _each_output(with_slope: Callable[[Vector, Vector, float], tuple[Vector, Vector]]) -> Kernel:
    """Make a kernel of a function that gives one output's loss and its derivative."""
    subroutine(with_slope)

    def loss(batch: Batch, comparison: Comparison) -> float:
        outputs = comparison.outputs
        total = 0.0
        for block in range(batch.n_blocks):
            weight = comparison.row_weights.values[block] * comparison.scale
            for i in range(block * outputs.n_units, (block + 1) * outputs.n_units):
                target = comparison.targets.values[i]
                value, slope = with_slope(outputs.values[i], target, comparison.setting)
                total += weight * value
                outputs.gradient[i] = weight * slope
        return _recorded(batch, comparison, total)

    return Kernel(loss, variant=with_slope.__name__)


@_each_output
def squared_error(output: Vector, target: Vector, setting: float) -> tuple[Vector, Vector]:
    error = output - target
    return error * error, 2 * error


@_each_output
def absolute_error(output: Vector, target: Vector, setting: float) -> tuple[Vector, Vector]:
    error = output - target
    return absolute(error), where(error > 0, 1, 0) - where(error < 0, 1, 0)


@_each_output
def huber(output: Vector, target: Vector, delta: float) -> tuple[Vector, Vector]:
    error = output - target
    slope = minimum(delta, maximum(-delta, error))
    return slope * (error - 0.5 * slope), slope


@_each_output
def binary_crossentropy(logit: Vector, target: Vector, setting: float) -> tuple[Vector, Vector]:
    odds = exp(-absolute(logit))
    value = maximum(logit, 0) - logit * target + log(1 + odds)
    return value, where(logit > 0, 1, odds) / (1 + odds) - target


@kernel
def categorical_crossentropy(batch: Batch, comparison: Comparison) -> float:
    """The cross-entropy of the logits' softmax. Each row's targets sum to one."""
    n_classes = comparison.outputs.n_units
    total = 0.0
    for block in range(batch.n_blocks):
        weight = comparison.row_weights.values[block] * comparison.scale
        logits = comparison.outputs.values[block * n_classes :]
        gradient = comparison.outputs.gradient[block * n_classes :]
        targets = comparison.targets.values[block * n_classes :]
        greatest, denominator = exponentiate(gradient, logits, n_classes)
        value = log(denominator)
        for label in range(n_classes):
            value -= targets[label] * (logits[label] - greatest)
            gradient[label] = weight * (gradient[label] / denominator - targets[label])
        total += weight * value
    return _recorded(batch, comparison, total)


@kernel
def zero_one(batch: Batch, comparison: Comparison) -> float:
    """One for each row whose likeliest class is wrong. It has no gradient, and only scores."""
    n_outputs = comparison.outputs.n_units
    total = 0.0
    for block in range(batch.n_blocks):
        logits = comparison.outputs.values[block * n_outputs :]
        targets = comparison.targets.values[block * n_outputs :]
        greatest = logits[0]
        is_right = targets[0] if n_outputs > 1 else where(greatest > 0, targets[0], 1 - targets[0])
        for label in range(1, n_outputs):
            is_right = where(logits[label] > greatest, targets[label], is_right)
            greatest = maximum(logits[label], greatest)
        total += comparison.row_weights.values[block] * (1 - is_right)
    return _recorded(batch, comparison, total)
