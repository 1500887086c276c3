"""Networks as Keras models of stock layers. Importing this module imports Keras, which takes seconds."""

import keras

from mlprga.networks.network import Network

_KERAS_NAMES = {"logistic": "sigmoid"}


def dense(units: int, activation: str | None, name: str) -> keras.Layer:
    # Keras's own initialiser would draw its seed from the user's global random state.
    return keras.layers.Dense(units, activation, kernel_initializer="zeros", name=name)


def _output_layers(network: Network) -> list[keras.Layer]:
    squash = keras.layers.Activation(network.output, name=network.output)
    if network.output == "softmax":
        return [squash]
    # p -> (1 − p, p): a column per class, as in predict_proba, without further weights.
    return [
        squash,
        keras.layers.RepeatVector(2, name="twice"),
        keras.layers.Flatten(name="side_by_side"),
        keras.layers.Rescaling([-1.0, 1.0], [1.0, 0.0], name="both_classes"),
    ]


def sequential(network: Network, name: str = "mlp") -> keras.Sequential:
    """Scaled inputs -> a probability per class."""
    n_inputs, *hidden, n_outputs = network.widths
    activation = _KERAS_NAMES.get(network.activation, network.activation)
    layers = [dense(units, activation, f"hidden_{i}") for i, units in enumerate(hidden, 1)]
    layers += [dense(n_outputs, None, "logits"), *_output_layers(network)]
    model = keras.Sequential([keras.Input((n_inputs,), name="encoded"), *layers], name=name)
    model.set_weights([array for layer in network.layers() for array in layer])
    return model
