"""The loop of Keras's `fit`, with the engine in place of its steps, and callbacks between."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import keras
import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.data import Chunk
from mlprga.tuner.compiled.epochs import Dispatch, Epochs, Rates
from mlprga.tuner.compiled.logs import LogWriter
from mlprga.tuner.compiled.rates import ScheduledRates, schedule_of
from mlprga.tuner.compiled.sharing import SharedModel, StandIn

# Gives the batches of one more epoch at each call.
NextEpoch = Callable[[], Iterator[Chunk]]


class FitLoop:
    """Runs the epochs of one call of `fit`, whose `arguments` have been read.

    `view` is what the callbacks see of the model. If one of them or a batch brings something that
    the engine cannot take, Keras runs that epoch and the rest, with the same callbacks.
    """

    def __init__(
        self,
        view: StandIn | SharedModel,
        arguments: dict[str, Any],
        log_writer: LogWriter,
        dispatch: Dispatch,
        halt: Halt,
    ) -> None:
        self._view = view
        self._arguments = arguments
        self._log_writer = log_writer
        self._halt = halt
        self._is_keras_model_current = isinstance(view, SharedModel)
        rates: Rates = partial(_constant_rates, view)
        if schedule_of(view.keras_model.optimizer) is not None:
            rates = ScheduledRates(view.keras_model)
        self._training = Epochs(view.trainer, log_writer.scored_outputs, dispatch, rates)
        self._validation = Epochs(view.trainer, log_writer.scored_outputs, dispatch)

    def run(
        self,
        training: NextEpoch,
        validation: NextEpoch | None,
        n_batches: int | None,
        on_handover: Callable[..., None] | None,
    ) -> keras.callbacks.History:
        """Train, and return the history. Keras takes over only if there is an `on_handover`."""
        arguments = self._arguments
        view = self._view
        callbacks = self._callbacks = _ResumableCallbacks(
            keras.tree.flatten(arguments["callbacks"] or []),
            add_history=True,
            add_progbar=arguments["verbose"] != 0,
            model=view.for_callbacks,
            verbose=arguments["verbose"],
            epochs=arguments["epochs"],
            steps=n_batches,
        )
        history = view.for_callbacks.history
        logs = None
        callbacks.on_train_begin()
        for epoch in range(arguments["initial_epoch"], arguments["epochs"]):
            callbacks.on_epoch_begin(epoch)
            try:
                view.heed()
                logs = self._run_epoch(training, validation if self._validates(epoch) else None)
            except Unsupported as refusal:
                if not on_handover:
                    raise
                on_handover(*refusal.args)
                self._go_on_with_keras(epoch)
                return history
            if self._halt:
                break
            callbacks.on_epoch_end(epoch, logs)
            if view.for_callbacks.stop_training:
                break
        callbacks.on_train_end(logs)
        return history

    def put_back(self, with_optimizer: bool) -> None:
        """Give the Keras model what the engine has learnt, and the callbacks the Keras model."""
        if self._is_keras_model_current:
            return
        view = self._view
        if with_optimizer:
            view.trainer.put_back(view.keras_model.optimizer, float(view.learning_rate))
        else:
            view.trainer.model.put_back()
        self._callbacks.set_model(view.keras_model)
        self._is_keras_model_current = True

    def _validates(self, epoch: int) -> bool:
        frequency = self._arguments["validation_freq"]
        if isinstance(frequency, list):
            return epoch + 1 in frequency
        return not (epoch + 1) % frequency

    def _run_epoch(self, training: NextEpoch, validation: NextEpoch | None) -> dict[str, Any]:
        """Train and validate, and return the logs. An epoch that is refused midway is undone."""
        view = self._view
        start = view.trainer.state()
        try:
            logs = self._train(training())
            if validation:
                logs |= self._validate(validation())
        except Unsupported:
            view.trainer.go_back_to(start)
            view.show()
            raise
        return logs

    def _train(self, chunks: Iterable[Chunk]) -> dict[str, Any]:
        if self._view.for_callbacks.stop_training:  # Keras looks at that only after a batch
            chunks = map(_first_batch, islice(chunks, 1))
        result = self._training.run(chunks, self._halt)
        if not self._view.trainer.n_steps:
            raise Unsupported("data without batches")
        self._view.show()
        logs = self._log_writer.logs(result)
        for callback in self._callbacks.callbacks:
            if isinstance(callback, keras.callbacks.TerminateOnNaN):
                callback.on_batch_end(len(result.batch_sizes) - 1, logs)
            elif isinstance(callback, keras.callbacks.ProgbarLogger):
                callback.seen = len(result.batch_sizes)
        return logs

    def _validate(self, chunks: Iterable[Chunk]) -> dict[str, Any]:
        self._callbacks.on_test_begin()
        if self._is_keras_model_current:
            self._view.trainer.model.take_back()
        result = self._validation.run(chunks, self._halt)
        if not result.batch_sizes:
            raise Unsupported("validation_data without batches")
        logs = self._log_writer.logs(result)
        self._callbacks.on_test_end(logs)
        return {f"val_{name}": value for name, value in logs.items()}

    def _go_on_with_keras(self, epoch: int) -> None:
        """Have Keras's own `fit` run the epoch that the callbacks have begun, and the rest."""
        self.put_back(with_optimizer=True)
        self._callbacks.is_resuming = True
        rest = {"initial_epoch": epoch, "callbacks": self._callbacks}
        keras.Model.fit(self._view.keras_model, **self._arguments | rest)


def _constant_rates(view: StandIn | SharedModel, n_before: int, n_steps: int) -> np.ndarray:
    return np.full(n_steps, view.learning_rate, float)


def _first_batch(chunk: Chunk) -> Chunk:
    return Chunk(chunk.data, chunk.rows[: chunk.batch_sizes[0]], chunk.batch_sizes[:1])


class _ResumableCallbacks(keras.callbacks.CallbackList):
    """Callbacks that Keras can take over in an epoch, without telling them again that it began."""

    is_resuming = False

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.is_resuming:
            super().on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self.is_resuming:
            super().on_epoch_begin(epoch, logs)
        self.is_resuming = False
