"""Reading a model's metrics: their names in the logs, and a formula for each.

The commonest have a formula in NumPy, in `numpy_metrics.py`. Keras works out any other from the
engine's predictions, in `keras_metrics.py`.
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import keras

from mlprga.networks.layers.base import Shape, Unsupported
from mlprga.tuner.compiled.data import like
from mlprga.tuner.compiled.keras_metrics import KerasFormula, shared_formula
from mlprga.tuner.compiled.numpy_metrics import numpy_formula


class LoggedMetric(NamedTuple):
    """One of a model's metrics, with its name in the logs and the number of its output.

    `formula` takes an epoch's targets, predictions and weights, with a row for each of the data's.
    It gives a number, or else an array or a dict if the metric's own result is one. Keras logs a
    dict's items under their own keys.
    """

    name: str
    output: int
    formula: Callable[..., Any]
    is_weighted: bool
    # If so, `formula` must run on the thread that made the model. It also takes `batch_sizes`,
    # and the rows in the order of training. A stock metric that depends on the batches counts too.
    is_users_code: bool = False


def read_metrics(
    model: keras.Model, names: list[str], y_shapes: list[Shape], widths: list[int]
) -> list[LoggedMetric]:
    """Read the metrics of the named outputs, which have so many units.

    `y_shapes` are those of a row of y as it was given, by which Keras chooses what "accuracy" is.
    """
    compiled = model._compile_metrics
    if compiled is None:
        return []
    check_given_metrics(model)
    shapes = list(map(_output_shape, model.outputs, y_shapes, widths))
    if not compiled.built:
        structure = model.output if len(names) > 1 else None
        targets = [keras.KerasTensor((None, *shape)) for shape in y_shapes]
        outputs = [keras.KerasTensor((None, *shape)) for shape in shapes]
        try:
            compiled.build(like(structure, names, targets), like(structure, names, outputs))
        except (ValueError, TypeError):
            raise Unsupported("metrics that Keras cannot make") from None
    read: dict[str, LoggedMetric] = {}
    for metric, output, prefix, is_weighted in _each_metric(compiled, names):
        name = prefix + metric.name
        if is_weighted and name in read:
            name = f"{prefix}weighted_{metric.name}"
        if name in read or metric.name == "loss":
            raise Unsupported(f"two metrics named {name}")
        given = (metric, y_shapes[output], shapes[output])
        stock = numpy_formula(*given) or shared_formula(*given)
        formula = stock or KerasFormula(*given, is_eager=bool(model.run_eagerly))
        read[name] = LoggedMetric(name, output, formula, is_weighted, is_users_code=not stock)
    return list(read.values())


def _output_shape(tensor: Any, y_shape: Shape, n_units: int) -> Shape:
    """The shape of an output's rows. An axis that the model leaves open is as long as y's."""
    leading = [size or of_y for size, of_y in zip(tensor.shape[1:-1], y_shape, strict=False)]
    return (*leading, n_units // prod(leading))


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
    """Refuse an object that is given twice, whose state Keras would feed from both places."""
    compiled = model._compile_metrics
    given = [compiled._user_metrics, compiled._user_weighted_metrics] if compiled else []
    objects = [id(each) for each in keras.tree.flatten(given) if isinstance(each, keras.Metric)]
    if len(set(objects)) < len(objects):
        raise Unsupported("one metric object given twice")
