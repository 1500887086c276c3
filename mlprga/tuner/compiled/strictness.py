"""Recognising Keras objects down to each setting. What is not known to be safe is left to Keras."""

import inspect
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras

from mlprga.networks.layers.base import Unsupported

# Keras itself sets these on instances.
_SET_BY_KERAS = {"build", "quantize", "loss"}


class Causes:
    """Gathers the refusals of independent checks, so that the user hears of all at once."""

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
    """The name of a function or a class, or of an object's class. A text is its own name."""
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def public_name_of(thing: Any) -> str:
    """The name that its user knows: `tf.data.Dataset`, and not `_PrefetchDataset`."""
    if hasattr(thing, "element_spec"):
        return "tf.data.Dataset"
    return name_of(thing).lstrip("_").replace("<lambda>", "given as a lambda")


def require_stock(thing: Any, classes: Collection[type], what: str) -> None:
    """Refuse all but these very classes: a subclass, or a method replaced on the instance."""
    kind: Any = type(thing)
    if kind not in classes:
        raise Unsupported(f"the {what} {public_name_of(thing)}")
    for name in vars(thing).keys() & _methods(kind):
        raise Unsupported(f"a replaced method, {kind.__name__}.{name}")


def config_of(thing: Any) -> dict[str, Any]:
    """An object's `get_config`, with what some versions of Keras omit, such as Huber's `delta`.

    That of an optimizer has a dummy rate, since a user's own schedule need not have a config.
    """
    if isinstance(thing, keras.Optimizer):
        attributes = vars(thing) | {"_learning_rate": None}
        thing = object.__new__(type(thing))
        vars(thing).update(attributes)
    given = getattr(thing, "_fn_kwargs", {})
    return {name: given[name] for name in given.keys() & defaults_of(thing)} | thing.get_config()


def settings_of(thing: Any, *understood: str) -> dict[str, Any]:
    """Return an object's config, if all settings but the `understood` ones are at their defaults.

    So a setting that a later Keras brings sends the model to Keras.
    """
    config = config_of(thing)
    defaults = defaults_of(thing)
    causes = Causes()
    for name, value in config.items():
        # An initialiser has done its work by now.
        is_harmless = name in ("name", "dtype", *understood) or name.endswith("_initializer")
        if hasattr(value, "assign"):  # a callback may change it, and Keras would follow
            causes.add(f"{type(thing).__name__}'s {name} given as a variable")
        elif not is_harmless and value != defaults.get(name):
            causes.add(f"{type(thing).__name__}'s {name}")
    policy = getattr(thing, "dtype_policy", None)
    dtype = policy.name if policy else getattr(thing, "dtype", "float32")
    if dtype != "float32":
        causes.add(f"{type(thing).__name__}'s dtype {dtype}")
    causes.raise_if_any()
    return config


@cache
def _methods(kind: type) -> set[str]:
    return {name for name, _ in inspect.getmembers_static(kind, inspect.isfunction)} - _SET_BY_KERAS


def defaults_of(thing: Any) -> dict[str, Any]:
    """The defaults of the arguments that an object's class is made with."""
    kind: Any = type(thing)
    return _defaults(kind)


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    signatures = (inspect.signature(base.__init__) for base in reversed(kind.__mro__))
    parameters = (each for signature in signatures for each in signature.parameters.values())
    return {each.name: each.default for each in parameters if each.default is not each.empty}
