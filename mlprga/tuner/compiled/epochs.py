"""Training as `keras.Model.fit` does it, an epoch at a time, so that callbacks can act between."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu import batches, penalties
from mlprga.engines.cpu.driver import Loop, row_order
from mlprga.engines.cpu.optimizers import Optimizer
from mlprga.engines.cpu.planner import GraphPlan
from mlprga.engines.schedule import Schedule
from mlprga.engines.training_set import Halt, widened
from mlprga.kernels.declarations import Call
from mlprga.kernels.tensors import Weights
from mlprga.networks.graph import Graph
from mlprga.tuner.compiled.data import Data
from mlprga.tuner.compiled.layers import l1_and_l2
from mlprga.tuner.compiled.losses import OutputLoss
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.optimizers import OptimizerSettings


class EpochResult(NamedTuple):
    """What one pass through some rows gave. After a halt it means nothing."""

    loss: float  # the mean over the rows, with the regularisers' penalties
    losses: list[float]  # of each output, without its `loss_weights` or the penalties
    outputs: list[np.ndarray]  # for each row, before its batch's step; logits for a cross-entropy


class Trainer:
    """The engine's plan for one model, with its optimizer. It changes `model.weights` in place.

    `graph` is the model's, up to the tensors that the `losses` are taken of.
    """

    def __init__(
        self,
        model: EngineModel,
        graph: Graph,
        losses: Sequence[OutputLoss],
        settings: OptimizerSettings,
        batch_size: int,
        seed: int,
    ) -> None:
        pairs = zip(losses, graph.outputs, strict=True)
        for_engine = [loss.for_engine(*graph.shapes[output]) for loss, output in pairs]
        self.plan = GraphPlan(graph, model.weights, for_engine, batch_size, seed)
        self.losses = losses
        self.penalties: list[Call] = []
        arrays = []
        for variable, weights in zip(model.variables, self.plan.weight_arrays, strict=True):
            if variable.trainable:
                arrays.append(self._regularised(weights, *l1_and_l2(variable)))
        groups = arrays if any(each.has_squares for each in arrays) else [self.plan.trainable]
        clipping = _clipping(settings, arrays, groups)
        if settings.global_clipnorm:  # which in Keras turns a sparse gradient into a dense one
            groups = [self.plan.trainable]
        self.optimizer = Optimizer(settings.of_rule, groups)
        self.step = clipping + self.optimizer.calls

    def _regularised(self, weights: Weights, l1: float, l2: float) -> Weights:
        """Add an array's penalties. With one, Keras no longer keeps its gradient sparse."""
        if l1:
            self.penalties.append(penalties.l1_penalty(weights, l1))
        if l2:
            self.penalties.append(penalties.l2_penalty(weights, l2, False))
        return weights._replace(has_squares=False) if l1 or l2 else weights


def _clipping(
    settings: OptimizerSettings, arrays: list[Weights], groups: list[Weights]
) -> list[Call]:
    if settings.clipnorm:
        return [
            call for each in arrays for call in penalties.clip_by_norm([each], settings.clipnorm)
        ]
    if settings.global_clipnorm:
        return penalties.clip_by_norm(groups, settings.global_clipnorm)
    if settings.clipvalue:
        return [penalties.clip_by_value(each, settings.clipvalue) for each in groups]
    return []


class Epochs:
    """Passes through one set of rows: for training if given a `seed`, and else for validation."""

    def __init__(
        self,
        trainer: Trainer,
        data: Data,
        batch_size: int,
        seed: int | None = None,
        is_shuffled: bool = False,
    ) -> None:
        plan = trainer.plan
        self._trainer = trainer
        self._outputs = [np.zeros((data.n_rows, each.n_units), "f4") for each in plan.targets]
        self.n_batches = ceil(data.n_rows / batch_size)
        self._schedule = Schedule(0.0, data.n_rows, batch_size, n_steps=self.n_batches)

        calls = [batches.read_row_weights(plan.row_weights, np.ascontiguousarray(data.weights))]
        for tensor, values in zip(plan.inputs, data.x, strict=True):
            table = widened(values.reshape(data.n_rows, -1))
            calls.append(batches.read_inputs(tensor, table, table.shape[1]))
        for tensor, loss, targets in zip(plan.targets, trainer.losses, data.targets, strict=True):
            calls.append(batches.read_targets(tensor, loss.smoothed(targets)))
        calls += plan.forward + plan.loss
        for table, comparison in zip(self._outputs, plan.comparisons, strict=True):
            calls.append(batches.write_outputs(table, comparison.outputs.values, table.shape[1]))
        is_training = seed is not None
        calls += (
            plan.backward + trainer.penalties + trainer.step if is_training else trainer.penalties
        )
        order = row_order(np.arange(data.n_rows), is_shuffled, seed or 0)
        self.loop = Loop(plan.memory, calls, order, is_training)

    def run(self, halt: Halt, learning_rate: float = 0.0) -> EpochResult:
        """Go through the rows once."""
        comparisons = self._trainer.plan.comparisons
        for comparison in comparisons:
            comparison.running_total[0] = 0
        self.loop.run(self._schedule._replace(initial_rate=learning_rate), halt)
        losses = [
            comparison.running_total[0] / loss.weight / self._schedule.n_rows
            for comparison, loss in zip(comparisons, self._trainer.losses, strict=True)
        ]
        return EpochResult(self.loop.loss, losses, self._outputs)
