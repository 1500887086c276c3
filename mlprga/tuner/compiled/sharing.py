"""What callbacks get as their model while the engine trains: a stand-in, or the Keras model itself.

Both have `for_callbacks` and a `learning_rate`. The loop calls `show` after the engine has trained,
and `heed` before it goes on.
"""

from typing import Any

import keras
import numpy as np

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.epochs import Trainer
from mlprga.tuner.compiled.strictness import name_of


def plain_rate(optimizer: Any) -> float:
    """The optimizer's rate, or NaN if it has a schedule."""
    rate = optimizer._learning_rate
    return float(rate.numpy()) if isinstance(rate, keras.Variable) else np.nan


class StandIn:
    """A model and its optimizer in one, for the callbacks that need little. It costs no copying."""

    def __init__(self, keras_model: keras.Model, trainer: Trainer) -> None:
        self.keras_model = keras_model
        self.trainer = trainer
        self.get_weights = trainer.model.get_weights
        self.set_weights = trainer.model.set_weights
        self.learning_rate = np.float32(plain_rate(keras_model.optimizer))
        self.metrics = keras_model.metrics
        self.stop_training = False

    @property
    def for_callbacks(self) -> Any:
        return self

    @property
    def optimizer(self) -> Any:
        return self

    def show(self) -> None:
        """Callbacks read the engine's own weights."""

    def heed(self) -> None:
        """Round the rate, as Keras's variable would have."""
        self.learning_rate = np.float32(self.learning_rate)


class SharedModel:
    """Keeps the Keras model and the engine's copy alike, so that any callback can work on it."""

    def __init__(self, keras_model: keras.Model, trainer: Trainer) -> None:
        self.keras_model = keras_model
        self.for_callbacks = keras_model
        self.trainer = trainer
        self._optimizer = keras_model.optimizer
        self.learning_rate = plain_rate(self._optimizer)
        keras_model.stop_training = False
        keras_model.make_train_function()  # which traces nothing yet
        self._made_with = self._what_a_step_is_made_with()
        self._settings = _settings(keras_model)
        self._optimizer_state = _state(self._optimizer)

    def show(self) -> None:
        """Give the Keras model the engine's weights, and its optimizer the engine's state."""
        self.trainer.put_back(self._optimizer, self.learning_rate)
        self._optimizer_state = _state(self._optimizer)

    def heed(self) -> None:
        """Take the weights and the rate from the Keras model, or raise `Unsupported`.

        That is for any other change that Keras would follow. It follows a setting, such as
        `trainable`, only until it has traced its first step. After that it does not, unless it runs
        eagerly or is told to trace again, and so neither does the engine.
        """
        model = self.keras_model
        if not _are_same(self._made_with, self._what_a_step_is_made_with()):
            raise Unsupported("a callback that changes the model's optimizer or train_function")
        if not self.trainer.n_steps or model.run_eagerly:
            settings = _settings(model)
            for key in settings | self._settings:
                if not _are_same([self._settings.get(key)], [settings.get(key)]):
                    raise Unsupported(f"a callback that changes {key[1]}")
        if _state(self._optimizer) != self._optimizer_state:
            raise Unsupported("a callback that changes the optimizer's state")
        self.trainer.model.take_back()
        self.learning_rate = plain_rate(self._optimizer)

    def _what_a_step_is_made_with(self) -> list[Any]:
        model = self.keras_model
        return [model.train_function, model.optimizer, self._optimizer._learning_rate]


def _state(optimizer: Any) -> list[bytes]:
    """The optimizer's count of steps and its slots."""
    variables = [each for each in optimizer.variables if each is not optimizer._learning_rate]
    return [variable.numpy().tobytes() for variable in variables]


def _settings(model: keras.Model) -> dict[tuple[int, str], Any]:
    """The public attributes of all the parts of a model, by the part's id and a name for users."""
    layers = [each for each in model._flatten_layers() if not isinstance(each, keras.Model)]
    regularisers = [variable.regularizer for variable in model.weights]
    parts = [
        *layers,
        *model.weights,
        *regularisers,
        model.optimizer,
        *keras.tree.flatten(model.loss),
    ]
    return {
        (id(part), f"{name_of(part)}'s {name.lstrip('_')}"): value
        for part in parts
        for name, value in getattr(part, "__dict__", {}).items()
        if name in ("_trainable", "_regularizer", "_constraint")
        or not (name.startswith("_") or name == "built")
    }


def _are_same(first: list[Any], second: list[Any]) -> bool:
    """Whether they hold equal numbers and texts, and otherwise the very same objects."""
    plain = int | float | str
    return all(
        a is b or (isinstance(a, plain) and isinstance(b, plain) and a == b)
        for a, b in zip(first, second, strict=True)
    )
