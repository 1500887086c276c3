"""Networks as Keras models of stock layers. Importing this module imports Keras, which takes seconds."""

from typing import Any, cast

import keras
import numpy as np

from mlprga.networks.keras_layers import fixed_product, holding, layers_to_logits
from mlprga.networks.keras_settings import stock_settings
from mlprga.networks.model import Ensemble, Model
from mlprga.networks.network import Network
from mlprga.networks.spec import Output
from mlprga.networks.stack import Reader, Stack
from mlprga.tables.columns.targets import Units
from mlprga.tables.encodings.scaling import Scaler

_FARTHEST_MEAN, _WIDEST_SPREAD = (
    1000,
    1e30,
)  # of a target in float32; the mean is counted in spreads


def _squash(output: Output, prefix: str = "") -> list[keras.Layer]:
    activation = "sigmoid" if output == "multilabel" else output
    return (
        []
        if output == "identity"
        else [keras.layers.Activation(activation, name=prefix + activation)]
    )


def per_column(name: str, scale: np.ndarray, offset: np.ndarray | float = 0.0) -> list[keras.Layer]:
    """Layers for values × scale + offset, without weights.

    Under "channels_first", `Rescaling` takes a vector for an image's channels whenever it is called, also in
    another program. It leaves a scale of three axes as it is.
    """
    return [
        keras.layers.Reshape((1, len(scale)), name=f"{name}_in"),
        keras.layers.Rescaling([[scale.tolist()]], np.asarray(offset).tolist(), name=name),
        keras.layers.Reshape((len(scale),), name=f"{name}_out"),
    ]


def _finish(output: Output, units: Units | None, needs_float32: bool = False) -> list[keras.Layer]:
    if (
        output == "sigmoid"
    ):  # p -> (1 − p, p): a column per class, as in predict_proba, without further weights
        return [
            keras.layers.RepeatVector(2, name="twice"),
            *per_column("both_classes", np.array([-1.0, 1.0]), np.array([1.0, 0.0])),
        ]
    return (
        [_to_target_units(np.atleast_1d(units[0]), np.atleast_1d(units[1]), needs_float32)]
        if units
        else []
    )


def fits_float32(units: Units) -> bool:
    """Whether a target's values can be told apart in it, as Unix times cannot."""
    mean, spread = units
    return bool(
        np.all(
            (np.abs(mean) < _FARTHEST_MEAN * spread)
            & (spread > 1 / _WIDEST_SPREAD)
            & (spread < _WIDEST_SPREAD)
        )
    )


def _to_target_units(mean: np.ndarray, spread: np.ndarray, needs_float32: bool) -> keras.Layer:
    """In float64 where float32 would blur the answers. JAX has no float64 by default."""
    dtype = (
        "float32"
        if needs_float32 or fits_float32((mean, spread)) or keras.backend.backend() == "jax"
        else "float64"
    )
    if dtype == "float32" and len(mean) == 1:
        return keras.layers.Rescaling(float(spread[0]), float(mean[0]), name="target_units")
    # Not `Rescaling`, which takes its numbers through float32 whatever its dtype.
    layer = keras.layers.Dense(
        len(mean), kernel_initializer="zeros", name="target_units", dtype=dtype, trainable=False
    )
    return holding(layer, len(mean), [np.diag(spread), mean])


def _scaling(scaler: Scaler | None, prefix: str = "") -> list[keras.Layer]:
    """The same float32 steps as `Scaler.transform`, since a steep piece would magnify any other rounding."""
    if scaler is None:
        return []
    layers = [
        keras.layers.Rescaling(1.0, (-scaler.centre).tolist(), name=f"{prefix}centre"),
        *per_column(f"{prefix}scale", scaler.scale),
    ]
    if pieces := scaler.pieces:
        picks = np.zeros((len(scaler.scale), len(pieces.source)), np.float32)
        picks[pieces.source, np.arange(len(pieces.source))] = pieces.slope
        layers += [
            keras.layers.Activation("softsign", name=f"{prefix}smooth_clip"),
            fixed_product(picks, f"{prefix}bin_slopes"),
            keras.layers.Rescaling(1.0, pieces.start.tolist(), name=f"{prefix}bin_starts"),
            keras.layers.ReLU(max_value=1.0, name=f"{prefix}bins"),
            *per_column(f"{prefix}bins_centred", pieces.gain, pieces.shift),
        ]
    return layers


