"""Training a first layer as a product: a few learnt numbers for each column, then a dense layer.

A plain first layer gives every unit its own weight for every bin, so each must learn a column's
shape for itself. Here all units share a few shapes of each column (Gorishniy et al., 2022), and
each shape has a gain, by which weight decay can switch it off (Holzmüller et al., 2024). That takes
fewer weights, and less arithmetic. Nothing in between is nonlinear, so afterwards the product is
multiplied out: what is stored, exported and explained is a plain dense layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy.sparse import csr_array

from mlprga.kernels.declarations import Batch, Integers, kernel
from mlprga.kernels.tensors import Tensor, Weights
from mlprga.kernels.vectors import sum_of_rows
from mlprga.networks.layers.base import Arrays, Layer, LayerPlan, Shape
from mlprga.networks.network import Network, initialised
from mlprga.networks.spec import NetworkSpec
from mlprga.tables.encodings.scaling import Scaler

# Both kinds of weight are kept at a third of their size, so Adam moves them three times as fast.
_SPEED = 3.0
FACTOR = _SPEED**2
_SPREAD_OF_BINS = 2.0  # their first weights, times the root of their number


class Links(NamedTuple):
    """Which input each of an embedding's weights reads, and which output it adds to."""

    inputs: Integers
    outputs: Integers


@dataclass(frozen=True)
class ColumnEmbedding(Layer):
    """Turns each column's inputs, which are itself and its bins, into up to `size` numbers.

    An output is `FACTOR` × its gain × a weighted sum of its column's inputs. The weights are one
    for each of the `links`, and then the gains. The layer is only trained, and never saved.
    """

    kind = "column_embedding"

    sources: tuple[int, ...]  # for each input, its column
    size: int

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.minimum(np.bincount(self.sources), self.size)

    @cached_property
    def _first_outputs(self) -> np.ndarray:
        return self._widths.cumsum() - self._widths

    @cached_property
    def links(self) -> Links:
        sources = np.array(self.sources)
        inputs, offsets = np.nonzero(np.arange(self.size) < self._widths[sources, None])
        outputs = self._first_outputs[sources[inputs]] + offsets
        return Links(inputs.astype(np.int64), outputs.astype(np.int64))

    @property
    def units(self) -> int:
        return int(self._widths.sum())

    def output_shape(self, input_shapes: Sequence[Shape]) -> Shape:
        return (self.units,)

    def trainable_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape]:
        return [self.links.inputs.shape, (self.units,)]

    def initialise(self, weights: Arrays) -> None:
        """A column's first output starts as the column, and each other as a random walk along it.

        The scaler's first inputs are the columns themselves.
        """
        of_links, gains = weights
        inputs, outputs = self.links
        columns = np.array(self.sources)[inputs]
        bounds = _SPREAD_OF_BINS * np.sqrt(3 / np.bincount(self.sources)[columns])
        is_plain = inputs == columns
        is_first = outputs == self._first_outputs[columns]
        random = (2 * of_links - 1) * bounds
        of_links[:] = np.where(is_plain | is_first, is_plain & is_first, random) / _SPEED
        gains[:] = 1 / _SPEED

    def as_matrix(self, of_links: np.ndarray) -> csr_array:
        """Return inputs × outputs, with these values at the links and zeros elsewhere."""
        return csr_array((of_links, self.links), shape=(len(self.sources), self.units), dtype=f32)

    def predict(self, inputs: Arrays, weights: Arrays) -> np.ndarray:
        of_links, gains = weights
        return inputs[0] @ self.as_matrix(of_links) * gains * FACTOR

    def plan(self, plan: LayerPlan) -> None:
        operands = (plan.inputs[0], plan.output, *plan.weights, self.links)
        plan.forward.append(_forward(*operands))
        plan.backward.append(_backward(*operands))

    def to_keras(self, name: str, seed: int) -> list[Any]:
        import keras

        embedding = self
        places = np.column_stack(self.links).astype(np.int32)

        class KerasEmbedding(keras.Layer):
            def build(self, input_shape: Any) -> None:
                self.of_links = self.add_weight((len(places),), "zeros")
                self.gains = self.add_weight((embedding.units,), "zeros")

            def call(self, inputs: Any) -> Any:
                shape = (len(embedding.sources), embedding.units)
                matrix = keras.ops.scatter(places, keras.ops.copy(self.of_links), shape)
                return keras.ops.matmul(inputs, matrix) * self.gains * FACTOR

        return [KerasEmbedding(name=name)]


@lru_cache(maxsize=16)  # the budget asks again and again
def embedding_for(spec: NetworkSpec, scaler: Scaler) -> ColumnEmbedding:
    """Return the embedding of this scaler's outputs. The spec must have an `embedding_size`."""
    return ColumnEmbedding(tuple(scaler.sources.tolist()), spec.embedding_size)


def factored(network: Network, spec: NetworkSpec, scaler: Scaler, seed: int) -> Network:
    """Return what is trained in an untrained network's place; without an embedding, itself."""
    if not spec.embedding_size:
        return network
    layers = (embedding_for(spec, scaler), *network.layers)
    return initialised(network.n_inputs, layers, network.output, spec, seed)


def multiply_out(trained: Network, network: Network) -> None:
    """Give `network` the weights that make it the same function as its `factored` form."""
    embedding = trained.layers[0]
    if not isinstance(embedding, ColumnEmbedding):
        return
    (of_links, gains), (above, _), *_ = trained.weights_by_layer()
    product = network.dense_weights()[0][0]
    with np.errstate(all="ignore"):  # it may have diverged
        product[:] = embedding.as_matrix(of_links) @ (above * gains[:, None] * FACTOR)
    network.weights[product.size :] = trained.weights[of_links.size + gains.size + above.size :]


@kernel
def _forward(
    batch: Batch, inputs: Tensor, output: Tensor, weights: Weights, gains: Weights, links: Links
) -> None:
    for block in range(batch.n_blocks):
        values = inputs.values[block * inputs.n_units :]
        sums = output.values[block * output.n_units :]
        for unit in range(output.n_units):
            sums[unit] = 0.0
        for link in range(weights.size):
            sums[links.outputs[link]] += weights.values[link] * values[links.inputs[link]]
        for unit in range(output.n_units):
            sums[unit] *= f32(FACTOR) * gains.values[unit]


@kernel
def _backward(
    batch: Batch, inputs: Tensor, output: Tensor, weights: Weights, gains: Weights, links: Links
) -> None:
    """Set the weights' gradient. The layer comes first, so its inputs need none."""
    for unit in range(gains.size):
        gains.gradient[unit] = 0
    for link in range(weights.size):
        unit = links.outputs[link]
        values = inputs.values[links.inputs[link] :]
        total = 0.0
        for block in range(batch.n_blocks):
            total += values[block * inputs.n_units] * output.gradient[block * output.n_units + unit]
        of_product = f32(FACTOR) * sum_of_rows(total)
        weights.gradient[link] = of_product * gains.values[unit]
        gains.gradient[unit] += of_product * weights.values[link]
