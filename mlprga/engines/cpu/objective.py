"""What a `NetworkSpec` minimises, in the engine's terms: a loss, and penalties on the weights."""

from collections.abc import Sequence

from mlprga.engines.cpu import losses
from mlprga.engines.cpu.losses import ScaledLoss
from mlprga.engines.cpu.penalties import group_lasso, l2_penalty
from mlprga.engines.cpu.planner import GraphPlan
from mlprga.kernels.declarations import Call
from mlprga.networks.graph import chain
from mlprga.networks.layers import Activation, Dense, Layer, Softmax
from mlprga.networks.network import Network
from mlprga.networks.spec import POISSON, NetworkSpec, Output

_OUTPUT_LAYERS: dict[Output, tuple[Layer, ...]] = {
    "identity": (),
    "sigmoid": (Activation("logistic"),),
    "multilabel": (Activation("logistic"),),
    "softmax": (Softmax(),),
}


def plan_network(network: Network, spec: NetworkSpec, batch_size: int, seed: int = 0) -> GraphPlan:
    """Plan a network with its loss. Any but the log loss is taken after the output function."""
    layers = network.layers
    if spec.loss != "log_loss":
        layers += _OUTPUT_LAYERS[network.output]
    loss = _loss_named(spec.loss, network.output)
    return GraphPlan(chain(network.n_inputs, layers), network.weights, [loss], batch_size, seed)


def _loss_named(name: str, output: Output) -> ScaledLoss:
    is_softmax = output == "softmax"
    if name == "log_loss" and output != "identity":
        return ScaledLoss(
            losses.categorical_crossentropy if is_softmax else losses.binary_crossentropy
        )
    if name == "squared_error":
        return ScaledLoss(losses.squared_error, scale=0.5)  # Eq. 11 of the first paper
    if name == "absolute_error":  # for classes, the probability that is given to wrong ones
        return ScaledLoss(losses.absolute_error, scale=0.5 if is_softmax else 1.0)
    if name == POISSON and output == "identity":
        return ScaledLoss(losses.poisson_of_log)
    raise ValueError(f"The cpu engine does not know the loss {name!r} for this output.")


def plan_penalties(
    plan: GraphPlan, layers: Sequence[Layer], alpha: float, sparsity: float = 0.0
) -> list[Call]:
    """The L2 penalty of alpha / (2 × rows) on each kernel, and a group lasso on the first."""
    dense = [number for number, layer in enumerate(layers) if isinstance(layer, Dense)]
    kernels = [plan.weights_of(number)[0] for number in dense]
    calls = [l2_penalty(kernel, alpha / 2, True) for kernel in kernels if alpha]
    if sparsity:
        n_units = plan.tensors[dense[0] + 1].n_units
        calls.append(group_lasso(kernels[0], n_units, sparsity))
    return calls
