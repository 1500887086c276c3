"""KerasTuner's hyperparameters as genes, and the memory of which configurations have been tried.

A configuration is the dict of a trial's values. A chromosome has a gene between 0 and 1 for each
entry of the search space, that is, for each hyperparameter in each of its conditional scopes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from math import ceil, prod
from typing import Any

import keras_tuner as kt
import numpy as np
from keras_tuner.src.engine.hyperparameters import Float, Int

Values = dict[str, Any]
_MOST_LISTED = 20_000  # configurations that are worth going through one by one
_MOST_REDRAWS = 200


def decode(space: kt.HyperParameters, genes: Iterable[float]) -> Values:
    """The configuration of a chromosome. An entry whose condition is not met gets no value."""
    values: Values = {}
    gene_of = dict(zip(map(id, space.space), genes, strict=True))
    for entry in parents_first(space):
        if is_active(entry, values):
            values[entry.name] = entry.prob_to_value(min(float(gene_of[id(entry)]), 1 - 1e-9))
    return values


def parents_first(space: kt.HyperParameters) -> list[Any]:
    """The space's entries, each after those that its conditions name.

    A parent has fewer conditions than its child, and may come later in a space from a worker.
    """
    return sorted(space.space, key=lambda entry: len(entry.conditions))


def encode(space: kt.HyperParameters, values: Values) -> np.ndarray:
    """The chromosome of a configuration, with NaN for each entry that has no value in it."""
    genes = np.full(len(space.space), np.nan)
    for index, entry in enumerate(space.space):
        if entry.name in values and is_active(entry, values):
            value = values[entry.name]
            if isinstance(entry, Float) and entry.step and entry.sampling == "linear":
                value += entry.step / 2  # KerasTuner rounds down, and 0.6 // 0.1 is 5
            with suppress(ValueError, TypeError, ZeroDivisionError):  # it is outside its range
                genes[index] = min(max(entry.value_to_prob(value), 0), 1)
    return genes


def filled(genes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A copy of the genes, with random ones in place of NaN."""
    return np.where(np.isnan(genes), random.random(genes.shape), genes)


def is_active(entry: Any, values: Values) -> bool:
    """Whether the values meet the conditions of the scopes that an entry is in."""
    return all(condition.is_active(values) for condition in entry.conditions)


def in_type_of(entry: Any, value: Any) -> Any:
    """A value in its hyperparameter's own type, since `history_` may have 64.0 for 64."""
    takes_whole_numbers = isinstance(entry.default, int) and not isinstance(entry, Float)
    is_whole = isinstance(value, int | float) and float(value).is_integer()
    return type(entry.default)(value) if takes_whole_numbers and is_whole else value


def n_options(entry: Any, most: int) -> int | None:
    """The number of an entry's values, each of which has an equal part of its gene's range.

    It is None if there are more than `most`, or if the entry is a range without a step.
    """
    if isinstance(entry, Float | Int) and entry.step is None:
        return None
    count = len(list(islice(entry.values, most + 1)))
    return count if count <= most else None


class TriedConfigurations:
    """The configurations of the trials that have ended, so that none is trained twice.

    A new one repeats an old one if they agree on all that the old one's code read. So `units_3`
    makes no difference while `num_layers` is 2, with or without a conditional scope.
    """

    def __init__(self) -> None:
        # For each set of names that some trial read, the values that it has been tried with.
        self._by_names: dict[tuple[str, ...], set[tuple[Any, ...]]] = {}

    def add(self, read_values: Values) -> None:
        names = tuple(sorted(read_values))
        self._by_names.setdefault(names, set()).add(_values_of(names, read_values))

    def find_new(
        self,
        space: kt.HyperParameters,
        candidates: np.ndarray,
        running: Sequence[Values],
        random: np.random.Generator,
    ) -> list[float] | None:
        """The first candidate that repeats no trial, ended or `running`, or else one near it.

        Returns None if no new configuration can be found.
        """
        for genes in _with_alternatives(space, candidates, random):
            if self.is_new(decode(space, genes), running):
                return list(map(float, genes))
        return None

    def is_new(self, values: Values, running: Sequence[Values]) -> bool:
        """Whether a configuration repeats no trial, ended or `running`."""
        is_tried = any(_values_of(key, values) in seen for key, seen in self._by_names.items())
        return not is_tried and not any(self._may_repeat(values, each) for each in running)

    def _may_repeat(self, values: Values, running: Values) -> bool:
        """Whether `values` would repeat a running trial, if that reads what an earlier one did."""
        return values == running or any(
            all(name in running and values.get(name) == running[name] for name in names)
            for names in self._by_names
        )


def _values_of(names: Sequence[str], values: Values) -> tuple[Any, ...]:
    return tuple(map(values.get, names))


def _with_alternatives(
    space: kt.HyperParameters, candidates: np.ndarray, random: np.random.Generator
) -> Iterator[Iterable[float]]:
    """Yield the candidates, the first with ever more genes redrawn, and all of a small space."""
    yield from candidates
    first = candidates[0]
    for attempt in range(1, _MOST_REDRAWS):
        is_redrawn = random.permutation(len(first)) < ceil(attempt / 8)
        yield np.where(is_redrawn, random.random(len(first)), first)
    options = [_genes_of_all_values(entry) for entry in space.space]
    if prod(map(len, options)) < _MOST_LISTED:
        yield from product(*options)


def _genes_of_all_values(entry: Any) -> list[float]:
    """A gene for each of an entry's values. It is empty if they are continuous or too many."""
    if count := n_options(entry, _MOST_LISTED):
        return [(index + 0.5) / count for index in range(count)]
    if isinstance(entry, Int) and entry.max_value - entry.min_value < _MOST_LISTED:
        return [entry.value_to_prob(value) for value in range(entry.min_value, entry.max_value + 1)]
    return []
