"""Each of our layers as a stock Keras layer. Importing this module imports Keras, which takes seconds."""

from collections.abc import Sequence

import keras
import numpy as np

from mlprga.networks.activations import ACTIVATIONS
from mlprga.networks.layers import (
    Activation,
    BatchNormalization,
    Dense,
    Dropout,
    Exponential,
    Floor,
    Layer,
    LeakyReLU,
)
from mlprga.networks.network import Network


def layers_to_logits(
    network: Network, prefix: str = "", dropout_seed: int | None = None
) -> list[keras.Layer]:
    """They hold the network's weights. Without a `dropout_seed` they are for predicting, and have no dropout."""
    made: list[keras.Layer] = []
    width, depth, fused = network.n_inputs, 0, None
    for place, (layer, weights) in enumerate(
        zip(network.layers, network.weights_by_layer(), strict=True)
    ):
        if place == fused or (isinstance(layer, Dropout) and dropout_seed is None):
            continue
        if isinstance(layer, Dense):
            depth, activation = depth + 1, None
            following = network.layers[place + 1] if place + 1 < len(network.layers) else None
            if isinstance(following, Activation):  # as people write it: the dense layer's own
                activation, fused = ACTIVATIONS[following.name].keras_name, place + 1
            made.append(
                _dense(
                    layer,
                    activation,
                    prefix + ("logits" if depth == len(network.widths) - 1 else f"hidden_{depth}"),
                )
            )
        elif isinstance(layer, Exponential | Floor):
            made += _on_the_target(layer, prefix + layer.kind)
        else:
            made.append(
                _other(
                    layer, f"{prefix}{layer.kind}_{place}", ((dropout_seed or 0) + place) % 2**31
                )
            )
        holding(made[-1], width, weights)
        width = layer.n_outputs(width)
    return made


def _dense(layer: Dense, activation: str | None, name: str) -> keras.Layer:
    penalty = keras.regularizers.L1L2(layer.l1, layer.l2) if layer.l1 or layer.l2 else None
    # Keras's own initialiser would draw its seed from the user's global random state.
    return keras.layers.Dense(
        layer.units, activation, kernel_initializer="zeros", kernel_regularizer=penalty, name=name
    )


def _on_the_target(layer: Exponential | Floor, name: str) -> list[keras.Layer]:
    """A `ReLU` between two shifts is a bound, from below or, with the signs turned, from above."""
    sign, bound = (1.0, layer.lowest) if isinstance(layer, Floor) else (-1.0, layer.highest)
    layers = [
        keras.layers.Rescaling(sign, np.multiply(-sign, bound).tolist(), name=f"{name}_from_bound"),
        keras.layers.ReLU(name=f"{name}_bound"),
        keras.layers.Rescaling(sign, np.array(bound).tolist(), name=f"{name}_bounded"),
    ]
    if isinstance(layer, Exponential):
        layers.append(keras.layers.Activation("exponential", name=name))
        layers.append(keras.layers.Rescaling(1.0, layer.offset, name=f"{name}_offset"))
    return layers


def _other(layer: Layer, name: str, seed: int) -> keras.Layer:
    if isinstance(layer, Activation):
        return keras.layers.Activation(ACTIVATIONS[layer.name].keras_name, name=name)
    if isinstance(layer, LeakyReLU):
        return keras.layers.LeakyReLU(layer.negative_slope, name=name)
    if isinstance(layer, Dropout):
        return keras.layers.Dropout(layer.rate, seed=seed, name=name)
    if isinstance(layer, BatchNormalization):
        return keras.layers.BatchNormalization(
            momentum=layer.momentum, epsilon=layer.epsilon, name=name
        )
    raise ValueError(f"Keras has no layer here for {layer}.")


def holding(layer: keras.Layer, n_inputs: int, weights: Sequence[np.ndarray]) -> keras.Layer:
    if weights:
        layer.build((None, n_inputs))
        layer.set_weights(weights)
    return layer


def fixed_product(kernel: np.ndarray, name: str) -> keras.Layer:
    """values @ kernel, as a part of the wiring that is never trained."""
    layer = keras.layers.Dense(
        kernel.shape[1], use_bias=False, kernel_initializer="zeros", name=name, trainable=False
    )
    return holding(layer, len(kernel), [kernel])
