"""Recognising Keras objects down to each setting. Whatever is not known to be harmless is left to Keras."""

import inspect
from collections.abc import Collection
from functools import cache
from typing import Any

# Keras itself sets these on instances.
_SET_BY_KERAS = {"build", "quantize", "loss"}


class Unsupported(Exception):
    """Its message names what the engine cannot train, as a phrase: "the layer Conv2D"."""


def name_of(thing: Any) -> str:
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def require_stock(thing: Any, classes: Collection[type], what: str) -> None:
    """One of these very classes: no subclass, and no method replaced on the instance."""
    kind: Any = type(thing)
    if kind not in classes:
        raise Unsupported(f"the {what} {name_of(thing)}")
    for name in vars(thing).keys() & _methods(kind):
        raise Unsupported(f"a replaced method, {kind.__name__}.{name}")


def settings_of(thing: Any, *understood: str) -> dict[str, Any]:
    """Its config. A setting that the caller has not `understood`, even one of a later Keras, must be at its default."""
    kind: Any = type(thing)
    config, defaults = thing.get_config(), _defaults(kind)
    for name, value in config.items():
        # An initialiser has done its work by now.
        is_harmless = name in ("name", "dtype", *understood) or name.endswith("_initializer")
        if not is_harmless and value != defaults.get(name):
            raise Unsupported(f"{type(thing).__name__}'s {name}")
    policy = getattr(thing, "dtype_policy", None)
    if (dtype := policy.name if policy else getattr(thing, "dtype", "float32")) != "float32":
        raise Unsupported(f"{type(thing).__name__}'s dtype {dtype}")
    return config


@cache
def _methods(kind: type) -> set[str]:
    return {name for name, _ in inspect.getmembers_static(kind, inspect.isfunction)} - _SET_BY_KERAS


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    signatures = (inspect.signature(base.__init__) for base in reversed(kind.__mro__))
    parameters = (each for signature in signatures for each in signature.parameters.values())
    return {each.name: each.default for each in parameters if each.default is not each.empty}
