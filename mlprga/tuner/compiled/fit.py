"""One call of `model.fit`, read whole and then run without Keras's training loop."""

import inspect
from collections.abc import Collection, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import keras
import numpy as np
from scipy.special import expit, softmax

from mlprga.engines.cpu.epochs import VARIABLE, Clipping, Epochs, Recipe, Rows
from mlprga.engines.cpu.keras_losses import KerasLoss
from mlprga.engines.cpu.optimizers import OptimizerSettings
from mlprga.engines.training_set import Halt
from mlprga.networks.layers import Dense
from mlprga.networks.network import Network
from mlprga.tuner.compiled.chain import Chain, check_layers, read_chain
from mlprga.tuner.compiled.data import Data, read_data
from mlprga.tuner.compiled.losses import read_loss
from mlprga.tuner.compiled.metrics import check_given_metrics, read_metrics
from mlprga.tuner.compiled.optimizers import put_state_back, read_optimizer
from mlprga.tuner.compiled.strictness import Causes, Unsupported, require_stock

FIT = inspect.signature(keras.Model.fit)
_UNDERSTOOD = {
    "x", "y", "sample_weight", "class_weight", "validation_data", "validation_split", "validation_batch_size",
    "batch_size", "epochs", "initial_epoch", "shuffle", "callbacks", "verbose",
}  # fmt: skip
USUAL_BATCH_SIZE = 32
# These act between epochs, on the logs, the weights and the learning rate alone. So their own code runs.
STOCK_CALLBACKS = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.TerminateOnNaN,
)
_OUTPUT_FUNCTIONS = {
    "identity": lambda values: values,
    "sigmoid": expit,
    "softmax": lambda values: softmax(values, 1),
}


class StandIn:
    """What callbacks get as their model, and as its optimizer, while the engine holds the weights."""

    def __init__(self, chain: Chain, rate: float, metrics: list[Any]) -> None:
        self.chain = chain
        self.learning_rate = np.float32(rate)
        self.metrics = metrics
        self.optimizer = self
        self.stop_training = False

    def get_weights(self) -> list[np.ndarray]:
        return self.chain.get_weights()

    def set_weights(self, weights: list[np.ndarray]) -> None:
        self.chain.set_weights(weights)


