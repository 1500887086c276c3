"""A member as arrays of its lane's size, and back. Spare units give zero, so their weights stay zero."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlprga.engines.batched.shapes import Size
from mlprga.networks.activations import ACTIVATIONS
from mlprga.networks.network import Network
from mlprga.networks.spec import LOSSES, NetworkSpec
from mlprga.tables.encodings.scaling import PiecewiseLinear, Scaler

ACTIVATION_NAMES = tuple(ACTIVATIONS)  # a lane has its activation's position
Weights = list[Any]  # each layer's kernel (lanes × in × out), then its biases (lanes × out × 1)


class Numbers(NamedTuple):
    """A member's single numbers, in the order in which they travel as one array."""

    activation: Any
    loss: Any
    is_adam: Any
    has_pieces: Any
    depth: Any
    alpha: Any
    sparsity: Any
    weight_decay: Any
    dropout: Any
    momentum: Any
    beta_2: Any
    target_mean: Any
    target_spread: Any
    mean_weight: Any


class Settings(NamedTuple):
    """All that a lane holds besides its weights. Every array begins with the lanes' axis."""

    numbers: Any
    widths: Any  # of the hidden layers
    scaling: Any  # fill, centre and scale, for each column
    sources: Any  # for each input, its column
    pieces: Any  # slope, start, gain and shift, for each input


def padded_settings(
    spec: NetworkSpec, scaler: Scaler, n_rows: int, units: tuple[float, float, float], size: Size
) -> Settings:
    """`units` are the fold's target mean, target spread and mean weight."""
    kinds = (
        ACTIVATION_NAMES.index(spec.activation),
        LOSSES.index(spec.loss),
        spec.solver == "adam",
        bool(scaler.pieces),
    )
    penalties = spec.alpha, spec.sparsity / n_rows**0.5, spec.weight_decay, spec.dropout
    numbers = Numbers(
        *kinds, len(spec.hidden_layer_sizes), *penalties, spec.momentum, spec.beta_2, *units
    )
    ones = np.ones(len(scaler.scale))
    source, *pieces = scaler.pieces or PiecewiseLinear(
        np.arange(len(ones)), ones, 0 * ones, ones, 0 * ones
    )
    return Settings(
        np.array([numbers], "f4"),
        _padded(spec.hidden_layer_sizes, [len(size.widths) - 1], "i4"),
        np.array([[scaler.fill, scaler.centre, scaler.scale]], "f4"),
        _padded(source, size.widths[:1], "i4"),
        _padded(pieces, [4, size.widths[0]], "f4"),
    )


def padded_weights(network: Network, size: Size) -> Weights:
    """The output layer has room for the widest hidden one, since any of them may be a member's last."""
    *hidden, last = network.dense_weights()
    hidden += [[np.empty((0, 0)), np.empty(0)]] * (len(size.widths) - 1 - len(hidden))
    rooms = [*pairwise(size.widths), (max(size.widths[1:]), size.n_outputs)]
    return [
        array
        for (kernel, biases), (n_in, n_out) in zip([*hidden, last], rooms, strict=True)
        for array in (
            _padded(kernel, [n_in, n_out], "f4"),
            _padded(biases[:, None], [n_out, 1], "f4"),
        )
    ]


def copy_back(weights: Weights, network: Network) -> None:
    arrays = [*weights[: 2 * (len(network.widths) - 2)], *weights[-2:]]
    for (kernel, biases), new_kernel, new_biases in zip(
        network.dense_weights(), arrays[::2], arrays[1::2], strict=True
    ):
        kernel[:], biases[:] = (
            new_kernel[0, : len(kernel), : len(biases)],
            new_biases[0, : len(biases), 0],
        )


def _padded(values: Any, shape: Sequence[int], dtype: str) -> np.ndarray:
    array = np.zeros(shape, dtype)
    array[tuple(map(slice, np.shape(values)))] = values
    return array[None]
