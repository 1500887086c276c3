"""Models as Keras models of stock layers. Importing this imports Keras, which takes seconds."""

from typing import Any, cast

import keras
import numpy as np
from keras import layers

from mlprga.networks.keras_layers import fixed_product, layers_to_logits, with_weights
from mlprga.networks.keras_settings import stock_settings
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.spec import Output
from mlprga.networks.stack import Stack, SubsetNetwork
from mlprga.tables.columns.targets import Units
from mlprga.tables.encodings.scaling import Scaler

# Beyond these, a target does not fit float32.
_FARTHEST_MEAN = 1000  # in standard deviations from zero
_WIDEST_SPREAD = 1e30


@stock_settings()
def from_model(
    model: Model,
    units: Units | None = None,
    limits: tuple[float, float] | None = None,
    needs_float32: bool = False,
) -> keras.Model:
    """Make the Keras model from encoded inputs to a probability for each class, or to values.

    A network gives a `Sequential`, and a stack a functional model. Values are held within `limits`
    and then turned into the target's `units`.
    """
    network = model.network
    if isinstance(network, Stack):
        return _from_stack(network)
    chain = [
        _input_of(model),
        *_scaling(model.scaler),
        *layers_to_logits(network),
        *_output_function(network.output),
        *_within(limits),
        *_as_predicted(network.output, units, needs_float32),
    ]
    return keras.Sequential(chain, name="mlp")


@stock_settings()
def from_ensemble(
    ensemble: Ensemble, units: Units | None, needs_float32: bool = False
) -> keras.Model:
    """As `from_model`, for the weighted mean of several."""
    if len(ensemble.members) == 1:
        return from_model(ensemble.members[0], units, ensemble.limits, needs_float32)
    inputs = _input_of(ensemble.members[0])
    scalers = dict.fromkeys(member.scaler for member in ensemble.members)
    scaled = {
        scaler: through(_scaling(scaler, f"inputs_{number}_"), inputs)
        for number, scaler in enumerate(scalers, 1)
    }
    parts = []
    for number, member in enumerate(ensemble.members, 1):
        network = cast(Network, member.network)
        prefix = f"member_{number}_"
        chain = [
            *layers_to_logits(network, prefix),
            *_output_function(network.output, prefix),
            layers.Rescaling(ensemble.shares[number - 1], name=f"{prefix}share"),
        ]
        parts.append(through(chain, scaled[member.scaler]))
    mean = layers.Add(name="weighted_mean")(parts)
    last = _within(ensemble.limits) + _as_predicted(network.output, units, needs_float32)
    return keras.Model(inputs, through(last, mean), name="ensemble")


def _from_stack(stack: Stack) -> keras.Model:
    inputs = keras.Input((stack.n_inputs,), name="encoded")
    output = stack.meta.network.output
    predictions = []
    for number, base in enumerate(stack.bases, 1):
        predictions.append(_logits_of(base, inputs, f"base_{number}_"))
        if not stack.averaged:
            predictions[-1] = layers.Activation(output, name=f"base_{number}_says")(predictions[-1])
    if stack.averaged and len(predictions) > 1:
        predictions = [layers.Average(name="mean_logits")(predictions)]
    joined = layers.Concatenate(name="features_and_predictions")([inputs, *predictions])
    last = _output_function(output) + _as_predicted(output, None)
    return keras.Model(inputs, through(last, _logits_of(stack.meta, joined, "meta_")), name="stack")


def _logits_of(network: SubsetNetwork, tensor: Any, prefix: str) -> Any:
    picks = np.eye(tensor.shape[1], dtype=np.float32)[:, network.inputs]
    selection = fixed_product(picks, f"{prefix}features")
    return through([selection, *layers_to_logits(network.network, prefix)], tensor)


def through(chain: list[keras.Layer], tensor: Any) -> Any:
    """Call the layers one after another, starting on `tensor`."""
    for layer in chain:
        tensor = layer(tensor)
    return tensor


