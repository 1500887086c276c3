"""Telling which of KerasTuner's tuners a call's positional arguments were written for."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import keras_tuner as kt

Init = TypeVar("Init", bound=Callable[..., None])

_FIRST = ("hypermodel", "objective")
_LAST = (
    "seed",
    "hyperparameters",
    "tune_new_entries",
    "allow_new_entries",
    "max_retries_per_trial",
    "max_consecutive_failed_trials",
)
_OURS = "RandomSearch"  # and GridSearch, which has the same order
_ORDERS = {
    _OURS: (*_FIRST, "max_trials", *_LAST),
    "Hyperband": (*_FIRST, "max_epochs", "factor", "hyperband_iterations", *_LAST),
    "BayesianOptimization": (*_FIRST, "max_trials", "num_initial_points", "alpha", "beta", *_LAST),
}
# The types that tell the orders apart, from the fourth place on.
_TYPES: dict[str, Any] = {
    "seed": Integral | None,
    "hyperparameters": kt.HyperParameters | None,
    "factor": Real,
    "hyperband_iterations": Integral | None,
    "num_initial_points": Integral | None,
    "alpha": float,
    "beta": Real,
}


def in_any_tuners_order(init: Init) -> Init:
    """Let a tuner's `__init__` take positional arguments in the order of any of KerasTuner's.

    The tuner's `_named_by_position` then has the names that they were given.
    """

    @wraps(init)
    def by_name(self: Any, *args: Any, **kwargs: Any) -> None:
        named = name_arguments(args, kwargs)
        self._named_by_position = set(named)
        init(self, **named, **kwargs)

    return cast(Init, by_name)


def name_arguments(args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Give each positional argument its name, or raise `TypeError` if that cannot be told.

    `RandomSearch`'s order is taken wherever it suits the call, since it is also ours.
    """
    suited = [tuner for tuner, order in _ORDERS.items() if _suits(order, args, keywords)]
    # A keyword that only one tuner has speaks for it: `factor` makes a third argument `max_epochs`.
    own_keywords = keywords.keys() - set(_ORDERS[_OURS])
    favoured = [tuner for tuner in suited if own_keywords.intersection(_ORDERS[tuner])]
    tuners = favoured or ([_OURS] if _OURS in suited else suited)
    readings = {_ORDERS[tuner][: len(args)]: tuner for tuner in tuners}
    if len(readings) == 1:
        return dict(zip(next(iter(readings)), args, strict=True))
    values = ", ".join(map(repr, args[len(_FIRST) :]))
    if readings:
        meanings = [
            f"{tuner}'s {', '.join(names[len(_FIRST) :])}" for names, tuner in readings.items()
        ]
        raise TypeError(
            f"The positional arguments {values} may be {' or '.join(meanings)}. Give them by name."
        )
    if twice := [name for name in _FIRST[: len(args)] if name in keywords]:
        raise TypeError(f"{twice[0]} is given both by position and by name.")
    raise TypeError(
        f"The positional arguments {values} are in the order of none of KerasTuner's tuners, or "
        "one of them is also given by name. Give all but hypermodel and objective by name."
    )


def _suits(order: Sequence[str], args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    return len(args) <= len(order) and all(
        name not in keywords and isinstance(value, _TYPES.get(name, object))
        for name, value in zip(order, args, strict=False)
    )
