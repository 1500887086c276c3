"""The learning rates that an optimizer's schedule gives, many steps at a time."""

from typing import Any

import keras
import numpy as np

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.strictness import name_of, require_stock

_stock = keras.optimizers.schedules
_STOCK = (
    _stock.CosineDecay,
    _stock.CosineDecayRestarts,
    _stock.ExponentialDecay,
    _stock.InverseTimeDecay,
    _stock.PiecewiseConstantDecay,
    _stock.PolynomialDecay,
)
_STEPS_AHEAD = 2048


def schedule_of(optimizer: Any) -> Any:
    """The optimizer's schedule, or None if it has none."""
    rate = getattr(optimizer, "_learning_rate", None)
    return rate if isinstance(rate, _stock.LearningRateSchedule) else None


def is_users_schedule(schedule: Any) -> bool:
    """Whether it is a schedule, and not one of Keras's that depends on the step alone."""
    if schedule is None:
        return False
    try:
        require_stock(schedule, _STOCK, "schedule")
    except Unsupported:
        return True
    return any(hasattr(each, "assign") for each in keras.tree.flatten(vars(schedule)))


class ScheduledRates:
    """Asks a model's schedule for the rates of some steps, without a call from Python for each.

    Such calls would take far longer than the steps. Most of Keras's own schedules take an array.
    Any other is traced once, as in Keras's `fit`, and run for each step in a graph.
    """

    def __init__(self, model: keras.Model) -> None:
        self._schedule = schedule_of(model.optimizer)
        self._dtype = model.optimizer.iterations.dtype
        self._is_eager = model.run_eagerly
        has_warm_up = getattr(self._schedule, "warmup_target", None) is not None
        self._takes_arrays = not is_users_schedule(self._schedule) and not has_warm_up
        self._traced: Any = None
        self._first_known = 0
        self._known = np.zeros(0)

    def __call__(self, n_before: int, n_steps: int) -> np.ndarray:
        """The rates of the `n_steps` steps that follow the first `n_before`."""
        if not self._takes_arrays:
            return self._one_by_one(self._steps(n_before, n_steps))
        if n_before + n_steps > self._first_known + len(self._known):
            steps = self._steps(n_before, max(n_steps, _STEPS_AHEAD))
            self._known = np.array(np.broadcast_to(self._schedule(steps), steps.shape), float)
            self._first_known = n_before
        return self._known[n_before - self._first_known :][:n_steps]

    def _steps(self, first: int, count: int) -> Any:
        return keras.ops.convert_to_tensor(np.arange(first, first + count, dtype=self._dtype))

    def _one_by_one(self, steps: Any) -> np.ndarray:
        import tensorflow as tf

        def rate_at(step: Any) -> Any:
            return tf.reshape(keras.ops.cast(self._schedule(step), "float32"), ())

        def rates_at(steps: Any) -> Any:
            return tf.map_fn(rate_at, steps, fn_output_signature=tf.float32, parallel_iterations=1)

        if not self._is_eager and self._traced is None:
            try:
                function = tf.function(rates_at, autograph=False)
                self._traced = function.get_concrete_function(tf.TensorSpec([None], self._dtype))
            except Exception as error:  # if it is at fault, Keras will report it
                name = name_of(self._schedule)
                raise Unsupported(f"the schedule {name}, which cannot be traced") from error
        return np.array(rates_at(steps) if self._is_eager else self._traced(steps), float)
