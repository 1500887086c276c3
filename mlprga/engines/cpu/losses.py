"""The losses, for the estimators and the tuner alike.

Each kernel returns Σ row weight × a row's loss over a batch, and sets the outputs' gradient. A
row's loss is a sum over its outputs. A loss is written as a function that gives a value and its
derivative, which `each_output` or `along_last_axis` makes into a kernel. Those that only a Keras
model can ask for are in `keras_losses.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlprga.kernels.declarations import Batch, Doubles, Kernel, Vector, Vectors, kernel, subroutine
from mlprga.kernels.maths import clipped, exp, log, sign
from mlprga.kernels.tensors import Tensor
from mlprga.kernels.vectors import absolute, maximum, sum_of_rows, where
from mlprga.networks.layers.softmax import exponentiate


class LossSetting(NamedTuple):
    """The numbers that one loss or another depends on."""

    width: int = 0  # of the outputs' last axis; zero stands for all of a row's units
    epsilon: float = 1e-7  # how near a logarithm's argument or a divisor may come to zero
    delta: float = 1.0  # Huber's
    gamma: float = 2.0  # the focal loss's power
    class_0_weight: float = 1.0  # in the focal loss
    class_1_weight: float = 1.0


class ScaledLoss(NamedTuple):
    """One of the kernels here, with what it is to be multiplied by, and its setting."""

    kernel: Kernel
    scale: float = 1.0
    setting: LossSetting = LossSetting()


class Comparison(NamedTuple):
    """What a loss's kernel is given."""

    outputs: Tensor
    targets: Tensor  # with one unit for each output: classes are one-hot
    row_weights: Tensor  # already divided by the rows of the batch
    scale: float
    setting: LossSetting
    running_total: Doubles  # of each batch's loss × its rows, for the logs


@subroutine
def _recorded(batch: Batch, comparison: Comparison, losses: Vector) -> float:
    """Add up a batch's losses, note them in the running total, and return them."""
    total = sum_of_rows(losses)
    comparison.running_total[0] += total * batch.n_rows
    return total


@subroutine
def _weighted(weight: Vector, values: Vector) -> Vector:
    """The product. It is zero for a row that only fills up a block, even if its loss is NaN."""
    return weight * where(weight != 0, values, 0)


def each_output(
    with_slope: Callable[[Vector, Vector, LossSetting], tuple[Vector, Vector]],
) -> Kernel:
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
                total += _weighted(weight, value)
                outputs.gradient[i] = _weighted(weight, slope)
        return _recorded(batch, comparison, total)

    return Kernel(loss, variant=with_slope.__name__)


def along_last_axis(
    with_slopes: Callable[[Vectors, Vectors, Vectors, int, LossSetting], Vector],
) -> Kernel:
    """Make a kernel of a function that gives one loss for all outputs along the last axis.

    It takes those outputs, their targets, an array to write its derivatives to, and their number.
    """
    subroutine(with_slopes)

    def loss(batch: Batch, comparison: Comparison) -> float:
        outputs = comparison.outputs
        setting = comparison.setting
        width = setting.width if setting.width else outputs.n_units
        total = 0.0
        for block in range(batch.n_blocks):
            weight = comparison.row_weights.values[block] * comparison.scale
            for start in range(block * outputs.n_units, (block + 1) * outputs.n_units, width):
                targets = comparison.targets.values[start:]
                slopes = outputs.gradient[start:]
                value = with_slopes(outputs.values[start:], targets, slopes, width, setting)
                total += _weighted(weight, value)
                for i in range(width):
                    slopes[i] = _weighted(weight, slopes[i])
        return _recorded(batch, comparison, total)

    return Kernel(loss, variant=with_slopes.__name__)


@each_output
def squared_error(output: Vector, target: Vector, setting: LossSetting) -> tuple[Vector, Vector]:
    error = output - target
    return error * error, 2 * error


@each_output
def absolute_error(output: Vector, target: Vector, setting: LossSetting) -> tuple[Vector, Vector]:
    error = output - target
    return absolute(error), sign(error)


@each_output
def huber(output: Vector, target: Vector, setting: LossSetting) -> tuple[Vector, Vector]:
    error = output - target
    slope = clipped(error, -setting.delta, setting.delta)
    return slope * (error - 0.5 * slope), slope


@each_output
def poisson_of_log(output: Vector, target: Vector, setting: LossSetting) -> tuple[Vector, Vector]:
    """Half the Poisson deviance, up to a constant, of an output that is the mean's logarithm."""
    mean = exp(output)
    return mean - target * output, mean - target


def logistic_loss(logit: Vector, target: Vector, setting: LossSetting) -> tuple[Vector, Vector]:
    """The binary cross-entropy of the logit's sigmoid."""
    odds = exp(-absolute(logit))
    value = maximum(logit, 0) - logit * target + log(1 + odds)
    return value, where(logit > 0, 1, odds) / (1 + odds) - target


binary_crossentropy = each_output(logistic_loss)


@along_last_axis
def categorical_crossentropy(
    logits: Vectors, targets: Vectors, slopes: Vectors, width: int, setting: LossSetting
) -> Vector:
    """The cross-entropy of the logits' softmax. The targets sum to one."""
    greatest, denominator = exponentiate(slopes, logits, width)
    value = log(denominator)
    for label in range(width):
        value -= targets[label] * (logits[label] - greatest)
        slopes[label] = slopes[label] / denominator - targets[label]
    return value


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
