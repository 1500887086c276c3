"""Train one network with the compiled kernels."""

from mlprga.networks.cpu.backprop import workspace
from mlprga.networks.cpu.batches import empty_batch, gather, padded, row_order
from mlprga.networks.cpu.descent import descend, descent
from mlprga.networks.cpu.lbfgs import CHUNK, lbfgs, minimise
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.training import Examples, Halt


def train(network: Network, spec: NetworkSpec, examples: Examples, seed: int, halt: Halt) -> int:
    """Train `network.weights` in place and return the iterations run."""
    examples, n_rows = padded(examples), len(examples.targets)
    if spec.solver == "lbfgs":
        net, batch = workspace(network, spec, min(n_rows, CHUNK)), empty_batch(examples, n_rows)
        gather(batch, examples, row_order(n_rows), n_rows)
        return minimise(net, lbfgs(spec, net, batch, n_rows), halt.flag)
    batch_size = spec.rows_per_batch(n_rows)
    net, batch = workspace(network, spec, batch_size, seed), empty_batch(examples, batch_size)
    return descend(net, descent(spec, net, n_rows, batch_size, seed), examples, batch, halt.flag)
