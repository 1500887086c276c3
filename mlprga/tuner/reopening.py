"""Refusing to go on with a directory whose trials cannot be compared with new ones."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

import keras_tuner as kt

from mlprga.tuner.configurations import Values
from mlprga.tuner.descriptions import describe_model


def check_settings(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Raise an error that names the first setting that has changed.

    Both map a phrase, such as "the objective", to a description. Only what both have is compared.
    """
    for what in now:
        if what in before and before[what] != now[what]:
            raise _refusal(what, before[what], now[what])


def _refusal(what: str, before: str, now: str) -> Exception:
    return kt.errors.FatalValueError(
        f"The trials in this directory cannot be compared with new ones, because {what} has "
        f"changed: it was {before}, and is now {now}. Change it back, choose another "
        "project_name, or give overwrite=True to delete them."
    )


class KnownRanges:
    """The ranges that the trials so far were drawn from, to check today's code against.

    `stored` is the space in the directory, and `given` the tuner's `hyperparameters`. A range is
    `unconfirmed` until today's code has been seen to define it. It is `varying` if the code may
    give another: because it depends on other values, or because `hyperparameters` overrules it.
    """

    def __init__(
        self, stored: kt.HyperParameters, given: kt.HyperParameters, varying: Iterable[str]
    ) -> None:
        self._known = {_key_of(entry): _range_of(entry) for entry in stored.space}
        self.unconfirmed = set(self._known)
        self.varying = set(varying)
        for entry in given.space:
            self.check(entry, even_if_varying=True)
            self.varying.add(_key_of(entry))

    def trust(self, entry: Any) -> None:
        """Take in a range from KerasTuner's directory, which does not tell whether it varies."""
        if _key_of(entry) not in self._known:
            self.check(entry)
            self.varying.add(_key_of(entry))

    def check(self, entry: Any, even_if_varying: bool = False) -> None:
        """Take in a hyperparameter as today's code defines it, and raise if its range has changed.

        A range that changes after it has been confirmed is a varying one.
        """
        key = _key_of(entry)
        now = _range_of(entry)
        before = self._known.setdefault(key, now)
        if before != now:
            if key in self.unconfirmed and (even_if_varying or key not in self.varying):
                raise _refusal(f"the hyperparameter {key}", _as_code(before), _as_code(now))
            self.varying.add(key)
        self.unconfirmed.discard(key)


def _key_of(entry: Any) -> str:
    """A hyperparameter's name with its conditions, as it may have another range in each scope."""
    key = repr(entry.name)
    for condition in entry.conditions:
        key += f" where {condition.name} is {' or '.join(map(str, condition.values))}"
    return key


def _range_of(entry: Any) -> dict[str, Any]:
    ignored = ("name", "conditions", "default", "ordered")
    settings = {name: value for name, value in entry.get_config().items() if name not in ignored}
    return {"kind": type(entry).__name__} | settings


def _as_code(settings: dict[str, Any]) -> str:
    """Write a range as in "Int(min_value=1, max_value=9)"."""
    listed = ", ".join(f"{name}={value!r}" for name, value in settings.items() if name != "kind")
    return f"{settings['kind']}({listed})"


def check_hypermodel(tuner: Any) -> None:
    """Build today's model, and raise if it or its hyperparameters differ from the directory's.

    KerasTuner reopens a directory with the space that is stored there, and never looks at the code.
    """
    oracle = tuner.oracle
    hp, model = _build_and_check(tuner, values={})
    keys = [_key_of(entry) for entry in hp.space]
    stored = {_key_of(entry) for entry in oracle.hyperparameters.space}
    for key in keys:
        if key not in stored and oracle.tune_new_entries and oracle.has_score:
            raise _refusal(f"the hyperparameter {key}", "not there", "in the model")
    # `hyperparameters` may bring along entries of another search, which are no part of the model.
    if not oracle.given_space.space:
        listed = ", ".join(sorted(keys)) or "none"
        oracle.require_settings({"the hyperparameters that the model is built with": listed})
    defaults = dict(sorted(hp.values.items()))
    oracle.require_settings({f"the model for {defaults}": describe_model(model)})

    # Others come up only for some values: build the model of the first trial that read each.
    built: list[Values] = []
    for entry in oracle.hyperparameters.space:
        readers = (each for each in oracle.results.values() if entry.name in each.read_values)
        first = next(readers, None)
        if first and _key_of(entry) in oracle.ranges.unconfirmed and first.values not in built:
            built.append(first.values)
            _build_and_check(tuner, first.values)


def _build_and_check(tuner: Any, values: Values) -> tuple[kt.HyperParameters, Any]:
    """Build the model with a trial's values, or the defaults, and check the ranges that come up."""
    hp = tuner.oracle.given_space.copy()
    hp.values |= values
    model = None
    with suppress(Exception) if values else nullcontext():  # that trial may have failed too
        tuner.hypermodel.declare_hyperparameters(hp)
        model = tuner._build_hypermodel(hp)  # with the loss and optimizer that the tuner was given
    for entry in hp.space:
        tuner.oracle.ranges.check(entry, even_if_varying=not values)
    return hp, model
