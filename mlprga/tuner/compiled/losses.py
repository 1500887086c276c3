"""Reading a compiled model's loss, and checking that the targets suit it."""

from dataclasses import replace
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.engines.cpu.keras_losses import KerasLoss, LossKind
from mlprga.networks.layers import Activation
from mlprga.networks.network import Network
from mlprga.tuner.compiled.strictness import Unsupported, require_stock, settings_of

_stock = keras.losses
_KINDS = {
    _stock.BinaryCrossentropy: LossKind.BINARY_CROSSENTROPY,
    _stock.CategoricalCrossentropy: LossKind.CATEGORICAL_CROSSENTROPY,
    _stock.SparseCategoricalCrossentropy: LossKind.CATEGORICAL_CROSSENTROPY,
    _stock.MeanSquaredError: LossKind.MEAN_SQUARED_ERROR,
    _stock.MeanAbsoluteError: LossKind.MEAN_ABSOLUTE_ERROR,
    _stock.Huber: LossKind.HUBER,
}
_CLASS_OF_FUNCTION = {
    _stock.binary_crossentropy: _stock.BinaryCrossentropy,
    _stock.categorical_crossentropy: _stock.CategoricalCrossentropy,
    _stock.sparse_categorical_crossentropy: _stock.SparseCategoricalCrossentropy,
    _stock.mean_squared_error: _stock.MeanSquaredError,
    _stock.mean_absolute_error: _stock.MeanAbsoluteError,
    _stock.huber: _stock.Huber,
}
_OUTPUT_FUNCTIONS = {
    LossKind.BINARY_CROSSENTROPY: "sigmoid",
    LossKind.CATEGORICAL_CROSSENTROPY: "softmax",
}


class ReadLoss(NamedTuple):
    settings: KerasLoss
    from_logits: bool
    is_sparse: bool  # its targets are class numbers

    def suited(self, network: Network) -> Network:
        """The same function and weights, ending in just what this loss is taken of."""
        wanted = _OUTPUT_FUNCTIONS.get(LossKind(self.settings.kind), "identity")
        # TensorFlow takes a sigmoid's or softmax's own logits, whatever `from_logits` says.
        is_right = network.output == wanted or (network.output == "identity" and self.from_logits)
        if is_right and (wanted != "softmax" or network.widths[-1] > 1):
            return network
        if wanted == "identity" and network.output == "sigmoid":
            return replace(
                network, layers=(*network.layers, Activation("logistic")), output="identity"
            )
        raise Unsupported(f"this loss on a {network.output} output of width {network.widths[-1]}")

    def check(self, targets: np.ndarray, n_outputs: int) -> None:
        """Keras has its own errors, and its own ways to broadcast, for all else."""
        if targets.shape[1] != (1 if self.is_sparse else n_outputs):
            raise Unsupported(f"{targets.shape[1]} columns of y for {n_outputs} outputs")
        if self.is_sparse and not np.isin(targets, np.arange(n_outputs)).all():
            raise Unsupported(f"labels that are not whole numbers from 0 to {n_outputs - 1}")
        is_one_hot = self.settings.kind == LossKind.CATEGORICAL_CROSSENTROPY and not self.is_sparse
        if is_one_hot and not np.allclose(targets.sum(axis=1), 1):
            raise Unsupported("rows of y that do not sum to 1")


def read_loss(model: keras.Model) -> ReadLoss:
    loss: Any = (
        model.loss[0]
        if isinstance(model.loss, list | tuple) and len(model.loss) == 1
        else model.loss
    )
    if isinstance(loss, str):
        try:
            loss = _stock.get(loss)
        except ValueError:
            raise Unsupported(f"the loss {loss}") from None
    loss = next(
        (kind(name="loss") for function, kind in _CLASS_OF_FUNCTION.items() if function is loss),
        loss,
    )
    require_stock(loss, _KINDS, "loss")
    config = settings_of(loss, "from_logits", "label_smoothing", "delta")
    settings = KerasLoss(
        _KINDS[type(loss)].value,
        float(config.get("label_smoothing", 0)),
        float(config.get("delta", 1)),
    )
    return ReadLoss(
        settings,
        bool(config.get("from_logits")),
        isinstance(loss, _stock.SparseCategoricalCrossentropy),
    )
