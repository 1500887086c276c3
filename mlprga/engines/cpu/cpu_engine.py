"""Train one network with the compiled kernels."""

from mlprga.engines.cpu.batches import empty_batch, source_of, whole_batch
from mlprga.engines.cpu.descent import descend, descent
from mlprga.engines.cpu.lbfgs import CHUNK, lbfgs, minimise
from mlprga.engines.cpu.workspace import workspace
from mlprga.engines.training_set import Halt, TrainingSet
from mlprga.networks.network import Network, check_for_lbfgs
from mlprga.networks.spec import NetworkSpec


def train(network: Network, spec: NetworkSpec, training_set: TrainingSet, seed: int, halt: Halt) -> int:
    """Train `network.weights` in place and return the iterations run."""
    n_rows = len(training_set.rows)
    if spec.solver == "lbfgs":
        check_for_lbfgs(network)
        net = workspace(network, min(n_rows, CHUNK), spec=spec)
        return minimise(net, lbfgs(spec, net, whole_batch(training_set), n_rows), halt.flag)
    batch_size = spec.rows_per_batch(n_rows)
    net, batch = workspace(network, batch_size, seed, spec), empty_batch(network.widths[0], batch_size)
    return descend(net, descent(spec, net, training_set.rows, seed), source_of(training_set), batch, halt.flag)
