"""One call of `model.fit`, read whole and then run without Keras's training loop."""

import inspect
from collections.abc import Callable, Collection, Generator, Iterator
from functools import partial
from math import inf, prod
from numbers import Integral
from typing import Any

import keras
import numpy as np
from joblib import cpu_count

from mlprga.engines.training_set import Halt
from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import USUAL_BATCH_SIZE, Chunk, Data, Predicted, TensorNames
from mlprga.tuner.compiled.epochs import Dispatch, Epochs, Trainer, TrainerState
from mlprga.tuner.compiled.feeds import ArrayFeed, Feed, read_feeds
from mlprga.tuner.compiled.fit_loop import FitLoop
from mlprga.tuner.compiled.hooks import read_callbacks
from mlprga.tuner.compiled.layers import LayerReader
from mlprga.tuner.compiled.logs import LogWriter
from mlprga.tuner.compiled.losses import read_losses
from mlprga.tuner.compiled.metrics import check_given_metrics, read_metrics
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.optimizers import read_optimizer
from mlprga.tuner.compiled.rates import is_users_schedule, schedule_of
from mlprga.tuner.compiled.sharing import SharedModel, StandIn, plain_rate
from mlprga.tuner.compiled.speed import is_keras_sooner
from mlprga.tuner.compiled.strictness import Causes

FIT = inspect.signature(keras.Model.fit)
_USUALLY_SIDE_BY_SIDE = 4  # trials, where the cores allow
_DATA = ("x", "y", "sample_weight", "class_weight", "validation_data", "validation_split")
# The least that each may be.
_COUNTS = {
    "batch_size": 1,
    "validation_batch_size": 1,
    "steps_per_epoch": 1,
    "validation_steps": 1,
    "epochs": 1,
    "initial_epoch": 0,
}
_UNDERSTOOD = {*_DATA, *_COUNTS, "validation_freq", "shuffle", "callbacks", "verbose"}


