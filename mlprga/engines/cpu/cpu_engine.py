"""Train one network with the compiled kernels."""

from mlprga.engines.cpu.batches import empty_batch, source_of, whole_batch
from mlprga.engines.cpu.binned_dense import binned_dense
from mlprga.engines.cpu.descent import descend, descent
from mlprga.engines.cpu.lbfgs import CHUNK, lbfgs, minimise
from mlprga.engines.cpu.workspace import workspace
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.layers import Dense
from mlprga.networks.network import Network, check_for_lbfgs
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.scaling import PiecewiseLinear


def train(
    network: Network, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt
) -> int:
    """Train `network.weights` in place and return the iterations run."""
    n_rows = len(training_set.rows)
    if spec.solver == "lbfgs":
        check_for_lbfgs(network)
        net = workspace(network, min(n_rows, CHUNK), spec=spec)
        return minimise(net, lbfgs(spec, net, whole_batch(training_set), n_rows), halt.flag)
    batch_size = spec.rows_per_batch(n_rows)
    net, source = workspace(network, batch_size, seed, spec), source_of(training_set)
    starts_with_hidden_units = isinstance(network.layers[0], Dense) and len(network.widths) > 2
    bins, n_inputs = (
        binned_dense(training_set.scaler, network.widths[1], batch_size, starts_with_hidden_units),
        network.n_inputs,
    )
    if len(bins.knots.columns):  # a batch then needs only the plain inputs
        net, n_inputs = net._replace(looks_up_bins=True), bins.n_plain
        source = source._replace(
            pieces=PiecewiseLinear(*(each[:n_inputs] for each in source.pieces))
        )
    solver = descent(spec, net, training_set.rows, seed)
    return descend(
        net,
        solver,
        source,
        empty_batch(n_inputs, batch_size, source.targets.shape[1]),
        bins,
        halt.flag,
    )
