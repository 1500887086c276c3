"""Reading callbacks: whether they act only between epochs, and what they need to do so."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import keras

from mlprga.networks.layers.base import Unsupported
from mlprga.tuner.compiled.strictness import Causes, public_name_of, require_stock

_stock = keras.callbacks
_BATCH_HOOKS = (
    "on_batch_begin",
    "on_batch_end",
    "on_train_batch_begin",
    "on_train_batch_end",
    "on_test_batch_begin",
    "on_test_batch_end",
)
# These act on the logs, the weights and the rate alone, and run none of the user's code.
_ON_ANY_THREAD = (_stock.EarlyStopping, _stock.ReduceLROnPlateau, _stock.TerminateOnNaN)
# One calls the user's function, and the other writes a file that other trials may write too.
_WITH_A_STAND_IN = (*_ON_ANY_THREAD, _stock.LearningRateScheduler, _stock.CSVLogger)
_SETTING_THE_RATE = (_stock.ReduceLROnPlateau, _stock.LearningRateScheduler)


class CallbackNeeds(NamedTuple):
    """What some callbacks need that makes a fit slower."""

    keras_model: bool  # with its present weights and its optimizer's state, and not a `StandIn`
    calling_thread: bool


def read_callbacks(callbacks: list[Any], has_schedule: bool) -> CallbackNeeds:
    """Say what the callbacks need, or raise `Unsupported` for those that act on batches."""
    causes = Causes()
    for callback in filter(_acts_on_batches, callbacks):
        causes.add(f"the callback {public_name_of(callback)}, which acts on batches")
    causes.raise_if_any()
    # Keras's optimizer has its own answers for a callback that reads or sets a scheduled rate.
    meets_schedule = has_schedule and any(isinstance(each, _SETTING_THE_RATE) for each in callbacks)
    needs_model = meets_schedule or not _are_stock(callbacks, _WITH_A_STAND_IN)
    return CallbackNeeds(needs_model, needs_model or not _are_stock(callbacks, _ON_ANY_THREAD))


def _are_stock(callbacks: Iterable[Any], classes: Collection[type]) -> bool:
    try:
        for callback in callbacks:
            require_stock(callback, classes, "callback")
    except Unsupported:
        return False
    return True


def _acts_on_batches(callback: Any) -> bool:
    """Whether it has a hook for batches, other than one of Keras's that is known to be idle."""
    idle = [_stock.Callback, _stock.TerminateOnNaN]  # the latter is told each epoch's loss instead
    if isinstance(callback, _stock.TensorBoard):
        if callback.update_freq == "epoch" and not callback._should_trace:
            idle.append(_stock.TensorBoard)
    elif isinstance(callback, _stock.ModelCheckpoint):
        is_stock = _has_method_of(callback, "_should_save_on_batch", [_stock.ModelCheckpoint])
        if callback.save_freq == "epoch" and is_stock:
            idle.append(_stock.ModelCheckpoint)
    return not all(_has_method_of(callback, hook, idle) for hook in _BATCH_HOOKS)


def _has_method_of(callback: Any, name: str, classes: list[type]) -> bool:
    function = getattr(getattr(callback, name, None), "__func__", None)
    return any(function is getattr(each, name) for each in classes)