class CompiledFit:
    """A call of `fit` that the engine can run. Making one raises `Unsupported` for any other.

    `arguments` are all of `Model.fit`'s, by name. If their `x` is a generator or a `PyDataset`, it
    is replaced, in that dict, by one that gives again the batches that were looked at. So Keras
    can still take the call. `own_callbacks` are those among the callbacks that are known to work
    with a `StandIn`, on any thread.
    """

    def __init__(
        self, model: keras.Model, arguments: dict[str, Any], own_callbacks: Collection[Any] = ()
    ) -> None:
        if not model.compiled:
            raise Unsupported("a model that is not compiled")
        self._keras_model = model
        self._arguments = arguments
        self._start: tuple[list[np.ndarray], int] | None = None
        self.names = TensorNames.of(model)
        causes = Causes(_obstacles_in_call(model, arguments))
        callbacks = keras.tree.flatten(arguments["callbacks"] or [])
        with causes.collecting():
            given = [each for each in callbacks if each not in own_callbacks]
            self._needs = read_callbacks(given, schedule_of(model.optimizer) is not None)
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
        if any(node.layer.has_sparse_gradient for node in self._graph.nodes):
            self._optimizer.check_sparse_gradients()

    @property
    def needs_calling_thread(self) -> bool:
        """Whether `run` runs the user's code, or uses what other trials use, such as a dataset."""
        return (
            self._needs.calling_thread
            or not all(isinstance(feed, ArrayFeed) for feed in self._feeds)
            or is_users_schedule(schedule_of(self._keras_model.optimizer))
            or any(metric.is_users_code for metric in self._metrics)
        )

    @property
    def _feeds(self) -> list[Feed]:
        return [feed for feed in (self.training, self.validation) if feed]

    def is_slower_than_keras(self, trials_overlap: bool) -> bool:
        """Whether the model is large enough for Keras to train it sooner, by an estimate."""
        batch_size = self.training.batch_size or USUAL_BATCH_SIZE
        n_steps = (self.training.n_batches or inf) * self._arguments["epochs"]
        n_cores = cpu_count()  # and not `n_jobs`, which must not change a result
        is_alone = self.needs_calling_thread or not trials_overlap
        n_side_by_side = 1 if is_alone else min(n_cores, _USUALLY_SIDE_BY_SIDE)
        return is_keras_sooner(self._graph, batch_size, n_steps, n_cores, n_side_by_side)

    def _read_model_and_data(self) -> None:
        model = self._keras_model
        self.training, self.validation = read_feeds(model, self._arguments, self.names)
        sample = self.training.sample
        assert sample
        self._row_shapes = sample.row_shapes
        self.model = EngineModel(model, [each.shape[1:] for each in sample.x])
        self._losses = read_losses(model, self.names.outputs)
        graph = self.model.graph
        if len(graph.outputs) != len(self._losses):
            raise Unsupported("a Sequential with several outputs")
        y_shapes = [each.shape[1:] for each in sample.y]
        outputs = zip(self._losses, graph.outputs, y_shapes, strict=True)
        tensors, output_functions = zip(
            *(loss.tensor_for(graph, output, shape) for loss, output, shape in outputs), strict=True
        )
        self._graph = graph.with_outputs(tensors)
        for y_shape, tensor in zip(y_shapes, tensors, strict=True):
            _check_axes(y_shape, graph.shapes[tensor])
        if self.training.is_made_up:
            self.training.sample = self.model.with_valid_inputs(sample)
        for feed in self._feeds:
            if feed.sample:
                self._check(feed.sample)
        widths = [prod(graph.shapes[tensor]) for tensor in tensors]
        self._metrics = read_metrics(model, self.names.outputs, y_shapes, widths)
        self._log_writer = LogWriter(self.names.outputs, self._metrics, output_functions)

    def _check(self, data: Data) -> None:
        """Refuse rows that the model, as the engine has it, cannot take."""
        if data.row_shapes != self._row_shapes:
            raise Unsupported("validation_data or batches of another shape than the first rows")
        has_sequences = any(len(self._graph.shapes[each]) > 1 for each in self._graph.outputs)
        if has_sequences and (data.weights != 1).any():  # Keras may lay them along another axis
            raise Unsupported("weights of rows or classes, for an output with several axes")
        self.model.check_inputs(data.x)
        for loss, targets in zip(self._losses, data.targets, strict=True):
            loss.check(targets)

    def _next_epoch(self, feed: Feed, seed: int) -> Iterator[Chunk]:
        """The batches of a feed's next epoch. A stream's rows can be checked only as they come."""
        for chunk in feed.chunks(seed):
            if chunk.data is not feed.sample:
                self._check(chunk.data)
            yield chunk

    def run(
        self,
        seed: int,
        halt: Halt,
        dispatch: Dispatch = lambda task: task(),
        on_handover: Callable[..., None] | None = None,
    ) -> keras.callbacks.History:
        """Train the engine's copy of the weights, on any thread unless it `needs_calling_thread`.

        `dispatch` runs each stretch of compiled code. If a callback or a stream brings something
        that the engine cannot take, `on_handover` is told the causes, and Keras runs the rest.
        Without an `on_handover`, that raises `Unsupported`.
        """
        model = self._keras_model
        feeds = self._feeds
        batch_size = max(feed.batch_size or USUAL_BATCH_SIZE for feed in feeds)
        trainer = Trainer(self.model, self._graph, self._losses, self._optimizer, batch_size, seed)
        view = (SharedModel if self._needs.keras_model else StandIn)(model, trainer)
        self._view = view
        if self._start:
            self._restore(*self._start, seed)
        self._loop = FitLoop(view, self._arguments, self._log_writer, dispatch, halt)
        training = partial(self._next_epoch, self.training, seed)
        validation = partial(self._next_epoch, self.validation, seed) if self.validation else None
        try:
            return self._loop.run(training, validation, self.training.n_batches, on_handover)
        finally:
            for feed in feeds:
                feed.close()

    def state(self) -> list[np.ndarray]:
        """Copies of all that training has changed so far, for `start_from`."""
        rate = self._view.learning_rate
        if self._needs.keras_model:  # a callback may have just changed its rate
            rate = plain_rate(self._keras_model.optimizer)
        return list(map(np.asarray, [*self._view.trainer.state(), rate]))

    def start_from(self, state: list[np.ndarray], n_epochs: int) -> None:
        """Have `run` go on from the `state` of a like fit, with its seed, after so many epochs."""
        self._start = (state, n_epochs)

    def _restore(self, state: list[Any], n_epochs: int, seed: int) -> None:
        *of_trainer, rate = state
        self._view.trainer.go_back_to(TrainerState(*of_trainer))
        self._view.learning_rate = float(rate)
        self._view.show()
        if isinstance(self.training, ArrayFeed):
            self.training.skip(n_epochs, seed)

    def predict_validation(self, weights: list[np.ndarray]) -> Generator[Predicted, None, None]:
        """After `run`, what the model predicts for the validation rows with these weights."""
        assert self.validation
        graph = self.model.graph
        shapes = [graph.shapes[tensor] for tensor in graph.outputs]
        epochs = Epochs(self._view.trainer, range(len(shapes)), lambda task: task())
        own = self.model.get_weights()
        self.model.set_weights(weights)
        try:
            for chunk in self._next_epoch(self.validation, seed=0):
                scored = list(epochs.run([chunk], Halt()).scored.values())
                parts = zip(self._log_writer.output_functions, scored, shapes, strict=True)
                with np.errstate(all="ignore"):  # it may have diverged
                    outputs = [
                        np.reshape(function(each.outputs), (-1, *shape)).astype("f4")
                        for function, each, shape in parts
                    ]
                yield Predicted([each.y for each in scored], outputs, scored[0].weights)
        finally:
            self.model.set_weights(own)
            self.validation.close()

    def put_back(self, history: keras.callbacks.History, with_optimizer: bool) -> None:
        """Leave the Keras model as its own `fit` would have."""
        self._loop.put_back(with_optimizer)
        self._keras_model.history = history


def _check_axes(y_shape: Shape, output_shape: Shape) -> None:
    """Refuse y that Keras would broadcast. The engine has flat rows, and would not notice.

    Keras adds or drops a last axis of one, and class numbers lack the output's last axis.
    """
    leading = output_shape[:-1]
    is_flat = len(y_shape) <= 1 and not leading  # the loss checks the number of columns
    if not is_flat and y_shape not in (output_shape, (*output_shape, 1), leading, (*leading, 1)):
        raise Unsupported(f"rows of y of shape {y_shape} for an output of shape {output_shape}")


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
    frequency = arguments["validation_freq"]
    if not isinstance(frequency, list) and not (isinstance(frequency, int) and frequency > 0):
        yield f"validation_freq={frequency!r}"
    has_steps = arguments["steps_per_epoch"] or arguments["validation_steps"]
    if has_steps and model.steps_per_execution != 1:  # Keras would round the steps up
        yield "steps_per_execution with a number of steps"
    if not isinstance(arguments["shuffle"], bool):
        yield f"shuffle={arguments['shuffle']!r}"
