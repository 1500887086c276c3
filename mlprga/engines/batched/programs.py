"""What runs on the device. Each function is compiled once for a shape and a table's size."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from keras import ops, tree

from mlprga.engines.backend import compiled, result_and_gradient
from mlprga.engines.batched.forward import forward, row_losses, scaled_inputs
from mlprga.engines.batched.padding import LaneScalars, LaneSettings, LaneWeights
from mlprga.engines.batched.supported import code_of
from mlprga.engines.batched.training_state import NO_ROW, StepInputs
from mlprga.networks.spec import ADAM_BETA_1, ADAM_EPSILON, LEAST_SQUARED_NORM, Output


class DeviceTable(NamedTuple):
    """The unscaled inputs, the target and the weight of every row, as tensors."""

    matrix: Any
    targets: Any
    weights: Any


class LaneVariables(NamedTuple):
    """What a step changes: the weights, and the solver's two running means for each."""

    weights: LaneWeights
    velocity: LaneWeights
    variance: LaneWeights


class Lanes(NamedTuple):
    """All that a group of networks keeps on the device."""

    settings: LaneSettings
    variables: LaneVariables


@compiled
def load(lanes: Lanes, lane: Any, settings: LaneSettings, weights: LaneWeights) -> Lanes:
    """Return the lanes with a new network in one of them, whose solver starts afresh."""

    def put(of_all: Any, of_one: Any) -> Any:
        is_its = ops.equal(ops.arange(of_all.shape[0], dtype="int32"), lane)
        shape = (-1,) + (1,) * (len(of_all.shape) - 1)
        return ops.where(ops.reshape(is_its, shape), of_one, of_all)

    zeros = [ops.zeros_like(array) for array in weights]
    return tree.map_structure(put, lanes, Lanes(settings, LaneVariables(weights, zeros, zeros)))


@compiled
def unload(weights: LaneWeights, lane: Any) -> LaneWeights:
    """Return the weights of one lane."""
    return [ops.take(array, lane, axis=0)[None] for array in weights]


@cache
def predictor(activations: tuple[str, ...]) -> Callable[..., Any]:
    """Return a compiled function that gives the logits for some rows of the table."""

    @compiled
    def logits_of(matrix: Any, rows: Any, settings: LaneSettings, weights: LaneWeights) -> Any:
        return forward(scaled_inputs(matrix, rows, settings), weights, settings, activations)

    return logits_of


@cache
def trainer(output: Output, activations: tuple[str, ...]) -> Callable[..., Any]:
    """Return a compiled function that takes every lane through some steps of training.

    Its `steps` are steps × lanes × ..., and it returns the new variables and each step's losses.
    """

    @compiled
    def advance(table: DeviceTable, lanes: Lanes, steps: StepInputs) -> tuple[LaneVariables, Any]:
        n_steps = steps.rates.shape[0]
        numbers = ops.arange(n_steps, dtype="int32")[:, None]

        def body(i: Any, carried: tuple[LaneVariables, Any]) -> tuple[LaneVariables, Any]:
            variables, losses = carried
            step = StepInputs._make(part[i] for part in steps)
            variables, loss = _step(
                table, Lanes(lanes.settings, variables), step, output, activations
            )
            return variables, ops.where(ops.equal(numbers, i), loss[:, 0, 0], losses)

        return ops.fori_loop(0, n_steps, body, (lanes.variables, ops.zeros_like(steps.rates)))

    return advance


def _step(
    table: DeviceTable, lanes: Lanes, step: StepInputs, output: Output, activations: tuple[str, ...]
) -> tuple[LaneVariables, Any]:
    """Return the variables after one mini-batch, and each lane's loss on it."""
    settings, variables = lanes
    scalars = settings.scalars
    rows = ops.maximum(step.rows, 0)
    is_row = ops.not_equal(step.rows, NO_ROW)[:, None]
    n_rows = ops.maximum(_total(ops.cast(is_row, "float32")), 1.0)
    targets = ops.take(table.targets, rows, axis=0)[:, None] - scalars.target_mean
    targets /= scalars.target_spread
    row_weights = ops.take(table.weights, rows, axis=0)[:, None] / (
        scalars.mean_row_weight * n_rows
    )
    inputs = scaled_inputs(table.matrix, rows, settings)

    def total_loss(weights: LaneWeights) -> tuple[Any, Any]:
        """Lanes have no weights in common, so the gradient of their sum is each one's own."""
        logits = forward(inputs, weights, settings, activations, step.dropout_keys)
        weighted = row_weights * row_losses(logits, targets, output, scalars.loss)
        losses = _total(ops.where(is_row, weighted, 0.0))
        losses += _penalty(weights[2::2], settings, scalars.alpha / n_rows, scalars.sparsity)
        return ops.sum(losses), losses

    losses, gradient = result_and_gradient(total_loss, variables.weights)
    by_array = [
        _descend(*arrays, scalars, step) for arrays in zip(gradient, *variables, strict=True)
    ]
    moved = LaneVariables._make(map(list, zip(*by_array, strict=True)))
    has_rows = is_row[:, :, :1]  # a lane without any stays as it was
    return tree.map_structure(
        lambda new, old: ops.where(has_rows, new, old), moved, variables
    ), losses


def _total(values: Any) -> Any:
    """Return each lane's sum, as lanes × 1 × 1."""
    return ops.sum(values, axis=(1, 2), keepdims=True)


def _penalty(kernels: LaneWeights, settings: LaneSettings, alpha: Any, sparsity: Any) -> Any:
    """Return each lane's L2 penalty on all kernels, plus its group lasso on the first."""
    positions = ops.arange(kernels[0].shape[1], dtype="float32")[:, None]
    is_input = positions < settings.scalars.n_first_inputs  # the others only pad the lane
    lengths = ops.sqrt(ops.sum(ops.square(kernels[0]), axis=2, keepdims=True) + LEAST_SQUARED_NORM)
    squares = sum(_total(ops.square(kernel)) for kernel in kernels)
    return alpha / 2 * squares + sparsity * _total(ops.where(is_input, lengths, 0.0))


def _descend(
    gradient: Any,
    weights: Any,
    velocity: Any,
    variance: Any,
    scalars: LaneScalars,
    step: StepInputs,
) -> tuple[Any, Any, Any]:
    """Return one array's new weights, velocity and variance, by Adam or by Nesterov's SGD."""
    rate = step.rates[:, None, None]
    is_adam = ops.equal(scalars.solver, code_of("solver", "adam"))
    mean = ADAM_BETA_1 * velocity + (1 - ADAM_BETA_1) * gradient
    velocity = ops.where(is_adam, mean, scalars.momentum * velocity - rate * gradient)
    variance = scalars.beta_2 * variance + (1 - scalars.beta_2) * gradient * gradient
    by_adam = -step.adam_rates[:, None, None] * velocity / (ops.sqrt(variance) + ADAM_EPSILON)
    move = ops.where(is_adam, by_adam, scalars.momentum * velocity - rate * gradient)
    return (1 - rate * scalars.weight_decay) * weights + move, velocity, variance
