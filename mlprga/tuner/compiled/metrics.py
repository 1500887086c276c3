"""Keras's metrics in NumPy, over a whole epoch's predictions, and under the names that Keras gives them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import expit

from mlprga.tuner.compiled.strictness import (
    Causes,
    Unsupported,
    public_name_of,
    require_stock,
    settings_of,
)

# Of targets, predictions and weights, each with a row for each of the data's.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
_stock = keras.metrics


class Metric(NamedTuple):
    name: str
    formula: Formula
    is_weighted: bool


def read_metrics(model: keras.Model, y_shape: tuple[int, ...], n_outputs: int) -> list[Metric]:
    """`y_shape` is that of one row of y as it was given, by which Keras chooses what "accuracy" means."""
    compiled = model._compile_metrics
    if compiled is None:
        return []
    if not compiled.built:
        try:
            compiled.build(
                keras.KerasTensor((None, *y_shape)), keras.KerasTensor((None, n_outputs))
            )
        except (ValueError, TypeError):
            raise Unsupported("metrics that Keras cannot make") from None
    weighted = [
        each for group in compiled._flat_weighted_metrics if group for each in group.metrics
    ]
    metrics: dict[str, Metric] = {}
    _require_known(compiled.metrics)
    for metric in compiled.metrics:
        is_weighted = any(metric is each for each in weighted)
        name = f"weighted_{metric.name}" if is_weighted and metric.name in metrics else metric.name
        if name in metrics or name == "loss":
            raise Unsupported(f"two metrics named {name}")
        formula = _formula(metric)
        n_targets = 1 if formula is _sparse_accuracy else n_outputs
        if (y_shape or (1,)) != (n_targets,) or (
            n_outputs == 1 and formula in (_sparse_accuracy, _one_hot_accuracy)
        ):
            raise Unsupported(f"the metric {name} with y of this shape")
        metrics[name] = Metric(name, formula, is_weighted)
    if len({id(each) for each in compiled.metrics}) < len(metrics):
        raise Unsupported("one metric object given twice")
    return list(metrics.values())


def check_given_metrics(model: keras.Model) -> None:
    """Where the shapes are not known, and so neither is what a name such as "accuracy" means: all the others."""
    if compiled := model._compile_metrics:
        given = filter(
            callable, keras.tree.flatten([compiled._user_metrics, compiled._user_weighted_metrics])
        )
        _require_known(
            each if isinstance(each, _stock.Metric) else _stock.MeanMetricWrapper(each, "m")
            for each in given
        )


def _require_known(metrics: Iterable[Any]) -> None:
    causes = Causes()
    for metric in metrics:
        with causes.collecting():
            _formula(metric)
    causes.raise_if_any()


def _formula(metric: Any) -> Formula:
    if type(metric) is _stock.MeanMetricWrapper:  # Keras's wrapping of a plain function
        found = next(
            (formula for function, formula in _FUNCTIONS.items() if function is metric._fn), None
        )
        if found is None or metric._fn_kwargs:
            raise Unsupported(f"the metric {public_name_of(metric._fn)}")
        return found
    require_stock(
        metric,
        (*_PLAIN, _stock.BinaryAccuracy, _stock.Precision, _stock.Recall, _stock.AUC),
        "metric",
    )
    if isinstance(metric, _stock.BinaryAccuracy):
        return partial(_binary_accuracy, threshold=settings_of(metric, "threshold")["threshold"])
    if isinstance(metric, _stock.AUC):
        config = settings_of(metric, "num_thresholds", "curve", "from_logits")
        if config["curve"] not in _AREAS:
            raise Unsupported("AUC's curve")
        return partial(
            _auc, _AREAS[config["curve"]], config["num_thresholds"], config["from_logits"]
        )
    if isinstance(metric, _stock.Precision | _stock.Recall):
        settings_of(metric, "thresholds")
        if len(metric.thresholds) > 1:
            raise Unsupported(f"{public_name_of(metric)} at several thresholds")
        return partial(
            _precision_or_recall, isinstance(metric, _stock.Precision), metric.thresholds[0]
        )
    settings_of(metric)
    return _PLAIN[type(metric)]


def _ratio(above: Any, below: Any) -> Any:
    """Zero where `below` is."""
    return above / np.where(below == 0, np.inf, below)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(
        _ratio((values * weights).sum(dtype=float), weights.sum(dtype=float) * values.shape[1])
    )


def _binary_accuracy(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, threshold: float = 0.5
) -> float:
    return _mean((predicted > np.float32(threshold)) == y, weights)


def _sparse_accuracy(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    return _mean(predicted.argmax(axis=1, keepdims=True) == y, weights)


def _one_hot_accuracy(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    return _sparse_accuracy(y.argmax(axis=1, keepdims=True), predicted, weights)


def _absolute_error(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    return _mean(np.abs(predicted - y), weights)


def _squared_error(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    return _mean(np.square(predicted - y), weights)


def _root_squared_error(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(_squared_error(y, predicted, weights)))


def _precision_or_recall(
    is_precision: bool, threshold: float, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> float:
    is_positive, is_chosen = y != 0, predicted > np.float32(threshold)
    among = is_chosen if is_precision else is_positive
    return float(
        _ratio(
            ((is_positive & is_chosen) * weights).sum(dtype=float),
            (among * weights).sum(dtype=float),
        )
    )


def _auc(
    area: Callable[[np.ndarray, np.ndarray], float], n_thresholds: int, from_logits: bool, y: np.ndarray,
    predicted: np.ndarray, weights: np.ndarray,
) -> float:  # fmt: skip
    """Keras's is no exact area: it counts the rows above each of some evenly spaced thresholds."""
    probabilities = np.nan_to_num(expit(predicted) if from_logits else predicted).clip(0, 1)
    buckets = (
        np.maximum(np.ceil(probabilities * np.float32(n_thresholds - 1)) - 1, 0).astype(int).ravel()
    )
    true, false = (
        np.bincount(buckets, (side * weights).ravel(), n_thresholds)[::-1].cumsum()[::-1]
        for side in (y != 0, y == 0)
    )
    return float(area(true, false))


