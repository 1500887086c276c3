"""The optimizers, each step as Keras takes it. To add one, list its `UpdateRule` in `RULES`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.kernels.declarations import Batch, Call, Floats, Kernel, kernel, subroutine
from mlprga.kernels.maths import flushed
from mlprga.kernels.tensors import Weights
from mlprga.networks.layers.base import Unsupported

_OFF_DENORMALS = f32(1e-30)  # added to squared gradients
_LEAST_NORMAL = np.finfo(f32).tiny
_NADAM_DECAY = 0.96  # Keras's, by which the momentum rises from half of `beta_1` to all of it


@subroutine
def _kept(batch: Batch, weight_decay: float) -> f32:
    """The share of each weight that its decay leaves in one step."""
    return f32(1 - batch.learning_rate * weight_decay)


@subroutine
def _gradient_and_square(weights: Weights, i: int) -> tuple[f32, f32]:
    gradient = flushed(weights.gradient[i])
    square = weights.squares[i] if weights.has_squares else gradient * gradient
    return gradient, square + _OFF_DENORMALS


class SGD(NamedTuple):
    """The settings of each optimizer have Keras's names."""

    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0


@kernel
def _sgd_step(batch: Batch, settings: SGD, weights: Weights, velocity: Floats) -> None:
    rate = f32(batch.learning_rate)
    momentum = f32(settings.momentum)
    kept = _kept(batch, settings.weight_decay)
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
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient, square = _gradient_and_square(weights, i)
        first = flushed(beta_1 * mean[i] + rest_1 * gradient)
        second = beta_2 * variance[i] + rest_2 * square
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
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient, square = _gradient_and_square(weights, i)
        second = rho * variance[i] + rest * square
        variance[i] = second
        if settings.centered:
            first = flushed(rho * mean[i] + rest * gradient)
            mean[i] = first
            second -= first * first
        push = f32(batch.learning_rate) * gradient / np.sqrt(second + f32(settings.epsilon))
        move = flushed(f32(settings.momentum) * velocity[i] + push)
        velocity[i] = move
        weights.values[i] = flushed(kept * weights.values[i] - move)


class Nadam(NamedTuple):
    """Adam with Nesterov's momentum."""

    beta_1: float
    beta_2: float
    epsilon: float
    weight_decay: float = 0.0


@kernel
def _nadam_step(
    batch: Batch, settings: Nadam, weights: Weights, mean: Floats, variance: Floats, product: Floats
) -> None:
    step = float(batch.step)
    momentum = settings.beta_1 * (1 - 0.5 * _NADAM_DECAY**step)
    next_momentum = settings.beta_1 * (1 - 0.5 * _NADAM_DECAY ** (step + 1))
    product[0] = flushed(f32(product[0] * momentum))  # of every step's momentum so far
    of_mean = f32(batch.learning_rate * next_momentum / (1 - product[0] * next_momentum))
    of_gradient = f32(batch.learning_rate * (1 - momentum) / (1 - product[0]))
    unbiasing = f32(1 / (1 - settings.beta_2**step))
    rest_1 = f32(1 - settings.beta_1)
    rest_2 = f32(1 - settings.beta_2)
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient, square = _gradient_and_square(weights, i)
        first = flushed(f32(settings.beta_1) * mean[i] + rest_1 * gradient)
        second = f32(settings.beta_2) * variance[i] + rest_2 * square
        mean[i] = first
        variance[i] = second
        push = of_mean * first + of_gradient * gradient
        move = push / (np.sqrt(second * unbiasing) + f32(settings.epsilon))
        weights.values[i] = flushed(kept * weights.values[i] - move)


class Adamax(NamedTuple):
    """Adam that divides by the greatest recent gradient, and not by the root mean square."""

    beta_1: float
    beta_2: float
    epsilon: float
    weight_decay: float = 0.0


@kernel
def _adamax_step(
    batch: Batch, settings: Adamax, weights: Weights, mean: Floats, greatest: Floats
) -> None:
    rate = f32(batch.learning_rate / (1 - settings.beta_1 ** float(batch.step)))
    rest = f32(1 - settings.beta_1)
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient = flushed(weights.gradient[i])
        first = flushed(f32(settings.beta_1) * mean[i] + rest * gradient)
        faded = flushed(f32(settings.beta_2) * greatest[i])
        norm = faded if faded > abs(gradient) else abs(gradient)
        mean[i] = first
        greatest[i] = norm
        move = rate * first / (norm + f32(settings.epsilon))
        weights.values[i] = flushed(kept * weights.values[i] - move)


class Adagrad(NamedTuple):
    """It divides by the root of the sum of all squared gradients so far."""

    initial_accumulator_value: float
    epsilon: float
    weight_decay: float = 0.0


@kernel
def _adagrad_step(batch: Batch, settings: Adagrad, weights: Weights, sums: Floats) -> None:
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient, square = _gradient_and_square(weights, i)
        total = sums[i] + square
        sums[i] = total
        move = f32(batch.learning_rate) * gradient / np.sqrt(total + f32(settings.epsilon))
        weights.values[i] = flushed(kept * weights.values[i] - move)


