"""Activation functions. To add one, write its two forms and list them in `ACTIVATIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from mlprga.kernels.declarations import Batch, Kernel, Vector, Vectors, kernel, subroutine
from mlprga.kernels.maths import EXP_LIMIT, clipped, exp, normal_cdf_and_density, sigmoid, softplus
from mlprga.kernels.tensors import Tensor, new_vectors
from mlprga.kernels.vectors import absolute, maximum, where
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan

_SELU_ALPHA = 1.6732632423543772  # these two are from Klambauer et al. (2017)
_SELU_SCALE = 1.0507009873554805
_LEAKY_SLOPE = 0.2  # as in keras.activations.leaky_relu

# Of a vector in the compiled engine: the function's values there, and its derivatives.
WithSlope = Callable[[Vector], tuple[Vector, Vector]]


class ActivationFunction(NamedTuple):
    """A function of one number, in NumPy (which may overwrite its argument) and for kernels."""

    keras_name: str
    apply: Callable[[np.ndarray], np.ndarray]
    with_slope: WithSlope


@subroutine
def _tanh(x: Vector) -> tuple[Vector, Vector]:
    value = 2 * sigmoid(2 * x) - 1
    return value, 1 - value * value


@subroutine
def _relu(x: Vector) -> tuple[Vector, Vector]:
    slope = where(x > 0, 1, 0)
    return x * slope, slope


@subroutine
def _logistic(x: Vector) -> tuple[Vector, Vector]:
    value = sigmoid(x)
    return value, value * (1 - value)


@subroutine
def _silu(x: Vector) -> tuple[Vector, Vector]:
    gate = sigmoid(x)
    value = x * gate
    return value, gate + value * (1 - gate)


@subroutine
def _gelu(x: Vector) -> tuple[Vector, Vector]:
    gate, density = normal_cdf_and_density(x)
    return x * gate, gate + x * density


@subroutine
def _elu(x: Vector) -> tuple[Vector, Vector]:
    bend = exp(x)
    return where(x > 0, x, bend - 1), where(x > 0, 1, bend)


@subroutine
def _selu(x: Vector) -> tuple[Vector, Vector]:
    value, slope = _elu(x)
    factor = where(x > 0, _SELU_SCALE, _SELU_SCALE * _SELU_ALPHA)
    return factor * value, factor * slope


@subroutine
def _leaky_relu(x: Vector) -> tuple[Vector, Vector]:
    slope = where(x > 0, 1, _LEAKY_SLOPE)
    return x * slope, slope


@subroutine
def _softplus(x: Vector) -> tuple[Vector, Vector]:
    return softplus(x), sigmoid(x)


@subroutine
def _softsign(x: Vector) -> tuple[Vector, Vector]:
    factor = 1 / (1 + absolute(x))
    return x * factor, factor * factor


@subroutine
def _exponential(x: Vector) -> tuple[Vector, Vector]:
    value = exp(x) * exp(maximum(x - EXP_LIMIT, 0))  # two factors reach twice as far as one
    return value, value


@subroutine
def _mish(x: Vector) -> tuple[Vector, Vector]:
    """x × tanh(softplus(x)), in which the tanh is a ratio of polynomials in exp(x)."""
    power = exp(x)
    odds = power * (1 + 0.5 * power)
    rest = 1 / (1 + odds)
    gate = odds * rest
    return x * gate, gate + x * rest * (1 + gate) * sigmoid(x)


@subroutine
def _relu6(x: Vector) -> tuple[Vector, Vector]:
    return clipped(x, 0, 6), where(x > 0, where(x < 6, 1, 0), 0)


@subroutine
def _hard_sigmoid(x: Vector) -> tuple[Vector, Vector]:
    return clipped(x * (1 / 6) + 0.5, 0, 1), where(absolute(x) < 3, 1 / 6, 0)


@subroutine
def _linear(x: Vector) -> tuple[Vector, float]:
    return x, 1.0


# These two work in float32, as training did. NumPy takes five times as long in float64.
def _numpy_tanh(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.tanh(x, out=x, dtype=np.float32)


def _numpy_logistic(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        odds = np.negative(x, dtype=np.float32)
        np.exp(odds, out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds).astype(x.dtype, copy=False)


def _numpy_elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _numpy_softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(x, 0)


# By scikit-learn's names where it has the function, and otherwise by Keras's.
ACTIVATIONS = {
    "tanh": ActivationFunction("tanh", _numpy_tanh, _tanh),
    "relu": ActivationFunction("relu", lambda x: x.clip(0, np.inf, out=x), _relu),
    "logistic": ActivationFunction("sigmoid", _numpy_logistic, _logistic),
    "silu": ActivationFunction("silu", lambda x: np.multiply(x, _numpy_logistic(x), out=x), _silu),
    "gelu": ActivationFunction("gelu", lambda x: x * ndtr(x), _gelu),
    "elu": ActivationFunction("elu", _numpy_elu, _elu),
    "selu": ActivationFunction("selu", lambda x: _SELU_SCALE * _numpy_elu(x, _SELU_ALPHA), _selu),
    "leaky_relu": ActivationFunction(
        "leaky_relu", lambda x: np.maximum(x, _LEAKY_SLOPE * x), _leaky_relu
    ),
    "linear": ActivationFunction("linear", lambda x: x, _linear),
    "softplus": ActivationFunction("softplus", _numpy_softplus, _softplus),
    "softsign": ActivationFunction("softsign", lambda x: x / (1 + np.abs(x)), _softsign),
    "exponential": ActivationFunction("exponential", np.exp, _exponential),
    "mish": ActivationFunction("mish", lambda x: x * np.tanh(_numpy_softplus(x)), _mish),
    "relu6": ActivationFunction("relu6", lambda x: x.clip(0, 6, out=x), _relu6),
    "hard_sigmoid": ActivationFunction(
        "hard_sigmoid", lambda x: (x / 6 + 0.5).clip(0, 1), _hard_sigmoid
    ),
}


@dataclass(frozen=True)
class Activation(Layer):
    """Applies one of the `ACTIVATIONS` to every unit."""

    kind = "activation"
    keras_classes = ("Activation", "ELU", "Identity")
    keras_settings = ("activation",)
    is_in_place = True

    name: str

    def __post_init__(self) -> None:
        if self.name not in ACTIVATIONS:
            names = ", ".join(ACTIVATIONS)
            raise ValueError(f"There is no activation {self.name!r}. The names are: {names}.")

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        return ACTIVATIONS[self.name].apply(inputs[0])

    def plan(self, plan: LayerPlan) -> None:
        activate = _forward_kernel(ACTIVATIONS[self.name].with_slope)
        slopes = new_vectors(len(plan.output.values))
        plan.forward.append(activate(plan.output, slopes))
        plan.backward.append(multiply_gradient(plan.output, slopes))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        from keras import layers

        return [layers.Activation(ACTIVATIONS[self.name].keras_name, name=name)]

    @classmethod
    def from_keras(cls, layer: Any) -> Layer | None:
        """The setting `activation` is read apart, in the same way for every layer that has it."""
        return cls("elu") if type(layer).__name__ == "ELU" else None


@cache
def _forward_kernel(with_slope: WithSlope) -> Kernel:
    """Make a kernel for one function, so that a user compiles only those that a model has."""

    def activate(batch: Batch, tensor: Tensor, slopes: Vectors) -> None:
        for i in range(batch.n_blocks * tensor.n_units):
            tensor.values[i], slopes[i] = with_slope(tensor.values[i])

    return Kernel(activate, variant=with_slope.__name__)


@kernel
def multiply_gradient(batch: Batch, tensor: Tensor, slopes: Vectors) -> None:
    """The backward pass of any function of one number whose forward pass has kept its slopes."""
    for i in range(batch.n_blocks * tensor.n_units):
        tensor.gradient[i] *= slopes[i]
