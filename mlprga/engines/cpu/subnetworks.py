"""Scoring many sub-networks of one largest network in a single call, and polishing by L-BFGS.

Planning each in Python would take longer than scoring it. So there is one plan for each depth, of
the largest widths, and a kernel changes its widths and its weights' places for each sub-network.
"""

from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.full_batch import FullBatch
from mlprga.engines.cpu.lbfgs import plan_lbfgs
from mlprga.engines.cpu.losses import zero_one
from mlprga.engines.cpu.objective import plan_network, plan_penalties
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.kernels.calls import CallTable, Memory, address, assign, run_without_batch
from mlprga.kernels.declarations import (
    Doubles,
    Flags,
    Floats,
    Integers,
    Vectors,
    kernel,
    subroutine,
)
from mlprga.kernels.tensors import Tensor, Weights, count_blocks, new_vectors
from mlprga.networks.network import Network, perceptron
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.supernet import SubNetworks, Supernet


class _Population(NamedTuple):
    """`SubNetworks` as flat arrays, with the rows to score and the place for their results."""

    is_input_live: Flags
    sizes: Integers
    weights: Floats
    rows: Integers
    n_rows: int
    losses: Doubles
    counts: Doubles


class _Family(NamedTuple):
    """What all the sub-networks share, and the buffers for the one in hand."""

    largest_widths: Integers
    n_hidden: int  # layers of the largest network
    n_slots: int
    weight_limit: float
    all_inputs: Tensor
    live_inputs: Vectors
    n_blocks: int
    live_columns: Integers
    widths: Integers
    slots: Integers  # for each of its weights, the one of the largest network that it is


class _Resizable(NamedTuple):
    """The plan for sub-networks of one depth. `_fields` are addresses for `assign`."""

    n_hidden: int
    polish: CallTable
    evaluation: CallTable
    weights: Weights
    n_weights_field: int
    width_fields: Integers  # of the inputs, and of each dense layer
    values_fields: Integers  # these three have each layer's kernel and then its biases
    gradient_fields: Integers
    size_fields: Integers


class PopulationScorer:
    """One thread's buffers for scoring sub-networks of `supernet` on some examples.

    `spec` gives the loss, the penalty, and the iterations of a polish, which keeps weights within
    ±limit. If it `counts_errors`, the score is the share of wrong decisions in place of that loss.
    Setting `halt` ends a polish.
    """

    def __init__(
        self,
        supernet: Supernet,
        examples: Examples,
        spec: NetworkSpec,
        limit: float,
        halt: Halt,
        counts_errors: bool = False,
    ) -> None:
        widths = supernet.widths
        full_batch = FullBatch.of(TrainingSet.of(examples), widths[-1])
        live_inputs = new_vectors(len(full_batch.inputs.values))
        self._family = _Family(
            largest_widths=np.array(widths, np.int64),
            n_hidden=len(widths) - 2,
            n_slots=supernet.n_slots,
            weight_limit=limit,
            all_inputs=full_batch.inputs,
            live_inputs=live_inputs,
            n_blocks=count_blocks(full_batch.n_rows),
            live_columns=np.zeros(widths[0] + 1, np.int64),
            widths=np.zeros(len(widths), np.int64),
            slots=np.zeros(supernet.n_slots, np.int64),
        )
        full_batch = full_batch._replace(inputs=full_batch.inputs._replace(values=live_inputs))
        self._memory = Memory()
        self._memory.pack(self._family)
        self._keep_alive: list[Memory] = []
        self._plans = []
        for n_hidden in range(1, len(widths) - 1):
            layers = perceptron((*widths[1 : n_hidden + 1], widths[-1]), "relu")
            weights = np.zeros(supernet.n_slots, np.float32)
            network = Network(widths[0], layers, supernet.output, weights)
            self._plans.append(self._plan(network, full_batch, spec, halt, counts_errors))
            self._memory.pack(self._plans[-1])

    def _plan(
        self,
        network: Network,
        full_batch: FullBatch,
        spec: NetworkSpec,
        halt: Halt,
        counts_errors: bool,
    ) -> _Resizable:
        plan = plan_network(network, spec, full_batch.chunk_size)
        memory = plan.memory
        self._keep_alive.append(memory)
        penalties = plan_penalties(plan, network.layers, spec.alpha)
        polish = [plan_lbfgs(plan, full_batch, penalties, spec, halt)] if spec.max_iter else []
        loss = [zero_one(*plan.comparisons)] if counts_errors else plan.loss
        evaluation = full_batch.evaluation(plan, plan.forward + loss, penalties)
        tensors = [plan.tensors[0], *plan.tensors[1 : len(network.layers) + 1 : 2]]

        def fields(records: list[Tensor] | list[Weights], name: str) -> np.ndarray:
            return np.array([memory.field(record, name) for record in records], np.int64)

        return _Resizable(
            n_hidden=len(tensors) - 2,
            polish=memory.table(polish),
            evaluation=memory.table([evaluation]),
            weights=plan.trainable,
            n_weights_field=memory.field(plan.trainable, "size"),
            width_fields=fields(tensors, "n_units"),
            values_fields=fields(plan.weight_arrays, "values"),
            gradient_fields=fields(plan.weight_arrays, "gradient"),
            size_fields=fields(plan.weight_arrays, "size"),
        )

    def score(self, networks: SubNetworks, rows: np.ndarray, results: np.ndarray) -> None:
        """Write the penalised loss and the size of each of `rows` to the two rows of `results`.

        A polish changes their weights in place.
        """
        population = _Population(*networks, rows.astype(np.int64), len(rows), *results)
        self._memory.run(*(_score(population, self._family, plan) for plan in self._plans))


