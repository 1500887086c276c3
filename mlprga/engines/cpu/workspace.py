"""A network as the plain arrays that kernels take. What they could not train is refused here."""

from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from mlprga.engines.cpu.activation import KnownActivation
from mlprga.engines.cpu.batches import aligned_zeros, whole
from mlprga.engines.cpu.dropout import masks_for
from mlprga.engines.cpu.losses import KnownLoss
from mlprga.engines.cpu.simd import BLOCK, LANES
from mlprga.networks.activations import LEAKY_SLOPE
from mlprga.networks.layers import Activation, BatchNormalization, Dense, Dropout, Layer, LeakyReLU
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec


class KnownLayer(IntEnum):
    DENSE = 0
    ACTIVATION = 1
    DROPOUT = 2
    BATCH_NORMALIZATION = 3


# One record for each layer. It uses the fields of its kind. `row` is its own in `saved`, or for dropout in `masks`.
_LAYER = np.dtype(
    [(name, "i8") for name in ("kind", "row", "activation", "mask_place")]
    + [(name, "f8") for name in ("l1", "l2", "momentum", "epsilon", "slope")],
    align=True,
)


class Workspace(NamedTuple):
    """One network, and the buffers for a batch of it. A dense layer has values of its own; others work in place."""

    layers: np.ndarray
    widths: np.ndarray  # of the inputs, and of each dense layer
    loss: int
    alpha: float
    weights: np.ndarray  # the trainable ones
    gradient: np.ndarray
    statistics: np.ndarray
    values: np.ndarray  # a row for each dense layer
    saved: (
        np.ndarray
    )  # rows of what the backward pass needs from the forward one; the last is the loss's
    masks: np.ndarray
    stream: np.ndarray
    looks_up_bins: bool = False  # the first layer is then left to `binned_dense`


def workspace(
    network: Network, batch_size: int, seed: int = 0, spec: NetworkSpec | None = None
) -> Workspace:
    """Without a `spec`, the loss and its penalties are left to the caller."""
    last = [layer for layer in network.layers if not isinstance(layer, Activation | LeakyReLU)][-1]
    if not isinstance(last, Dense):
        raise ValueError(f"The cpu engine needs a network that ends in a dense layer; got {last}.")
    (layers, n_saved, rates), widths = _records(network.layers), network.widths
    # Layers before the first dense one work on the inputs, which have spare units.
    in_place = (
        widths[1:]
        if isinstance(network.layers[0], Dense)
        else (whole(widths[0] + 1, LANES), *widths)
    )
    # One more unit for the ones; with batch normalisation, one more row for each unit's scale.
    has_scales = any(isinstance(layer, BatchNormalization) for layer in network.layers)
    n_cells = (max(in_place) + 1) * (whole(batch_size, BLOCK) + BLOCK * has_scales)
    weights, output = (
        network.weights[: network.n_trainable],
        network.output.replace("multilabel", "sigmoid"),
    )
    return Workspace(
        layers=layers.copy(),
        widths=np.array(widths, np.int64),
        loss=known(KnownLoss, f"{output}_{spec.loss}") if spec else -1,
        alpha=float(spec.alpha) if spec else 0.0,
        weights=weights,
        gradient=np.empty_like(weights),
        statistics=network.weights[len(weights) :],
        values=aligned_zeros(len(widths) - 1, n_cells),
        saved=aligned_zeros(n_saved + 1, n_cells),
        masks=masks_for(rates, n_cells, seed),
        stream=np.array([seed + 1], np.uint64),
    )


@lru_cache(
    maxsize=256
)  # a small network trains in a millisecond, and each is trained on several folds
def _records(layers: tuple[Layer, ...]) -> tuple[np.ndarray, int, list[float]]:
    """And how many rows of `saved` they take, and the rate of each row of `masks`."""
    rates = sorted({layer.rate for layer in layers if isinstance(layer, Dropout)})
    records, n_saved = np.zeros(len(layers), _LAYER), 0
    for record, layer in zip(records, layers, strict=True):
        record["slope"] = layer.negative_slope if isinstance(layer, LeakyReLU) else LEAKY_SLOPE
        layer = Activation("leaky_relu") if isinstance(layer, LeakyReLU) else layer
        record["kind"] = known(KnownLayer, layer.kind)
        if isinstance(layer, Dense):
            record["l1"], record["l2"] = layer.l1, layer.l2
        elif isinstance(layer, Dropout):
            record["row"] = rates.index(layer.rate)
        elif isinstance(layer, Activation):
            record["row"], record["activation"] = n_saved, known(KnownActivation, layer.name)
        elif isinstance(layer, BatchNormalization):
            record["row"], record["momentum"], record["epsilon"] = (
                n_saved,
                layer.momentum,
                layer.epsilon,
            )
        n_saved += isinstance(layer, Activation | BatchNormalization)
    return records, n_saved, rates


@cache
def known(options: type[IntEnum], name: str) -> int:
    if name.upper() not in options.__members__:
        raise ValueError(f"The cpu engine does not know {name!r}. Use engine='keras'.")
    return options[name.upper()].value
