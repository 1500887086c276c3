"""What this engine implements, and its refusal of everything else.

The compiled program is built from a network's hyperparameters, and never reads its layers. Without
this check, it would train some other network than the one that was asked for.
"""

from itertools import zip_longest

from mlprga.networks.layers import Activation, Dense, Dropout, Layer
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec

# A lane holds each of these settings as its position here.
KNOWN_SETTINGS = {
    "solver": ("sgd", "adam"),
    "loss": ("log_loss", "squared_error", "absolute_error"),
    "activation": (
        "tanh",
        "relu",
        "logistic",
        "silu",
        "gelu",
        "elu",
        "selu",
        "leaky_relu",
        "linear",
    ),
}


def code_of(setting: str, value: str) -> int:
    """Return the number by which a lane holds its solver, loss or activation."""
    return KNOWN_SETTINGS[setting].index(value)


def check_supported(network: Network, spec: NetworkSpec) -> None:
    """Raise a ValueError that names the first setting or layer that the engine would get wrong."""
    for setting, known in KNOWN_SETTINGS.items():
        if getattr(spec, setting) not in known:
            raise ValueError(
                f"The batched engine does not know the {setting} {getattr(spec, setting)!r}. "
                "Use engine='cpu'."
            )
    implemented = _implemented_layers(spec, n_outputs=network.widths[-1])
    for place, (layer, expected) in enumerate(zip_longest(network.layers, implemented), 1):
        # Layers are equal only if they are of the very same class, with the same settings.
        if layer != expected:
            raise ValueError(
                f"The batched engine cannot train this network: layer {place} is {layer!r}, where "
                f"it can run only {expected or 'the output function'}. Use engine='cpu'."
            )


def _implemented_layers(spec: NetworkSpec, n_outputs: int) -> list[Layer]:
    """Return the layers that `forward` computes for these hyperparameters.

    They are listed here, and not taken from `networks`, since that is where a new one is added.
    """
    layers: list[Layer] = []
    for units in spec.hidden_layer_sizes:
        layers += [Dense(units), Activation(spec.activation)]
        if spec.dropout:
            layers.append(Dropout(spec.dropout))
    return [*layers, Dense(n_outputs)]
