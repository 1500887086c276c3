"""Keras's metrics in NumPy, over a whole epoch's predictions, and under Keras's names for them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import like
from mlprga.tuner.compiled.strictness import Causes, public_name_of, require_stock, settings_of

# Of targets, predictions and weights, each with a row for each of the data's.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
_stock = keras.metrics


@dataclass(frozen=True)
class LoggedMetric:
    """One of a model's metrics, with its name in the logs and the number of its output."""

    name: str
    output: int
    formula: Formula
    is_weighted: bool
    # If so, `formula` must run on the thread that made the model, and also takes `batch_sizes`.
    is_users_code: bool = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.name, self.output, self.formula, self.is_weighted))


def read_metrics(
    model: keras.Model, names: list[str], y_shapes: list[Shape], widths: list[int]
) -> list[LoggedMetric]:
    """Read the metrics of the named outputs, which have so many units.

    `y_shapes` are those of a row of y as it was given, by which Keras chooses what "accuracy" is.
    """
    compiled = model._compile_metrics
    if compiled is None:
        return []
    if not compiled.built:
        structure = model.output if len(names) > 1 else None
        targets = [keras.KerasTensor((None, *shape)) for shape in y_shapes]
        outputs = [keras.KerasTensor((None, width)) for width in widths]
        try:
            compiled.build(like(structure, names, targets), like(structure, names, outputs))
        except (ValueError, TypeError):
            raise Unsupported("metrics that Keras cannot make") from None
    _require_known(compiled.metrics)
    if len(set(map(id, compiled.metrics))) < len(compiled.metrics):
        raise Unsupported("one metric object given twice")
    read: dict[str, LoggedMetric] = {}
    for metric, output, prefix, is_weighted in _each_metric(compiled, names):
        name = prefix + metric.name
        if is_weighted and name in read:
            name = f"{prefix}weighted_{metric.name}"
        if name in read or metric.name == "loss":
            raise Unsupported(f"two metrics named {name}")
        formula = _formula(metric)
        n_targets = 1 if formula is _sparse_accuracy else widths[output]
        needs_classes = formula in (_sparse_accuracy, _one_hot_accuracy)
        if (y_shapes[output] or (1,)) != (n_targets,) or (needs_classes and widths[output] == 1):
            raise Unsupported(f"the metric {name} with y of this shape")
        read[name] = LoggedMetric(name, output, formula, is_weighted)
    return list(read.values())


def _each_metric(compiled: Any, names: list[str]) -> Iterator[tuple[Any, int, str, bool]]:
    """Each Keras metric, its output's number, the start of its name, and whether it is weighted."""
    for groups in (compiled._flat_metrics, compiled._flat_weighted_metrics):
        for place, group in enumerate(groups):
            for metric in group.metrics if group else ():
                name = group.output_name
                output = names.index(name) if name in names else place
                prefix = f"{name}_" if name else ""
                yield metric, output, prefix, groups is compiled._flat_weighted_metrics


def check_given_metrics(model: keras.Model) -> None:
    """Check those that were given as objects. What a name means depends on the data's shapes."""
    compiled = model._compile_metrics
    given = [compiled._user_metrics, compiled._user_weighted_metrics] if compiled else []
    _require_known(
        each if isinstance(each, _stock.Metric) else _stock.MeanMetricWrapper(each, "metric")
        for each in filter(callable, keras.tree.flatten(given))
    )


def _require_known(metrics: Iterable[Any]) -> None:
    causes = Causes()
    for metric in metrics:
        with causes.collecting():
            _formula(metric)
    causes.raise_if_any()


def _formula(metric: Any) -> Formula:
    if type(metric) is _stock.MeanMetricWrapper:  # Keras's wrapping of a plain function
        for function, formula in _FUNCTIONS.items():
            if function is metric._fn and not metric._fn_kwargs:
                return formula
        raise Unsupported(f"the metric {public_name_of(metric._fn)}")
    with_settings = (_stock.BinaryAccuracy, _stock.Precision, _stock.Recall, _stock.AUC)
    require_stock(metric, (*_PLAIN, *with_settings), "metric")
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
    """above / below, but zero where `below` is zero."""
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
    is_positive = y != 0
    is_chosen = predicted > np.float32(threshold)
    among = is_chosen if is_precision else is_positive
    return float(
        _ratio(
            ((is_positive & is_chosen) * weights).sum(dtype=float),
            (among * weights).sum(dtype=float),
        )
    )


def _auc(
    area: Callable[[np.ndarray, np.ndarray], float],
    n_thresholds: int,
    from_logits: bool,
    y: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Keras's AUC, which is not exact: it counts the rows above some evenly spaced thresholds."""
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
