"""One Keras model that averages several, and takes the same inputs as each."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras.src.models import Functional


class AveragedModel(NamedTuple):
    """A model, and the weights that it is to have. Other models may use some of its layers."""

    name: str
    model: keras.Model
    weights: list[np.ndarray]

    @classmethod
    def of(cls, trial: Any, model: keras.Model) -> Self:
        """A trial's model, with the weights that it has now."""
        return cls(f"trial_{trial.trial_id}", model, model.get_weights())


def averaged(members: Sequence[Sequence[AveragedModel]], shares: Sequence[float]) -> keras.Model:
    """A functional model of the members' weighted mean, compiled like the first network.

    A member's share is split evenly among its networks. The outputs are averaged as they are, be
    they probabilities, logits or values.
    """
    networks = [network for member in members for network in member]
    factors = [share / len(each) for each, share in zip(members, shares, strict=True) for _ in each]
    first = networks[0].model
    inputs = _new_inputs(first)
    outputs = [keras.tree.flatten(part(inputs)) for part in _as_parts(networks)]
    means = []
    by_output = zip(zip(*outputs, strict=True), _output_names(first), strict=True)
    for (tensors, name), is_sigmoids in zip(by_output, ends_in_sigmoids(first), strict=True):
        pairs = zip(tensors, factors, strict=True)
        parts = [keras.layers.Rescaling(factor, dtype="float32")(each) for each, factor in pairs]
        mean = keras.layers.Add(dtype="float32")(parts) if len(parts) > 1 else parts[0]
        if is_sigmoids:
            means.append(
                keras.layers.Activation("sigmoid", name=name, dtype="float32")(logit(mean))
            )
        else:
            means.append(keras.layers.Identity(name=name, dtype="float32")(mean))
    structure = output_structure(first)
    model = keras.Model(inputs, keras.tree.pack_sequence_as(structure, means), name="ensemble")
    if first.compiled:
        _compile_like(first, model)
    return model


def ends_in_sigmoids(model: keras.Model) -> list[bool]:
    """For each output, whether it is several units with a sigmoid.

    Keras takes a categorical cross-entropy of the logits behind those. So a mean of such outputs
    must end in a sigmoid too, or its loss would be worked out otherwise than its members' was.
    """
    tensors = getattr(model, "outputs", None) or keras.tree.flatten(output_structure(model))
    last_layers = [getattr(tensor, "_keras_history", [None])[0] for tensor in tensors]
    return [
        getattr(layer, "activation", None) is keras.activations.sigmoid and tensor.shape[-1] != 1
        for layer, tensor in zip(last_layers, tensors, strict=True)
    ]


def logit(probabilities: Any) -> Any:
    """The inverse of the sigmoid, kept finite."""
    clipped = keras.ops.clip(probabilities, 1e-30, 1 - keras.config.epsilon())
    return keras.ops.log(clipped / (1 - clipped))


def input_shapes(model: keras.Model) -> list[tuple[Any, ...]]:
    return [tuple(tensor.shape) for tensor in keras.tree.flatten(_new_inputs(model))]


def output_structure(model: keras.Model) -> Any:
    """Symbolic tensors for the model's outputs: one, or a list or a dict of them."""
    if isinstance(model, Functional):
        return model.output
    return model.compute_output_spec(_new_inputs(model))


def _new_inputs(model: keras.Model) -> Any:
    """New symbolic inputs, with the structure, names, shapes and types of the model's."""
    if isinstance(model, Functional):
        return keras.tree.map_structure(_input_like, model.input)
    if isinstance(model, keras.Sequential) and hasattr(model, "inputs"):
        return _input_like(model.inputs[0])
    config = model.get_build_config() or {}  # a subclass knows only the shapes that it has had
    shapes = config.get("input_shape") or next(iter(config.get("shapes_dict", {}).values()), None)
    if shapes is None:
        raise ValueError(
            f"The inputs of a {type(model).__name__} are not known, so it cannot be averaged. "
            "Call it on a keras.Input in the function that builds it."
        )
    return keras.tree.map_shape_structure(lambda shape: keras.Input(tuple(shape[1:])), shapes)


def _input_like(tensor: Any) -> Any:
    return keras.Input(
        batch_shape=tensor.shape,
        dtype=tensor.dtype,
        sparse=tensor.sparse,
        ragged=tensor.ragged,
        name=tensor.name,
    )


def _output_names(model: keras.Model) -> list[str | None]:
    """The names by which losses and targets may be given. None lets Keras choose."""
    names = model.output_names if isinstance(model, Functional) else []
    if names and len(set(names)) == len(names):
        return list(names)
    return [None] * len(keras.tree.flatten(output_structure(model)))


def _as_parts(networks: Sequence[AveragedModel]) -> list[keras.Model]:
    """Each network as a model with its own name and weights, and without penalties."""
    parts = []
    used: set[int] = set()
    for name, model, weights in networks:
        # A layer that is made outside the function that builds the model is in each of them.
        is_shared = [id(variable) in used for variable in model.weights]
        triples = zip(is_shared, model.get_weights(), weights, strict=True)
        if any(shared and not np.array_equal(now, own) for shared, now, own in triples):
            model = _clone(model)
        used.update(map(id, model.weights))
        model.set_weights(weights)
        for layer in model._flatten_layers():
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()  # which `set_weights` leaves undone
            _drop_penalties(layer)
        parts.append(_named(model, name))
    return parts


def _clone(model: keras.Model) -> keras.Model:
    clone = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(model))
    clone(_new_inputs(model))
    return clone


def _drop_penalties(layer: Any) -> None:
    """Remove a layer's regularisers, or `evaluate` would add those of all members to the loss."""
    for name in list(vars(layer)):
        if name.endswith("_regularizer"):
            setattr(layer, name, None)
    for variable in layer.weights:
        variable.regularizer = None


def _named(model: keras.Model, name: str) -> keras.Model:
    """The model's layers under another name, and without its optimizer, which would be saved."""
    if type(model) is Functional:
        return keras.Model(model.input, model.output, name=name)
    if type(model) is keras.Sequential and hasattr(model, "inputs"):
        return keras.Sequential([_new_inputs(model), *model.layers], name=name)
    inputs = _new_inputs(model)
    return keras.Model(inputs, model(inputs), name=name)


def _compile_like(original: keras.Model, model: keras.Model) -> None:
    # Not by `get_compile_config`: Keras could not find the user's own losses and metrics again.
    settings = dict(original._compile_config.config)
    optimizer = original.optimizer
    settings["optimizer"] = optimizer and type(optimizer).from_config(optimizer.get_config())
    model.compile(**settings)
    if optimizer:  # Keras warns on loading a file whose optimizer has not been built
        model.optimizer.build(model.trainable_variables)
