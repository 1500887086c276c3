"""Score many sub-networks of one largest network in a single call, and polish them by L-BFGS."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlprga.engines.cpu.backprop import measure
from mlprga.engines.cpu.batches import Batch, empty_batch, whole_batch
from mlprga.engines.cpu.compiling import kernel, piece
from mlprga.engines.cpu.lbfgs import CHUNK, Lbfgs, lbfgs, minimise
from mlprga.engines.cpu.losses import KnownLoss
from mlprga.engines.cpu.simd import move_unit
from mlprga.engines.cpu.workspace import Workspace, workspace
from mlprga.engines.training_set import Examples, Halt, TrainingSet
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.supernet import SubNetworks, Supernet


class _Scratch(NamedTuple):
    largest: np.ndarray  # widths
    table: Batch  # all inputs; the solver's batch holds the live ones
    live_inputs: np.ndarray
    slots: np.ndarray
    limit: float
    measured_loss: int  # the network's own is the one that a polish descends


class PopulationScorer:
    """One thread's buffers."""

    def __init__(
        self,
        supernet: Supernet,
        examples: Examples,
        spec: NetworkSpec,
        limit: float,
        counts_errors: bool = False,
    ) -> None:
        """`spec` gives the loss, the penalty and the iterations of a polish, which keeps weights within ±limit.

        If it `counts_errors`, the score is the share of wrong decisions in place of that loss.
        """
        table, (n_rows, n_inputs) = whole_batch(TrainingSet.of(examples)), examples.inputs.shape
        largest = supernet.largest(np.zeros(supernet.n_slots, f32))
        self._net = workspace(largest, min(n_rows, CHUNK), spec=spec)
        live = table._replace(inputs=empty_batch(n_inputs, n_rows).inputs)
        self._solver = lbfgs(spec, self._net, live, n_rows)
        indices = np.zeros(supernet.widths[0] + 1, np.int64), np.zeros(supernet.n_slots, np.int64)
        measured_loss = KnownLoss.ZERO_ONE.value if counts_errors else self._net.loss
        self._scratch = _Scratch(
            self._net.widths.copy(), table, *indices, float(limit), measured_loss
        )

    def score(
        self, networks: SubNetworks, rows: np.ndarray, halt: Halt, results: np.ndarray
    ) -> None:
        """Write the penalised loss and the size of each of `rows`. A polish changes their weights in place."""
        _score(
            networks,
            rows.astype(np.int64),
            self._net,
            self._solver,
            self._scratch,
            halt.flag,
            results,
        )


@piece
def _take_inputs(is_live: np.ndarray, scratch: _Scratch, out: np.ndarray) -> int:
    """Copy the live inputs to the front of every block; return how many."""
    count = 0
    for column in range(len(is_live)):
        scratch.live_inputs[count] = column
        count += is_live[column]
    scratch.live_inputs[count] = len(is_live)  # the biases' slots come after the last input's
    for start in range(0, len(out), scratch.table.block_step):
        for i in range(count):
            move_unit((out[start:], i, scratch.table.inputs[start:], scratch.live_inputs[i]))
    return count


@piece
def _find_slots(
    sizes: np.ndarray, n_inputs: int, scratch: _Scratch, widths: np.ndarray
) -> tuple[int, int]:
    """Fill in `scratch.slots` and `widths`, as `Supernet.network` does; return how many of each."""
    largest, n_slots, depth, start = scratch.largest, 0, 0, 0
    widths[0] = n_inputs
    for layer in range(len(sizes) + 1):
        n_out = sizes[layer] if layer < len(sizes) else largest[-1]
        if n_out:
            for unit in range(widths[depth] + 1):
                if depth == 0:
                    first = scratch.live_inputs[unit] * largest[1]
                else:
                    first = (
                        start
                        + (unit if unit < widths[depth] else largest[layer]) * largest[layer + 1]
                    )
                for to in range(n_out):
                    scratch.slots[n_slots + to] = first + to
                n_slots += n_out
            depth += 1
            widths[depth] = n_out
        start += (largest[layer] + 1) * largest[layer + 1]
    return n_slots, depth + 1


@piece
def _narrowed(
    full: Workspace, solver: Lbfgs, size: int, depth: int, loss: int
) -> tuple[Workspace, Lbfgs]:
    """The largest network's buffers, cut down to a smaller one. Dense layers and activations alternate."""
    net = Workspace(
        full.layers[: 2 * depth - 3], full.widths[:depth], loss, full.alpha, full.weights[:size],
        full.gradient[:size], full.statistics, full.values[: depth - 1], full.saved, full.masks, full.stream,
        full.looks_up_bins,
    )  # fmt: skip
    return net, Lbfgs(
        solver.batch, solver.n_rows, solver.iterations, solver.tol, solver.steps, solver.changes,
        solver.curvatures, solver.projections, solver.direction[:size], solver.origin[:size],
        solver.origin_gradient[:size], solver.gradient_so_far[:size],
    )  # fmt: skip


@kernel
def _score(
    networks: SubNetworks, rows: np.ndarray, full: Workspace, full_solver: Lbfgs, scratch: _Scratch,
    halt: np.ndarray, results: np.ndarray,
) -> None:  # fmt: skip
    for row in rows:
        n_inputs = _take_inputs(networks.inputs[row], scratch, full_solver.batch.inputs)
        size, depth = _find_slots(networks.sizes[row], n_inputs, scratch, full.widths)
        net, solver = _narrowed(full, full_solver, size, depth, full.loss)
        weights = networks.weights[row]
        for i in range(size):
            net.weights[i] = weights[scratch.slots[i]]
        if solver.iterations:
            minimise(net, solver, halt)
            for i in range(size):
                net.weights[i] = weights[scratch.slots[i]] = min(
                    max(net.weights[i], -scratch.limit), scratch.limit
                )
        net, solver = _narrowed(full, full_solver, size, depth, scratch.measured_loss)
        results[0, row], results[1, row] = (
            measure(net, solver.batch, solver.n_rows, np.int64(CHUNK)),
            size,
        )
