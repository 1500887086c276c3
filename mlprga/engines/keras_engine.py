"""The `keras` engine: the definition of what training means, and the slow path."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.optimize import minimize

from mlprga.engines.backend import result_and_gradient
from mlprga.engines.cpu.maths import shuffle
from mlprga.engines.schedule import after_epoch, rate_at, schedule_for
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.keras_layers import layers_to_logits
from mlprga.networks.keras_settings import stock_settings
from mlprga.networks.network import Network, check_for_lbfgs
from mlprga.networks.spec import (
    ADAM_BETA_1,
    ADAM_EPSILON,
    LEAST_SQUARED_NORM,
    RMSPROP_EPSILON,
    RMSPROP_RHO,
    NetworkSpec,
)

Objective = Callable[[Any, Any], Any]


@stock_settings()
def train(
    network: Network, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    """Train `network.weights` in place and return the iterations run."""
    layers = layers_to_logits(
        network, dropout_seed=seed
    )  # no output function: losses are exact only from logits
    model = keras.Sequential([keras.Input((network.n_inputs,)), *layers])
    objective = _objective(model, network, spec, len(training_set.rows))
    if spec.solver == "lbfgs":
        check_for_lbfgs(network)
        iterations = _minimise(
            model, objective, spec, _batch(training_set, training_set.rows), halt
        )
    else:
        model.compile(_optimizer(spec), objective, jit_compile=keras.backend.backend() == "jax")
        iterations = _descend(model, spec, training_set, seed, halt)
    statistics = [weight for layer in layers for weight in layer.non_trainable_weights]
    network.weights[:] = _flat([*model.trainable_weights, *statistics])
    return iterations


def _batch(training_set: TrainingSet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights ride with the targets: Keras's `sample_weight` would multiply the penalty too."""
    inputs, *truth = training_set.examples(rows)
    return inputs, np.column_stack(truth)


def _flat(arrays: list[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _row_losses(targets: Any, logits: Any, network: Network, spec: NetworkSpec) -> Any:
    """`targets` has a column for each target."""
    binary = network.output != "softmax"
    wanted = (
        targets if binary else ops.one_hot(ops.cast(targets[:, 0], "int32"), network.widths[-1])
    )
    activation = {"identity": "linear", "multilabel": "sigmoid"}.get(network.output, network.output)
    errors = keras.activations.get(activation)(logits) - wanted
    if spec.loss == "squared_error":  # Eq. 11
        return 0.5 * ops.sum(ops.square(errors), axis=1)
    if spec.loss == "absolute_error":
        return ops.sum(ops.abs(errors), axis=1) / (1 if binary else 2)
    if binary:  # summed over the labels, as in `MLPClassifier`
        return ops.sum(ops.binary_crossentropy(wanted, logits, from_logits=True), axis=1)
    return keras.losses.categorical_crossentropy(wanted, logits, from_logits=True)


def _objective(
    model: keras.Sequential, network: Network, spec: NetworkSpec, n_rows: int
) -> Objective:
    kernels = [layer.kernel for layer in model.layers if isinstance(layer, keras.layers.Dense)]

    def objective(truth: Any, logits: Any) -> Any:
        losses = truth[:, -1] * _row_losses(truth[:, :-1], logits, network, spec)
        penalty = spec.alpha / 2 * sum(ops.sum(ops.square(kernel)) for kernel in kernels)
        lengths = ops.sqrt(ops.sum(ops.square(kernels[0]), axis=1) + LEAST_SQUARED_NORM)
        group_lasso = spec.sparsity / n_rows**0.5 * ops.sum(lengths)
        return (ops.sum(losses) + penalty) / ops.cast(ops.shape(logits)[0], "float32") + group_lasso

    return objective


def _optimizer(spec: NetworkSpec) -> keras.optimizers.Optimizer:
    """`_descend` sets its learning rate."""
    decay = float(spec.weight_decay) or None
    if spec.solver == "adam":
        return keras.optimizers.Adam(
            0.0, ADAM_BETA_1, float(spec.beta_2), ADAM_EPSILON, weight_decay=decay
        )
    if spec.solver == "rmsprop":
        return keras.optimizers.RMSprop(
            0.0, RMSPROP_RHO, epsilon=RMSPROP_EPSILON, weight_decay=decay
        )
    if spec.solver == "sgd":
        return keras.optimizers.SGD(0.0, float(spec.momentum), nesterov=True, weight_decay=decay)
    raise ValueError(f"The keras engine does not know the solver {spec.solver!r}.")


def _descend(
    model: keras.Model, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    order, stream = training_set.rows.astype(np.int64), np.array([seed], np.uint64)
    (schedule, standing), epoch, step = schedule_for(spec, len(order)), 0, 0
    while not standing.is_over:
        epoch += 1
        shuffle(order, stream)
        loss = 0.0
        for rows in np.split(order, range(schedule.batch_size, len(order), schedule.batch_size)):
            if halt:
                return epoch
            step += 1
            model.optimizer.learning_rate = rate_at(schedule, standing, step)
            model.reset_metrics()
            loss += (
                float(model.train_on_batch(*_batch(training_set, rows))) * len(rows) / len(order)
            )
        if not np.isfinite(loss):
            model.set_weights([array * np.nan for array in model.get_weights()])
            return epoch
        standing = after_epoch(schedule, standing, epoch, loss)
    return epoch


def _minimise(
    model: keras.Model,
    objective: Objective,
    spec: NetworkSpec,
    data: tuple[np.ndarray, np.ndarray],
    halt: Halt,
) -> int:
    """Keras has no L-BFGS, so SciPy's runs over the model's gradients."""
    inputs, truth = map(ops.convert_to_tensor, data)
    initial = model.get_weights()
    spans = list(pairwise(np.cumsum([0, *(array.size for array in initial)])))

    def as_layers(flat: np.ndarray) -> list[np.ndarray]:
        return [
            flat[a:b].reshape(like.shape).astype("f4")
            for (a, b), like in zip(spans, initial, strict=True)
        ]

    def loss_at(weights: list[Any]) -> Any:
        with keras.StatelessScope(list(zip(model.trainable_weights, weights, strict=True))):
            loss = objective(truth, model(inputs)) + sum(
                model.losses
            )  # with the layers' own penalties
        return loss, loss

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = result_and_gradient(loss_at, as_layers(flat))
        return float(loss), _flat(gradient).astype(np.float64)

    def stop_if_halted(flat: np.ndarray) -> None:
        if halt:
            raise StopIteration

    options = {"maxiter": spec.max_iter, "gtol": spec.tol}
    result = minimize(
        loss_and_gradient,
        _flat(initial),
        method="L-BFGS-B",
        jac=True,
        options=options,
        callback=stop_if_halted,
    )
    model.set_weights(as_layers(result.x))
    return result.nit
