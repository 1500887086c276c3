"""The losses that only a Keras model can ask for, each with Keras's clipping and Keras's slopes.

`losses.py` says how a function here becomes a kernel.
"""

import math

from mlprga.engines.cpu.losses import LossSetting, along_last_axis, each_output, logistic_loss
from mlprga.kernels.declarations import Vector, Vectors, subroutine
from mlprga.kernels.maths import clipped, exp, log, sigmoid, sign, softplus
from mlprga.kernels.vectors import absolute, maximum, sqrt, where

ValueAndSlope = tuple[Vector, Vector]

_LOG_OF_2 = math.log(2)
_LEAST_MISS = 1e-12  # keeps the focal loss's logarithm finite


@each_output
def log_cosh(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    error = output - target
    return error + softplus(-2 * error) - _LOG_OF_2, 2 * sigmoid(2 * error) - 1


@each_output
def percentage_error(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    error = output - target
    factor = 100 / maximum(absolute(target), setting.epsilon)
    return factor * absolute(error), factor * sign(error)


@each_output
def squared_log_error(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    shifted = 1 + maximum(setting.epsilon, output)
    error = log(shifted) - log(1 + maximum(setting.epsilon, target))
    return error * error, where(output < setting.epsilon, 0, 2 * error / shifted)


@each_output
def poisson(rate: Vector, count: Vector, setting: LossSetting) -> ValueAndSlope:
    """A negative rate has no loss, but it has a slope, and Keras trains on."""
    shifted = rate + setting.epsilon
    return where(shifted > 0, rate - count * log(shifted), math.nan), 1 - count / shifted


@subroutine
def _hinge(output: Vector, target: Vector) -> ValueAndSlope:
    side = where(target == 0, -1, target)
    shortfall = 1 - side * output
    return maximum(0, shortfall), where(shortfall < 0, 0, -side)


@each_output
def hinge(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    """A target of 0 stands for −1."""
    return _hinge(output, target)


@each_output
def squared_hinge(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    value, slope = _hinge(output, target)
    return value * value, 2 * value * slope


@each_output
def kl_divergence(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    probability = clipped(output, setting.epsilon, 1)
    wanted = clipped(target, setting.epsilon, 1)
    ratio = wanted / probability
    return wanted * log(ratio), where(probability == output, -ratio, 0)


@each_output
def binary_focal_crossentropy(logit: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    """The cross-entropy, times a power of the probability that is given to the wrong class."""
    entropy, entropy_slope = logistic_loss(logit, target, setting)
    of_1 = sigmoid(logit)
    of_0 = sigmoid(-logit)
    miss = maximum(_LEAST_MISS, target * of_0 + (1 - target) * of_1)
    miss_slope = (1 - 2 * target) * of_1 * of_0
    weight = target * setting.class_1_weight + (1 - target) * setting.class_0_weight
    factor = weight * exp((setting.gamma - 1) * log(miss))
    slope = factor * (miss * entropy_slope + setting.gamma * miss_slope * entropy)
    return factor * miss * entropy, slope


@subroutine
def _as_probability(output: Vector, setting: LossSetting) -> Vector:
    """Keep it off 0 and 1. An output that this changes has no slope."""
    return clipped(output, setting.epsilon, 1 - setting.epsilon)


@each_output
def binary_of_probabilities(output: Vector, target: Vector, setting: LossSetting) -> ValueAndSlope:
    """The binary cross-entropy, where there are no logits to take it of."""
    of_1 = _as_probability(output, setting)
    of_0 = 1 - of_1
    value = -target * log(of_1) - (1 - target) * log(of_0)
    return value, where(of_1 == output, (1 - target) / of_0 - target / of_1, 0)


@along_last_axis
def categorical_of_probabilities(
    outputs: Vectors, targets: Vectors, slopes: Vectors, width: int, setting: LossSetting
) -> Vector:
    """The cross-entropy of outputs that are first divided by their sum, and then clipped."""
    total = 0.0
    for label in range(width):
        total += outputs[label]
    value = 0.0
    through_total = 0.0
    for label in range(width):
        share = outputs[label] / total
        probability = _as_probability(share, setting)
        value -= targets[label] * log(probability)
        heeded = where(probability == share, targets[label], 0)
        through_total += heeded
        slopes[label] = -heeded / probability
    for label in range(width):
        slopes[label] = (slopes[label] + through_total) / total
    return value


@along_last_axis
def sparse_of_probabilities(
    outputs: Vectors, targets: Vectors, slopes: Vectors, width: int, setting: LossSetting
) -> Vector:
    """The cross-entropy of outputs that are first clipped, and then divided by their sum."""
    total = 0.0
    for label in range(width):
        total += _as_probability(outputs[label], setting)
    value = log(total)
    for label in range(width):
        probability = _as_probability(outputs[label], setting)
        value -= targets[label] * log(probability)
        slope = 1 / total - targets[label] / probability
        slopes[label] = where(probability == outputs[label], slope, 0)
    return value


@along_last_axis
def categorical_hinge(
    outputs: Vectors, targets: Vectors, slopes: Vectors, width: int, setting: LossSetting
) -> Vector:
    """By how much the right class fails to lead the best other by 1. Ties share the slope."""
    right = 0.0
    rival = (1 - targets[0]) * outputs[0]
    for label in range(width):
        right += targets[label] * outputs[label]
        slopes[label] = (1 - targets[label]) * outputs[label]  # for now, its score as a rival
        rival = maximum(slopes[label], rival)
    n_rivals = 0.0
    for label in range(width):
        n_rivals += where(slopes[label] == rival, 1, 0)
    shortfall = rival - right + 1
    for label in range(width):
        as_rival = where(slopes[label] == rival, (1 - targets[label]) / n_rivals, 0)
        slopes[label] = where(shortfall < 0, 0, as_rival - targets[label])
    return maximum(0, shortfall)


@along_last_axis
def cosine_similarity(
    outputs: Vectors, targets: Vectors, slopes: Vectors, width: int, setting: LossSetting
) -> Vector:
    """Minus the cosine of the angle between the outputs and the targets."""
    output_squares = 0.0
    target_squares = 0.0
    product = 0.0
    for i in range(width):
        output_squares += outputs[i] * outputs[i]
        target_squares += targets[i] * targets[i]
        product += outputs[i] * targets[i]
    length = maximum(setting.epsilon, sqrt(output_squares))
    factor = 1 / (length * maximum(setting.epsilon, sqrt(target_squares)))
    along = where(length > setting.epsilon, product / output_squares, 0)
    for i in range(width):
        slopes[i] = factor * (along * outputs[i] - targets[i])
    return -factor * product
