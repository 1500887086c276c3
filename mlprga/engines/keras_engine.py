"""The `keras` engine: the definition of what training means, and the slow path."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.optimize import minimize

from mlprga.engines.backend import result_and_gradient
from mlprga.engines.cpu.driver import shuffle
from mlprga.engines.schedule import after_epoch, before_first_epoch, rate_at, schedule_for
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.keras_layers import layers_to_logits
from mlprga.networks.keras_settings import stock_settings
from mlprga.networks.network import Network, check_for_lbfgs
from mlprga.networks.spec import (
    ADAM_BETA_1,
    ADAM_EPSILON,
    LEAST_SQUARED_NORM,
    POISSON,
    RMSPROP_EPSILON,
    RMSPROP_RHO,
    NetworkSpec,
)

Objective = Callable[[Any, Any], Any]  # of a batch's truth (see `_batch`) and its logits


@stock_settings()
def train(
    network: Network, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    """Train `network.weights` in place, and return the iterations run."""
    # There is no output function, since losses are exact only from logits.
    layers = layers_to_logits(network, dropout_seed=seed)
    model = keras.Sequential([keras.Input((network.n_inputs,)), *layers])
    objective = _objective(model, network, spec, len(training_set.rows))
    if spec.solver == "lbfgs":
        check_for_lbfgs(network)
        iterations = _minimise(model, objective, spec, training_set, halt)
    else:
        model.compile(_optimizer(spec), objective, jit_compile=keras.backend.backend() == "jax")
        iterations = _descend(model, spec, training_set, seed, halt)
    network.weights[:] = _flat([*model.trainable_weights, *model.non_trainable_weights])
    return iterations


def _batch(training_set: TrainingSet, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' inputs and their truth: the targets, and then a column of row weights.

    Given as `sample_weight`, those would multiply the penalty too.
    """
    inputs, targets, weights = training_set.examples(rows)
    return inputs, np.column_stack([targets, weights])


def _flat(arrays: list[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _row_losses(targets: Any, logits: Any, network: Network, spec: NetworkSpec) -> Any:
    """Each row's loss. `targets` has a column for each target, or one of class numbers."""
    is_softmax = network.output == "softmax"
    if is_softmax:
        targets = ops.one_hot(ops.cast(targets[:, 0], "int32"), network.widths[-1])
    activation = {"identity": "linear", "multilabel": "sigmoid"}.get(network.output, network.output)
    errors = keras.activations.get(activation)(logits) - targets
    if spec.loss == "squared_error":  # Eq. 11 of the first paper
        return 0.5 * ops.sum(ops.square(errors), axis=1)
    if spec.loss == "absolute_error":
        return ops.sum(ops.abs(errors), axis=1) / (2 if is_softmax else 1)
    if spec.loss == POISSON and network.output == "identity":
        return ops.sum(ops.exp(logits) - targets * logits, axis=1)
    if spec.loss != "log_loss":
        raise ValueError(f"The keras engine does not know the loss {spec.loss!r}.")
    if is_softmax:
        return keras.losses.categorical_crossentropy(targets, logits, from_logits=True)
    # It is summed over the labels, as in `MLPClassifier`.
    return ops.sum(ops.binary_crossentropy(targets, logits, from_logits=True), axis=1)


def _objective(
    model: keras.Sequential, network: Network, spec: NetworkSpec, n_rows: int
) -> Objective:
    """The weighted mean loss of a batch, with the L2 penalty and the group lasso."""
    kernels = [layer.kernel for layer in model.layers if isinstance(layer, keras.layers.Dense)]

    def objective(truth: Any, logits: Any) -> Any:
        losses = truth[:, -1] * _row_losses(truth[:, :-1], logits, network, spec)
        penalty = spec.alpha / 2 * sum(ops.sum(ops.square(kernel)) for kernel in kernels)
        lengths = ops.sqrt(ops.sum(ops.square(kernels[0]), axis=1) + LEAST_SQUARED_NORM)
        group_lasso = spec.sparsity / n_rows**0.5 * ops.sum(lengths)
        return (ops.sum(losses) + penalty) / ops.cast(ops.shape(logits)[0], "float32") + group_lasso

    return objective


def _optimizer(spec: NetworkSpec) -> keras.optimizers.Optimizer:
    """The Keras optimizer for a solver. `_descend` sets its learning rate at each step."""
    shared = {"learning_rate": 0.0, "weight_decay": float(spec.weight_decay) or None}
    if spec.solver == "adam":
        betas = {"beta_1": ADAM_BETA_1, "beta_2": float(spec.beta_2)}
        return keras.optimizers.Adam(epsilon=ADAM_EPSILON, **betas, **shared)
    if spec.solver == "rmsprop":
        return keras.optimizers.RMSprop(rho=RMSPROP_RHO, epsilon=RMSPROP_EPSILON, **shared)
    if spec.solver == "sgd":
        return keras.optimizers.SGD(momentum=float(spec.momentum), nesterov=True, **shared)
    raise ValueError(f"The keras engine does not know the solver {spec.solver!r}.")


def _descend(
    model: keras.Model, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    """Train on mini-batches, the same ones as the cpu engine takes. Return the epochs run."""
    order = training_set.rows.astype(np.int64)
    stream = np.array([seed], np.int64)
    schedule = schedule_for(spec, len(order))
    state = before_first_epoch(schedule)
    epoch = 0
    step = 0
    while not state.is_over:
        epoch += 1
        shuffle(order, stream)
        loss = 0.0
        for rows in np.split(order, range(schedule.batch_size, len(order), schedule.batch_size)):
            if halt:
                return epoch
            step += 1
            model.optimizer.learning_rate = rate_at(schedule, state, step)
            model.reset_metrics()
            batch_loss = float(model.train_on_batch(*_batch(training_set, rows)))
            loss += batch_loss * len(rows) / len(order)
        if not np.isfinite(loss):
            model.set_weights([array * np.nan for array in model.get_weights()])
            return epoch
        state = after_epoch(schedule, state, epoch, loss)
    return epoch


def _minimise(
    model: keras.Model,
    objective: Objective,
    spec: NetworkSpec,
    training_set: TrainingSet,
    halt: Halt,
) -> int:
    """Run SciPy's L-BFGS over the model's gradients, as Keras has none. Return its iterations."""
    inputs, truth = map(ops.convert_to_tensor, _batch(training_set, training_set.rows))
    initial = model.get_weights()
    ends = np.cumsum([array.size for array in initial])[:-1]

    def as_layers(flat: np.ndarray) -> list[np.ndarray]:
        parts = zip(np.split(flat.astype("f4"), ends), initial, strict=True)
        return [part.reshape(like.shape) for part, like in parts]

    def loss_at(weights: list[Any]) -> Any:
        with keras.StatelessScope(list(zip(model.trainable_weights, weights, strict=True))):
            loss = objective(truth, model(inputs))
        return loss, loss

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = result_and_gradient(loss_at, as_layers(flat))
        return float(loss), _flat(gradient).astype(np.float64)

    def stop_if_halted(flat: np.ndarray) -> None:
        if halt:
            raise StopIteration

    result = minimize(
        loss_and_gradient,
        _flat(initial),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": spec.max_iter, "gtol": spec.tol},
        callback=stop_if_halted,
    )
    model.set_weights(as_layers(result.x))
    return result.nit
