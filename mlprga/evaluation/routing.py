"""Handing settings and per-row values to an estimator, wherever it stands inside others."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline


def set_everywhere(model: Any, name: str, value: Any, only_if_none: bool = False) -> None:
    """Set the parameter of this name in `model` and in every estimator inside it."""
    params = {
        key: now for key, now in model.get_params().items() if key.rpartition("__")[2] == name
    }
    model.set_params(
        **{key: value for key, now in params.items() if now is None or not only_if_none}
    )


def fit_with(model: Any, X: Any, y: Any, **offered: Any) -> None:
    """Each part of `model` gets those of `offered`, such as `groups`, that its `fit` takes."""
    with config_context(
        enable_metadata_routing=False
    ):  # which would refuse what no step has requested
        model.fit(X, y, **options_for(model, offered))


def options_for(model: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(model, Pipeline):
        steps = (
            (name, options_for(step, offered)) for name, step in model.steps if hasattr(step, "fit")
        )
        return {
            f"{name}__{key}": value for name, options in steps for key, value in options.items()
        }
    if isinstance(model, TransformedTargetRegressor):
        return options_for(model.regressor, offered)
    if is_sklearn_search(model):  # its splitter takes the groups
        return options_for(model.estimator, offered) | {
            key: offered[key] for key in {"groups"} & set(offered)
        }
    return {key: value for key, value in offered.items() if _takes(model, key)}


def is_sklearn_search(model: Any) -> bool:
    """`GridSearchCV` and its like, whose common base class is private."""
    return {"estimator", "cv", "refit"} <= set(vars(model))


def final_step(model: Any) -> Any:
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def transformed(model: Any, X: Any) -> Any:
    """X as the `final_step` gets it."""
    if not isinstance(model, Pipeline):
        return X
    return transformed(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


def _takes(model: Any, name: str) -> bool:
    """A subclass's `fit(X, y, **options)` takes what its parent's does."""
    for fit in (
        vars(kind)["fit"] for kind in type(model).__mro__ if callable(vars(kind).get("fit"))
    ):
        parameters = signature(fit).parameters
        if name in parameters or all(
            each.kind is not each.VAR_KEYWORD for each in parameters.values()
        ):
            return name in parameters
    return False
