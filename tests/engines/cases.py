"""What every engine is held to Keras on."""

from dataclasses import replace

import numpy as np

from mlprga.engines.training_set import Examples
from mlprga.networks.spec import NetworkSpec

SMALL = NetworkSpec((7, 5), alpha=0.3, learning_rate_init=0.02, batch_size=20)
MODERN = {"learning_rate": "cosine", "weight_decay": 0.5, "sparsity": 0.2}
CASES = {
    "adam": (replace(SMALL, activation="relu"), 3),
    "adam-binary-squared": (replace(SMALL, activation="tanh", loss="squared_error", beta_2=0.9), 2),
    "adam-absolute": (replace(SMALL, activation="tanh", loss="absolute_error"), 3),
    "modern": (replace(SMALL, activation="silu", init="he", beta_2=0.95, **MODERN), 3),
    "modern-sgd-regression": (replace(SMALL, solver="sgd", loss="squared_error", **MODERN), 0),
    "sgd-constant": (replace(SMALL, solver="sgd", activation="logistic", init="uniform01"), 2),
    "sgd-invscaling": (
        replace(SMALL, solver="sgd", learning_rate="invscaling", loss="squared_error"),
        4,
    ),
    "sgd-adaptive": (
        replace(SMALL, solver="sgd", learning_rate="adaptive", tol=9, n_iter_no_change=1),
        3,
    ),
    **{
        f"adam-{name}": (replace(SMALL, activation=name), 3)
        for name in ("gelu", "elu", "selu", "leaky_relu", "linear")
    },
    "rmsprop": (
        replace(
            SMALL, solver="rmsprop", activation="tanh", learning_rate_init=0.003, weight_decay=0.5
        ),
        2,
    ),
    "lbfgs": (replace(SMALL, solver="lbfgs", activation="tanh"), 3),
    "lbfgs-binary": (replace(SMALL, solver="lbfgs", activation="logistic"), 2),
    "lbfgs-squared": (replace(SMALL, solver="lbfgs", activation="relu", loss="squared_error"), 3),
}
# The batched engine leaves these to the cpu engine.
POISSON_CASES = {"adam-poisson": (replace(SMALL, activation="tanh", loss="poisson", **MODERN), 0)}
STOPPING = {"solver": "sgd", "tol": 9, "n_iter_no_change": 2}


def examples(n_rows, n_inputs, n_classes):
    random = np.random.default_rng(1)
    inputs = random.normal(size=(n_rows, n_inputs))
    scores = inputs @ random.normal(size=(n_inputs, n_classes or 1)) + random.normal(
        size=(n_rows, n_classes or 1)
    )
    targets = scores.argmax(axis=1) if n_classes else scores[:, 0]
    weights = random.uniform(0.5, 1.5, n_rows)
    return Examples(*(array.astype("f4") for array in (inputs, targets, weights / weights.mean())))
