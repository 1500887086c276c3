"""The configurations that a search tries first: the user's own, and the model's defaults."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine.hyperparameters import Float, Int

from mlprga.tuner.configurations import Values, is_active, parents_first

_HYPERBANDS = "tuner/"  # starts the names that Hyperband adds to a trial's values


class StartingConfigurations:
    """The configurations `given` as `try_first`, and after them the defaults.

    Each may leave hyperparameters out, which then have their defaults. Values are used exactly,
    even between the steps of their range.
    """

    def __init__(self, given: Any) -> None:
        if isinstance(given, Mapping | kt.HyperParameters):
            given = [given]
        self._given = [_as_values(each) for each in given or []]

    def in_space(self, space: kt.HyperParameters) -> Iterator[Values]:
        """Each configuration, with a value for all of the space's active hyperparameters.

        It keeps the names that the space lacks, since a trial's code may yet define them.
        """
        known = {entry.name for entry in space.space}
        for given in [*self._given, {}]:
            values = {name: value for name, value in given.items() if name not in known}
            for entry in parents_first(space):
                if is_active(entry, values):
                    values[entry.name] = _value_for(entry, given)
            yield values

    def includes(self, hp: kt.HyperParameters) -> bool:
        """Whether a trial with these hyperparameters is one of the configurations."""
        return any(
            all(hp.values.get(name, value) == value for name, value in values.items())
            for values in self.in_space(hp)
        )

    def check(self, space: kt.HyperParameters) -> None:
        """Raise `ValueError` if a given value lies outside its hyperparameter's range."""
        for given, values in zip(self._given, self.in_space(space), strict=False):
            for entry in space.space:
                is_used = entry.name in given and is_active(entry, values)
                if is_used and not _is_in_range(entry, given[entry.name]):
                    raise ValueError(
                        f"try_first has {entry.name}={given[entry.name]!r}, which is outside its "
                        f"range: {entry}. Change the value, or widen the range."
                    )

    def unknown_names(self, space: kt.HyperParameters) -> list[str]:
        """The given names that are not in the space."""
        names = {name for given in self._given for name in given}
        return sorted(names - {entry.name for entry in space.space})


def _as_values(configuration: Any) -> Values:
    """A dict or a `HyperParameters`, as a dict that can be written as JSON."""
    if isinstance(configuration, kt.HyperParameters):
        configuration = configuration.values
    if not isinstance(configuration, Mapping):
        raise ValueError(
            "try_first must be a list of dicts of hyperparameters, such as [{'units': 64}]; "
            f"it holds {configuration!r}."
        )
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in configuration.items()
        if not str(name).startswith(_HYPERBANDS)
    }


def _value_for(entry: Any, given: Values) -> Any:
    """The given value in the hyperparameter's own type, since `history_` may have 64.0 for 64."""
    if entry.name not in given:
        return entry.default
    value = given[entry.name]
    is_number = isinstance(value, Real) and isinstance(entry.default, int)
    return type(entry.default)(value) if is_number and not isinstance(entry, Float) else value


def _is_in_range(entry: Any, value: Any) -> bool:
    if not isinstance(entry, Float | Int):
        return value in list(entry.values)
    if not isinstance(value, Real) or (isinstance(entry, Int) and value % 1):
        return False
    # KerasTuner's own steps can end a rounding error past the limit.
    margin = 1e-9 * (entry.max_value - entry.min_value)
    return bool(entry.min_value - margin <= value <= entry.max_value + margin)
