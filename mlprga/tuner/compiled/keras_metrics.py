"""Letting Keras work out a metric from the engine's predictions.

An eager operation of Keras's takes up to a millisecond, and an epoch has many batches. So the loop
over them is traced once, and runs inside TensorFlow.
"""

import json
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import keras
import numpy as np

from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.strictness import require_stock

_stock = keras.metrics
_ROWS_AT_ONCE = 4096  # where batches do not matter; a metric may copy each row for every threshold
# These only add up counts or sums, so their result is the same however the rows are batched.
_ADDING_UP = (
    _stock.AUC,
    _stock.Precision,
    _stock.Recall,
    _stock.F1Score,
    _stock.FBetaScore,
    _stock.R2Score,
    _stock.TruePositives,
    _stock.TrueNegatives,
    _stock.FalsePositives,
    _stock.FalseNegatives,
    _stock.PrecisionAtRecall,
    _stock.RecallAtPrecision,
    _stock.SensitivityAtSpecificity,
    _stock.SpecificityAtSensitivity,
    _stock.BinaryIoU,
    _stock.LogCoshError,
)


class _MetricInputs(NamedTuple):
    """An epoch's arrays, or its tensors, in the shapes that `fit` gives to a metric."""

    y: Any
    predictions: Any
    logits: Any  # None unless a sigmoid or a softmax made the predictions
    weights: Any  # None where all are one


class KerasFormula:
    """A function of an epoch's targets, predictions and weights, which feeds them to a metric.

    It raises `Unsupported` if the metric fails, so that Keras's own `fit` can have its say.

    Parameters
    ----------
    metric
        Any `keras.Metric`. Its state is reset at each call.
    y_shape, output_shape
        Of a row, as the metric is to see them.
    is_eager
        Whether the model was compiled with `run_eagerly`, which its metric may rely on.
    """

    def __init__(
        self, metric: Any, y_shape: Shape, output_shape: Shape, is_eager: bool = False
    ) -> None:
        self._metric = metric
        self._y_shape = y_shape
        self._output_shape = output_shape
        self._is_eager = is_eager
        self._traces: dict[tuple[bool, bool], Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __call__(
        self,
        y: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray,
        batch_sizes: Sequence[int] | None = None,
    ) -> Any:
        """The result as Keras logs it: a float, an array, or a dict of those."""
        n_rows = len(y)
        logits = getattr(predictions, "logits", None)
        inputs = _MetricInputs(
            y=y.reshape(n_rows, *self._y_shape),
            predictions=np.asarray(predictions).reshape(n_rows, *self._output_shape),
            logits=None if logits is None else logits.reshape(n_rows, *self._output_shape),
            weights=None if (weights == 1).all() else weights.reshape(n_rows),
        )
        if batch_sizes is None:
            bounds = np.append(np.arange(0, n_rows, _ROWS_AT_ONCE), n_rows)
        else:
            bounds = np.cumsum([0, *batch_sizes])
        with self._lock:
            try:
                return _as_logged(self._result(inputs, bounds))
            except Exception as error:
                cause = f"the metric {self._metric.name}, which raised {type(error).__name__}"
                raise Unsupported(cause) from error

    def _result(self, inputs: _MetricInputs, bounds: np.ndarray) -> Any:
        import tensorflow as tf

        tensors = _each(tf.constant, inputs)
        if not self._traces and not self._is_eager:
            # Some metrics make their variables at the first update, which a traced loop cannot.
            self._update(_each(lambda each: each[: bounds[1]], tensors))
        self._metric.reset_state()
        if self._is_eager:
            return self._feed(tensors, tf.constant(bounds))
        kind = (inputs.logits is None, inputs.weights is None)
        if kind not in self._traces:
            specs = _each(lambda each: tf.TensorSpec((None, *each.shape[1:]), each.dtype), tensors)
            function = tf.function(self._feed, autograph=False)
            self._traces[kind] = function.get_concrete_function(
                specs, tf.TensorSpec([None], "int64")
            )
        return self._traces[kind](tensors, tf.constant(bounds, "int64"))

    def _feed(self, inputs: _MetricInputs, bounds: Any) -> Any:
        """Update the metric with the rows between each two `bounds`, and return its result."""
        import tensorflow as tf

        def feed_batch(number: Any) -> list[Any]:
            start = bounds[number - 1]
            stop = bounds[number]
            self._update(_each(lambda each: each[start:stop], inputs))
            return [number + 1]

        n_bounds = tf.size(bounds)
        tf.while_loop(lambda number: number < n_bounds, feed_batch, [1], parallel_iterations=1)
        return self._metric.result()

    def _update(self, batch: _MetricInputs) -> None:
        if batch.logits is not None:
            batch.predictions._keras_logits = batch.logits  # where Keras's cross-entropies look
        self._metric.update_state(batch.y, batch.predictions, sample_weight=batch.weights)


def _each(function: Callable[[Any], Any], inputs: _MetricInputs) -> _MetricInputs:
    return _MetricInputs(*(None if each is None else function(each) for each in inputs))


def _as_logged(result: Any) -> Any:
    if isinstance(result, dict):
        return {name: _as_logged(result[name]) for name in sorted(result)}
    values = np.array(result)
    return float(values.item()) if values.size == 1 else values


def shared_formula(metric: Any, y_shape: Shape, output_shape: Shape) -> KerasFormula | None:
    """A formula that needs no batches and runs on any thread, if it is a stock metric that adds up.

    It works on a copy. All metrics with the same settings share it, so it is traced only once.
    """
    try:
        require_stock(metric, _ADDING_UP, "metric")
        config = json.dumps(metric.get_config() | {"name": type(metric).__name__})
    except (Unsupported, TypeError):  # the second is for a setting that JSON cannot hold
        return None
    kind: Any = type(metric)
    return _formula_of_copy(kind, config, y_shape, output_shape)


@lru_cache(maxsize=64)
def _formula_of_copy(kind: Any, config: str, y_shape: Shape, output_shape: Shape) -> KerasFormula:
    return KerasFormula(kind.from_config(json.loads(config)), y_shape, output_shape)
