"""Fitting two copies of a model, one with Keras and one on the engine."""

import copy
import random

import keras
import numpy as np

from mlprga.engines.training_set import Halt
from mlprga.tuner.compiled.fit import FIT, CompiledFit
from mlprga.tuner.compiled.guard import Guard

X = np.random.default_rng(0).normal(size=(90, 3)).astype("f4")
Y = (X[:, 0] > X[:, 1]).astype("i8")


def classifier(optimizer=None):
    """The same small model, with the same first weights, at each call."""
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(5, "tanh"), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((3,)), *layers])
    optimizer = optimizer or keras.optimizers.Adam(0.02)
    model.compile(optimizer, "binary_crossentropy", metrics=["accuracy", "mae"])
    return model


def all_arguments(model, **given):
    bound = FIT.bind(model, **{"verbose": 0, **given})
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name != "self"}


def assert_same_fits(make_case, is_guarded=False):
    """`make_case` gives a model and `fit`'s arguments. Return why Keras took over, if it did."""
    twin, given = make_case()
    random.seed(0)  # by which Keras 3.13 shuffles a PyDataset
    theirs = twin.fit(**{"verbose": 0} | given)

    model, given = make_case()
    arguments = all_arguments(model, **given)
    fit = CompiledFit(model, arguments)
    if is_guarded:
        Guard().check(model, arguments, fit)
    causes = []
    random.seed(0)
    ours = fit.run(0, Halt(), on_handover=lambda *new: causes.extend(new))
    fit.put_back(ours, with_optimizer=True)

    _assert_same_results(model, ours, twin, theirs)
    return causes


def compiled_fit(model, is_guarded=False, **given):
    arguments = all_arguments(model, **given)
    fit = CompiledFit(model, arguments)
    if is_guarded:
        Guard().check(model, arguments, fit)
    history = fit.run(0, Halt())
    fit.put_back(history, with_optimizer=True)
    return history


def assert_trains_as_under_keras(make_case, run_eagerly=False):
    """`make_case` gives a compiled model and the arguments of its `fit`, the same at each call."""
    (model, arguments), (twin, _) = make_case(), make_case()
    for each in (model, twin):
        if not each.built:
            each.build((None, *arguments["x"].shape[1:]))
    twin.set_weights(model.get_weights())
    twin.run_eagerly |= run_eagerly
    theirs = twin.fit(**arguments | {"callbacks": copy.deepcopy(arguments.get("callbacks"))})
    ours = compiled_fit(model, is_guarded=True, **arguments)
    _assert_same_results(model, ours, twin, theirs)


def _assert_same_results(model, ours, twin, theirs):
    assert list(ours.history) == list(theirs.history)
    assert ours.epoch == theirs.epoch
    for name, values in theirs.history.items():
        np.testing.assert_allclose(ours.history[name], values, rtol=2e-4, atol=1e-5, err_msg=name)
    variables = [each.weights + each.optimizer.variables for each in (model, twin)]
    for mine, of_keras in zip(*variables, strict=True):
        np.testing.assert_allclose(mine.numpy(), of_keras.numpy(), atol=2e-4, err_msg=mine.path)
