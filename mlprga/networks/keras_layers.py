"""A network's layers as stock Keras layers. Importing this imports Keras, which takes seconds."""

from collections.abc import Sequence

import keras
import numpy as np

from mlprga.networks.layers import ACTIVATIONS, Activation, Dense, Dropout, Exponential, Floor
from mlprga.networks.network import Network


def layers_to_logits(
    network: Network, prefix: str = "", dropout_seed: int | None = None
) -> list[keras.Layer]:
    """Make Keras layers that hold the network's weights, with names that start with `prefix`.

    Without a `dropout_seed` they are for predicting, and have no dropout.
    """
    made: list[keras.Layer] = []
    layers = network.layers
    for number, (layer, weights) in enumerate(zip(layers, network.weights_by_layer(), strict=True)):
        seed = ((dropout_seed or 0) + number) % 2**31
        if isinstance(layer, Dropout) and dropout_seed is None:
            continue
        if isinstance(layer, Activation) and number and isinstance(layers[number - 1], Dense):
            continue  # it is the dense layer's own, as people write it
        if isinstance(layer, Dense):
            name = prefix + _dense_name(network, number)
            own = layer.to_keras(name, seed, _activation_after(network, number))
        elif isinstance(layer, Exponential | Floor):
            own = layer.to_keras(prefix + layer.kind, seed)
        else:
            own = layer.to_keras(f"{prefix}{layer.kind}_{number}", seed)
        with_weights(own[0], network.graph.shapes[number], weights)
        made += own
    return made


def _dense_name(network: Network, number: int) -> str:
    depth = sum(isinstance(layer, Dense) for layer in network.layers[: number + 1])
    return "logits" if depth == len(network.widths) - 1 else f"hidden_{depth}"


def _activation_after(network: Network, number: int) -> str | None:
    for layer in network.layers[number + 1 : number + 2]:
        if isinstance(layer, Activation):
            return ACTIVATIONS[layer.name].keras_name
    return None


def with_weights(
    layer: keras.Layer, row_shape: tuple[int, ...], weights: Sequence[np.ndarray]
) -> keras.Layer:
    """Build the layer for rows of this shape, give it the weights if any, and return it."""
    if weights:
        layer.build((None, *row_shape))
        layer.set_weights(weights)
    return layer


def fixed_product(kernel: np.ndarray, name: str) -> keras.Layer:
    """A layer for values @ kernel, as a part of the wiring that is never trained."""
    layer = keras.layers.Dense(
        kernel.shape[1], use_bias=False, kernel_initializer="zeros", name=name, trainable=False
    )
    return with_weights(layer, kernel.shape[:1], [kernel])
