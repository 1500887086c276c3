"""The optimizers, each step as Keras takes it. To add one, list its `UpdateRule` in `RULES`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.kernels.declarations import Batch, Call, Floats, Kernel, kernel
from mlprga.kernels.maths import flushed
from mlprga.kernels.tensors import Weights

_OFF_DENORMALS = f32(1e-30)  # added to squared gradients


class SGD(NamedTuple):
    """The settings of each optimizer have Keras's names."""

    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0


@kernel
def _sgd_step(batch: Batch, settings: SGD, weights: Weights, velocity: Floats) -> None:
    rate = f32(batch.learning_rate)
    momentum = f32(settings.momentum)
    kept = f32(1 - batch.learning_rate * settings.weight_decay)
    of_velocity = momentum if settings.nesterov else f32(1)
    of_push = f32(1) if settings.nesterov else f32(0)
    for i in range(weights.size):
        push = rate * weights.gradient[i]
        velocity[i] = flushed(momentum * velocity[i] - push)
        moved = kept * weights.values[i] + of_velocity * velocity[i] - of_push * push
        weights.values[i] = flushed(moved)


class Adam(NamedTuple):
    """With a `weight_decay`, it is AdamW."""

    beta_1: float
    beta_2: float
    epsilon: float
    amsgrad: bool = False
    weight_decay: float = 0.0


@kernel
def _adam_step(
    batch: Batch, settings: Adam, weights: Weights, mean: Floats, variance: Floats, greatest: Floats
) -> None:
    beta_1 = f32(settings.beta_1)
    beta_2 = f32(settings.beta_2)
    rest_1 = f32(1 - settings.beta_1)
    rest_2 = f32(1 - settings.beta_2)
    step = float(batch.step)
    rate = f32(
        batch.learning_rate * np.sqrt(1 - settings.beta_2**step) / (1 - settings.beta_1**step)
    )
    kept = f32(1 - batch.learning_rate * settings.weight_decay)
    for i in range(weights.size):
        gradient = flushed(weights.gradient[i])
        square = weights.squares[i] if weights.has_squares else gradient * gradient
        first = flushed(beta_1 * mean[i] + rest_1 * gradient)
        second = beta_2 * variance[i] + rest_2 * (square + _OFF_DENORMALS)
        mean[i] = first
        variance[i] = second
        if settings.amsgrad:
            second = second if second > greatest[i] else greatest[i]
            greatest[i] = second
        move = rate * first / (np.sqrt(second) + f32(settings.epsilon))
        weights.values[i] = flushed(kept * weights.values[i] - move)


class RMSprop(NamedTuple):
    """If it is `centered`, it divides by the gradient's variance and not by its mean square."""

    rho: float
    epsilon: float
    momentum: float = 0.0
    centered: bool = False
    weight_decay: float = 0.0


@kernel
def _rmsprop_step(
    batch: Batch,
    settings: RMSprop,
    weights: Weights,
    velocity: Floats,
    variance: Floats,
    mean: Floats,
) -> None:
    rho = f32(settings.rho)
    rest = f32(1 - settings.rho)
    kept = f32(1 - batch.learning_rate * settings.weight_decay)
    for i in range(weights.size):
        gradient = flushed(weights.gradient[i])
        square = weights.squares[i] if weights.has_squares else gradient * gradient
        second = rho * variance[i] + rest * (square + _OFF_DENORMALS)
        variance[i] = second
        if settings.centered:
            first = flushed(rho * mean[i] + rest * gradient)
            mean[i] = first
            second -= first * first
        push = f32(batch.learning_rate) * gradient / np.sqrt(second + f32(settings.epsilon))
        move = flushed(f32(settings.momentum) * velocity[i] + push)
        velocity[i] = move
        weights.values[i] = flushed(kept * weights.values[i] - move)


class UpdateRule(NamedTuple):
    """An optimizer's kernel, and how it is known in Keras.

    The kernel takes the settings, the weights, and then its *slots*: arrays of state, with a
    number for each weight. `keras_slots` names the private lists in which Keras keeps the same.
    """

    kernel: Kernel
    keras_classes: tuple[str, ...]
    keras_slots: tuple[str, ...]


RULES: dict[Any, UpdateRule] = {
    SGD: UpdateRule(_sgd_step, ("SGD",), ("momentums",)),
    Adam: UpdateRule(
        _adam_step, ("Adam", "AdamW"), ("_momentums", "_velocities", "_velocity_hats")
    ),
    RMSprop: UpdateRule(
        _rmsprop_step, ("RMSprop",), ("_momentums", "_velocities", "_average_gradients")
    ),
}


class Optimizer:
    """An optimizer's state, and the `calls` that take one step.

    `settings` is one of the keys of `RULES`, and `groups` are the trainable weights, in order.
    """

    def __init__(self, settings: Any, groups: Sequence[Weights]) -> None:
        self.rule = RULES[type(settings)]
        n_weights = sum(group.size for group in groups)
        self.slots = np.zeros((len(self.rule.keras_slots), n_weights), f32)
        self.calls: list[Call] = []
        start = 0
        for group in groups:
            self.calls.append(self.rule.kernel(settings, group, *self.slots[:, start:]))
            start += group.size
