"""Train one network with the compiled kernels."""

from mlprga.networks.cpu.backprop import workspace
from mlprga.networks.cpu.batches import empty_batch, source_of, whole_batch
from mlprga.networks.cpu.descent import descend, descent
from mlprga.networks.cpu.lbfgs import CHUNK, lbfgs, minimise
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec
from mlprga.networks.training import Halt, Lesson


def train(network: Network, spec: NetworkSpec, lesson: Lesson, seed: int, halt: Halt) -> int:
    """Train `network.weights` in place and return the iterations run."""
    n_rows = len(lesson.rows)
    if spec.solver == "lbfgs":
        net = workspace(network, spec, min(n_rows, CHUNK))
        return minimise(net, lbfgs(spec, net, whole_batch(lesson), n_rows), halt.flag)
    batch_size = spec.rows_per_batch(n_rows)
    net, batch = workspace(network, spec, batch_size, seed), empty_batch(network.widths[0], batch_size)
    return descend(net, descent(spec, net, lesson.rows, batch_size, seed), source_of(lesson), batch, halt.flag)
