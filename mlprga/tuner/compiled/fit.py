"""One call of `model.fit`, read whole and then run without Keras's training loop."""

import inspect
from collections.abc import Collection, Iterator
from numbers import Integral
from typing import Any

import keras
import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import Data, TensorNames, read_data
from mlprga.tuner.compiled.epochs import EpochResult, Epochs, Trainer
from mlprga.tuner.compiled.layers import LayerReader
from mlprga.tuner.compiled.losses import read_losses
from mlprga.tuner.compiled.metrics import check_given_metrics, read_metrics
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.optimizers import put_state_back, read_optimizer
from mlprga.tuner.compiled.strictness import Causes, require_stock

FIT = inspect.signature(keras.Model.fit)
USUAL_BATCH_SIZE = 32
_DATA = ("x", "y", "sample_weight", "class_weight", "validation_data", "validation_split")
# The least that each may be.
_COUNTS = {"batch_size": 1, "validation_batch_size": 1, "epochs": 1, "initial_epoch": 0}
_UNDERSTOOD = {*_DATA, *_COUNTS, "shuffle", "callbacks", "verbose"}
# These act between epochs, on the logs, the weights and the rate alone. So their own code runs.
_STOCK_CALLBACKS = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.TerminateOnNaN,
)


class StandIn:
    """What callbacks get as their model, and as its optimizer, while the engine has the weights."""

    def __init__(self, model: EngineModel, learning_rate: float, metrics: list[Any]) -> None:
        self.get_weights = model.get_weights
        self.set_weights = model.set_weights
        self.learning_rate = np.float32(learning_rate)
        self.metrics = metrics
        self.optimizer = self
        self.stop_training = False


