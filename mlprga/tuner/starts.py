"""The configurations that a search tries first: the user's own, and the model's defaults."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import keras_tuner as kt
import numpy as np
import pandas as pd
from keras_tuner.src.engine.hyperparameters import Float, Int

from mlprga.tuner.configurations import Values, in_type_of, is_active, parents_first

_HYPERBANDS = "tuner/"  # starts the names that Hyperband adds to a trial's values


class OutsideRangeError(ValueError):
    """A value in `try_first` is not among those of its hyperparameter."""


class StartingConfigurations:
    """The configurations `given` as `try_first`, and after them the defaults.

    Each may leave hyperparameters out, which then have their defaults. Values are used exactly,
    even between the steps of their range.
    """

    def __init__(self, given: Any) -> None:
        if isinstance(given, Mapping | pd.Series | kt.HyperParameters):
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
                    values[entry.name] = in_type_of(entry, given.get(entry.name, entry.default))
            yield values

    def positions_of(self, hp: kt.HyperParameters) -> set[int]:
        """Which of the configurations a trial with these hyperparameters is, counted from 0.

        They are compared in the trial's own space, which has all that its code has defined.
        """
        return {
            position
            for position, values in enumerate(self.in_space(hp))
            if all(hp.values.get(name, value) == value for name, value in values.items())
        }

    def includes(self, hp: kt.HyperParameters) -> bool:
        """Whether a trial with these hyperparameters is one of the configurations."""
        return bool(self.positions_of(hp))

    def check(self, space: kt.HyperParameters) -> None:
        """Raise an error if a given value lies outside its hyperparameter's range."""
        for given, values in zip(self._given, self.in_space(space), strict=False):
            for entry in space.space:
                is_used = entry.name in given and is_active(entry, values)
                if is_used and not _is_in_range(entry, given[entry.name]):
                    raise OutsideRangeError(
                        f"try_first has {entry.name}={given[entry.name]!r}, which is outside its "
                        f"range: {entry}. Change the value, or widen the range."
                    )

    def unknown_names(self, space: kt.HyperParameters) -> list[str]:
        """The given names that are not in the space."""
        names = {name for given in self._given for name in given}
        return sorted(names - {entry.name for entry in space.space})


def _as_values(configuration: Any) -> Values:
    """A dict, a row of `history_` or a `HyperParameters`, as a dict that JSON can hold.

    NaN is left out, since `history_` has it for a hyperparameter that a trial did not read.
    """
    if isinstance(configuration, kt.HyperParameters):
        configuration = configuration.values
    if not isinstance(configuration, Mapping | pd.Series):
        raise ValueError(
            "try_first must be a list of dicts of hyperparameters, such as [{'units': 64}]; "
            f"it holds {configuration!r}."
        )
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in configuration.items()
        if not str(name).startswith(_HYPERBANDS) and pd.isna(value) is not True
    }


def _is_in_range(entry: Any, value: Any) -> bool:
    if not isinstance(entry, Float | Int):
        return value in list(entry.values)
    if not isinstance(value, Real) or (isinstance(entry, Int) and value % 1):
        return False
    # KerasTuner's own steps can end a rounding error past the limit.
    margin = 1e-9 * (entry.max_value - entry.min_value)
    return bool(entry.min_value - margin <= value <= entry.max_value + margin)
