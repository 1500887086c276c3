"""Reading a compiled model's losses, and checking that its outputs and the targets suit them."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import expit, softmax

from mlprga.engines.cpu import keras_losses, losses
from mlprga.engines.cpu.losses import LossSetting, ScaledLoss
from mlprga.kernels.declarations import Kernel
from mlprga.networks.graph import Graph
from mlprga.networks.layers import Activation, Dropout, Layer, Softmax
from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import in_order
from mlprga.tuner.compiled.strictness import Causes, require_stock, settings_of


class _Known(NamedTuple):
    """A loss of Keras's that the engine has."""

    function: Any  # the same loss as a plain function
    kernel: Kernel  # for a cross-entropy, the one that takes logits
    settings: tuple[str, ...] = ()  # those that are heeded
    is_mean: bool = True  # along the last axis; if not, the loss takes that axis as a whole
    of_probabilities: Kernel | None = None  # a cross-entropy's kernel where there are no logits


_stock = keras.losses
_SMOOTHED = ("from_logits", "label_smoothing")
_KNOWN = {
    _stock.BinaryCrossentropy: _Known(
        _stock.binary_crossentropy,
        losses.binary_crossentropy,
        _SMOOTHED,
        of_probabilities=keras_losses.binary_of_probabilities,
    ),
    _stock.CategoricalCrossentropy: _Known(
        _stock.categorical_crossentropy,
        losses.categorical_crossentropy,
        _SMOOTHED,
        is_mean=False,
        of_probabilities=keras_losses.categorical_of_probabilities,
    ),
    _stock.SparseCategoricalCrossentropy: _Known(
        _stock.sparse_categorical_crossentropy,
        losses.categorical_crossentropy,
        ("from_logits",),
        is_mean=False,
        of_probabilities=keras_losses.sparse_of_probabilities,
    ),
    _stock.BinaryFocalCrossentropy: _Known(
        _stock.binary_focal_crossentropy,
        keras_losses.binary_focal_crossentropy,
        (*_SMOOTHED, "gamma", "alpha", "apply_class_balancing"),
    ),
    _stock.MeanSquaredError: _Known(_stock.mean_squared_error, losses.squared_error),
    _stock.MeanAbsoluteError: _Known(_stock.mean_absolute_error, losses.absolute_error),
    _stock.MeanAbsolutePercentageError: _Known(
        _stock.mean_absolute_percentage_error, keras_losses.percentage_error
    ),
    _stock.MeanSquaredLogarithmicError: _Known(
        _stock.mean_squared_logarithmic_error, keras_losses.squared_log_error
    ),
    _stock.Huber: _Known(_stock.huber, losses.huber, ("delta",)),
    _stock.LogCosh: _Known(_stock.log_cosh, keras_losses.log_cosh),
    _stock.Poisson: _Known(_stock.poisson, keras_losses.poisson),
    _stock.Hinge: _Known(_stock.hinge, keras_losses.hinge),
    _stock.SquaredHinge: _Known(_stock.squared_hinge, keras_losses.squared_hinge),
    _stock.CategoricalHinge: _Known(
        _stock.categorical_hinge, keras_losses.categorical_hinge, is_mean=False
    ),
    _stock.KLDivergence: _Known(_stock.kl_divergence, keras_losses.kl_divergence, is_mean=False),
    _stock.CosineSimilarity: _Known(
        _stock.cosine_similarity, keras_losses.cosine_similarity, is_mean=False
    ),
}
_SIGMOID = Activation("logistic")
# Under TensorFlow, what these layers give still carries their input, the logits.
_WITH_LOGITS: dict[Layer | None, Callable[[np.ndarray], np.ndarray]] = {
    _SIGMOID: expit,
    Softmax(): partial(softmax, axis=-1),
}


class Probabilities(np.ndarray):
    """The output of a sigmoid or a softmax. As in Keras, a cross-entropy metric reads `logits`."""

    logits: np.ndarray | None = None


