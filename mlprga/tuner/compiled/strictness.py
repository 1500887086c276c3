"""Recognising Keras objects down to each setting. Whatever is not known to be harmless is left to Keras."""

import inspect
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# Keras itself sets these on instances.
_SET_BY_KERAS = {"build", "quantize", "loss"}


class Unsupported(Exception):
    """Each of its `args` names something that the engine cannot train, as a phrase: "the layer Conv2D"."""


class Causes:
    """Gathers the refusals of checks that do not depend on each other, so that the user hears of all at once."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._causes = list(known)

    def add(self, *causes: str) -> None:
        self._causes += causes

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except Unsupported as refusal:
            self._causes += refusal.args

    def raise_if_any(self) -> None:
        if self._causes:
            raise Unsupported(*dict.fromkeys(self._causes))


def name_of(thing: Any) -> str:
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def public_name_of(thing: Any) -> str:
    """As its user knows it: a `tf.data.Dataset`, and not a `_PrefetchDataset`."""
    if hasattr(thing, "element_spec"):
        return "tf.data.Dataset"
    return name_of(thing).lstrip("_").replace("<lambda>", "given as a lambda")


def require_stock(thing: Any, classes: Collection[type], what: str) -> None:
    """One of these very classes: no subclass, and no method replaced on the instance."""
    kind: Any = type(thing)
    if kind not in classes:
        raise Unsupported(f"the {what} {public_name_of(thing)}")
    for name in vars(thing).keys() & _methods(kind):
        raise Unsupported(f"a replaced method, {kind.__name__}.{name}")


def config_of(thing: Any) -> dict[str, Any]:
    """Its `get_config`, and what that omits in some versions of Keras, such as the `delta` that a `Huber` was given."""
    given = getattr(thing, "_fn_kwargs", {})
    return {name: given[name] for name in given.keys() & defaults_of(thing)} | thing.get_config()


def settings_of(thing: Any, *understood: str) -> dict[str, Any]:
    """Its config. A setting that the caller has not `understood`, even one of a later Keras, must be at its default."""
    config, defaults, causes = config_of(thing), defaults_of(thing), Causes()
    for name, value in config.items():
        # An initialiser has done its work by now.
        is_harmless = name in ("name", "dtype", *understood) or name.endswith("_initializer")
        if not is_harmless and value != defaults.get(name):
            causes.add(f"{type(thing).__name__}'s {name}")
    policy = getattr(thing, "dtype_policy", None)
    if (dtype := policy.name if policy else getattr(thing, "dtype", "float32")) != "float32":
        causes.add(f"{type(thing).__name__}'s dtype {dtype}")
    causes.raise_if_any()
    return config


@cache
def _methods(kind: type) -> set[str]:
    return {name for name, _ in inspect.getmembers_static(kind, inspect.isfunction)} - _SET_BY_KERAS


def defaults_of(thing: Any) -> dict[str, Any]:
    """Of the arguments that its class is made with."""
    kind: Any = type(thing)
    return _defaults(kind)


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    signatures = (inspect.signature(base.__init__) for base in reversed(kind.__mro__))
    parameters = (each for signature in signatures for each in signature.parameters.values())
    return {each.name: each.default for each in parameters if each.default is not each.empty}
