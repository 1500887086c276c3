"""The logs of an epoch, as Keras's `fit` would give them to its callbacks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlprga.tuner.compiled.epochs import EpochResult
from mlprga.tuner.compiled.metrics import LoggedMetric


class LogWriter(NamedTuple):
    """Works out the losses and the metrics of a model with these outputs."""

    output_names: list[str]
    metrics: list[LoggedMetric]
    # For each output, the function from what its loss is taken of, such as logits, to the output.
    output_functions: Sequence[Callable[[Any], np.ndarray]]

    @property
    def scored_outputs(self) -> set[int]:
        """The numbers of the outputs that have a metric."""
        return {metric.output for metric in self.metrics}

    def logs(self, result: EpochResult) -> dict[str, Any]:
        """The loss and the metrics of an epoch, under Keras's names and in its order."""
        logs: dict[str, Any] = {"loss": result.loss}
        if len(result.losses) > 1:
            for name, loss in zip(self.output_names, result.losses, strict=True):
                logs[f"{name}_loss"] = loss
        with np.errstate(all="ignore"):  # it may have diverged
            predictions = {
                output: self.output_functions[output](scored.outputs)
                for output, scored in result.scored.items()
            }
            for metric in self.metrics:
                value = 0.0  # if a stream has run out
                if result.batch_sizes:
                    value = _value(metric, predictions[metric.output], result)
                logs |= value if isinstance(value, dict) else {metric.name: value}
            return {name: _rounded(logs[name]) for name in sorted(logs)}


def _rounded(value: Any) -> Any:
    """A number as Keras's float32 holds it. A metric may also give an array, as for each class."""
    return value if np.ndim(value) else float(np.float32(value))


def _value(metric: LoggedMetric, predictions: np.ndarray, result: EpochResult) -> Any:
    y, _, weights = result.scored[metric.output]
    weights = (weights if metric.is_weighted else np.ones_like(weights))[:, None]
    if metric.is_users_code:
        return metric.formula(y, predictions, weights, batch_sizes=result.batch_sizes)
    return metric.formula(y.reshape(len(y), -1), predictions, weights)
