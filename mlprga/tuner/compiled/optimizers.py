"""Reading a Keras optimizer's settings, and handing it the state that training left."""

from contextlib import suppress
from typing import Any

import keras

from mlprga.engines.cpu.epochs import Clipping
from mlprga.engines.cpu.optimizers import KnownSolver, Optimizer, OptimizerSettings
from mlprga.tuner.compiled.chain import Chain
from mlprga.tuner.compiled.strictness import Causes, require_stock, settings_of

_stock = keras.optimizers
_KINDS = {
    _stock.SGD: KnownSolver.SGD,
    _stock.Adam: KnownSolver.ADAM,
    _stock.AdamW: KnownSolver.ADAM,
    _stock.RMSprop: KnownSolver.RMSPROP,
}
_OUR_NAMES = {"beta_1": "momentum", "beta_2": "rho"} | {
    name: name for name in OptimizerSettings._fields[1:]
}
# For each solver, the private lists in which Keras keeps the arrays that ours has.
_SLOTS = {
    KnownSolver.SGD: {"momentums": "velocity"},
    KnownSolver.ADAM: {
        "_momentums": "velocity",
        "_velocities": "variance",
        "_velocity_hats": "third",
    },
    KnownSolver.RMSPROP: {
        "_momentums": "velocity",
        "_velocities": "variance",
        "_average_gradients": "third",
    },
}


def read_optimizer(optimizer: Any) -> tuple[OptimizerSettings, Clipping, float]:
    """And its learning rate."""
    require_stock(optimizer, _KINDS, "optimizer")
    causes = Causes()
    if not isinstance(optimizer._learning_rate, keras.Variable):
        causes.add("a learning-rate schedule in the optimizer")
    if optimizer.built:
        causes.add("an optimizer that has trained before")
    if any(
        value
        for name, value in vars(optimizer).items()
        if name.startswith("_exclude_from_weight_decay")
    ):
        causes.add("exclude_from_weight_decay")
    with (
        causes.collecting(),
        suppress(NotImplementedError),
    ):  # a schedule of the user's need have no config
        config = settings_of(optimizer, "learning_rate", *_OUR_NAMES, *Clipping._fields)
    causes.raise_if_any()
    usual = OptimizerSettings(_KINDS[type(optimizer)].value)
    given = {
        ours: type(getattr(usual, ours))(config[name])
        for name, ours in _OUR_NAMES.items()
        if config.get(name)
    }
    clipping = Clipping(*(max(float(config[name] or 0), 0.0) for name in Clipping._fields))
    return usual._replace(**given), clipping, config["learning_rate"]


def put_state_back(theirs: Any, ours: Optimizer, chain: Chain, n_steps: int, rate: float) -> None:
    """So that whatever trains the model further goes on as it would after Keras's own `fit`."""
    trained = [(variable, place) for variable, place in chain.trainable() if variable is not None]
    theirs.build([variable for variable, _ in trained])
    theirs.iterations.assign(n_steps)
    theirs.learning_rate = rate
    for slots, name in _SLOTS[KnownSolver(ours.settings.kind)].items():
        for slot, (_, place) in zip(
            getattr(theirs, slots, ()), trained, strict=False
        ):  # a list not in use is empty
            if slot is not None:
                slot.assign(getattr(ours, name)[place].reshape(slot.shape))