class CompiledFit:
    """A call of `fit` that the engine can run. Making one raises `Unsupported` for any other.

    `arguments` are all of `Model.fit`'s, by name. `own_callbacks` are those among its callbacks
    that are known to work with a `StandIn`.
    """

    def __init__(
        self, model: keras.Model, arguments: dict[str, Any], own_callbacks: Collection[Any] = ()
    ) -> None:
        if not model.compiled:
            raise Unsupported("a model that is not compiled")
        self._keras_model = model
        self._arguments = arguments
        self._callbacks = keras.tree.flatten(arguments["callbacks"] or [])
        self.names = TensorNames.of(model)
        causes = Causes(_obstacles_in_call(model, arguments))
        for callback in self._callbacks:
            with causes.collecting():
                if callback not in own_callbacks:
                    require_stock(callback, _STOCK_CALLBACKS, "callback")
        with causes.collecting():
            self._optimizer = read_optimizer(model.optimizer)
        try:
            self._read_model_and_data()
        except Unsupported as refusal:
            # Each of those steps needs the one before, so now look at the parts alone.
            for check in (LayerReader, check_given_metrics):
                with causes.collecting():
                    check(model)
            with causes.collecting():
                read_losses(model, self.names.outputs)
            causes.add(*refusal.args)
        causes.raise_if_any()
        is_sparse = any(node.layer.has_sparse_gradient for node in self._graph.nodes)
        if is_sparse and self._optimizer.clipvalue:  # Keras would clip each lookup's gradient apart
            raise Unsupported("clipvalue with an Embedding")
        self._stand_in = StandIn(self.model, self._optimizer.learning_rate, model.metrics)

    def _read_model_and_data(self) -> None:
        self.training, self.validation = read_data(self._arguments, self.names)
        self.model = EngineModel(self._keras_model, [each.shape[1:] for each in self.training.x])
        self._losses = read_losses(self._keras_model, self.names.outputs)
        graph = self.model.graph
        if len(graph.outputs) != len(self._losses):
            raise Unsupported("a Sequential with several outputs")
        pairs = zip(self._losses, graph.outputs, strict=True)
        tensors, self._output_functions = zip(
            *(loss.tensor_for(graph, output) for loss, output in pairs), strict=True
        )
        self._graph = graph.with_outputs(tensors)
        widths = [graph.shapes[tensor][0] for tensor in tensors]
        for data in filter(None, (self.training, self.validation)):
            self.model.check_inputs(data.x)
            for loss, targets, width in zip(self._losses, data.targets, widths, strict=True):
                loss.check(targets, width)
        y_shapes = [each.shape[1:] for each in self.training.y]
        self._metrics = read_metrics(self._keras_model, self.names.outputs, y_shapes, widths)

    def run(self, seed: int, halt: Halt) -> keras.callbacks.History:
        """Train the engine's copy of the weights. This may be called on any thread."""
        arguments = self._arguments
        validation = self._plan(seed)
        history = keras.callbacks.History()
        callbacks = [*self._callbacks, history]
        if arguments["verbose"]:
            callbacks.append(keras.callbacks.ProgbarLogger())
        n_steps = self._epochs.n_batches
        parameters = {"verbose": arguments["verbose"], "epochs": arguments["epochs"]}
        for callback in callbacks:
            callback.set_model(self._stand_in)
            callback.set_params(parameters | {"steps": n_steps})
            callback.on_train_begin()
        for epoch in range(arguments["initial_epoch"], arguments["epochs"]):
            for callback in callbacks:
                callback.on_epoch_begin(epoch, {})
            # As Keras's variable rounds it.
            self._stand_in.learning_rate = np.float32(self._stand_in.learning_rate)
            result = self._epochs.run(halt, float(self._stand_in.learning_rate))
            logs = self._logs(result, self.training)
            for callback in callbacks:
                if isinstance(callback, keras.callbacks.TerminateOnNaN):
                    callback.on_batch_end(n_steps - 1, logs)
            if validation and self.validation:
                logs |= self._logs(validation.run(halt), self.validation, prefix="val_")
                logs = dict(sorted(logs.items()))
            if halt:
                break
            for callback in callbacks:
                callback.on_epoch_end(epoch, logs)
            if self._stand_in.stop_training:
                break
        for callback in callbacks:
            callback.on_train_end()
        return history

    def _plan(self, seed: int) -> Epochs | None:
        """Plan the training epochs. Return those for validation, if there are rows for it."""
        arguments = self._arguments
        asked = int(arguments["batch_size"] or USUAL_BATCH_SIZE)
        batch_size = min(asked, self.training.n_rows)
        validation_size = 0
        if self.validation:
            validation_size = int(arguments["validation_batch_size"] or asked)
            validation_size = min(validation_size, self.validation.n_rows)
        largest = max(batch_size, validation_size)
        self._trainer = Trainer(
            self.model, self._graph, self._losses, self._optimizer, largest, seed
        )
        self._epochs = Epochs(self._trainer, self.training, batch_size, seed, arguments["shuffle"])
        return self.validation and Epochs(self._trainer, self.validation, validation_size)

    def put_back(self, history: keras.callbacks.History, with_optimizer: bool) -> None:
        """Leave the Keras model as its own `fit` would have."""
        self.model.put_back()
        for callback in (*self._callbacks, history):
            callback.set_model(self._keras_model)
        self._keras_model.history = history
        if with_optimizer:
            put_state_back(
                self._keras_model.optimizer,
                self._trainer.optimizer,
                self.model,
                self._epochs.loop.n_steps,
                float(self._stand_in.learning_rate),
            )

    def _logs(self, result: EpochResult, data: Data, prefix: str = "") -> dict[str, float]:
        """The loss and the metrics of an epoch, under Keras's names and in its order."""
        logs = {"loss": result.loss}
        if len(result.losses) > 1:
            for name, loss in zip(self.names.outputs, result.losses, strict=True):
                logs[f"{name}_loss"] = loss
        with np.errstate(all="ignore"):  # it may have diverged
            predictions = {
                output: self._output_functions[output](result.outputs[output])
                for output in {metric.output for metric in self._metrics}
            }
            for name, output, formula, is_weighted in self._metrics:
                weights = data.weights if is_weighted else np.ones_like(data.weights)
                logs[name] = formula(data.targets[output], predictions[output], weights[:, None])
            return {prefix + name: float(np.float32(logs[name])) for name in sorted(logs)}


def _obstacles_in_call(model: keras.Model, arguments: dict[str, Any]) -> Iterator[str]:
    """What keeps a call off the engine in Keras's global settings, and in `fit`'s arguments."""
    # Other backends take a cross-entropy of clipped probabilities, and TensorFlow of the logits.
    if keras.backend.backend() != "tensorflow":
        yield f"Keras's {keras.backend.backend()} backend"
    elif model._distribute_strategy is not None:
        yield "a distribution strategy"
    if keras.config.max_epochs() is not None:
        yield "keras.config.set_max_epochs"
    if keras.config.max_steps_per_epoch() is not None:
        yield "keras.config.set_max_steps_per_epoch"
    for name, value in arguments.items():
        default = FIT.parameters[name].default
        if type(value) is type(default) and value == default:
            continue
        if name not in _UNDERSTOOD:
            yield f"fit's {name}"
        elif name in _COUNTS and not (isinstance(value, Integral) and int(value) >= _COUNTS[name]):
            yield f"{name}={value!r}"
    if not isinstance(arguments["shuffle"], bool):
        yield f"shuffle={arguments['shuffle']!r}"
