"""What runs on the device. Each function is compiled once for a shape and a table's size."""

from functools import cache
from typing import Any, NamedTuple

from keras import ops, tree

from mlprga.engines.backend import compiled, result_and_gradient
from mlprga.engines.batched.forward import forward, inputs_of, numbers_of, row_losses
from mlprga.engines.batched.padding import Numbers, Settings, Weights
from mlprga.engines.batched.training_state import NO_ROW, Steps
from mlprga.networks.spec import ADAM_BETA_1, ADAM_EPSILON, LEAST_SQUARED_NORM, Output


class DeviceTable(NamedTuple):
    matrix: Any
    targets: Any
    weights: Any


class Learnt(NamedTuple):
    weights: Weights
    velocity: Weights
    variance: Weights


class Lanes(NamedTuple):
    settings: Settings
    learnt: Learnt


@compiled
def load(lanes: Lanes, lane: Any, settings: Settings, weights: Weights) -> Lanes:
    """Put a member in a lane, with a solver that starts afresh."""

    def put(every: Any, one: Any) -> Any:
        is_its = ops.equal(ops.arange(every.shape[0], dtype="int32"), lane)
        return ops.where(ops.reshape(is_its, (-1,) + (1,) * (len(every.shape) - 1)), one, every)

    zeros = [ops.zeros_like(array) for array in weights]
    return tree.map_structure(put, lanes, Lanes(settings, Learnt(weights, zeros, zeros)))


@compiled
def unload(weights: Weights, lane: Any) -> Weights:
    return [ops.take(array, lane, axis=0)[None] for array in weights]


@cache
def predictor(activations: tuple[str, ...]) -> Any:
    def logits_of(matrix: Any, rows: Any, settings: Settings, weights: Weights) -> Any:
        return forward(inputs_of(matrix, rows, settings), weights, settings, activations)

    return compiled(logits_of)


@cache
def trainer(output: Output, activations: tuple[str, ...]) -> Any:
    def advance(table: DeviceTable, lanes: Lanes, steps: Steps) -> tuple[Learnt, Any]:
        """Take every lane through `steps` (steps × lanes × ...), and give the loss of each."""
        numbers = ops.arange(steps.rates.shape[0], dtype="int32")[:, None]

        def body(i: Any, carried: tuple[Learnt, Any]) -> tuple[Learnt, Any]:
            step = Steps(*(part[i] for part in steps))
            learnt, loss = _step(
                table, Lanes(lanes.settings, carried[0]), step, output, activations
            )
            return learnt, ops.where(ops.equal(numbers, i), loss[:, 0, 0], carried[1])

        return ops.fori_loop(
            0, steps.rates.shape[0], body, (lanes.learnt, ops.zeros_like(steps.rates))
        )

    return compiled(advance)


def _step(
    table: DeviceTable, lanes: Lanes, step: Steps, output: Output, activations: tuple[str, ...]
) -> tuple[Learnt, Any]:
    (settings, learnt), trainee = lanes, numbers_of(lanes.settings)
    rows, is_row = ops.maximum(step.rows, 0), ops.not_equal(step.rows, NO_ROW)[:, None]
    n_rows = ops.maximum(_total(ops.cast(is_row, "float32")), 1.0)
    targets = (
        ops.take(table.targets, rows, axis=0)[:, None] - trainee.target_mean
    ) / trainee.target_spread
    shares = ops.take(table.weights, rows, axis=0)[:, None] / (trainee.mean_weight * n_rows)
    inputs = inputs_of(table.matrix, rows, settings)

    def total_loss(weights: Weights) -> tuple[Any, Any]:
        """Lanes share no weights, so the gradient of their sum is each one's own."""
        logits = forward(inputs, weights, settings, activations, step.dropout_keys)
        losses = _total(
            ops.where(is_row, shares * row_losses(logits, targets, output, trainee.loss), 0.0)
        )
        losses += _penalty(weights[::2], settings, trainee.alpha / n_rows, trainee.sparsity)
        return ops.sum(losses), losses

    losses, gradient = result_and_gradient(total_loss, learnt.weights)
    moved = zip(
        *(_descend(*parts, trainee, step) for parts in zip(gradient, *learnt, strict=True)),
        strict=True,
    )
    new = tree.map_structure(
        lambda a, b: ops.where(is_row[:, :, :1], a, b), Learnt(*map(list, moved)), learnt
    )
    return new, losses


def _total(values: Any) -> Any:
    return ops.sum(values, axis=(1, 2), keepdims=True)


def _penalty(kernels: Weights, settings: Settings, alpha: Any, sparsity: Any) -> Any:
    """The L2 penalty and the group lasso."""
    is_input = settings.pieces[:, 2, :, None] > 0  # an input that only pads the lane has no gain
    lengths = ops.sqrt(ops.sum(ops.square(kernels[0]), axis=2, keepdims=True) + LEAST_SQUARED_NORM)
    squares = sum(_total(ops.square(kernel)) for kernel in kernels)
    return alpha / 2 * squares + sparsity * _total(ops.where(is_input, lengths, 0.0))


def _descend(
    gradient: Any, weights: Any, velocity: Any, variance: Any, trainee: Numbers, step: Steps
) -> tuple[Any, ...]:
    """Adam, or SGD with Nesterov momentum."""
    rate, adam_rate, is_adam = (
        step.rates[:, None, None],
        step.adam_rates[:, None, None],
        trainee.is_adam > 0,
    )
    mean = ADAM_BETA_1 * velocity + (1 - ADAM_BETA_1) * gradient
    velocity = ops.where(is_adam, mean, trainee.momentum * velocity - rate * gradient)
    variance = trainee.beta_2 * variance + (1 - trainee.beta_2) * gradient * gradient
    by_adam = -adam_rate * velocity / (ops.sqrt(variance) + ADAM_EPSILON)
    move = ops.where(is_adam, by_adam, trainee.momentum * velocity - rate * gradient)
    return (1 - rate * trainee.weight_decay) * weights + move, velocity, variance
