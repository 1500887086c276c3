"""Training as `keras.Model.fit` does it, an epoch at a time, so that callbacks can act between."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlprga.engines.cpu import batches, penalties
from mlprga.engines.cpu.driver import ListedLoop
from mlprga.engines.cpu.optimizers import Optimizer
from mlprga.engines.cpu.planner import GraphPlan
from mlprga.engines.training_set import Halt, widened
from mlprga.kernels.declarations import Call
from mlprga.kernels.tensors import Weights, count_blocks
from mlprga.networks.graph import Graph
from mlprga.tuner.compiled.data import Chunk, Data
from mlprga.tuner.compiled.layers import l1_and_l2
from mlprga.tuner.compiled.losses import OutputLoss
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.optimizers import OptimizerSettings, put_state_back

# Gives the learning rates of some steps, from the number of steps before them and their own.
Rates = Callable[[int, int], np.ndarray]
# Runs a stretch of compiled code, on this thread or on another, and returns its result.
Dispatch = Callable[[Callable[[], float]], float]


class Scored(NamedTuple):
    """What the metrics of one output need, for an epoch's rows in the order of their batches."""

    y: np.ndarray  # in the shape that it was given in
    outputs: np.ndarray  # flat, from before its batch's step; logits for a cross-entropy
    weights: np.ndarray


class EpochResult(NamedTuple):
    """What one pass through some rows gave. After a halt it means nothing."""

    loss: float  # the mean over the rows, with the regularisers' penalties
    losses: list[float]  # of each output, without its `loss_weights` or the penalties
    scored: dict[int, Scored]  # by the number of the output
    batch_sizes: list[int]


class TrainerState(NamedTuple):
    """A copy of all that training changes."""

    weights: np.ndarray
    slots: np.ndarray
    n_steps: int
    stream: np.ndarray  # of the dropouts' random numbers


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
        self.model = model
        self.losses = losses
        self.n_steps = 0
        self._graph = graph
        self._settings = settings
        self._seed = seed
        self._plan(batch_size)

    def make_room(self, batch_size: int) -> None:
        """Plan anew if a batch of this size would not fit. A stream's sizes are not known ahead."""
        if count_blocks(batch_size) > self.plan.n_blocks:
            state = self.state()
            self._plan(batch_size)
            self.go_back_to(state)

    def state(self) -> TrainerState:
        weights = self.model.weights.copy()
        slots = self.optimizer.slots.copy()
        return TrainerState(weights, slots, self.n_steps, self.plan.stream.copy())

    def go_back_to(self, state: TrainerState) -> None:
        self.model.weights[...] = state.weights
        self.optimizer.slots[...] = state.slots
        self.n_steps = int(state.n_steps)
        self.plan.stream[...] = state.stream

    def put_back(self, keras_optimizer: Any, learning_rate: float) -> None:
        """Give the weights to the Keras model, and the optimizer's state to Keras's optimizer."""
        self.model.put_back()
        put_state_back(keras_optimizer, self.optimizer, self.model, self.n_steps, learning_rate)

    def _plan(self, batch_size: int) -> None:
        model = self.model
        graph = self._graph
        settings = self._settings
        for_engine = [loss.for_engine() for loss in self.losses]
        self.plan = GraphPlan(graph, model.weights, for_engine, batch_size, self._seed)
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
    """Passes through rows: for training if given the `rates`, and else for validation.

    `scored_outputs` are the numbers of the outputs that have metrics. Nothing of the others is
    kept, and nothing of the inputs.
    """

    def __init__(
        self,
        trainer: Trainer,
        scored_outputs: Collection[int],
        dispatch: Dispatch,
        rates: Rates | None = None,
    ) -> None:
        self._trainer = trainer
        self._scored_outputs = scored_outputs
        self._dispatch = dispatch
        self._rates = rates
        self._data: Data | None = None
        self._plan: GraphPlan | None = None

    def run(self, chunks: Iterable[Chunk], halt: Halt) -> EpochResult:
        """Run all the batches of these chunks as one epoch."""
        totals = np.zeros(1 + len(self._trainer.losses))
        batch_sizes: list[int] = []
        parts: dict[int, list[Scored]] = {output: [] for output in self._scored_outputs}
        for chunk in chunks:
            totals += self._run_chunk(chunk, halt)
            batch_sizes += chunk.batch_sizes.tolist()
            for output, table in self._outputs.items():
                arrays = (chunk.data.y[output], table, chunk.data.weights)
                parts[output].append(Scored(*(each.take(chunk.rows, axis=0) for each in arrays)))
            if halt:
                break
        loss, *losses = (totals / max(sum(batch_sizes), 1)).tolist()
        scored = {output: _joined(each) for output, each in parts.items() if each}
        return EpochResult(loss, losses, scored, batch_sizes)

    def _run_chunk(self, chunk: Chunk, halt: Halt) -> list[float]:
        """Return the sums over its rows of the whole loss, and of each output's own."""
        trainer = self._trainer
        data, rows, sizes = chunk
        trainer.make_room(int(sizes.max()))
        if data is not self._data or trainer.plan is not self._plan:
            self._list_calls(data)
        comparisons = trainer.plan.comparisons
        for comparison in comparisons:
            comparison.running_total[0] = 0
        rates = self._rates(trainer.n_steps, len(sizes)) if self._rates else np.zeros(len(sizes))
        total = self._dispatch(partial(self._loop.run, rows, sizes, rates, trainer.n_steps, halt))
        if self._rates:
            trainer.n_steps += len(sizes)
        pairs = zip(comparisons, trainer.losses, strict=True)
        return [total, *(comparison.running_total[0] / loss.weight for comparison, loss in pairs)]

    def _list_calls(self, data: Data) -> None:
        """Make the loop that reads its batches from `data`."""
        trainer = self._trainer
        plan = trainer.plan
        calls = [batches.read_row_weights(plan.row_weights, np.ascontiguousarray(data.weights))]
        for tensor, values in zip(plan.inputs, data.x, strict=True):
            table = widened(values.reshape(data.n_rows, -1))
            calls.append(batches.read_inputs(tensor, table, table.shape[1]))
        for tensor, loss, targets in zip(plan.targets, trainer.losses, data.targets, strict=True):
            calls.append(batches.read_targets(tensor, loss.smoothed(targets)))
        calls += plan.forward + plan.loss
        self._outputs: dict[int, np.ndarray] = {}
        for output in self._scored_outputs:
            values, _, n_units = plan.comparisons[output].outputs
            self._outputs[output] = np.zeros((data.n_rows, n_units), "f4")
            calls.append(batches.write_outputs(self._outputs[output], values, n_units))
        is_training = self._rates is not None
        if is_training:
            calls += plan.backward + trainer.penalties + trainer.step
        else:
            calls += trainer.penalties
        self._loop = ListedLoop(calls, is_training)
        self._data = data
        self._plan = plan


def _joined(parts: list[Scored]) -> Scored:
    if len(parts) == 1:
        return parts[0]
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))