@kernel
def _score(population: _Population, family: _Family, plan: _Resizable) -> None:
    """Score those of the population that have the plan's depth."""
    for place in range(population.n_rows):
        row = population.rows[place]
        sizes = population.sizes[row * family.n_hidden :]
        n_hidden = 0
        for layer in range(family.n_hidden):
            n_hidden += sizes[layer] > 0
        if n_hidden != plan.n_hidden:
            continue
        _take_inputs(family, population.is_input_live[row * family.all_inputs.n_units :])
        n_weights = _find_slots(family, sizes)
        _resize(plan, family.widths)
        genes = population.weights[row * family.n_slots :]
        weights = plan.weights.values
        for i in range(n_weights):
            weights[i] = genes[family.slots[i]]
        if plan.polish.n_calls:
            run_without_batch(plan.polish)
            for i in range(n_weights):
                weights[i] = min(max(weights[i], -family.weight_limit), family.weight_limit)
                genes[family.slots[i]] = weights[i]
        population.losses[row] = run_without_batch(plan.evaluation)
        population.counts[row] = n_weights


@subroutine
def _take_inputs(family: _Family, is_live: Flags) -> None:
    """Copy the live inputs, and set `live_columns` and the first of `widths`."""
    n_columns = family.all_inputs.n_units
    n_live = 0
    for column in range(n_columns):
        family.live_columns[n_live] = column
        n_live += is_live[column] != 0
    family.live_columns[n_live] = n_columns  # the biases' slots come after the last input's
    family.widths[0] = n_live
    for block in range(family.n_blocks):
        columns = family.all_inputs.values[block * n_columns :]
        for i in range(n_live):
            family.live_inputs[block * n_live + i] = columns[family.live_columns[i]]


@subroutine
def _find_slots(family: _Family, sizes: Integers) -> int:
    """Fill in `slots` and the rest of `widths`, as `Supernet.network` does. Count the slots."""
    largest = family.largest_widths
    n_slots = 0
    depth = 0
    layer_start = 0
    for layer in range(family.n_hidden + 1):
        n_out = sizes[layer] if layer < family.n_hidden else largest[layer + 1]
        if n_out:
            n_in = family.widths[depth]
            for unit in range(n_in + 1):
                if depth == 0:
                    first = family.live_columns[unit] * largest[1]
                else:
                    kernel_row = unit if unit < n_in else largest[layer]
                    first = layer_start + kernel_row * largest[layer + 1]
                for to in range(n_out):
                    family.slots[n_slots + to] = first + to
                n_slots += n_out
            depth += 1
            family.widths[depth] = n_out
        layer_start += (largest[layer] + 1) * largest[layer + 1]
    return n_slots


@subroutine
def _resize(plan: _Resizable, widths: Integers) -> None:
    """Give the plan these widths, and lay its arrays of weights end to end."""
    for tensor in range(plan.n_hidden + 2):
        assign(plan.width_fields[tensor], widths[tensor])
    start = 0
    for array in range(2 * (plan.n_hidden + 1)):
        layer = array // 2
        size = widths[layer + 1] if array % 2 else widths[layer] * widths[layer + 1]
        assign(plan.values_fields[array], address(plan.weights.values[start:]))
        assign(plan.gradient_fields[array], address(plan.weights.gradient[start:]))
        assign(plan.size_fields[array], size)
        start += size
    assign(plan.n_weights_field, start)
