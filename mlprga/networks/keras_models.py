"""Networks as Keras models of stock layers. Importing this module imports Keras, which takes seconds."""

from typing import Any

import keras
import numpy as np

from mlprga.networks.network import Network
from mlprga.networks.spec import Output
from mlprga.networks.stack import Reader, Stack

_KERAS_NAMES = {"logistic": "sigmoid"}


def dense(
    kernel: np.ndarray, biases: np.ndarray | None, name: str, activation: str | None = None
) -> keras.Layer:
    """A layer that holds these weights. Without biases it is a fixed part of the wiring, and is frozen."""
    learns = biases is not None
    # Keras's own initialiser would draw its seed from the user's global random state.
    layer = keras.layers.Dense(kernel.shape[1], activation, learns, "zeros", name=name, trainable=learns)
    layer.build((None, len(kernel)))
    layer.set_weights([kernel, biases] if learns else [kernel])
    return layer


def layers_to_logits(network: Network, prefix: str = "") -> list[keras.Layer]:
    *hidden, last = network.layers()
    activation = _KERAS_NAMES.get(network.activation, network.activation)
    layers = [dense(*layer, f"{prefix}hidden_{i}", activation) for i, layer in enumerate(hidden, 1)]
    return [*layers, dense(*last, f"{prefix}logits")]


def output_layers(output: Output) -> list[keras.Layer]:
    squash = keras.layers.Activation(output, name=output)
    if output == "softmax":
        return [squash]
    # p -> (1 − p, p): a column per class, as in predict_proba, without further weights.
    return [
        squash,
        keras.layers.RepeatVector(2, name="twice"),
        keras.layers.Flatten(name="side_by_side"),
        keras.layers.Rescaling([-1.0, 1.0], [1.0, 0.0], name="both_classes"),
    ]


def through(layers: list[keras.Layer], tensor: Any) -> Any:
    for layer in layers:
        tensor = layer(tensor)
    return tensor


def sequential(network: Network) -> keras.Sequential:
    """Scaled inputs -> a probability per class."""
    inputs = keras.Input((network.widths[0],), name="encoded")
    return keras.Sequential([inputs, *layers_to_logits(network), *output_layers(network.output)], name="mlp")


def _read(reader: Reader, tensor: Any, prefix: str) -> Any:
    picks = np.eye(tensor.shape[1], dtype=np.float32)[:, reader.inputs]
    return through(
        [dense(picks, None, f"{prefix}features"), *layers_to_logits(reader.network, prefix)], tensor
    )


def stacked(stack: Stack) -> keras.Model:
    inputs, output = keras.Input((stack.n_inputs,), name="encoded"), stack.meta.network.output
    logits = [_read(base, inputs, f"base_{i}_") for i, base in enumerate(stack.bases, 1)]
    if not stack.averaged:
        said = [
            keras.layers.Activation(output, name=f"base_{i}_says")(each) for i, each in enumerate(logits, 1)
        ]
    else:
        said = [keras.layers.Average(name="mean_logits")(logits)] if len(logits) > 1 else logits
    meta = _read(
        stack.meta, keras.layers.Concatenate(name="features_and_predictions")([inputs, *said]), "meta_"
    )
    return keras.Model(inputs, through(output_layers(output), meta), name="stack")
