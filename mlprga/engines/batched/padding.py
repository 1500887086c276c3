"""A network as arrays of its lane's size, and back.

Spare units give zero, so their weights get no gradient and stay zero.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlprga.engines.batched.shapes import LaneSize
from mlprga.engines.batched.supported import code_of
from mlprga.engines.embedding import ColumnEmbedding, embedding_for
from mlprga.engines.targets import TargetScale
from mlprga.networks.network import Network
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.scaling import PiecewiseLinear, Scaler

# An embedding's links (lanes × in × out) and gains (lanes × out × 1), which are zeros if there is
# none. Then each dense layer's kernel and biases, in the same shapes.
LaneWeights = list[Any]
_NO_MATRIX = np.empty((0, 0))


class LaneScalars(NamedTuple):
    """A network's single numbers, in the order in which they travel to the device as one array."""

    activation: Any  # this and the next two are given by `code_of`
    loss: Any
    solver: Any
    has_pieces: Any  # whether the scaler has bins or cuts
    has_embedding: Any
    n_first_inputs: Any  # that the first dense layer reads
    depth: Any  # the number of hidden layers
    alpha: Any
    sparsity: Any  # already divided by the root of the number of rows
    weight_decay: Any
    dropout: Any
    momentum: Any
    beta_2: Any
    target_mean: Any
    target_spread: Any
    mean_row_weight: Any


class LaneSettings(NamedTuple):
    """All that a lane holds besides its weights. Every array begins with the lanes' axis."""

    packed_scalars: Any
    widths: Any  # of the hidden layers
    scaling: Any  # fill, centre and scale, for each column
    sources: Any  # for each input, its column
    pieces: Any  # slope, start, gain and shift, for each input
    mixing: Any  # columns × mixed columns
    links: Any  # inputs × embedded: 1 where the embedding has a weight

    @property
    def scalars(self) -> LaneScalars:
        """The single numbers by name, each as lanes × 1 × 1."""
        count = len(LaneScalars._fields)
        return LaneScalars._make(self.packed_scalars[:, i, None, None] for i in range(count))


def padded_settings(
    spec: NetworkSpec,
    scaler: Scaler,
    target_scale: TargetScale,
    row_weights: np.ndarray,
    size: LaneSize,
) -> LaneSettings:
    """Return the settings of one lane. `row_weights` are those of the fold's training rows."""
    embedding = embedding_for(spec, scaler) if spec.embedding_size else None
    scalars = LaneScalars(
        activation=code_of("activation", spec.activation),
        loss=code_of("loss", spec.loss),
        solver=code_of("solver", spec.solver),
        has_pieces=bool(scaler.pieces),
        has_embedding=bool(embedding),
        n_first_inputs=embedding.units if embedding else scaler.n_outputs,
        depth=len(spec.hidden_layer_sizes),
        alpha=spec.alpha,
        sparsity=spec.sparsity / len(row_weights) ** 0.5,
        weight_decay=spec.weight_decay,
        dropout=spec.dropout,
        momentum=spec.momentum,
        beta_2=spec.beta_2,
        target_mean=target_scale.mean,
        target_spread=target_scale.spread,
        mean_row_weight=row_weights.mean(),
    )
    ones = np.ones(len(scaler.scale))
    pieces = scaler.pieces or PiecewiseLinear(  # which passes each column on as it is
        source=np.arange(len(ones)), slope=ones, start=0 * ones, gain=ones, shift=0 * ones
    )
    n_inputs, *hidden = size.widths
    mixing = _NO_MATRIX if scaler.mixing is None else scaler.mixing
    links = _link_matrix(embedding, 1.0) if embedding else _NO_MATRIX
    return LaneSettings(
        packed_scalars=np.array([scalars], "f4"),
        widths=_padded(spec.hidden_layer_sizes, [len(hidden)], "i4"),
        scaling=np.array([[scaler.fill, scaler.centre, scaler.scale]], "f4"),
        sources=_padded(pieces.source, [n_inputs], "i4"),
        pieces=_padded([pieces.slope, pieces.start, pieces.gain, pieces.shift], [4, n_inputs]),
        mixing=_padded(mixing, [len(ones), max(size.n_mixed, 1)]),
        links=_padded(links, [n_inputs, max(size.n_embedded, 1)]),
    )


def padded_weights(network: Network, size: LaneSize) -> LaneWeights:
    """Return the weights of one lane, with empty hidden layers for those that the network lacks.

    The output layer has room for the widest hidden layer, since any of them may be the last.
    """
    *hidden, last = network.dense_weights()
    embedding = empty = [_NO_MATRIX, np.empty(0)]
    hidden += [empty] * (len(size.widths) - 1 - len(hidden))
    if isinstance(network.layers[0], ColumnEmbedding):
        of_links, gains = network.weights_by_layer()[0]
        embedding = [_link_matrix(network.layers[0], of_links), gains]
    shapes = [
        (size.widths[0], max(size.n_embedded, 1)),
        *pairwise(size.widths),
        (max(size.widths[1:]), size.n_outputs),
    ]
    weights = []
    for (kernel, biases), (n_in, n_out) in zip([embedding, *hidden, last], shapes, strict=True):
        weights += [_padded(kernel, [n_in, n_out]), _padded(biases[:, None], [n_out, 1])]
    return weights


def copy_back(weights: LaneWeights, network: Network) -> None:
    """Write the weights of one lane into its network, without the padding."""
    new_links, new_gains, *weights = weights
    if isinstance(network.layers[0], ColumnEmbedding):
        of_links, gains = network.weights_by_layer()[0]
        of_links[:] = new_links[0][network.layers[0].links]
        gains[:] = new_gains[0, : len(gains), 0]
    layers = network.dense_weights()
    used = [*weights[: 2 * (len(layers) - 1)], *weights[-2:]]
    for (kernel, biases), new_kernel, new_biases in zip(layers, used[::2], used[1::2], strict=True):
        kernel[:] = new_kernel[0, : len(kernel), : len(biases)]
        biases[:] = new_biases[0, : len(biases), 0]


def _padded(values: Any, shape: Sequence[int], dtype: str = "f4") -> np.ndarray:
    """Return `values` in the corner of zeros of this shape, with an axis for one lane in front."""
    array = np.zeros(shape, dtype)
    array[tuple(map(slice, np.shape(values)))] = values
    return array[None]


def _link_matrix(embedding: ColumnEmbedding, values: np.ndarray | float) -> np.ndarray:
    """Return a full matrix of inputs × embedded, with these values at the links."""
    return embedding.as_matrix(np.full(len(embedding.links.inputs), values)).toarray()
