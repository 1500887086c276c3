"""The commonest of Keras's metrics in NumPy, over a whole epoch's predictions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any, Literal, NamedTuple

import keras
import numpy as np
from scipy.special import expit, log_softmax

from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.strictness import require_stock, settings_of

_stock = keras.metrics


class _Predicted(NamedTuple):
    """An epoch's rows. An output with several axes has a row here for each of its vectors."""

    y: np.ndarray
    values: np.ndarray
    logits: np.ndarray | None  # where a sigmoid or a softmax made the values
    weights: np.ndarray  # one column


class _NumpyMetric(NamedTuple):
    """A function of `_Predicted` rows and of the named settings of a Keras metric."""

    function: Callable[..., float]
    # What y must hold: a number for each output, the same for several classes, or a class number.
    targets: Literal["numbers", "one_hot", "labels"] = "numbers"
    settings: tuple[str, ...] = ()


def numpy_formula(metric: Any, y_shape: Shape, output_shape: Shape) -> Callable[..., float] | None:
    """The metric as a function of targets, predictions and weights, if there is one here."""
    with suppress(Unsupported):
        known, settings = _read(metric)
        has_classes = output_shape[-1] > 1
        wanted = (*output_shape[:-1], 1) if known.targets == "labels" else output_shape
        if wanted in (y_shape, (*y_shape, 1)) and (has_classes or known.targets == "numbers"):
            return partial(_over_epoch, partial(known.function, **settings), output_shape)
    return None


def _read(metric: Any) -> tuple[_NumpyMetric, dict[str, Any]]:
    """Our form of a metric, and its settings. Raises `Unsupported` if it has any other changed."""
    require_stock(metric, (*_KNOWN, _stock.MeanMetricWrapper), "metric")
    if type(metric) is _stock.MeanMetricWrapper:  # Keras's wrapping of a plain function
        for function, kind in _CLASSES_OF_FUNCTIONS.items():
            if function is metric._fn and not metric._fn_kwargs:
                return _KNOWN[kind], {}
        raise Unsupported("another function")
    known = _KNOWN[type(metric)]
    config = settings_of(metric, *known.settings)
    settings = {name: config[name] for name in known.settings}
    if "thresholds" in settings:
        settings["thresholds"] = metric.thresholds  # as a list, and with the default filled in
        if len(metric.thresholds) > 1:
            raise Unsupported("several thresholds")
    if settings.get("curve", "ROC") not in _AREAS:
        raise Unsupported("another curve")
    return known, settings


def _over_epoch(
    function: Callable[[_Predicted], float],
    output_shape: Shape,
    y: np.ndarray,
    predictions: np.ndarray,
    weights: np.ndarray,
) -> float:
    n_vectors = prod(output_shape[:-1])
    shape = (len(y) * n_vectors, -1)
    logits = getattr(predictions, "logits", None)
    rows = _Predicted(
        y=np.asarray(y, "f4").reshape(shape),
        values=np.asarray(predictions).reshape(shape),
        logits=None if logits is None else logits.reshape(shape),
        weights=(weights.repeat(n_vectors) if n_vectors > 1 else weights).reshape(shape),
    )
    return float(function(rows))


def _ratio(above: Any, below: Any) -> Any:
    """above / below, but zero where `below` is zero."""
    return above / np.where(below == 0, np.inf, below)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(
        _ratio((values * weights).sum(dtype=float), weights.sum(dtype=float) * values.shape[1])
    )


def _binary_accuracy(rows: _Predicted, threshold: float = 0.5) -> float:
    return _mean((rows.values > np.float32(threshold)) == rows.y, rows.weights)


def _labels(rows: _Predicted) -> np.ndarray:
    """A column of class numbers, whether y has those or is one-hot."""
    return rows.y.argmax(axis=1, keepdims=True) if rows.y.shape[1] > 1 else rows.y.astype(int)


def _accuracy(rows: _Predicted) -> float:
    return _mean(rows.values.argmax(axis=1, keepdims=True) == _labels(rows), rows.weights)


