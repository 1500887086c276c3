"""KerasTuner's hyperparameters as genes, and the memory of which configurations have been tried."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from math import prod
from typing import Any

import keras_tuner as kt
import numpy as np

Values = dict[str, Any]
_MOST_LISTED = 20_000  # configurations that are worth going through one by one


def decode(space: kt.HyperParameters, genes: Iterable[float]) -> Values:
    """A gene for each entry of the space. One whose condition is not met gives no value."""
    values: Values = {}
    for entry, gene in zip(space.space, genes, strict=True):
        if all(condition.is_active(values) for condition in entry.conditions):
            values[entry.name] = entry.prob_to_value(min(float(gene), 1 - 1e-9))
    return values


def encode(space: kt.HyperParameters, values: Values, random: np.random.Generator) -> list[float]:
    """Entries that `values` has no say on get random genes."""
    genes = random.random(len(space.space)).tolist()
    for place, entry in enumerate(space.space):
        if entry.name in values and all(condition.is_active(values) for condition in entry.conditions):
            try:
                genes[place] = entry.value_to_prob(values[entry.name])
            except (ValueError, ZeroDivisionError):  # a default that lies outside its own range
                continue
    return genes


def every_chromosome(space: kt.HyperParameters) -> Iterator[tuple[float, ...]]:
    """Nothing, if the space is continuous or large."""
    if any(isinstance(entry, kt.engine.hyperparameters.Float) and entry.step is None for entry in space.space):
        return iter(())
    options = [[entry.value_to_prob(value) for value in islice(entry.values, _MOST_LISTED)] for entry in space.space]
    return product(*options) if prod(map(len, options)) < _MOST_LISTED else iter(())


class Watched(dict[str, Any]):
    """A trial's values, noting which of them its code reads."""

    def __init__(self, values: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: Any) -> None:  # how a new hyperparameter gets its default
        self.read.add(name)
        super().__setitem__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Tried:
    """Two configurations are the same if they agree on all that the first one's code read.

    So `units_3` makes no difference while `num_layers` is 2, with or without a conditional scope.
    """

    def __init__(self) -> None:
        self._by_names: dict[tuple[str, ...], dict[tuple[Any, ...], str]] = {}

    def add(self, trial_id: str, values: Values) -> None:
        names = tuple(sorted(values))
        self._by_names.setdefault(names, {}).setdefault(tuple(map(values.get, names)), trial_id)

    def find(self, values: Values) -> str | None:
        found = (trials.get(tuple(map(values.get, names))) for names, trials in self._by_names.items())
        return next(filter(None, found), None)