def _roc_area(true: np.ndarray, false: np.ndarray) -> float:
    """Both arguments are the positives chosen at each threshold, from the lowest."""
    recall, fall_out = _ratio(true, true[0]), _ratio(false, false[0])
    return (-np.diff(fall_out) * (recall[:-1] + recall[1:]) / 2).sum()


def _precision_recall_area(true: np.ndarray, false: np.ndarray) -> float:
    """Between two thresholds the counts are interpolated, and not the precision (Davis and Goadrich, 2006)."""
    chosen, gained = true + false, -np.diff(true)
    slope = _ratio(gained, -np.diff(chosen))
    growth = np.where(chosen[1:] > 0, _ratio(chosen[:-1], chosen[1:]), 1)
    return _ratio(
        slope * (gained + (true[1:] - slope * chosen[1:]) * np.log(growth)), true[0]
    ).sum()


_AREAS = {"ROC": _roc_area, "PR": _precision_recall_area}
_PLAIN: dict[type, Formula] = {
    _stock.SparseCategoricalAccuracy: _sparse_accuracy,
    _stock.CategoricalAccuracy: _one_hot_accuracy,
    _stock.MeanAbsoluteError: _absolute_error,
    _stock.MeanSquaredError: _squared_error,
    _stock.RootMeanSquaredError: _root_squared_error,
}
_FUNCTIONS: dict[Any, Formula] = {
    _stock.binary_accuracy: _binary_accuracy,
    _stock.sparse_categorical_accuracy: _sparse_accuracy,
    _stock.categorical_accuracy: _one_hot_accuracy,
    keras.losses.mean_absolute_error: _absolute_error,
    keras.losses.mean_squared_error: _squared_error,
}
