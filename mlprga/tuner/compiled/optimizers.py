"""Reading a Keras optimizer's settings, and handing it the state that training left."""

from typing import Any, NamedTuple

import keras
from keras.optimizers.schedules import LearningRateSchedule

from mlprga.engines.cpu.optimizers import RULES, Optimizer
from mlprga.networks.layers.base import Unsupported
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
    learning_rate: float | LearningRateSchedule
    clipnorm: float
    global_clipnorm: float
    clipvalue: float

    def check_sparse_gradients(self) -> None:
        """Raise `Unsupported` if the engine cannot train an Embedding with these as Keras does."""
        if self.clipvalue:  # Keras would clip each lookup's gradient apart
            raise Unsupported("clipvalue with an Embedding")
        RULES[type(self.of_rule)].check_sparse_gradients()


def read_optimizer(optimizer: Any) -> OptimizerSettings:
    """Read the settings of an optimizer that has not trained yet."""
    require_stock(optimizer, _OURS, "optimizer")
    ours = _OURS[type(optimizer)]
    causes = Causes()
    rate = optimizer._learning_rate
    if isinstance(rate, keras.Variable):
        rate = float(rate.numpy())
    elif not isinstance(rate, LearningRateSchedule):
        causes.add("a learning rate given as a function")
    if optimizer.built:
        causes.add("an optimizer that has trained before")
    for name, value in vars(optimizer).items():
        if name.startswith("_exclude_from_weight_decay") and value:
            causes.add("exclude_from_weight_decay")
    with causes.collecting():
        config = settings_of(optimizer, "learning_rate", *ours._fields, *_CLIPPING)
    causes.raise_if_any()
    of_rule = ours(*(kind(config[name] or 0) for name, kind in ours.__annotations__.items()))
    limits = [max(float(config[name] or 0), 0.0) for name in _CLIPPING]
    return OptimizerSettings(of_rule, rate, *limits)


def put_state_back(
    theirs: Any, ours: Optimizer, model: EngineModel, n_steps: int, learning_rate: float
) -> None:
    """Set a Keras optimizer so that it would go on as it would after Keras's own `fit`.

    An optimizer that has a schedule works its rate out from the steps, and ignores `learning_rate`.
    """
    arrays = zip(model.variables, model.graph.weight_arrays, strict=True)
    spans = {id(variable): array.span for variable, array in arrays}
    theirs.build(model.trainable_variables)
    theirs.iterations.assign(n_steps)
    if isinstance(theirs._learning_rate, keras.Variable):
        theirs.learning_rate = learning_rate
    if ours.rule.keras_product:
        getattr(theirs, ours.rule.keras_product).assign(ours.slots[-1, 0])
    for name, state in zip(ours.rule.keras_slots, ours.slots, strict=False):
        # A list that its settings do not use is empty or missing.
        for slot, variable in zip(
            getattr(theirs, name, ()), model.trainable_variables, strict=False
        ):
            if slot is not None:
                slot.assign(state[spans[id(variable)]].reshape(slot.shape))