class OutputLoss:
    """The loss of one of a model's outputs, as `compile` was given it.

    Call `tensor_for` first. It settles the kernel and the shape, which the other methods go by.

    Parameters
    ----------
    loss
        An instance of one of Keras's losses.
    weight
        From `loss_weights`.
    keeps_logits
        False if the last Keras layer rearranges its probabilities, and so loses the logits.
    """

    def __init__(self, loss: Any, weight: float, keeps_logits: bool) -> None:
        self.weight = weight
        self._class = type(loss)
        self._known = _KNOWN[self._class]
        self._config = settings_of(loss, *self._known.settings)
        self._keeps_logits = keeps_logits
        self._is_sparse = self._class is _stock.SparseCategoricalCrossentropy
        self._kernel = self._known.kernel
        self._shape: Shape = ()

    def tensor_for(
        self, graph: Graph, output: int, y_shape: Shape
    ) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
        """The tensor that the loss is taken of, and the function from that to the output.

        `y_shape` is that of a row of y as it was given. The function takes and gives flat rows.
        """
        shape = self._shape = graph.shapes[output]
        if not shape or (shape[-1] == 1 and not self._known.is_mean):
            raise Unsupported(f"this loss on an output of shape {shape}")
        if "from_logits" not in self._known.settings:
            return output, np.asarray
        maker = graph.maker_of(output)
        last = maker.layer if maker else None
        if maker and isinstance(last, Dropout):
            before = graph.maker_of(maker.inputs[0])
            if before and before.layer in _WITH_LOGITS:  # it has logits only outside training
                raise Unsupported("a cross-entropy of probabilities after Dropout")
        if maker and self._takes_input_of(last, y_shape):
            return maker.inputs[0], partial(_probabilities, last, shape[-1])
        if not self._config["from_logits"]:
            if not self._known.of_probabilities:
                raise Unsupported("a focal cross-entropy of neither logits nor a sigmoid")
            self._kernel = self._known.of_probabilities
        return output, np.asarray

    def _takes_input_of(self, last: Layer | None, y_shape: Shape) -> bool:
        """Whether Keras goes back to the last layer's logits, be it a sigmoid or a softmax."""
        if last not in _WITH_LOGITS or not self._keeps_logits:
            return False
        if y_shape and self._shape == (*y_shape, 1):  # Keras drops that axis, and the logits too
            return False
        if self._class is _stock.BinaryFocalCrossentropy:
            return last == _SIGMOID and not self._config["from_logits"]
        return True  # whatever `from_logits` says

    def for_engine(self) -> ScaledLoss:
        """The kernel, scaled to give the mean over all that a row has a loss for."""
        config = self._config
        width = self._shape[-1]
        n_losses = prod(self._shape) if self._known.is_mean else prod(self._shape[:-1])
        numbers: dict[str, Any] = {"width": width, "epsilon": keras.config.epsilon()}
        numbers |= {name: float(config[name]) for name in ("delta", "gamma") if name in config}
        if config.get("apply_class_balancing"):
            numbers["class_0_weight"] = 1 - float(config["alpha"])
            numbers["class_1_weight"] = float(config["alpha"])
        return ScaledLoss(self._kernel, self.weight / n_losses, LossSetting(**numbers))

    def smoothed(self, targets: np.ndarray) -> np.ndarray:
        """Flat rows of y with their label smoothing, if any."""
        width = self._shape[-1]
        smoothing = float(self._config.get("label_smoothing", 0))
        n_classes = 2 if self._known.is_mean else width
        return targets * (1 - smoothing) + smoothing / n_classes

    def check(self, targets: np.ndarray) -> None:
        """Refuse flat rows of y for which Keras has its own errors and ways to broadcast."""
        width = self._shape[-1]
        n_units = prod(self._shape)
        if targets.shape[1] != (n_units // width if self._is_sparse else n_units):
            raise Unsupported(f"{targets.shape[1]} columns of y for {n_units} outputs")
        if self._is_sparse and not np.isin(targets, np.arange(width)).all():
            raise Unsupported(f"labels that are not whole numbers from 0 to {width - 1}")
        is_distribution = self._kernel is losses.categorical_crossentropy and not self._is_sparse
        if is_distribution and not np.allclose(targets.reshape(-1, width).sum(axis=1), 1):
            raise Unsupported("rows of y that do not sum to 1")
        # Keras reads 0 as −1 only in a batch that has nothing but 0 and 1.
        is_hinge = self._class in (_stock.Hinge, _stock.SquaredHinge)
        if is_hinge and not targets.all() and not np.isin(targets, (0, 1)).all():
            raise Unsupported("a hinge loss with labels of 0 and of other numbers than 1")


def _probabilities(last: Layer | None, width: int, logits: np.ndarray) -> np.ndarray:
    values = _WITH_LOGITS[last](logits.reshape(-1, width))
    probabilities = values.reshape(logits.shape).view(Probabilities)
    probabilities.logits = logits
    return probabilities


def read_losses(model: keras.Model, names: list[str]) -> list[OutputLoss]:
    """Read the loss of each of the named outputs."""
    given = model.loss
    if not isinstance(given, Mapping | list | tuple):
        given = [given] * len(names)
    weights = model._compile_loss and model._compile_loss._user_loss_weights
    if weights and not keras.tree.is_nested(model.loss) and len(names) > 1:
        raise Unsupported("loss_weights with one loss for several outputs")
    weights = in_order(weights or [1.0] * len(names), names, "loss_weights")
    causes = Causes()
    read = []
    for place, loss in enumerate(in_order(given, names, "the loss")):
        with causes.collecting():
            keeps_logits = not isinstance(_last_layer(model, place), keras.layers.TimeDistributed)
            read.append(_read_loss(loss, weights[place], keeps_logits))
    causes.raise_if_any()
    return read


def _last_layer(part: Any, place: int) -> Any:
    """The layer that makes one of a model's outputs, also inside a nested model."""
    if isinstance(part, keras.Sequential) and part.layers:
        return _last_layer(part.layers[-1], place)
    if isinstance(part, keras.Function):
        history = part.outputs[place]._keras_history
        return _last_layer(history.operation, history.tensor_index)
    return part


def _read_loss(loss: Any, weight: Any, keeps_logits: bool) -> OutputLoss:
    if isinstance(loss, str):
        try:
            loss = _stock.get(loss)
        except ValueError:
            raise Unsupported(f"the loss {loss}") from None
    for loss_class, known in _KNOWN.items():
        if loss is known.function:
            loss = loss_class(name="loss")
    require_stock(loss, _KNOWN, "loss")
    if not isinstance(weight, int | float) or not weight:
        raise Unsupported("loss_weights that are zero, or not plain numbers")
    return OutputLoss(loss, float(weight), keeps_logits)