class Adadelta(NamedTuple):
    """It scales a gradient by the size of recent moves, over that of recent gradients."""

    rho: float
    epsilon: float
    weight_decay: float = 0.0


@kernel
def _adadelta_step(
    batch: Batch, settings: Adadelta, weights: Weights, of_gradients: Floats, of_moves: Floats
) -> None:
    rho = f32(settings.rho)
    rest = f32(1 - settings.rho)
    epsilon = f32(settings.epsilon)
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient, square = _gradient_and_square(weights, i)
        second = rho * of_gradients[i] + rest * square
        ratio = (of_moves[i] + epsilon) / (second + epsilon)
        of_gradients[i] = second
        of_moves[i] = rho * of_moves[i] + rest * ratio * square
        move = f32(batch.learning_rate) * np.sqrt(ratio) * gradient
        weights.values[i] = flushed(kept * weights.values[i] - move)


class Lion(NamedTuple):
    """It moves every weight by the learning rate, in the direction of its momentum."""

    beta_1: float
    beta_2: float
    weight_decay: float = 0.0


@kernel
def _lion_step(batch: Batch, settings: Lion, weights: Weights, mean: Floats) -> None:
    rest_1 = f32(1 - settings.beta_1)
    rest_2 = f32(1 - settings.beta_2)
    kept = _kept(batch, settings.weight_decay)
    for i in range(weights.size):
        gradient = flushed(weights.gradient[i])
        direction = np.sign(f32(settings.beta_1) * mean[i] + rest_1 * gradient)
        first = f32(settings.beta_2) * mean[i] + rest_2 * gradient
        # However small a momentum is, it moves its weight. So it is kept as long as Keras keeps it.
        mean[i] = f32(0) if abs(first) < _LEAST_NORMAL else first
        weights.values[i] = flushed(kept * weights.values[i] - f32(batch.learning_rate) * direction)


class UpdateRule(NamedTuple):
    """An optimizer's kernel, and how it is known in Keras.

    The kernel takes the settings, the weights, and then its *slots*: arrays of state, with a
    number for each weight. `keras_slots` names the private lists in which Keras keeps the same.
    """

    kernel: Kernel
    keras_classes: tuple[str, ...]
    keras_slots: tuple[str, ...]
    initial_value: str | None = None  # the setting that the slots start at, if not at zero
    # Keras's name for a single number that starts at one. It is the first of one more slot.
    keras_product: str | None = None
    # False if Keras needs more of an Embedding's lookups than their sum and `Weights.squares`.
    takes_sparse_gradients: bool = True

    def check_sparse_gradients(self) -> None:
        """Raise `Unsupported` if it cannot train an Embedding as Keras does."""
        if not self.takes_sparse_gradients:
            raise Unsupported(f"{self.keras_classes[0]} with an Embedding")


RULES: dict[Any, UpdateRule] = {
    SGD: UpdateRule(_sgd_step, ("SGD",), ("momentums",)),
    Adam: UpdateRule(
        _adam_step, ("Adam", "AdamW"), ("_momentums", "_velocities", "_velocity_hats")
    ),
    RMSprop: UpdateRule(
        _rmsprop_step, ("RMSprop",), ("_momentums", "_velocities", "_average_gradients")
    ),
    Nadam: UpdateRule(
        _nadam_step, ("Nadam",), ("_momentums", "_velocities"), keras_product="_u_product"
    ),
    Adamax: UpdateRule(_adamax_step, ("Adamax",), ("_m", "_u"), takes_sparse_gradients=False),
    Adagrad: UpdateRule(
        _adagrad_step, ("Adagrad",), ("_accumulators",), initial_value="initial_accumulator_value"
    ),
    Adadelta: UpdateRule(
        _adadelta_step, ("Adadelta",), ("_accumulated_grads", "_accumulated_delta_vars")
    ),
    Lion: UpdateRule(_lion_step, ("Lion",), ("_momentums",)),
}


class Optimizer:
    """An optimizer's state, and the `calls` that take one step.

    `settings` is one of the keys of `RULES`, and `groups` are the trainable weights, in order.
    """

    def __init__(self, settings: Any, groups: Sequence[Weights]) -> None:
        self.rule = RULES[type(settings)]
        n_weights = sum(group.size for group in groups)
        first = getattr(settings, self.rule.initial_value) if self.rule.initial_value else 0.0
        first_values = [first] * len(self.rule.keras_slots)
        if self.rule.keras_product:
            first_values.append(1.0)
        self.slots = np.array([np.full(n_weights, value, f32) for value in first_values])
        self.calls: list[Call] = []
        start = 0
        for group in groups:
            if group.has_squares:
                self.rule.check_sparse_gradients()
            self.calls.append(self.rule.kernel(settings, group, *self.slots[:, start:]))
            start += group.size
