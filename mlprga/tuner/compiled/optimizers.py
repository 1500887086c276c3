"""Reading a Keras optimizer's settings, and handing it the state that training left."""

from contextlib import suppress
from typing import Any, NamedTuple

import keras

from mlprga.engines.cpu.optimizers import RULES, Optimizer
from mlprga.tuner.compiled.model import EngineModel
from mlprga.tuner.compiled.strictness import Causes, require_stock, settings_of

_OURS = {
    getattr(keras.optimizers, name): ours
    for ours, rule in RULES.items()
    for name in rule.keras_classes
}
_CLIPPING = ("clipnorm", "global_clipnorm", "clipvalue")


class OptimizerSettings(NamedTuple):
    """All that a Keras optimizer was made with. A limit of zero on the gradient is none."""

    of_rule: Any  # one of the keys of `RULES`
    learning_rate: float
    clipnorm: float
    global_clipnorm: float
    clipvalue: float


def read_optimizer(optimizer: Any) -> OptimizerSettings:
    """Read the settings of an optimizer that has not trained yet."""
    require_stock(optimizer, _OURS, "optimizer")
    ours = _OURS[type(optimizer)]
    causes = Causes()
    if not isinstance(optimizer._learning_rate, keras.Variable):
        causes.add("a learning-rate schedule in the optimizer")
    if optimizer.built:
        causes.add("an optimizer that has trained before")
    for name, value in vars(optimizer).items():
        if name.startswith("_exclude_from_weight_decay") and value:
            causes.add("exclude_from_weight_decay")
    # A schedule of the user's own need not have a config.
    with causes.collecting(), suppress(NotImplementedError):
        config = settings_of(optimizer, "learning_rate", *ours._fields, *_CLIPPING)
    causes.raise_if_any()
    of_rule = ours(*(kind(config[name] or 0) for name, kind in ours.__annotations__.items()))
    limits = [max(float(config[name] or 0), 0.0) for name in _CLIPPING]
    return OptimizerSettings(of_rule, config["learning_rate"], *limits)


def put_state_back(
    theirs: Any, ours: Optimizer, model: EngineModel, n_steps: int, learning_rate: float
) -> None:
    """Set a Keras optimizer so that it would go on as it would after Keras's own `fit`."""
    arrays = zip(model.variables, model.graph.weight_arrays, strict=True)
    spans = {id(variable): array.span for variable, array in arrays}
    theirs.build(model.trainable_variables)
    theirs.iterations.assign(n_steps)
    theirs.learning_rate = learning_rate
    for name, state in zip(ours.rule.keras_slots, ours.slots, strict=True):
        # A list that its settings do not use is empty or missing.
        for slot, variable in zip(
            getattr(theirs, name, ()), model.trainable_variables, strict=False
        ):
            if slot is not None:
                slot.assign(state[spans[id(variable)]].reshape(slot.shape))