def through(layers: list[keras.Layer], tensor: Any) -> Any:
    for layer in layers:
        tensor = layer(tensor)
    return tensor


def _input_of(model: Model) -> Any:
    width = len(model.scaler.scale) if model.scaler else cast(Network, model.network).widths[0]
    return keras.Input((width,), name="encoded")


def _within(limits: tuple[float, float] | None) -> list[keras.Layer]:
    """With a slope of one, a `ReLU` only cuts off the top, and rounds nothing below. It is used from each side."""
    if limits is None:
        return []
    return [
        keras.layers.ReLU(max_value=limits[1], negative_slope=1.0, name="highest_answer"),
        keras.layers.Rescaling(-1.0, name="turned"),
        keras.layers.ReLU(max_value=-limits[0], negative_slope=1.0, name="lowest_answer"),
        keras.layers.Rescaling(-1.0, name="turned_back"),
    ]


@stock_settings()
def from_model(
    model: Model,
    units: Units | None = None,
    limits: tuple[float, float] | None = None,
    needs_float32: bool = False,
) -> keras.Model:
    """Encoded inputs -> a probability per class, or a value. A network gives a `Sequential`."""
    network = model.network
    if isinstance(network, Stack):
        return _stacked(network)
    layers = [
        *_scaling(model.scaler),
        *layers_to_logits(network),
        *_squash(network.output),
        *_within(limits),
    ]
    return keras.Sequential(
        [_input_of(model), *layers, *_finish(network.output, units, needs_float32)], name="mlp"
    )


@stock_settings()
def from_ensemble(
    ensemble: Ensemble, units: Units | None, needs_float32: bool = False
) -> keras.Model:
    if len(ensemble.members) == 1:
        return from_model(ensemble.members[0], units, ensemble.limits, needs_float32)
    networks = [cast(Network, member.network) for member in ensemble.members]
    scalers = dict.fromkeys(member.scaler for member in ensemble.members)
    inputs = _input_of(ensemble.members[0])
    scaled = {
        scaler: through(_scaling(scaler, f"inputs_{i}_"), inputs)
        for i, scaler in enumerate(scalers, 1)
    }
    parts = []
    for i, (member, network, share) in enumerate(
        zip(ensemble.members, networks, ensemble.shares, strict=True), 1
    ):
        layers = [
            *layers_to_logits(network, f"member_{i}_"),
            *_squash(network.output, f"member_{i}_"),
        ]
        layers.append(keras.layers.Rescaling(share, name=f"member_{i}_share"))
        parts.append(through(layers, scaled[member.scaler]))
    mean = through(_within(ensemble.limits), keras.layers.Add(name="weighted_mean")(parts))
    return keras.Model(
        inputs, through(_finish(networks[0].output, units, needs_float32), mean), name="ensemble"
    )


def _read(reader: Reader, tensor: Any, prefix: str) -> Any:
    picks = np.eye(tensor.shape[1], dtype=np.float32)[:, reader.inputs]
    return through(
        [fixed_product(picks, f"{prefix}features"), *layers_to_logits(reader.network, prefix)],
        tensor,
    )


def _stacked(stack: Stack) -> keras.Model:
    inputs, output = keras.Input((stack.n_inputs,), name="encoded"), stack.meta.network.output
    logits = [_read(base, inputs, f"base_{i}_") for i, base in enumerate(stack.bases, 1)]
    if not stack.averaged:
        predictions = [
            keras.layers.Activation(output, name=f"base_{i}_says")(each)
            for i, each in enumerate(logits, 1)
        ]
    else:
        predictions = (
            [keras.layers.Average(name="mean_logits")(logits)] if len(logits) > 1 else logits
        )
    meta = _read(
        stack.meta,
        keras.layers.Concatenate(name="features_and_predictions")([inputs, *predictions]),
        "meta_",
    )
    return keras.Model(
        inputs, through([*_squash(output), *_finish(output, None)], meta), name="stack"
    )
