"""Noting which hyperparameters a running trial's code reads, and with what ranges it asks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import keras_tuner as kt
import numpy as np

from mlprga.tuner.configurations import in_type_of
from mlprga.tuner.reopening import KnownRanges

# The methods of a dict that read one value. Setting is how a new hyperparameter gets its default.
_READING_ONE = ("__getitem__", "__setitem__", "get", "pop", "setdefault")
# With an `__iter__` of our own, `dict(values)` and `**values` go through `keys`.
_READING_ALL = (
    "__iter__", "__reversed__", "keys", "values", "items", "copy", "popitem", "update",
    "__or__", "__ror__", "__eq__", "__ne__", "__repr__",
)  # fmt: skip


class WatchedValues(dict[str, Any]):
    """A trial's `hp.values`, which collects the names that are looked up in `read`.

    When in doubt a value counts as read, so whatever takes them all at once reads them all.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def _noting_reads(name: str) -> Callable[..., Any]:
    """The method of `dict` with this name, made to note what it reads."""
    method = getattr(dict, name)

    def noting(self: WatchedValues, *args: Any, **kwargs: Any) -> Any:
        self.read.update(args[:1] if name in _READING_ONE else dict.keys(self))
        return method(self, *args, **kwargs)

    return noting


for _name in _READING_ONE + _READING_ALL:
    setattr(WatchedValues, _name, _noting_reads(_name))


class WatchedHyperParameters(kt.HyperParameters):
    """The `hp` that a running trial's code is given."""

    _ranges: KnownRanges
    _random: np.random.Generator | None

    @classmethod
    def of(
        cls, hp: kt.HyperParameters, ranges: KnownRanges, random: np.random.Generator | None
    ) -> Self:
        """A watched copy of `hp`, which checks each range that the code gives against `ranges`.

        A hyperparameter that is new gets a value from `random`, or its default if that is None.
        """
        watched = cls.from_config(hp.get_config())
        watched.values = WatchedValues(watched.values)
        watched._ranges = ranges
        watched._random = random
        return watched

    def _retrieve(self, entry: Any) -> Any:
        """Every `hp.Int(...)` and the like passes here, before KerasTuner ignores its range."""
        self._ranges.check(entry)
        if self.is_active(entry):
            if entry.name in self.values:  # `try_first` may have given it before its type was known
                self.values[entry.name] = in_type_of(entry, self.values[entry.name])
            elif self._random:
                self.values[entry.name] = entry.prob_to_value(self._random.random())
        return super()._retrieve(entry)


def stop_watching(trial: Any) -> set[str] | None:
    """Give a trial plain hyperparameters again, and return the names that its code read.

    Returns None if that is not known, as for a trial that comes from a worker.
    """
    values = trial.hyperparameters.values
    read = set(values.read) if isinstance(values, WatchedValues) else None
    trial.hyperparameters = trial.hyperparameters.copy()
    return read


@contextmanager
def unwatched(trial: Any) -> Iterator[None]:
    """Let the tuner itself log or save a trial's values, without their counting as read."""
    read: set[str] = getattr(trial.hyperparameters.values, "read", set())
    before = set(read)
    try:
        yield
    finally:
        read &= before
