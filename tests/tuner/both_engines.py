"""Running one call of `fit` on the compiled engine, and comparing it with Keras's own."""

import copy

import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.guard import Guard


def compiled_fit(model, is_guarded=False, **given):
    bound = FIT.bind(model, **{"verbose": 0, **given})
    bound.apply_defaults()
    arguments = {name: value for name, value in bound.arguments.items() if name != "self"}
    fit = CompiledFit(model, arguments)
    if is_guarded:
        Guard().check(model, arguments, fit)
    history = fit.run(0, Halt())
    fit.put_back(history, with_optimizer=True)
    return history


def assert_trains_as_under_keras(make_case):
    """`make_case` gives a compiled model and the arguments of its `fit`, the same at each call."""
    (model, arguments), (twin, _) = make_case(), make_case()
    for each in (model, twin):
        if not each.built:
            each.build((None, *arguments["x"].shape[1:]))
    twin.set_weights(model.get_weights())
    theirs = twin.fit(**arguments | {"callbacks": copy.deepcopy(arguments.get("callbacks"))})
    ours = compiled_fit(model, is_guarded=True, **arguments)
    assert list(ours.history) == list(theirs.history) and ours.epoch == theirs.epoch
    for name, values in theirs.history.items():
        np.testing.assert_allclose(ours.history[name], values, rtol=2e-4, atol=1e-5, err_msg=name)
    pairs = zip(
        model.weights + model.optimizer.variables,
        twin.weights + twin.optimizer.variables,
        strict=True,
    )
    for mine, of_keras in pairs:
        np.testing.assert_allclose(mine.numpy(), of_keras.numpy(), atol=2e-4, err_msg=mine.path)
