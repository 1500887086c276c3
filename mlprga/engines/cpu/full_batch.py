"""All the training rows as one batch, which L-BFGS and evolved weights go through many times."""

from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.batches import read_training_set
from mlprga.engines.cpu.driver import ListedLoop
from mlprga.engines.cpu.planner import GraphPlan, input_tensor
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.kernels.calls import CallTable, address, assign, run_all
from mlprga.kernels.declarations import BLOCK, Batch, Call, Floats, Integers, Vectors, kernel
from mlprga.kernels.maths import add_multiple
from mlprga.kernels.tensors import Tensor, Weights, count_blocks, new_tensor

_ROWS_IN_A_CHUNK = 256  # so that the layers' values stay in the processor's cache


class FullBatch(NamedTuple):
    """The rows, scaled once. A plan's tensors are pointed at one chunk of them after another."""

    inputs: Tensor
    targets: Tensor
    row_weights: Tensor
    n_rows: int

    @staticmethod
    def of(training_set: TrainingSet, n_outputs: int) -> "FullBatch":
        n_rows = len(training_set.rows)
        n_blocks = count_blocks(n_rows)
        inputs = input_tensor(n_blocks, training_set.scaler.n_outputs)
        tensors = (inputs, new_tensor(n_blocks, n_outputs), new_tensor(n_blocks, 1))
        calls = read_training_set(training_set, *tensors)
        loop = ListedLoop(calls, is_training=False)
        loop.run(training_set.rows, np.array([n_rows], np.int64), np.zeros(1), 0, Halt())
        return FullBatch(*tensors, n_rows)

    @property
    def chunk_size(self) -> int:
        """The batch size to plan a network for."""
        return min(self.n_rows, _ROWS_IN_A_CHUNK)

    def evaluation(
        self, plan: GraphPlan, for_each_chunk: list[Call], penalties: list[Call]
    ) -> Call:
        """The call that returns the loss over all rows, and adds up the chunks' gradients."""
        memory = plan.memory
        windows = (plan.inputs[0], plan.targets[0], plan.row_weights)
        pointing = [
            _point_at(window, memory.field(window, "values"), whole.values)
            for window, whole in zip(windows, self[:3], strict=True)
        ]
        return _evaluate(
            memory.table(pointing + for_each_chunk),
            memory.table(penalties),
            np.arange(self.n_rows, dtype=np.int64),
            self.n_rows,
            plan.trainable,
            np.zeros_like(plan.trainable.gradient),
        )


@kernel
def _point_at(batch: Batch, window: Tensor, values_field: int, whole: Vectors) -> None:
    """Make a tensor's values those of the chunk in hand, without copying them."""
    assign(values_field, address(whole[batch.rows[0] // BLOCK * window.n_units :]))


@kernel
def _evaluate(
    for_each_chunk: CallTable,
    penalties: CallTable,
    rows: Integers,
    n_rows: int,
    weights: Weights,
    earlier_gradient: Floats,
) -> float:
    loss = 0.0
    for start in range(0, n_rows, _ROWS_IN_A_CHUNK):
        size = min(_ROWS_IN_A_CHUNK, n_rows - start)
        if start:
            for i in range(weights.size):
                earlier_gradient[i] = weights.gradient[i]
        loss += run_all(for_each_chunk, Batch(rows[start:], size, count_blocks(size), 1, 0, 0.0))
        if start:
            add_multiple(weights.gradient, 1.0, earlier_gradient, weights.size)
    return loss + run_all(penalties, Batch(rows, n_rows, 0, 1, 0, 0.0))
