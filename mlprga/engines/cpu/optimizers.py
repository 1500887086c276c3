"""SGD, Adam and RMSprop, each step as Keras takes it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.compiling import inlined, piece
from mlprga.engines.cpu.maths import ONE, ZERO, flushed

_OFF_DENORMALS = f32(1e-30)  # added to squared gradients


class KnownSolver(IntEnum):
    SGD = 0
    ADAM = 1
    RMSPROP = 2


class OptimizerSettings(NamedTuple):
    """By Keras's names. Numbers must be floats, or Numba compiles once more."""

    kind: int
    weight_decay: float = 0.0
    momentum: float = 0.0  # Adam's beta_1
    rho: float = 0.0  # Adam's beta_2
    epsilon: float = 0.0
    nesterov: bool = False
    amsgrad: bool = False
    centered: bool = False


class Optimizer(NamedTuple):
    settings: OptimizerSettings
    velocity: np.ndarray
    variance: np.ndarray
    third: np.ndarray  # AMSGrad's greatest variance, or centred RMSprop's mean gradient


def new_optimizer(settings: OptimizerSettings, n_weights: int) -> Optimizer:
    n_third = n_weights if settings.amsgrad or settings.centered else 0
    return Optimizer(
        settings, np.zeros(n_weights, f32), np.zeros(n_weights, f32), np.zeros(n_third, f32)
    )


@inlined
def take_step(
    optimizer: Optimizer, weights: np.ndarray, gradient: np.ndarray, rate: float, step: int
) -> None:
    """Steps count from 1."""
    if optimizer.settings.kind == KnownSolver.ADAM:
        _adam_step(optimizer, weights, gradient, rate, step)
    elif optimizer.settings.kind == KnownSolver.SGD:
        _sgd_step(optimizer, weights, gradient, rate)
    elif optimizer.settings.kind == KnownSolver.RMSPROP:
        _rmsprop_step(optimizer, weights, gradient, rate)


@piece
def _sgd_step(optimizer: Optimizer, weights: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    settings, velocity = optimizer.settings, optimizer.velocity
    momentum, kept = f32(settings.momentum), f32(1 - rate * settings.weight_decay)
    of_velocity, of_push = (momentum, ONE) if settings.nesterov else (ONE, ZERO)
    for i in range(len(weights)):
        push = f32(rate) * gradient[i]
        velocity[i] = flushed(momentum * velocity[i] - push)
        weights[i] = flushed(kept * weights[i] + of_velocity * velocity[i] - of_push * push)


@piece
def _adam_step(
    optimizer: Optimizer, weights: np.ndarray, gradient: np.ndarray, rate: float, step: int
) -> None:
    settings, mean, variance, greatest = (
        optimizer.settings,
        optimizer.velocity,
        optimizer.variance,
        optimizer.third,
    )
    beta_1, beta_2, epsilon = f32(settings.momentum), f32(settings.rho), f32(settings.epsilon)
    rest_1, rest_2 = f32(1 - settings.momentum), f32(1 - settings.rho)
    size = f32(
        rate * np.sqrt(1 - settings.rho ** float(step)) / (1 - settings.momentum ** float(step))
    )
    kept, is_amsgrad = f32(1 - rate * settings.weight_decay), settings.amsgrad
    for i in range(len(weights)):
        g = flushed(gradient[i])
        m = flushed(beta_1 * mean[i] + rest_1 * g)
        v = beta_2 * variance[i] + rest_2 * (g * g + _OFF_DENORMALS)
        mean[i], variance[i] = m, v
        if is_amsgrad:
            greatest[i] = v = v if v > greatest[i] else greatest[i]
        weights[i] = flushed(kept * weights[i] - size * m / (np.sqrt(v) + epsilon))


@piece
def _rmsprop_step(
    optimizer: Optimizer, weights: np.ndarray, gradient: np.ndarray, rate: float
) -> None:
    settings, velocity, variance, mean = (
        optimizer.settings,
        optimizer.velocity,
        optimizer.variance,
        optimizer.third,
    )
    rho, rest, epsilon = f32(settings.rho), f32(1 - settings.rho), f32(settings.epsilon)
    momentum, kept, is_centered = (
        f32(settings.momentum),
        f32(1 - rate * settings.weight_decay),
        settings.centered,
    )
    for i in range(len(weights)):
        g = flushed(gradient[i])
        variance[i] = v = rho * variance[i] + rest * (g * g + _OFF_DENORMALS)
        if is_centered:
            mean[i] = m = flushed(rho * mean[i] + rest * g)
            v -= m * m
        velocity[i] = move = flushed(momentum * velocity[i] + f32(rate) * g / np.sqrt(v + epsilon))
        weights[i] = flushed(kept * weights[i] - move)