class CompiledFit:
    """Making one raises `Unsupported`, or else nothing stands in the way. `run` may be called on any thread.

    `arguments` are all of `Model.fit`'s, by name. `own_callbacks` are the caller's, which suit a `StandIn`.
    """

    def __init__(
        self, model: keras.Model, arguments: dict[str, Any], own_callbacks: Collection[Any] = ()
    ) -> None:
        if not model.compiled:
            raise Unsupported("a model that is not compiled")
        self._model, self._arguments = model, arguments
        self._callbacks = keras.tree.flatten(arguments["callbacks"] or [])
        causes = Causes(_obstacles_in_call(model, arguments))
        for callback in self._callbacks:
            with causes.collecting():
                if callback not in own_callbacks:
                    require_stock(callback, STOCK_CALLBACKS, "callback")
        with causes.collecting():
            optimizer, clipping, rate = read_optimizer(model.optimizer)
        try:
            loss = self._read_model_and_data()
        except (
            Unsupported
        ) as refusal:  # each of those steps needs the one before, so now look at the parts alone
            for check in (check_layers, read_loss, check_given_metrics):
                with causes.collecting():
                    check(model)
            causes.add(*refusal.args)
        causes.raise_if_any()
        self._recipe = Recipe(loss, optimizer, clipping, self.chain.penalties())
        self._stand_in = StandIn(self.chain, rate, model.metrics)

    def _read_model_and_data(self) -> KerasLoss:
        self.training, self.validation = read_data(self._arguments)
        chain = read_chain(self._model, self.training.x.shape[1:])
        n_outputs = chain.network.widths[-1]
        loss = read_loss(self._model)
        self.chain = replace(chain, network=loss.suited(chain.network))
        for data in filter(None, (self.training, self.validation)):
            loss.check(data.targets, n_outputs)
        self._metrics = read_metrics(self._model, self.training.y.shape[1:], n_outputs)
        return loss.settings

    def run(self, seed: int, halt: Halt) -> keras.callbacks.History:
        """The Keras model is not touched."""
        arguments, stand_in, history = self._arguments, self._stand_in, keras.callbacks.History()
        batch_size = min(int(arguments["batch_size"] or USUAL_BATCH_SIZE), len(self.training.x))
        self._epochs = epochs = Epochs(self.chain.network, self._recipe, batch_size, seed, halt)
        training, validation = (
            data and self._rows(data) for data in (self.training, self.validation)
        )
        assert training
        shown = [keras.callbacks.ProgbarLogger()] if arguments["verbose"] else []
        callbacks = [*self._callbacks, history, *shown]
        n_steps = -(-len(training.matrix) // batch_size)
        for callback in callbacks:
            callback.set_model(stand_in)
            callback.set_params(
                {"verbose": arguments["verbose"], "epochs": arguments["epochs"], "steps": n_steps}
            )
            callback.on_train_begin()
        for epoch in range(arguments["initial_epoch"], arguments["epochs"]):
            for callback in callbacks:
                callback.on_epoch_begin(epoch, {})
            stand_in.learning_rate = np.float32(
                stand_in.learning_rate
            )  # as Keras's variable rounds it
            logs = self._logs(
                epochs.train(training, float(stand_in.learning_rate), arguments["shuffle"]),
                training,
            )
            for callback in callbacks:
                if isinstance(callback, keras.callbacks.TerminateOnNaN):
                    callback.on_batch_end(n_steps - 1, logs)
            if validation:
                logs |= {
                    f"val_{name}": each
                    for name, each in self._logs(epochs.evaluate(validation), validation).items()
                }
            if halt:
                break
            for callback in callbacks:
                callback.on_epoch_end(epoch, logs)
            if stand_in.stop_training:
                break
        for callback in callbacks:
            callback.on_train_end()
        return history

    def put_back(self, history: keras.callbacks.History, with_optimizer: bool) -> None:
        """Leave the Keras model as its own `fit` would have."""
        self.chain.put_back(self.chain.network.weights)
        for callback in (*self._callbacks, history):
            callback.set_model(self._model)
        self._model.history = history
        if with_optimizer:
            rate = float(self._stand_in.learning_rate)
            put_state_back(
                self._model.optimizer,
                self._epochs.optimizer,
                self.chain,
                self._epochs.n_steps,
                rate,
            )

    def _rows(self, data: Data) -> Rows:
        return self._epochs.rows(self.chain.prepare(data.x), data.targets, data.weights)

    def _logs(self, loss: float, rows: Rows) -> dict[str, float]:
        with np.errstate(all="ignore"):  # it may have diverged
            logs, weights = {"loss": loss}, rows.weights[:, None]
            predicted = (
                _OUTPUT_FUNCTIONS[self.chain.network.output](rows.outputs)
                if self._metrics
                else rows.outputs
            )
            for name, formula, is_weighted in self._metrics:
                logs[name] = formula(
                    rows.targets, predicted, weights if is_weighted else np.ones_like(weights)
                )
            return {name: float(np.float32(logs[name])) for name in sorted(logs)}


def _obstacles_in_call(model: keras.Model, arguments: dict[str, Any]) -> Iterator[str]:
    # Other backends take a cross-entropy of clipped probabilities, and TensorFlow of the logits.
    if keras.backend.backend() != "tensorflow":
        yield f"Keras's {keras.backend.backend()} backend"
    elif model._distribute_strategy is not None:
        yield "a distribution strategy"
    if model._compile_loss is not None and model._compile_loss._user_loss_weights is not None:
        yield "loss_weights"
    if keras.config.max_epochs() is not None:
        yield "keras.config.set_max_epochs"
    if keras.config.max_steps_per_epoch() is not None:
        yield "keras.config.set_max_steps_per_epoch"
    for name, value in arguments.items():
        default = FIT.parameters[name].default
        if name not in _UNDERSTOOD and (type(value), value) != (type(default), default):
            yield f"fit's {name}"
    for name, least in (("batch_size", 1), ("epochs", 1), ("initial_epoch", 0)):
        value = arguments[name]
        if value is not FIT.parameters[name].default and not (
            isinstance(value, Integral) and int(value) >= least
        ):
            yield f"{name}={value!r}"
    if not isinstance(arguments["shuffle"], bool):
        yield f"shuffle={arguments['shuffle']!r}"


def warm_up() -> None:
    """Compile or load the engine now, since that cannot be halted."""
    recipe = Recipe(KerasLoss(0), OptimizerSettings(0), Clipping(), np.zeros(0, VARIABLE))
    epochs, one = (
        Epochs(Network(1, (Dense(1),), "identity", np.zeros(2, "f4")), recipe, 1, 0, Halt()),
        np.ones((1, 1), "f4"),
    )
    epochs.train(epochs.rows(one, one, one[0]), 0.0, shuffled=True)
