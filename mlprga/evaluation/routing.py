"""Passing parameters and per-row values to an estimator that may be wrapped in others.

The wrappers that are understood are `Pipeline`, `TransformedTargetRegressor`, and scikit-learn's
own searches.
"""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline


def set_everywhere(model: Any, name: str, value: Any, only_if_none: bool = False) -> None:
    """Set the parameter called `name` in `model`, and in every estimator inside it."""
    keys = [
        key
        for key, current in model.get_params().items()
        if key.rpartition("__")[2] == name and (current is None or not only_if_none)
    ]
    model.set_params(**dict.fromkeys(keys, value))


def is_set_anywhere(model: Any, name: str) -> bool:
    """Tell whether `model`, or an estimator inside it, has this parameter at other than None."""
    parameters = model.get_params().items()
    return any(key.rpartition("__")[2] == name and value is not None for key, value in parameters)


def fit_with(model: Any, X: Any, y: Any, **options: Any) -> None:
    """Fit `model`, giving each part of it those `options`, such as `groups`, that it takes."""
    # Metadata routing would refuse whatever no step has requested.
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **options_for(model, options))


def options_for(model: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those `options` that some part of `model` takes, as keywords for `model.fit`.

    For a step of a pipeline, the keyword is `step__option`.
    """
    if isinstance(model, Pipeline):
        steps = {name: step for name, step in model.steps if hasattr(step, "fit")}
        return {
            f"{name}__{key}": value
            for name, step in steps.items()
            for key, value in options_for(step, options).items()
        }
    if isinstance(model, TransformedTargetRegressor):
        return options_for(model.regressor, options)
    if is_sklearn_search(model):
        for_splitter = {"groups": options["groups"]} if "groups" in options else {}
        return options_for(model.estimator, options) | for_splitter
    return {key: value for key, value in options.items() if _fit_takes(model, key)}


def is_sklearn_search(model: Any) -> bool:
    """Recognise `GridSearchCV` and its like by their parameters: their base class is private."""
    return {"estimator", "cv", "refit"} <= set(vars(model))


def final_step(model: Any) -> Any:
    """Return the estimator at the end of any pipelines, or else `model` itself."""
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def transformed(model: Any, X: Any) -> Any:
    """Pass `X` through every step of a fitted `model` that comes before its `final_step`."""
    if not isinstance(model, Pipeline):
        return X
    return transformed(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


def _fit_takes(model: Any, name: str) -> bool:
    """Tell whether `model.fit` has a parameter called `name`.

    A subclass's `fit(X, y, **options)` is taken to accept what its parent's does.
    """
    for cls in type(model).__mro__:
        if callable(vars(cls).get("fit")):
            parameters = signature(vars(cls)["fit"]).parameters
            passes_on = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            if name in parameters or not passes_on:
                return name in parameters
    return False