def _top_k_accuracy(rows: _Predicted, k: int = 5) -> float:
    """As in TensorFlow, a class that ties for the last place is among the top."""
    of_label = np.take_along_axis(rows.values, _labels(rows), axis=1)
    n_ahead = (rows.values > of_label).sum(axis=1, keepdims=True)
    is_finite = np.isfinite(rows.values).all(axis=1, keepdims=True)
    return _mean((n_ahead < k) & is_finite, rows.weights)


def _absolute_error(rows: _Predicted) -> float:
    return _mean(np.abs(rows.values - rows.y), rows.weights)


def _squared_error(rows: _Predicted) -> float:
    return _mean(np.square(rows.values - rows.y), rows.weights)


def _root_squared_error(rows: _Predicted) -> float:
    return np.sqrt(_squared_error(rows))


def _percentage_error(rows: _Predicted) -> float:
    sizes = np.maximum(np.abs(rows.y), keras.config.epsilon())
    return 100 * _mean(np.abs(rows.values - rows.y) / sizes, rows.weights)


def _squared_log_error(rows: _Predicted) -> float:
    least = keras.config.epsilon()
    errors = np.log1p(np.maximum(rows.values, least)) - np.log1p(np.maximum(rows.y, least))
    return _mean(np.square(errors), rows.weights)


def _r2(rows: _Predicted) -> float:
    """The mean over the columns. One that is constant scores 0, unless it is predicted exactly."""
    weights = rows.weights[:, 0].astype(float)
    spread = weights @ np.square(rows.y - weights @ rows.y / weights.sum())
    errors = weights @ np.square(rows.values - rows.y)
    return np.where(spread == 0, errors == 0, 1 - _ratio(errors, spread)).mean()


def _logits(rows: _Predicted, from_logits: bool) -> np.ndarray | None:
    """What a cross-entropy takes for logits. Those of a sigmoid or a softmax come first."""
    return rows.values if rows.logits is None and from_logits else rows.logits