def per_column(name: str, scale: np.ndarray, offset: np.ndarray | float = 0.0) -> list[keras.Layer]:
    """Layers for values × scale + offset, without weights.

    Under "channels_first", `Rescaling` takes a vector for an image's channels whenever it is
    called, also in another program. It leaves a scale of three axes as it is.
    """
    return [
        layers.Reshape((1, len(scale)), name=f"{name}_in"),
        layers.Rescaling([[scale.tolist()]], np.asarray(offset).tolist(), name=name),
        layers.Reshape((len(scale),), name=f"{name}_out"),
    ]


def fits_float32(units: Units) -> bool:
    """Whether a target's values can be told apart in float32, as Unix times cannot."""
    mean, spread = units
    is_in_range = (spread > 1 / _WIDEST_SPREAD) & (spread < _WIDEST_SPREAD)
    return bool(np.all(is_in_range & (np.abs(mean) < _FARTHEST_MEAN * spread)))


def _input_of(model: Model) -> Any:
    width = len(model.scaler.scale) if model.scaler else model.network.n_inputs
    return keras.Input((width,), name="encoded")


def _scaling(scaler: Scaler | None, prefix: str = "") -> list[keras.Layer]:
    """The steps of `Scaler.transform`, in its order: a steep piece magnifies any rounding."""
    if scaler is None:
        return []
    chain = [
        layers.Rescaling(1.0, (-scaler.centre).tolist(), name=f"{prefix}centre"),
        *per_column(f"{prefix}scale", scaler.scale),
    ]
    pieces = scaler.pieces
    if not pieces:
        return chain
    chain.append(layers.Activation("softsign", name=f"{prefix}smooth_clip"))
    if scaler.mixing is not None:
        own_and_mixed = np.hstack([np.eye(len(scaler.scale), dtype="f4"), scaler.mixing])
        chain.append(fixed_product(own_and_mixed, f"{prefix}mixed_columns"))
    picks = np.zeros((len(scaler.scale) + scaler.n_mixed, len(pieces.source)), np.float32)
    picks[pieces.source, np.arange(len(pieces.source))] = pieces.slope
    return [
        *chain,
        fixed_product(picks, f"{prefix}bin_slopes"),
        layers.Rescaling(1.0, pieces.start.tolist(), name=f"{prefix}bin_starts"),
        layers.ReLU(max_value=1.0, name=f"{prefix}bins"),
        *per_column(f"{prefix}bins_centred", pieces.gain, pieces.shift),
    ]


def _output_function(output: Output, prefix: str = "") -> list[keras.Layer]:
    activation = "sigmoid" if output == "multilabel" else output
    return [] if output == "identity" else [layers.Activation(activation, name=prefix + activation)]


def _within(limits: tuple[float, float] | None) -> list[keras.Layer]:
    """Layers that clip. With a slope of one, a `ReLU` only cuts off the top, and rounds nothing."""
    if limits is None:
        return []
    lowest, highest = limits
    return [
        layers.ReLU(max_value=highest, negative_slope=1.0, name="highest_answer"),
        layers.Rescaling(-1.0, name="turned"),
        layers.ReLU(max_value=-lowest, negative_slope=1.0, name="lowest_answer"),
        layers.Rescaling(-1.0, name="turned_back"),
    ]


def _as_predicted(
    output: Output, units: Units | None, needs_float32: bool = False
) -> list[keras.Layer]:
    """The last layers: to a column for each of two classes, or to the target's own units."""
    if output == "sigmoid":  # from p to (1 − p, p), without further weights
        both = per_column("both_classes", np.array([-1.0, 1.0]), np.array([1.0, 0.0]))
        return [layers.RepeatVector(2, name="twice"), *both]
    if not units:
        return []
    mean, spread = np.atleast_1d(*units)
    # Float64 is for where float32 would blur the answers. JAX has none by default.
    is_float32 = needs_float32 or fits_float32(units) or keras.backend.backend() == "jax"
    if is_float32 and len(mean) == 1:
        return [layers.Rescaling(float(spread[0]), float(mean[0]), name="target_units")]
    # It is not a `Rescaling`, which takes its numbers through float32 whatever its dtype.
    layer = layers.Dense(
        len(mean),
        kernel_initializer="zeros",
        name="target_units",
        dtype="float32" if is_float32 else "float64",
        trainable=False,
    )
    return [with_weights(layer, mean.shape, [np.diag(spread), mean])]
