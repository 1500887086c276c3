"""Reading a compiled model's losses, and checking that its outputs and the targets suit them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import expit, softmax

from mlprga.engines.cpu import losses
from mlprga.engines.cpu.losses import ScaledLoss
from mlprga.kernels.declarations import Kernel
from mlprga.networks.graph import Graph
from mlprga.networks.layers import Activation, Softmax
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import in_order
from mlprga.tuner.compiled.strictness import Causes, require_stock, settings_of


class _Known(NamedTuple):
    """A loss of Keras's that the engine has."""

    function: Any  # the same loss as a plain function
    kernel: Kernel
    setting: str | None = None  # the one of its settings that the kernel takes


_stock = keras.losses
_KNOWN = {
    _stock.BinaryCrossentropy: _Known(_stock.binary_crossentropy, losses.binary_crossentropy),
    _stock.CategoricalCrossentropy: _Known(
        _stock.categorical_crossentropy, losses.categorical_crossentropy
    ),
    _stock.SparseCategoricalCrossentropy: _Known(
        _stock.sparse_categorical_crossentropy, losses.categorical_crossentropy
    ),
    _stock.MeanSquaredError: _Known(_stock.mean_squared_error, losses.squared_error),
    _stock.MeanAbsoluteError: _Known(_stock.mean_absolute_error, losses.absolute_error),
    _stock.Huber: _Known(_stock.huber, losses.huber, "delta"),
}
# The cross-entropies work on the logits, so these last layers are left to the metrics.
_LAST_LAYERS = {
    losses.binary_crossentropy: Activation("logistic"),
    losses.categorical_crossentropy: Softmax(),
}
_IN_NUMPY = {Activation("logistic"): expit, Softmax(): partial(softmax, axis=1)}


class OutputLoss(NamedTuple):
    """The loss of one of a model's outputs, as `compile` was given it."""

    kernel: Kernel
    setting: float
    weight: float  # from `loss_weights`
    from_logits: bool
    label_smoothing: float
    is_sparse: bool  # its targets are class numbers

    @property
    def is_categorical(self) -> bool:
        return self.kernel is losses.categorical_crossentropy

    def for_engine(self, n_units: int) -> ScaledLoss:
        """Keras takes the mean over an output's units, but for the categorical cross-entropy."""
        scale = self.weight if self.is_categorical else self.weight / n_units
        return ScaledLoss(self.kernel, scale, self.setting)

    def tensor_for(self, graph: Graph, output: int) -> tuple[int, Callable[[Any], np.ndarray]]:
        """The tensor that the loss is taken of, and the function from that to the output."""
        shape = graph.shapes[output]
        if len(shape) != 1 or (self.is_categorical and shape == (1,)):
            raise Unsupported(f"this loss on an output of shape {shape}")
        wanted = _LAST_LAYERS.get(self.kernel)
        maker = graph.maker_of(output)
        last = maker and maker.layer
        if maker and last == wanted:  # TensorFlow then takes the logits, whatever it is told
            return maker.inputs[0], _IN_NUMPY[maker.layer]
        if wanted and (last in _IN_NUMPY or not self.from_logits):
            raise Unsupported("a cross-entropy of neither logits nor its own sigmoid or softmax")
        return output, np.asarray

    def smoothed(self, targets: np.ndarray) -> np.ndarray:
        n_classes = targets.shape[1] if self.is_categorical else 2
        return targets * (1 - self.label_smoothing) + self.label_smoothing / n_classes

    def check(self, targets: np.ndarray, n_units: int) -> None:
        """Refuse other targets, for which Keras has its own errors and ways to broadcast."""
        if targets.shape[1] != (1 if self.is_sparse else n_units):
            raise Unsupported(f"{targets.shape[1]} columns of y for {n_units} outputs")
        if self.is_sparse and not np.isin(targets, np.arange(n_units)).all():
            raise Unsupported(f"labels that are not whole numbers from 0 to {n_units - 1}")
        if self.is_categorical and not self.is_sparse and not np.allclose(targets.sum(axis=1), 1):
            raise Unsupported("rows of y that do not sum to 1")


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
    for loss, weight in zip(in_order(given, names, "the loss"), weights, strict=True):
        with causes.collecting():
            read.append(_read_loss(loss, weight))
    causes.raise_if_any()
    return read


def _read_loss(loss: Any, weight: Any) -> OutputLoss:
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
    known = _KNOWN[type(loss)]
    config = settings_of(loss, "from_logits", "label_smoothing", known.setting or "")
    return OutputLoss(
        kernel=known.kernel,
        setting=float(config.get(known.setting or "", 1)),
        weight=float(weight),
        from_logits=bool(config.get("from_logits")),
        label_smoothing=float(config.get("label_smoothing", 0)),
        is_sparse=isinstance(loss, _stock.SparseCategoricalCrossentropy),
    )