def _clipped(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.clip(keras.config.epsilon(), 1 - keras.config.epsilon())


def _binary_crossentropy(rows: _Predicted, from_logits: bool = False) -> float:
    logits = _logits(rows, from_logits)
    if logits is None:
        probabilities = _clipped(rows.values)
        logits = np.log(probabilities / (1 - probabilities))
    return _mean(np.logaddexp(logits, 0) - logits * rows.y, rows.weights)


def _categorical_crossentropy(rows: _Predicted, from_logits: bool = False) -> float:
    logits = _logits(rows, from_logits)
    if logits is None:
        logarithms = np.log(_clipped(rows.values / rows.values.sum(axis=1, keepdims=True)))
    else:
        logarithms = log_softmax(logits, axis=1)
    return -_mean((rows.y * logarithms).sum(axis=1, keepdims=True), rows.weights)


def _sparse_crossentropy(rows: _Predicted, from_logits: bool = False) -> float:
    logits = _logits(rows, from_logits)
    if logits is None:
        logits = np.log(_clipped(rows.values))
    logarithms = np.take_along_axis(log_softmax(logits, axis=1), _labels(rows), axis=1)
    return -_mean(logarithms, rows.weights)


def _share(is_counted: np.ndarray, among: np.ndarray, weights: np.ndarray) -> float:
    counted = ((is_counted & among) * weights).sum(dtype=float)
    return _ratio(counted, (among * weights).sum(dtype=float))


def _precision(rows: _Predicted, thresholds: list[float]) -> float:
    return _share(rows.y != 0, rows.values > np.float32(thresholds[0]), rows.weights)


def _recall(rows: _Predicted, thresholds: list[float]) -> float:
    return _share(rows.values > np.float32(thresholds[0]), rows.y != 0, rows.weights)


def _auc(rows: _Predicted, curve: str, num_thresholds: int, from_logits: bool) -> float:
    """Keras's AUC, which is not exact: it counts the rows above some evenly spaced thresholds."""
    probabilities = np.nan_to_num(expit(rows.values) if from_logits else rows.values).clip(0, 1)
    places = np.ceil(probabilities * np.float32(num_thresholds - 1)) - 1
    buckets = np.maximum(places, 0).astype(int).ravel()
    true, false = (
        np.bincount(buckets, (side * rows.weights).ravel(), num_thresholds)[::-1].cumsum()[::-1]
        for side in (rows.y != 0, rows.y == 0)
    )
    return _AREAS[curve](true, false)


def _roc_area(true: np.ndarray, false: np.ndarray) -> float:
    """The area, from the true and the false positives at each threshold, lowest first."""
    recall = _ratio(true, true[0])
    fall_out = _ratio(false, false[0])
    return (-np.diff(fall_out) * (recall[:-1] + recall[1:]) / 2).sum()


def _precision_recall_area(true: np.ndarray, false: np.ndarray) -> float:
    """Between thresholds it interpolates counts, not the precision (Davis and Goadrich, 2006)."""
    chosen = true + false
    gained = -np.diff(true)
    slope = _ratio(gained, -np.diff(chosen))
    growth = np.where(chosen[1:] > 0, _ratio(chosen[:-1], chosen[1:]), 1)
    return _ratio(
        slope * (gained + (true[1:] - slope * chosen[1:]) * np.log(growth)), true[0]
    ).sum()


_AREAS = {"ROC": _roc_area, "PR": _precision_recall_area}
_KNOWN: dict[type, _NumpyMetric] = {
    _stock.BinaryAccuracy: _NumpyMetric(_binary_accuracy, settings=("threshold",)),
    _stock.CategoricalAccuracy: _NumpyMetric(_accuracy, "one_hot"),
    _stock.SparseCategoricalAccuracy: _NumpyMetric(_accuracy, "labels"),
    _stock.TopKCategoricalAccuracy: _NumpyMetric(_top_k_accuracy, "one_hot", ("k",)),
    _stock.SparseTopKCategoricalAccuracy: _NumpyMetric(_top_k_accuracy, "labels", ("k",)),
    _stock.Precision: _NumpyMetric(_precision, settings=("thresholds",)),
    _stock.Recall: _NumpyMetric(_recall, settings=("thresholds",)),
    _stock.AUC: _NumpyMetric(_auc, settings=("curve", "num_thresholds", "from_logits")),
    _stock.BinaryCrossentropy: _NumpyMetric(_binary_crossentropy, settings=("from_logits",)),
    _stock.CategoricalCrossentropy: _NumpyMetric(
        _categorical_crossentropy, "one_hot", ("from_logits",)
    ),
    _stock.SparseCategoricalCrossentropy: _NumpyMetric(
        _sparse_crossentropy, "labels", ("from_logits",)
    ),
    _stock.MeanAbsoluteError: _NumpyMetric(_absolute_error),
    _stock.MeanSquaredError: _NumpyMetric(_squared_error),
    _stock.RootMeanSquaredError: _NumpyMetric(_root_squared_error),
    _stock.MeanAbsolutePercentageError: _NumpyMetric(_percentage_error),
    _stock.MeanSquaredLogarithmicError: _NumpyMetric(_squared_log_error),
    _stock.R2Score: _NumpyMetric(_r2),
}
_CLASSES_OF_FUNCTIONS = {
    _stock.binary_accuracy: _stock.BinaryAccuracy,
    _stock.categorical_accuracy: _stock.CategoricalAccuracy,
    _stock.sparse_categorical_accuracy: _stock.SparseCategoricalAccuracy,
    _stock.top_k_categorical_accuracy: _stock.TopKCategoricalAccuracy,
    _stock.sparse_top_k_categorical_accuracy: _stock.SparseTopKCategoricalAccuracy,
    _stock.binary_crossentropy: _stock.BinaryCrossentropy,
    _stock.categorical_crossentropy: _stock.CategoricalCrossentropy,
    _stock.sparse_categorical_crossentropy: _stock.SparseCategoricalCrossentropy,
    _stock.mean_absolute_error: _stock.MeanAbsoluteError,
    _stock.mean_squared_error: _stock.MeanSquaredError,
    _stock.mean_absolute_percentage_error: _stock.MeanAbsolutePercentageError,
    _stock.mean_squared_logarithmic_error: _stock.MeanSquaredLogarithmicError,
}
