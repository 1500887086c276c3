"""The activation functions. An engine that lacks one refuses the network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805  # Klambauer et al. (2017)
LEAKY_SLOPE = 0.2  # as in keras.activations.leaky_relu


class ActivationFunction(NamedTuple):
    keras_name: str
    apply: Callable[[np.ndarray], np.ndarray]


def _elu(sums: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    return np.where(sums > 0, sums, alpha * np.expm1(np.minimum(sums, 0)))


# By scikit-learn's names where it has the function, and otherwise by Keras's.
ACTIVATIONS = {
    "tanh": ActivationFunction("tanh", np.tanh),
    "relu": ActivationFunction("relu", lambda sums: np.maximum(sums, 0)),
    "logistic": ActivationFunction("sigmoid", expit),
    "silu": ActivationFunction("silu", lambda sums: sums * expit(sums)),
    "gelu": ActivationFunction("gelu", lambda sums: sums * ndtr(sums)),
    "elu": ActivationFunction("elu", _elu),
    "selu": ActivationFunction("selu", lambda sums: SELU_SCALE * _elu(sums, SELU_ALPHA)),
    "leaky_relu": ActivationFunction(
        "leaky_relu", lambda sums: np.maximum(sums, LEAKY_SLOPE * sums)
    ),
    "linear": ActivationFunction("linear", lambda sums: sums),
}
