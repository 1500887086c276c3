"""KerasTuner's hyperparameters as genes, and the memory of which configurations have been tried."""

from collections.abc import Iterable, Iterator
from itertools import islice, product
from math import prod
from typing import Any

import keras_tuner as kt
import numpy as np

Values = dict[str, Any]
_MOST_LISTED = 20_000  # configurations that are worth going through one by one
_kinds = kt.engine.hyperparameters


def decode(space: kt.HyperParameters, genes: Iterable[float]) -> Values:
    """A gene for each entry of the space. One whose condition is not met gives no value."""
    values: Values = {}
    # A parent has fewer conditions than its child. It may come later in a space that a worker has sent.
    for entry, gene in sorted(
        zip(space.space, genes, strict=True), key=lambda pair: len(pair[0].conditions)
    ):
        if is_active(entry, values):
            values[entry.name] = entry.prob_to_value(min(float(gene), 1 - 1e-9))
    return values


def encode(space: kt.HyperParameters, values: Values) -> np.ndarray:
    """NaN for the entries that `values` has no say on."""
    genes = np.full(len(space.space), np.nan)
    for place, entry in enumerate(space.space):
        if entry.name in values and is_active(entry, values):
            value = values[entry.name]
            if isinstance(entry, _kinds.Float) and entry.step and entry.sampling == "linear":
                value += entry.step / 2  # KerasTuner rounds down, and 0.6 // 0.1 is 5
            try:
                genes[place] = min(max(entry.value_to_prob(value), 0), 1)
            except (
                ValueError,
                TypeError,
                ZeroDivisionError,
            ):  # a value that lies outside its own range
                continue
    return genes


def filled(genes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With random genes in place of NaN."""
    return np.where(np.isnan(genes), random.random(genes.shape), genes)


def is_active(entry: Any, values: Values) -> bool:
    return all(condition.is_active(values) for condition in entry.conditions)


def n_options(entry: Any, most: int) -> int | None:
    """None unless it has up to so many values, which share its gene's range equally."""
    if isinstance(entry, _kinds.Float | _kinds.Int) and entry.step is None:
        return None
    count = len(list(islice(entry.values, most + 1)))
    return count if count <= most else None


def every_chromosome(space: kt.HyperParameters) -> Iterator[tuple[float, ...]]:
    """Nothing, if the space is continuous or large."""
    options = []
    for entry in space.space:
        if count := n_options(entry, _MOST_LISTED):
            options.append([(place + 0.5) / count for place in range(count)])
        elif isinstance(entry, _kinds.Int) and entry.max_value - entry.min_value < _MOST_LISTED:
            options.append(
                [
                    entry.value_to_prob(value)
                    for value in range(entry.min_value, entry.max_value + 1)
                ]
            )
        else:
            return iter(())
    return product(*options) if prod(map(len, options)) < _MOST_LISTED else iter(())


class Tried:
    """Two configurations are the same if they agree on all that the first one's code read.

    So `units_3` makes no difference while `num_layers` is 2, with or without a conditional scope.
    """

    def __init__(self) -> None:
        self._by_names: dict[tuple[str, ...], set[tuple[Any, ...]]] = {}

    def add(self, values: Values) -> None:
        names = tuple(sorted(values))
        self._by_names.setdefault(names, set()).add(tuple(map(values.get, names)))

    def __contains__(self, values: Values) -> bool:
        return any(tuple(map(values.get, names)) in seen for names, seen in self._by_names.items())

    def may_repeat(self, values: Values, running: Values) -> bool:
        """Whether they would be the same, if the running trial's code reads what an earlier one's did."""
        return values == running or any(
            all(name in running and values.get(name) == running[name] for name in names)
            for names in self._by_names
        )
