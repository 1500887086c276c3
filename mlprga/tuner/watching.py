"""Noting which hyperparameters a trial's code reads, and how it defines them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras_tuner as kt
import numpy as np

from mlprga.tuner.reopening import Definitions


class Watched(dict[str, Any]):
    """A trial's values. When in doubt a value counts as read, so whatever takes them all at once reads them all."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def plain(self) -> dict[str, Any]:
        """A copy, which is no read."""
        return dict(dict.items(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def _noting(method: Callable[..., Any], is_by_name: bool) -> Callable[..., Any]:
    def noted(self: Watched, *args: Any, **kwargs: Any) -> Any:
        self.read.update(args[:1] if is_by_name else dict.keys(self))
        return method(self, *args, **kwargs)

    return noted


# Setting is how a new hyperparameter gets its default. With an `__iter__` of its own, `dict(values)` and `**values`
# go through `keys`.
for _name in ("__getitem__", "__setitem__", "get", "pop", "setdefault"):
    setattr(Watched, _name, _noting(getattr(dict, _name), is_by_name=True))
for _name in "__iter__ __reversed__ keys values items copy popitem update __or__ __ror__ __eq__ __ne__ __repr__".split():  # noqa: SIM905
    setattr(Watched, _name, _noting(getattr(dict, _name), is_by_name=False))


class WatchedHyperParameters(kt.HyperParameters):
    """What a running trial is given."""

    definitions: Definitions
    draws: (
        np.random.Generator | None
    )  # for hyperparameters that are new; None gives them their defaults

    def _retrieve(self, entry: Any) -> Any:
        """Every `hp.Int(...)` and the like comes through here, and KerasTuner then ignores the range that it gives."""
        self.definitions.check(entry)
        if self.draws and entry.name not in self.values and self.is_active(entry):
            self.values[entry.name] = entry.prob_to_value(self.draws.random())
        return super()._retrieve(entry)


def watch(trial: Any, definitions: Definitions, draws: np.random.Generator | None) -> None:
    watched = WatchedHyperParameters.from_config(trial.hyperparameters.get_config())
    watched.values, watched.definitions, watched.draws = Watched(watched.values), definitions, draws
    trial.hyperparameters = watched


def stop_watching(trial: Any) -> set[str] | None:
    """What was read. None if that is not known, as of a trial that comes from a worker."""
    values = trial.hyperparameters.values
    read = set(values.read) if isinstance(values, Watched) else None
    trial.hyperparameters = trial.hyperparameters.copy()
    return read


@contextmanager
def unwatched(trial: Any) -> Iterator[None]:
    """For the tuner's own logging and saving."""
    read: set[str] = getattr(trial.hyperparameters.values, "read", set())
    before = set(read)
    try:
        yield
    finally:
        read &= before
