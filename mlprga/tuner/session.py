"""Resetting Keras's global state between one trial's model and the next, cheaply."""

import keras
from keras.src.backend.common import global_state

_KEPT = "saving_attr_skiplist_"


def clear_session() -> None:
    """Reset Keras's names, so that a metric is "auc" in every trial, and not "auc_1".

    This keeps Keras's lists of the attributes that `save_weights` skips. They depend on no model,
    and making them again takes longer than the rest of the saving.
    """
    state = vars(global_state.GLOBAL_STATE_TRACKER)
    kept = {name: value for name, value in state.items() if name.startswith(_KEPT)}
    keras.backend.clear_session(free_memory=False)
    for name, value in kept.items():
        global_state.set_global_attribute(name, value)
